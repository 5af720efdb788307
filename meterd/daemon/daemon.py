"""One site: polls its devices, steps its metering, commits and publishes."""

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from importlib.metadata import version
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from meterd.clock import Clock
from meterd.daemon import keeper, log
from meterd.daemon.committer import Committer
from meterd.daemon.config import diff
from meterd.daemon.config.file import Config, load_config
from meterd.daemon.config.planner import plan_site
from meterd.daemon.config.provenance import describe_setup
from meterd.daemon.control import Control
from meterd.daemon.delivery import Delivery
from meterd.daemon.health import is_outdated, output_conditions, site_conditions, site_health
from meterd.daemon.keeper import Keeper
from meterd.daemon.leftovers import Leftovers
from meterd.daemon.operators import operator
from meterd.errors import InputError, MeterdError
from meterd.field.modbus.bus import Bus
from meterd.field.poller import DeviceHealth, Poller
from meterd.metering import commands
from meterd.metering.ahead import work_ahead
from meterd.metering.alarms import AlarmChange
from meterd.metering.cycle import step
from meterd.metering.events import Event
from meterd.metering.instant import iso_time
from meterd.metering.reconfigure import reconfigure
from meterd.metering.stations.station import as_published
from meterd.outputs.modbus import units
from meterd.outputs.mqtt.client import BrokerLink
from meterd.outputs.mqtt.credentials import Credentials, SystemdCopies
from meterd.outputs.mqtt.topics import RetainedTopics
from meterd.outputs.snapshot import Snapshot
from meterd.store import database, keyvalue, setups
from meterd.store.folder import StateFolder
from meterd.store.outbox import Message

_log = logging.getLogger(__name__)

_POLL_SHARE = 0.8  # of a cycle; the rest is for metering and publishing
# With the broker's and the buses' own closing times, these keep a stop within 5 s.
_LONGEST_POLL_S = 2.0
_FLUSH_S = 1.0
_AHEAD_SHARE, _AHEAD_AT_START_S = 0.1, 2.0

OpenBuses = Callable[[Config], Mapping[str, Bus]]
OpenLink = Callable[[Config], BrokerLink]


class Daemon:
    """Meters one site. The caller sets the pace, by calling `cycle`."""

    def __init__(
        self, config: Config, open_buses: OpenBuses, open_link: OpenLink, clock: Clock
    ) -> None:
        self._open_buses, self._open_link, self._clock = open_buses, open_link, clock
        self._commit_due_s = 0.0
        self._devices: Mapping[str, DeviceHealth] = {}
        self._topics, self._cycles = RetainedTopics(), 0
        self.output_problems: dict[str, str | None] = {}  # by table, from whoever runs the outputs
        self.credentials, self._copies = Credentials(config.mqtt), SystemdCopies()
        state_dir = config.site.state_dir
        with ExitStack() as stack, database.explained(state_dir):
            self._folder = stack.enter_context(closing(StateFolder(state_dir)))
            self._committer = Committer(self._folder, config.retention)
            self._in_force = _packed(keyvalue.get(self.database, "configuration", dict))
            self._places = units.stored_places(self.database)
            self.note(Event("start", {"version": version("meterd"), "by": operator()}))
            self._keeper = Keeper(self._committer)
            self.state = self._keeper.resume(config.site.calendar, clock.now())
            self._leftovers = Leftovers(self._folder)
            self._reconfigure(config, {"by": operator(), "via": "start"})
            self._poller = Poller(open_buses(config), config.devices, clock)
            stack.callback(lambda: self._poller.close())
            self.delivery = Delivery(
                open_link(config), config.mqtt, self._topics, self._leftovers, self._folder, clock
            )
            stack.callback(lambda: self.delivery.link.close())
            self.control = stack.enter_context(closing(Control(state_dir)))
            self._resources = stack.pop_all()
        self._update_health()

    @property
    def database(self) -> sqlite3.Connection:
        return self._folder.database

    def cycle(self) -> None:
        polls = self._poller.poll(min(_POLL_SHARE * self.config.site.cycle_s, _LONGEST_POLL_S))
        self._devices, now = self._poller.health(), self._clock.now()
        if is_outdated(self.health, self.delivery.link):
            self._update_health()
        conditions = site_conditions(self.health, self._devices)
        conditions[keeper.ALARM] = keeper.storage_condition(self.state.alarms)
        conditions |= output_conditions(self.config, self.output_problems)
        self.state, notices = step(self.site, self.state, polls, now, conditions)
        self._cycles += 1
        self._update_snapshot()
        self._topics.cycled(self.snapshot, now.boot_s)
        if notices:
            log.log_notices(notices)
            self._committer.queue(notices, self._timestamp_ms)
        # `live` need not wait for the disk, but must not get ahead of an alarm.
        if not any(isinstance(notice, AlarmChange) for notice in notices):
            self.delivery.feed()
        if now.boot_s >= self._commit_due_s or (notices and not self._committer.failure):
            self.commit()
        elif notices:
            self.delivery.not_committed(self._committer.unsaved_alarms())
            self.delivery.feed()

    def work_ahead(self, most_s: float | None = None) -> None:
        """Does slow work between cycles. What there is no time for waits for the next call."""
        until_s = time.monotonic() + (most_s or _AHEAD_SHARE * self.config.site.cycle_s)
        for state in work_ahead(self.site, self.state):
            self.state = state
            if time.monotonic() > until_s:
                break

    def idle(self, wait_s: float, wake: Sequence[int]) -> None:
        """Serves the broker between cycles."""
        self.delivery.work(wait_s, wake)

    def commit(self) -> None:
        """Writes the state to disk, and only then publishes its totals."""
        site = self.config.site
        # Half a cycle early, so that jitter does not put it off by a whole one.
        self._commit_due_s = self._clock.boot_s() + site.commit_interval_s - site.cycle_s / 2
        added = self._save()
        self._update_health()
        if added is None:
            self.delivery.not_committed(self._committer.unsaved_alarms())
        else:
            self.delivery.committed(added)
        self._topics.committed(self.snapshot, saved=added is not None)
        self.delivery.feed()

    def grant(self, request: commands.Command) -> str:
        outcome = commands.apply_command(self.site, self.state, request)
        self.state = outcome.state
        log.log_notices(item for item in outcome.notices if isinstance(item, Event))
        self._committer.queue(outcome.notices, self._timestamp_ms)
        self.commit()
        if self._committer.failure:
            raise MeterdError(f"done, but not yet saved: {self._committer.failure}")
        return outcome.answer

    def reload(self, path: Path, by: str = "", via: str = "") -> str:
        """Meters on under the configuration in a file, or audits why not and raises."""
        signature = {"by": by or operator()} | ({"via": via} if via else {})
        try:
            self._switch_to(load_config(path), signature)
        except MeterdError as error:
            self.note(Event("reload_refused", {"reason": str(error)} | signature))
            self.commit()
            raise
        if caveat := self._copies.caveat(self.config.mqtt):
            _log.warning("%s", caveat)
            return f"Reloaded {path}. {caveat}"
        return f"Reloaded {path}."

    def _switch_to(self, config: Config, signature: dict[str, str]) -> None:
        old = self.config
        if config.site.state_dir != old.site.state_dir:
            raise InputError("site.state_dir cannot change without a restart")
        rewired = (config.buses, config.devices) != (old.buses, old.devices)
        with ExitStack() as spare:
            if rewired:  # buses connect only when first read
                poller = Poller(self._open_buses(config), config.devices, self._clock)
                spare.callback(lambda: poller.close())
            self._reconfigure(config, signature)
            if rewired:
                poller, self._poller = self._poller, poller
        presented, self.credentials = self.credentials, Credentials(config.mqtt)
        renewed = self.credentials.renewed_since(presented)
        unseen = diff.masked(old, config, renewed)
        self.note(*(Event("configuration", change | signature) for change in unseen))
        self._committer.retention = config.retention
        if renewed or (config.mqtt, config.site.name) != (old.mqtt, old.site.name):
            self.delivery.relink(config.mqtt, lambda: self._open_link(config))
        self._commit_due_s = 0.0
        self.cycle()

    def note(self, *events: Event) -> None:
        self._committer.queue(events, self._clock.now().wall_ms)

    def remember(self, name: str, value: object) -> None:
        """Stores a value with the next commit. `keyvalue.get` reads it."""
        self._committer.unsaved_facts[name] = value

    def stop(self) -> None:
        """Commits, gives the broker a moment to take what is left, and closes."""
        with self._resources:
            self.note(Event("stop"))
            self.commit()
            deadline_s = time.monotonic() + _FLUSH_S
            while not self.delivery.link.settled and (left_s := deadline_s - time.monotonic()) > 0:
                self.delivery.work(left_s)
            self._save()

    def close(self) -> None:
        """Lets go of everything and saves nothing, as a crash would."""
        self._resources.close()

    def _save(self) -> list[Message] | None:
        self.state = as_published(self.state, self.site.stations)
        self.state = self._keeper.inspect(self.state, self._timestamp_ms)
        if not self._committer.damage:
            self.control.keep()
        self._committer.unsaved_facts |= self._leftovers.unsaved_facts()
        added = self._committer.commit(self.state, self.delivery, self._timestamp_ms)
        if self._committer.damage:  # rebuild at once, since nothing else can read the file either
            self.state = self._keeper.inspect(self.state, self._timestamp_ms)
            added = self._committer.commit(self.state, self.delivery, self._timestamp_ms)
        if added is not None and self._keeper.take_mended():
            self.delivery.reread()
        return added

    @property
    def _timestamp_ms(self) -> int:
        return self.state.tick.timestamp_ms if self.state.tick else self._clock.now().wall_ms

    def _update_health(self) -> None:
        label = iso_time(self._timestamp_ms)
        self.health = site_health(self._committer, self.database, self.delivery.link, label)
        self._update_snapshot()

    def _update_snapshot(self) -> None:
        self.snapshot = Snapshot(
            name=self.config.site.name,
            state_dir=self.config.site.state_dir,
            units=self._units,
            site=self.site,
            state=self.state,
            committed=self._committer.saved,
            health=self.health,
            devices=self._devices,
            cycles=self._cycles,
            modbus_places=self._places,
            committed_lags=self._keeper.is_restoring,
        )

    def _reconfigure(self, config: Config, signature: dict[str, str]) -> None:
        old, in_force = json.decode(zlib.decompress(self._in_force)), diff.in_force(config)
        site = plan_site(config, setups.configuration_hash(in_force))
        setup = describe_setup(config, site, in_force, self._clock.now().wall_ms)
        in_force = in_force | diff.model_digests(site)
        self.state, notices = reconfigure(site, self.state, changed=in_force != old)
        changes = diff.since(old, in_force, config)
        self.note(*(Event("configuration", change | signature) for change in changes))
        signed = (
            replace(n, detail=n.detail | signature) if type(n) is Event else n for n in notices
        )
        self._committer.queue(signed, self._clock.now().wall_ms)
        repairs = self._committer.unsaved_repairs
        repairs[f"setup {len(repairs)}"] = partial(setups.add, setup=setup)
        self._leftovers.follow(old, in_force)
        self.remember("configuration", in_force)
        self._in_force = _packed(in_force)
        if server := config.modbus_server:
            self._places = units.assign(config.metered, server.units, self._places)
            self.remember(units.FACT, self._places)
        self.config, self.site = config, site
        self._units = config.site.shown_in()
        self._topics.configure(config.live_due_after_s, self._leftovers.removed)
        self.work_ahead(_AHEAD_AT_START_S)


def _packed(tables: diff.Tables | None) -> bytes:
    """Shrinks the configuration in force, whose tables take 50 MB at a thousand runs."""
    return zlib.compress(json.encode(tables), 1)

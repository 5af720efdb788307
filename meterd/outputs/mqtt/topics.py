"""The retained topics of which only the newest message matters.

What waits for the link is a topic's name. Its payload is made when its turn comes, so a slow link
gets fewer messages, and never an old one.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import asdict, replace

from meterd.metering.alarms import ENDED, Alarm, AlarmChange
from meterd.metering.instant import iso_time
from meterd.metering.monitors.hydrate.monitor import hydrates_of
from meterd.metering.sample import Sample
from meterd.metering.settings.hydrate import HydrateSettings
from meterd.metering.state import RunState
from meterd.metering.totals.periods import new_totaliser
from meterd.outputs.payloads.alarms import AlarmState
from meterd.outputs.payloads.hydrates import Hydrates
from meterd.outputs.payloads.live import Live
from meterd.outputs.payloads.site import DeviceReport, Status
from meterd.outputs.payloads.totals import RunTotals, Storage
from meterd.outputs.snapshot import Snapshot

_REPORT_S = 60.0


class RetainedTopics:
    """Says which topics are due, in turn. One that is due again keeps its place."""

    def __init__(self) -> None:
        self.offered: OrderedDict[str, None] = OrderedDict()  # at QoS 0
        self.assured: OrderedDict[str, None] = OrderedDict()  # at QoS 1
        self._period_s = self._due_s = 0.0
        self._cycled_s: float | None = None
        self._has_tried = self._has_committed = False
        self._removed: frozenset[str] = frozenset()
        self._qualities: dict[str, str] = {}  # as last published
        self._reviewed_s: dict[str, float | None] = {}
        self._reported: dict[str, tuple[str | None, float]] = {}  # problem, and when next due

    def configure(self, live_period_s: float, removed: Iterable[str]) -> None:
        """Begins under a new configuration, in which the `removed` topics have no subject."""
        self._period_s, self._removed = live_period_s, frozenset(removed)
        self._begin()

    def restate(self) -> None:
        """Makes everything due, since a broker may have lost it."""
        self._begin()
        if self._cycled_s is not None:
            self.cycled(self._snapshot, self._cycled_s)
        if self._has_tried:
            self.committed(self._snapshot, saved=self._has_committed)

    def cycled(self, snapshot: Snapshot, now_s: float) -> None:
        self._see(snapshot)
        self._cycled_s = now_s
        self._schedule_runs(snapshot, now_s)
        for index, (name, device) in enumerate(snapshot.devices.items()):
            problem, due_s = self._reported.get(name, (None, None))
            if due_s is None or now_s >= due_s or problem != device.problem:
                # The first wait differs by device, which spreads the rest over the minute.
                share = 1 - index / len(snapshot.devices) if due_s is None else 1
                self._reported[name] = device.problem, now_s + _REPORT_S * share
                self.offered[f"devices/{name}"] = None

    def committed(self, snapshot: Snapshot, *, saved: bool = True) -> None:
        """Follows an attempt to commit. Totals are said only of a state that is on disk."""
        self._see(snapshot)
        self.offered["health"] = None
        self._has_tried, is_first = True, not self._has_committed
        if saved and is_first:
            self.assured |= {one: None for one in self._removed if one.endswith("/totals")}
            self._has_committed = True
        if saved or is_first:  # the last start may have saved totals that it could not send
            for name in snapshot.committed_runs:
                self.assured[f"{name}/totals"] = None
                if (plan := snapshot.site.runs.get(name)) and plan.storage:
                    self.assured[f"{name}/storage"] = None

    def take(self, due: OrderedDict[str, None]) -> tuple[str, bytes] | None:
        """Gives the next message of `offered` or of `assured`."""
        while due:
            topic, _ = due.popitem(last=False)
            payload = self.ended(topic) if topic in self._removed else self._current(topic)
            if payload:
                return topic, encode(payload)
        return None

    def ended(self, topic: str) -> Struct | None:
        """Gives the last word on any retained topic. Subscribers expect JSON, so none is empty."""
        snapshot, time, now_ms = self._snapshot, self._time, self._snapshot.timestamp_ms
        match topic.split("/"):
            case ["status"]:
                return Status("offline")
            case ["health"]:
                return replace(snapshot.health, broker_problem=ENDED)
            case ["devices", _]:
                return DeviceReport(time, False, ENDED, None, 0, 0, 0, 0, 0, 0)
            case [*_, "alarms", name]:
                alarm = Alarm("unknown", "low", now_ms, ENDED)
                return AlarmState.of(AlarmChange(None, name, alarm), None, now_ms)
        name, _, kind = topic.rpartition("/")
        stored = snapshot.committed.runs.get(name)
        if kind == "totals":  # before a commit, those on disk may be behind the published ones
            stored = stored if self._has_committed else None
            return RunTotals.of(stored, self._committed_time) if stored else None
        site = snapshot.site
        stored = stored or RunState(site.reference, new_totaliser(site.calendar, now_ms))
        run = RunState(stored.reference, stored.totaliser, sample=Sample(problems={"run": ENDED}))
        if kind == "hydrate":
            return Hydrates.of(run, HydrateSettings(), time)
        return Live.of(run, time) if kind == "live" else Storage.of(run, self._committed_time)

    def _begin(self) -> None:
        self._due_s, self._reviewed_s, self._reported = -math.inf, {}, {}
        self.offered.clear()
        self.assured = OrderedDict.fromkeys(sorted(self._removed))

    def _see(self, snapshot: Snapshot) -> None:
        tick = snapshot.committed.tick
        self._snapshot, self._time = snapshot, iso_time(snapshot.timestamp_ms)
        self._committed_time = iso_time(tick.timestamp_ms) if tick else ""

    def _schedule_runs(self, snapshot: Snapshot, now_s: float) -> None:
        """Schedules `live` and `hydrate`. A change of quality does not wait for the period."""
        if due := now_s >= self._due_s:
            self._due_s = now_s + self._period_s
        offered, runs = self.offered, snapshot.state.runs
        for name in (*snapshot.site.runs, *snapshot.site.stations):
            run, told = runs[name], self._qualities.get(name)
            changed = run.sample.quality != told
            if due or changed:
                offered[f"{name}/live"] = None
                # To be `good` again it must wait its turn, so a run that flickers starves no other.
                if changed and told == "good":
                    offered.move_to_end(f"{name}/live", last=False)
                reviewed_s = hydrates_of(run).reviewed_s
                if not run.station and reviewed_s != self._reviewed_s.get(name):
                    self._reviewed_s[name] = reviewed_s
                    offered[f"{name}/hydrate"] = None

    def _current(self, topic: str) -> Struct | None:
        snapshot, (name, _, kind) = self._snapshot, topic.rpartition("/")
        if topic == "health":
            return snapshot.health
        if name == "devices":
            return DeviceReport(self._time, **asdict(snapshot.devices[kind]))
        if kind == "live":
            live = Live.of(snapshot.state.runs[name], self._time)
            self._qualities[name] = live.quality
            return live
        if kind == "hydrate":
            settings = snapshot.site.runs[name].settings.hydrate
            return Hydrates.of(snapshot.state.runs[name], settings, self._time)
        run, time = snapshot.committed.runs[name], self._committed_time
        if run.station and run.is_catching_up:  # since its turn was booked
            return None
        return RunTotals.of(run, time) if kind == "totals" else Storage.of(run, time)

"""One device as the poller sees it: its reads, its health and its back-off."""

import logging
import math
from collections.abc import Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from meterd.clock import Clock
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import REFUSED, GarbledError, HeldError, ReadError
from meterd.field.path_reader import PathReader
from meterd.field.reader import Reader
from meterd.metering.inputs.readings import Poll, ReadingKey
from meterd.metering.sample import spell_problems

log = logging.getLogger(__name__)

_BACK_OFF_S = (0.0, 1.0, 2.0, 4.0, 8.0)  # after each failure in a row
_LONGEST_BACK_OFF_S = 10.0


class DeviceHealth(Struct, frozen=True):
    online: bool  # it answered its last poll, if only with an exception or a NaN
    problem: str | None
    latency_s: float | None  # of all the reads of its last poll
    polls: int  # attempts; a cycle spent backing off is none
    errors: int  # attempts that had any problem: the sum of the four kinds below
    no_reply: int = 0  # silence, a gateway's word for it, or a link that is down
    garbled: int = 0
    refused: int = 0  # a Modbus exception
    unusable: int = 0  # a sound reply with a NaN, a sentinel or a bad status in it


class Device:
    """A polled device. Other threads may read `latest` and `health`, which are replaced whole."""

    def __init__(self, name: str, settings: DeviceSettings, bus: Bus, clock: Clock) -> None:
        self.name = name
        self.latest: Poll | None = None
        self.health = DeviceHealth(False, "not polled yet", latency_s=None, polls=0, errors=0)
        self.failures = 0  # in a row
        self.retry_s = 0.0
        self._tried_s = 0.0
        self._held_until_s = 0.0
        self._bus = bus
        self._boot_s = clock.boot_s
        self._failed = partial(failed_poll, tuple(settings.quantities), settings.gives_analysis)
        self._reader = Reader(settings)
        self.requests = self._reader.requests
        self.paths = (paths := settings.map.paths) and PathReader(name, settings, paths)

    def is_due(self, now_s: float, period_s: float) -> bool:
        """Whether its back-off is over, or would be overlong by the next round."""
        last_chance = now_s + period_s > self._tried_s + _LONGEST_BACK_OFF_S
        return now_s >= self._held_until_s and (now_s >= self.retry_s or last_chance)

    def poll(self, start_s: float, retry_wait_s: float = math.inf, busy_s: float = 0.0) -> float:
        """Reads it now, which is at `start_s`. Gives the time at the end."""
        try:
            values, problems = self._reader.read(self._bus, retry_wait_s, busy_s)
        except ReadError as error:
            # Earlier blocks go too: a missing reply may mean that the replies were out of step.
            self._fail(error, start_s)
            return self._boot_s()
        end_s = self._boot_s()
        paths = self.paths.latest if self.paths else None
        self.latest = poll = Poll(end_s, values, problems, self._reader.analysis, paths)
        self.failures = 0
        health = self.health
        if (problems or poll.analysis) and (faults := poll.faults):
            refused = any(problem.startswith(REFUSED) for problem in faults.values())
            kind = "refused" if refused else "unusable"
            self._report(kind, spell_problems(faults), end_s - start_s)
            return end_s
        self.health = replace(
            health, online=True, problem=None, latency_s=end_s - start_s, polls=health.polls + 1
        )
        if health.problem and health.polls:
            log.info("device %s: reading again", self.name)
        return end_s

    def read_paths(self, deadline_s: float) -> None:
        """Reads some of its paths, if it has been answering quickly enough."""
        now_s, latency_s = self._boot_s(), self.health.latency_s
        if not (self.paths and self.latest) or latency_s is None:
            return
        if (spare_s := deadline_s - now_s) > 2 * latency_s / len(self.requests):
            self.paths.advance(self._bus, now_s, spare_s, self.latest.values.get("sound_speed_m_s"))

    def skip(self) -> None:
        """Repeats the last failure as this cycle's poll."""
        self.latest = self._failed(self._boot_s(), str(self.health.problem))

    def _fail(self, error: ReadError, start_s: float) -> None:
        if not (self.failures and isinstance(error, HeldError)):
            self._report("garbled" if isinstance(error, GarbledError) else "no_reply", str(error))
            self._tried_s = start_s
            self.retry_s = start_s + _BACK_OFF_S[min(self.failures, len(_BACK_OFF_S) - 1)]
            self.failures += 1
        self._held_until_s = self._boot_s() + error.hold_s
        self.skip()

    def _report(self, kind: str, problem: str, latency_s: float | None = None) -> None:
        """Counts an error of a kind. With no latency, the device has not answered."""
        last, online = self.health, latency_s is not None
        counts = {name: getattr(last, name) + 1 for name in ("polls", "errors", kind)}
        self.health = replace(last, online=online, problem=problem, latency_s=latency_s, **counts)
        # A dead device on a noisy line fails in several ways by turns. That is still one state.
        if problem != last.problem and (online or not self.failures):
            log.warning("device %s: %s", self.name, problem)


def failed_poll(
    quantities: Iterable[ReadingKey], gives_analysis: bool, boot_s: float, problem: str
) -> Poll:
    return Poll(boot_s, {}, dict.fromkeys(quantities, problem), problem if gives_analysis else None)

"""The system's clocks, and one that tests can drive."""

import ctypes
import time
from functools import partial
from pathlib import Path
from typing import Protocol

from meterd.metering.instant import Instant

_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
_TIMEX_BYTES = 512  # more than struct timex needs; all zero asks for the state and changes nothing


class Clock(Protocol):
    def boot_s(self) -> float:
        """Seconds since boot. Never steps, and is the same in every process."""

    def now(self) -> Instant: ...


class SystemClock:
    def __init__(self) -> None:
        self._boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._adjtimex = ctypes.CDLL(None).adjtimex

    boot_s = staticmethod(partial(time.clock_gettime, time.CLOCK_BOOTTIME))

    def now(self) -> Instant:
        state = self._adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
        synchronised = 0 <= state < _TIME_ERROR
        return Instant(time.time_ns() // 10**6, self.boot_s(), self._boot_id, synchronised)


class DrivenClock:
    """Stands still until it is told to move."""

    def __init__(self, wall_s: float = 1_767_225_600.0) -> None:
        self.wall_s = wall_s
        self.synchronised = True
        self._boot_s = 100.0
        self._boots = 1

    def boot_s(self) -> float:
        return self._boot_s

    def now(self) -> Instant:
        boot_id = f"boot-{self._boots}"
        return Instant(round(self.wall_s * 1000), self._boot_s, boot_id, self.synchronised)

    def advance(self, seconds: float) -> None:
        self.wall_s += seconds
        self._boot_s += seconds

    def step(self, seconds: float) -> None:
        """Sets the wall clock forward or back; no time passes."""
        self.wall_s += seconds

    def reboot(self) -> None:
        self._boot_s = 20.0
        self._boots += 1

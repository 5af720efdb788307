"""Turns the box's clocks into the two times that metering uses.

*Elapsed time* is the seconds that have really passed since the site first started, and measures
every duration. The *timestamp* is the time of day that is written on messages and records.
"""

from msgspec import Struct

from meterd.metering.events import Event
from meterd.metering.instant import Instant, iso_time

_EARLIEST_MS = 1_735_689_600_000  # 2025: a clock that says less was never set
_STEP_S = 1.0  # NTP slews by less than this in any cycle
_SLEW = 1e-3
# What is assumed of a gap that cannot be measured: long enough to end every held value.
_UNKNOWN_GAP_S = 31 * 86400.0


class Tick(Struct, frozen=True):
    """One cycle's place in time."""

    instant: Instant
    timestamp_ms: int
    elapsed_s: float = 0.0
    interval_s: float = 0.0  # since the last cycle; zero when it is not known
    gap: bool = False  # cycles were missed
    flags: frozenset[str] = frozenset()


def advance(last: Tick | None, now: Instant, max_age_s: float) -> tuple[Tick, list[Event]]:
    flags = set() if _trusted(now) else {"clock_untrusted"}
    if last is None:
        return Tick(now, now.wall_ms, flags=frozenset(flags)), []
    events = []
    interval_s = _interval_s(last.instant, now)
    wall_s = (now.wall_ms - last.instant.wall_ms) / 1e3
    if interval_s is None:
        flags.add("gap_unknown")
        events.append(Event("gap_unknown", {"since": iso_time(last.timestamp_ms)}))
    elif abs(wall_s - interval_s) > _STEP_S + _SLEW * interval_s:
        flags.add("clock_step")
        events.append(Event("clock_step", {"step_s": round(wall_s - interval_s, 3)}))
    timestamp_ms = now.wall_ms
    if timestamp_ms < _EARLIEST_MS:  # carry on from the last timestamp, so that days still close
        known_s = now.boot_s if interval_s is None else interval_s
        timestamp_ms = max(timestamp_ms, last.timestamp_ms + round(known_s * 1e3))
    passed_s = _UNKNOWN_GAP_S if interval_s is None else interval_s
    elapsed_s, gap = last.elapsed_s + passed_s, passed_s > max_age_s
    return Tick(now, timestamp_ms, elapsed_s, interval_s or 0.0, gap, frozenset(flags)), events


def _trusted(instant: Instant) -> bool:
    return instant.synchronised and instant.wall_ms >= _EARLIEST_MS


def _interval_s(before: Instant, now: Instant) -> float | None:
    if before.boot_id == now.boot_id and now.boot_s >= before.boot_s:
        return now.boot_s - before.boot_s
    if _trusted(before) and _trusted(now) and now.wall_ms > before.wall_ms:
        return (now.wall_ms - before.wall_ms) / 1e3
    return None

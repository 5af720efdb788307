"""Turns the box's clocks into the times that metering uses.

*Elapsed time* is the seconds that have really passed since the site first started, and measures
every duration. The *timestamp* is the time of day that is written on messages. *Record time* is the
time of day by which periods close. A closed record cannot be taken back, so record time follows the
boot clock through a step of the wall clock, until the step has lasted.
"""

from msgspec import Struct

from meterd.metering.events import Event
from meterd.metering.instant import Instant, iso_time

_EARLIEST_MS = 1_735_689_600_000  # 2025: a clock that says less was never set
_STEP_S = 1.0  # NTP slews by less than this in any cycle
_SLEW = 1e-3
_HARMLESS_STEP_MS = 60_000
_PROBATION_S = 900.0
# What is assumed of a gap that cannot be measured: long enough to end every held value.
_UNKNOWN_GAP_S = 31 * 86400.0
_LONGEST_LEARNED_S = 92 * 86400.0  # a clock that is set further on than this was simply wrong


class Tick(Struct, frozen=True):
    """One cycle's place in time."""

    instant: Instant
    timestamp_ms: int
    elapsed_s: float = 0.0
    interval_s: float = 0.0  # since the last cycle; zero when it is not known
    gap: bool = False  # cycles were missed
    flags: frozenset[str] = frozenset()
    unproven_ms: int = 0  # by how much the timestamp is ahead of record time
    stepped_s: float = 0.0  # elapsed time at which the wall clock last jumped
    vouched: bool = False  # record time was set by a synchronised clock
    untimed: bool = False  # the length of a reboot is not yet known
    learned_s: float | None = None  # what this cycle learned of that length

    @property
    def record_ms(self) -> int:
        return self.timestamp_ms - self.unproven_ms


def advance(
    last: Tick | None, now: Instant, max_age_s: float, corroborated: bool = False
) -> tuple[Tick, list[Event]]:
    """Gives this cycle's tick. A counter may have `corroborated` the length of a reboot."""
    trusted = _trusted(now)
    flags = set() if trusted else {"clock_untrusted"}
    if last is None:
        return Tick(now, now.wall_ms, flags=frozenset(flags), vouched=trusted), []
    events = []
    interval_s = _interval_s(last, now)
    passed_s = _UNKNOWN_GAP_S if interval_s is None else interval_s
    elapsed_s = last.elapsed_s + passed_s
    step_s = (now.wall_ms - last.instant.wall_ms) / 1e3 - passed_s
    stepped_s = elapsed_s
    if interval_s is None:
        flags.add("gap_unknown")
        events.append(Event("gap_unknown", {"since": iso_time(last.record_ms)}))
    elif abs(step_s) > _STEP_S + _SLEW * interval_s:
        flags.add("clock_step")
        events.append(Event("clock_step", {"step_s": round(step_s, 3)}))
    else:
        stepped_s = last.stepped_s

    carried_ms = last.record_ms + round((interval_s or 0.0) * 1e3)
    # A clock that was never set is replaced by one that carries on, so that days still close.
    timestamp_ms = now.wall_ms if now.wall_ms >= _EARLIEST_MS else max(now.wall_ms, carried_ms)
    ahead_ms, untimed = timestamp_ms - carried_ms, last.untimed or interval_s is None
    vouched = last.vouched and not untimed
    small = abs(ahead_ms) <= _HARMLESS_STEP_MS and not untimed
    # The first time of a new site has nothing to vouch for it but a single cycle.
    outranks = corroborated or (trusted and not vouched) or not (last.elapsed_s or untimed)
    learned_s = None
    if small or outranks or elapsed_s - stepped_s >= _PROBATION_S:
        if untimed:
            untimed = not (trusted or corroborated)
            learned_s = _learned_s(ahead_ms / 1e3, untimed)
        if learned_s:
            events.append(Event("gap_timed", {"duration_s": learned_s}))
        elif not small and ahead_ms and last.unproven_ms:
            flags.add("clock_step")
        ahead_ms, vouched = 0, trusted or (vouched and small)
    tick = Tick(
        instant=now,
        timestamp_ms=timestamp_ms,
        elapsed_s=elapsed_s,
        interval_s=interval_s or 0.0,
        gap=passed_s > max_age_s,
        flags=frozenset(flags),
        unproven_ms=ahead_ms,
        stepped_s=stepped_s,
        vouched=vouched,
        untimed=untimed,
        learned_s=learned_s,
    )
    return tick, events


def _trusted(instant: Instant) -> bool:
    return instant.synchronised and instant.wall_ms >= _EARLIEST_MS


def _interval_s(last: Tick, now: Instant) -> float | None:
    before = last.instant
    if before.boot_id == now.boot_id and now.boot_s >= before.boot_s:
        return now.boot_s - before.boot_s
    if not (_trusted(now) and (last.vouched or _trusted(before))):
        return None
    # A step that was still on probation may or may not have outlasted the reboot.
    lengths_ms = [now.wall_ms - since_ms for since_ms in (last.record_ms, last.timestamp_ms)]
    return min((ms / 1e3 for ms in lengths_ms if ms >= 0), default=None)


def _learned_s(ahead_s: float, more_to_come: bool) -> float | None:
    """Takes the time by which a clock is believed to be ahead after a reboot for its length."""
    if _STEP_S < ahead_s <= _LONGEST_LEARNED_S:
        return ahead_s
    return None if more_to_come else 0.0

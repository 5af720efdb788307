"""Turns the box's clocks into the times that metering uses.

*Elapsed time* is the seconds that have really passed since the site first started, and measures
every duration. The *timestamp* is the time of day that is written on messages. *Record time* is the
time of day by which periods close. A closed record cannot be taken back, so record time follows the
boot clock through a step of the wall clock, until the step has lasted.
"""

from msgspec import Struct
from msgspec.structs import replace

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
    stepped_s: float = 0.0  # elapsed time from which the last step has been on probation
    vouched: bool = False  # record time was set by a synchronised clock
    untimed: bool = False  # the length of a reboot is not yet known
    reboot_s: float = 0.0  # by how much record time has moved on for it so far
    learned_s: float = 0.0  # of that, in this cycle
    timed: bool = False  # this cycle has made `reboot_s` final

    @property
    def record_ms(self) -> int:
        return self.timestamp_ms - self.unproven_ms


def advance(
    last: Tick | None, now: Instant, max_age_s: float, corroborated: bool = False
) -> tuple[Tick, list[Event]]:
    """Gives this cycle's tick. A counter may have `corroborated` the length of a reboot."""
    flags = frozenset(() if _trusted(now) else ["clock_untrusted"])
    if last is None:
        return Tick(now, now.wall_ms, flags=flags, vouched=_trusted(now)), []
    interval_s = _interval_s(last, now)
    passed_s = _UNKNOWN_GAP_S if interval_s is None else interval_s
    elapsed_s, gap = last.elapsed_s + passed_s, passed_s > max_age_s
    events = []
    step_s = (now.wall_ms - last.instant.wall_ms) / 1e3 - passed_s
    if interval_s is None:
        events.append(Event("gap_unknown", {"since": iso_time(last.record_ms)}))
    elif abs(step_s) > _STEP_S + _SLEW * interval_s:
        events.append(Event("clock_step", {"step_s": round(step_s, 3)}))

    carried_ms = last.record_ms + round((interval_s or 0.0) * 1e3)
    # A clock that was never set is replaced by one that carries on, so that days still close.
    timestamp_ms = now.wall_ms if now.wall_ms >= _EARLIEST_MS else max(now.wall_ms, carried_ms)
    tick = Tick(
        instant=now,
        timestamp_ms=timestamp_ms,
        elapsed_s=elapsed_s,
        interval_s=interval_s or 0.0,
        gap=gap,
        flags=flags.union(event.kind for event in events),
        unproven_ms=timestamp_ms - carried_ms,
        # Only time in which meterd runs counts towards a step's probation.
        stepped_s=elapsed_s if events else last.stepped_s + passed_s * gap,
        vouched=last.vouched,
        untimed=last.untimed or interval_s is None,
        reboot_s=last.reboot_s if last.untimed else 0.0,
    )
    # A new site has no time of its own to hold against a step, unless that loses synchronism.
    is_new = not (last.elapsed_s or gap) and _trusted(now) >= last.vouched
    if corroborated or is_new or _is_believed(tick):
        tick = _timed(tick, corroborated) if tick.untimed else _stepped(tick)
    if tick.learned_s:
        events.append(Event("gap_timed", {"duration_s": tick.learned_s}))
    return tick, events


def _is_believed(tick: Tick) -> bool:
    """Says whether record time is to follow the wall clock."""
    if _trusted(tick.instant) and (not tick.vouched or (tick.untimed and tick.unproven_ms >= 0)):
        return True
    is_harmless = abs(tick.unproven_ms) <= _HARMLESS_STEP_MS and not tick.untimed
    return is_harmless or tick.elapsed_s - tick.stepped_s >= _PROBATION_S


def _stepped(tick: Tick) -> Tick:
    is_large = abs(tick.unproven_ms) > _HARMLESS_STEP_MS
    flags = tick.flags | {"clock_step"} if is_large else tick.flags
    vouched = _trusted(tick.instant) or (tick.vouched and not is_large)
    return replace(tick, unproven_ms=0, flags=flags, vouched=vouched)


def _timed(tick: Tick, corroborated: bool) -> Tick:
    """Takes the time by which the clock is ahead after a reboot for the length of that."""
    ahead_s, trusted = tick.unproven_ms / 1e3, _trusted(tick.instant)
    if not _STEP_S < abs(ahead_s) <= _LONGEST_LEARNED_S:
        ahead_s = 0.0
    reboot_s, final = tick.reboot_s + ahead_s, trusted or corroborated
    return replace(
        tick,
        unproven_ms=0,
        vouched=trusted,
        untimed=not final,
        timed=final,
        reboot_s=reboot_s,
        learned_s=max(min(ahead_s, reboot_s), 0.0),
    )


def _trusted(instant: Instant) -> bool:
    return instant.synchronised and instant.wall_ms >= _EARLIEST_MS


def _interval_s(last: Tick, now: Instant) -> float | None:
    before = last.instant
    if before.boot_id == now.boot_id and now.boot_s >= before.boot_s:
        return now.boot_s - before.boot_s
    if not (_trusted(now) and (last.vouched or _trusted(before))):
        return None
    # A synchronised step that was still on probation may or may not have outlasted the reboot.
    stepped_ms = last.timestamp_ms if _trusted(before) else last.record_ms
    lengths_ms = [now.wall_ms - since_ms for since_ms in (last.record_ms, stepped_ms)]
    return min((ms / 1e3 for ms in lengths_ms if ms >= 0), default=None)

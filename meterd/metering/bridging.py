"""Carries an old copy of the state on to totals that were published after it was made.

The amounts are known at a few moments only: where the last open day, hour and minute began, and at
the end. Between those, gas is spread evenly, so it is booked as disturbed.
"""

from collections.abc import Iterator
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple, replace

from meterd.metering.instant import Instant
from meterd.metering.state import RunState, SiteState
from meterd.metering.stations import station
from meterd.metering.stations.names import is_station
from meterd.metering.timeline import Tick
from meterd.metering.totals.amounts import (
    COUNTS_PER_UNIT,
    RESTORED,
    Accumulation,
    Counts,
    Segment,
    Totals,
)
from meterd.metering.totals.calendar import Calendar
from meterd.metering.totals.periods import (
    Period,
    PeriodRecord,
    Totaliser,
    accumulate,
    close_early,
    new_totaliser,
)

_FLAGGED = Accumulation(flags=frozenset({RESTORED}))
_MOMENT_S = 0.001  # gas with no time at all would fall into the next period


class RestoredRecord(PeriodRecord, frozen=True):
    """A record of a period that may have been published before, with its measured figures."""


class Horizon(Struct, frozen=True):
    """Up to when periods may have been published, if nothing says how far that went."""

    until_ms: int
    restart: Instant | None = None  # kept until the clock can be trusted to say when that was

    @classmethod
    def at(cls, restart: Instant) -> Self:
        return cls(restart.wall_ms, restart)

    def followed(self, tick: Tick) -> "Horizon":
        """Moves with a clock that is put right."""
        now, restart = tick.instant, self.restart
        if restart is None:
            return replace(self, until_ms=min(self.until_ms, tick.record_ms))
        if tick.untimed and tick.record_ms != now.wall_ms:  # records still go on from the copy's
            return Horizon(tick.record_ms, restart)
        since_s = now.boot_s - (restart.boot_s if now.boot_id == restart.boot_id else 0)
        settled = now.synchronised and not tick.unproven_ms
        return Horizon(tick.record_ms - round(since_s * 1e3), None if settled else restart)

    def marked(self, record: PeriodRecord) -> PeriodRecord:
        if record.period.start_ms > self.until_ms:
            return record
        flagged = replace(record, period=record.period.plus(_FLAGGED))
        over = record.period.end_ms <= self.until_ms
        return RestoredRecord(*astuple(flagged)) if over else flagged


def bridge(
    stored: SiteState, witnessed: SiteState | None, calendar: Calendar
) -> tuple[SiteState, list[RestoredRecord]]:
    """Gives the state to go on from, and the records of the time between.

    The stored alarms are dropped, so that each is judged and published afresh.
    """
    runs, tick = dict(stored.runs), stored.tick
    records: list[RestoredRecord] = []
    if witnessed and witnessed.tick:
        tick = witnessed.tick
        lost_s = tick.elapsed_s - (stored.tick.elapsed_s if stored.tick else 0)
        minutes: dict[str, list[Period]] = {}
        starts = dict(stored.runs)
        for name in sorted(witnessed.runs, key=is_station):
            seen, old = witnessed.runs[name], runs.get(name)
            found = station.rebuilt(name, starts, witnessed.runs, runs, minutes, calendar)
            if found:
                runs[name], closed = found[0], [period.plus(_FLAGGED) for period in found[1]]
            else:
                if old is None or (old.station and not old.station.begun):
                    old = starts[name] = RunState(seen.reference, _begun(seen, calendar))
                totaliser, closed = _bridged(old.totaliser, seen, lost_s, calendar)
                kept = {"watch": old.watch, "chromatograph": old.chromatograph}
                runs[name] = replace(seen, totaliser=totaliser, comparison=old.comparison, **kept)
                runs[name] = station.realigned(name, witnessed.runs, runs)
            minutes[name] = [period for period in closed if period.span == "minute"]
            records += (RestoredRecord(name, one, seen.reference, "", "") for one in closed)
    runs = {name: _reopened(run) for name, run in runs.items()}
    return replace(stored, tick=tick, runs=runs, alarms={}), records


def _reopened(run: RunState) -> RunState:
    minute = run.totaliser.minute.plus(_FLAGGED)
    return replace(run, totaliser=replace(run.totaliser, minute=minute), alarms={})


def _begun(seen: RunState, calendar: Calendar) -> Totaliser:
    """Starts a run that the copy lacks, where its last open day began."""
    minute, _, day = seen.totaliser.open_periods
    # Not by the clock, behind which the periods lag while a gap is open.
    before_s = day.accumulation.duration_s - minute.accumulation.duration_s
    at_ms = max(minute.start_ms - round(before_s * 1e3), day.start_ms)
    periods = astuple(new_totaliser(calendar, at_ms))
    return Totaliser(*(replace(one, number=day.number, opening=day.opening) for one in periods))


def _bridged(
    totaliser: Totaliser, seen: RunState, lost_s: float, calendar: Calendar
) -> tuple[Totaliser, list[Period]]:
    records: list[Period] = []
    for period, times in _waypoints(seen.totaliser):
        at_ms, totals, (minute, _, day) = period.start_ms, period.opening, totaliser.open_periods
        if times is None:
            passed_s = (at_ms - minute.start_ms) / 1e3 - minute.accumulation.duration_s
            passed_s = min(passed_s, lost_s)
            part = _part(totaliser.totals, totals, Accumulation(Totals(), passed_s, passed_s))
        else:
            part = _part(totaliser.totals, totals, _less(times, day.accumulation))
        closed: list[Period] = []
        if at_ms >= minute.end_ms:
            totaliser, closed = accumulate(totaliser, [part], at_ms, calendar)
        elif (
            at_ms != getattr(totaliser, period.span).start_ms
            or part.totals.forward + part.totals.reverse != Counts()
        ):
            # The periods were cut short: the run was removed, or the clock was set far back.
            totaliser = replace(totaliser, minute=minute.plus(part))
            totaliser, closed = close_early(totaliser, at_ms, calendar)
        records += closed
    minute, last = totaliser.minute, seen.totaliser.minute
    rest = _part(totaliser.totals, last.closing, _less(last.accumulation, minute.accumulation))
    flagged = [period.plus(_FLAGGED) for period in records]
    return replace(totaliser, minute=minute.plus(rest)), flagged


def _waypoints(seen: Totaliser) -> Iterator[tuple[Period, Accumulation | None]]:
    """Lists the open periods, each with the times of the day until it began."""
    day, hour, minute = seen.day, seen.hour, seen.minute
    yield day, None
    yield hour, _less(day.accumulation, hour.accumulation)
    yield minute, day.accumulation


def _less(whole: Accumulation, part: Accumulation) -> Accumulation:
    return Accumulation(
        duration_s=whole.duration_s - part.duration_s,
        flow_s=whole.flow_s - part.flow_s,
        uncounted_s=whole.uncounted_s - part.uncounted_s,
    )


def _part(start: Totals, end: Totals, times: Accumulation) -> Accumulation:
    """Gives the gas that leaves no total below `end`."""
    forward, reverse = _rise(start.forward, end.forward), _rise(start.reverse, end.reverse)
    # After an earlier restore, gas that the copy holds as good was published as disturbed.
    forward_more = _rise(start.forward_disturbed + forward, end.forward_disturbed)
    reverse_more = _rise(start.reverse_disturbed + reverse, end.reverse_disturbed)
    totals = Totals(forward, reverse, forward + forward_more, reverse + reverse_more)
    volume_m3 = (forward + reverse).line_volume_ul / COUNTS_PER_UNIT
    duration_s = max(times.duration_s, _MOMENT_S if volume_m3 else 0.0)
    flow_s = min(max(times.flow_s, 0.0), duration_s) if volume_m3 else 0.0
    uncounted_s = round(min(max(times.uncounted_s, 0.0), duration_s), 3)
    flags = _FLAGGED.flags | ({"uncounted"} if uncounted_s else set())
    segments = (Segment({}, "", totals, duration_s, volume_m3, {}),) if volume_m3 else ()
    return Accumulation(totals, duration_s, flow_s, uncounted_s, {}, flags, segments)


def _rise(start: Counts, end: Counts) -> Counts:
    return Counts(*(max(b - a, 0) for a, b in zip(astuple(start), astuple(end), strict=True)))

"""A station's life: each cycle, each commit, a new configuration, and a restore."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from meterd.metering.plan import Site
from meterd.metering.state import RunState, SiteState
from meterd.metering.stations import books
from meterd.metering.stations.live import summed
from meterd.metering.stations.shares import cancelling
from meterd.metering.stations.state import Share, Signs, StationState
from meterd.metering.timeline import Tick
from meterd.metering.totals.amounts import Accumulation, Totals
from meterd.metering.totals.calendar import Calendar
from meterd.metering.totals.periods import (
    Period,
    PeriodRecord,
    Totaliser,
    close_early,
    new_totaliser,
)

Runs = Mapping[str, RunState]


def advance_stations(
    site: Site, before: Runs, runs: Runs, told: Iterable[object], tick: Tick
) -> tuple[dict[str, RunState], list[PeriodRecord]]:
    """Follows the runs through a cycle, in which they `told` of the periods that they closed."""
    closed = _closed_minutes(told)
    stations: dict[str, RunState] = {}
    records: list[PeriodRecord] = []
    for name, signs in site.stations.items():
        own = before.get(name)
        totaliser = own.totaliser if own else new_totaliser(site.calendar, tick.record_ms)
        station = (own and own.station) or StationState(signs, tick.elapsed_s)
        lagging = [runs[run] for run in signs if runs[run].flowmeter.gap]
        minutes = _minutes(signs, before, closed, runs)
        if not (station.begun or lagging):
            totaliser, station = books.taken_over(station, runs), replace(station, begun=True)
            minutes = _minutes(signs, runs, {}, runs)
        if station.begun:
            waits = any(station.subtracts or run.is_catching_up for run in lagging)
            station = replace(station, waits=waits)
            totaliser, station, periods = books.book(totaliser, station, minutes, site.calendar)
            records += (site.record(name, period) for period in periods)
        sample = summed(signs, {run: runs[run].sample for run in signs})
        stations[name] = RunState(
            site.reference, totaliser, tick.elapsed_s, sample, station=station
        )
    return stations, records


def as_published(state: SiteState, names: Iterable[str]) -> SiteState:
    """Notes that the stations' totals are about to be published, and so may no longer go down.

    Between two commits they may, so the step of a subtracted counter is seldom taken for reverse.
    """
    noted = {
        name: replace(run, station=replace(run.station, published=run.totaliser.totals))
        for name in names
        if (run := state.runs.get(name)) and run.station and not run.station.waits
    }
    return replace(state, runs=state.runs | noted) if noted else state


def resigned(own: RunState, signs: Signs, runs: Runs, tick: Tick) -> RunState:
    """Gives a station other runs from now on, or brings it back. Its totals carry on."""
    old, totals = own.station, own.totaliser.totals
    if old and old.signs == signs:
        return own
    begun = old.begun if old else own.totaliser.minute.number > 1
    new = StationState(signs, tick.elapsed_s, begun, published=old.published if old else totals)
    if begun:
        kept = (*old.pending, *books.open_shares(old, runs)) if old else ()
        new = replace(
            new, changed=True, pending=(*kept, *map(cancelling, books.open_shares(new, runs)))
        )
    return replace(own, station=new)


def ended(
    own: RunState, station: StationState, runs: Runs, tick: Tick, calendar: Calendar
) -> tuple[Totaliser, list[Period]]:
    """Closes the periods of a station that leaves the configuration."""
    if not station.begun:
        return own.totaliser, []
    station = replace(station, pending=(*station.pending, *books.open_shares(station, runs)))
    totaliser, whole = books.flushed(own.totaliser, station, calendar)
    lag_ms = min(
        (runs[run].flowmeter.unbooked_ms for run in station.signs if run in runs), default=0
    )
    totaliser, cut = close_early(totaliser, tick.record_ms - lag_ms, calendar)
    return totaliser, whole + cut


def rebuilt(
    name: str,
    stored: Runs,
    witnessed: Runs,
    bridged: Runs,
    closed: Mapping[str, list[Period]],
    calendar: Calendar,
) -> tuple[RunState, list[Period]] | None:
    """Takes a station through lost time by its runs' bridged minutes, if it kept the same runs."""
    old, seen = stored.get(name), witnessed[name]
    if not ((now := seen.station) and now.begun):
        return None
    then = old.station if old else None
    if old and then and then.begun:
        if (then.signs, then.since_s) != (now.signs, now.since_s):
            return None
        totaliser, station = old.totaliser, replace(now, pending=then.pending)
    elif now.changed:
        return None
    else:
        totaliser, station = books.taken_over(now, stored), replace(now, pending=())
    minutes, until_ms = _minutes(now.signs, stored, closed, bridged), seen.totaliser.minute.start_ms
    totaliser, station, periods = books.book(totaliser, station, minutes, calendar, until_ms)
    return replace(seen, totaliser=totaliser, station=station), periods


def realigned(name: str, witnessed: Runs, bridged: Runs) -> RunState:
    """Keeps the totals of a station that was bridged by itself, wherever its runs' minutes open."""
    own, seen = bridged[name], witnessed[name].totaliser.minute
    if not ((station := own.station) and station.begun):
        return own
    shares = (
        *books.open_shares(station, witnessed),
        *map(cancelling, books.open_shares(station, bridged)),
    )
    moved = seen.opening - own.totaliser.minute.opening
    moved = sum((share.accumulation.totals for share in shares), moved)
    amounts = Accumulation(Totals(moved.forward, moved.reverse))
    pending = (*station.pending, Share(name, seen.start_ms, seen.end_ms, amounts))
    return replace(own, station=replace(station, pending=pending))


def _closed_minutes(told: Iterable[object]) -> dict[str, list[Period]]:
    closed = defaultdict(list)
    for item in told:
        if isinstance(item, PeriodRecord) and item.period.span == "minute":
            closed[item.run].append(item.period)
    return closed


def _minutes(
    signs: Signs, before: Runs, closed: Mapping[str, list[Period]], after: Runs
) -> books.Minutes:
    minutes = {}
    for name in signs:
        since = [*closed.get(name, ()), after[name].totaliser.minute]
        was_metered = name in before and before[name].sampled_s is not None
        minutes[name] = [before[name].totaliser.minute if was_metered else since[0], *since]
    return minutes

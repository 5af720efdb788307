"""The monthly statement of a run or station. Every form of it shows this one record.

It rests only on records, on the adjustments booked to its month, and on what the month's closing
noted. No later setting reaches it, so that of a closed month stays as it is.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import MeterdError
from meterd.metering.catalogue import ENERGY
from meterd.metering.corrections.adjustment import Adjustment, Closing, standing
from meterd.metering.corrections.booking import month_of
from meterd.metering.stations.names import is_station, title
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.calendar import Calendar, month_after
from meterd.metering.totals.periods import PeriodRecord
from meterd.reports.statement_figures import (
    Doubt,
    Figures,
    Flows,
    co2_kg_mj,
    doubt_of,
    is_analysed,
)
from meterd.reports.statement_sources import Month, Sources
from meterd.reports.window import choose_months


class StatementDay(Struct, frozen=True):
    gas_day: date
    state: Literal["closed", "open", "no_record"]
    figures: Figures
    flags: frozenset[str]


class Entry(Struct, frozen=True):
    """One gas day of an adjustment. A station's are those of its runs, with their signs."""

    gas_day: date
    amounts: Flows
    adjustment: Adjustment


class Statement(Struct, frozen=True, kw_only=True):
    run: str
    repeats: bool  # other runs' statements hold its gas too
    month: str  # as 2026-02
    reference: str
    calendar: Calendar
    start_ms: int
    end_ms: int
    state: Literal["open", "over", "closed"]
    counted_to_ms: int
    closing: Closing | None
    days: tuple[StatementDay, ...]
    total: Figures  # of those days
    adjustments: tuple[Entry, ...]  # which are in the total
    prior_adjustments: tuple[Entry, ...]  # of months that were closed; they are not in it
    notes: tuple[str, ...]  # what a reader must know of the figures

    @property
    def prior(self) -> Flows:
        return sum((entry.amounts for entry in self.prior_adjustments), Flows())

    @property
    def with_prior(self) -> Flows:
        return self.total.final + self.prior


class Statements:
    """Reads statements on demand, so the database must stay open. Damage raises `MeterdError`."""

    def __init__(self, database: sqlite3.Connection, calendar: Calendar) -> None:
        self._calendar = calendar
        self._sources = Sources(database, calendar)

    @property
    def left_out(self) -> list[str]:
        """Words the records that the statements made so far pass over, as they came too late."""
        return [
            f"{title(run)} has a record dated {day} that was made after its month was closed, by "
            "a clock that was set back. No statement holds it; `meterd report --by day` shows it."
            for run, day in sorted({(run, day) for (run, _), day in self._sources.late.items()})
        ]

    @property
    def late_days(self) -> dict[str, list[int]]:
        """Gives the numbers of those records, by run."""
        numbers = defaultdict(list)
        for run, number in sorted(self._sources.late):
            numbers[run].append(number)
        return dict(numbers)

    def between(
        self, first: str | None = None, last: str | None = None, run: str | None = None
    ) -> list[Statement]:
        """Lists each run's and station's months, but for those before or after all that it has."""
        start, end = choose_months(self._calendar, first, last, self._sources.latest_ms)
        found = [
            self.of(name, month)
            for name in self._sources.choose(run)
            for month in _months(*self._sources.extent(name, start, end))
        ]
        if not found:
            raise MeterdError(f"there is no record or adjustment from {start:%Y-%m} to {end:%Y-%m}")
        return found

    def of(self, run: str, day: date) -> Statement:
        """Makes the statement of the month that a gas day is in."""
        sources = self._sources
        month = sources.month(day)
        sources.require_whole(run, month)
        recorded = sources.days(run, month)
        entries = [Entry(sources.gas_day(one), gas, one) for one, gas in sources.shares(run, month)]
        own = [entry for entry in entries if month_of(entry.gas_day) == month.name]
        is_open = any(not one.closed for records in recorded.values() for one in records)
        is_open |= sources.stored_ms < month.end_ms
        to_ms = min(sources.stored_ms, month.end_ms) if not month.closing else month.end_ms
        last_day = max([month.day_of(to_ms - 1), *recorded, *(entry.gas_day for entry in own)])
        dates = (month.first_day + timedelta(days=n) for n in range(last_day.day))
        days = [self._day(run, month, one, own, to_ms) for one in dates]
        days, borrowed = _with_co2(days, recorded)
        total = sum((one.figures for one in days), Figures())
        return Statement(
            run=run,
            repeats=sources.repeats(run),
            month=month.name,
            reference=sources.reference(run),
            calendar=month.calendar,
            start_ms=month.start_ms,
            end_ms=month.end_ms,
            state="closed" if month.closing else "open" if is_open else "over",
            counted_to_ms=to_ms,
            closing=month.closing,
            days=tuple(days),
            total=total,
            adjustments=tuple(own),
            prior_adjustments=tuple(one for one in entries if month_of(one.gas_day) != month.name),
            notes=tuple(_notes(total, own, borrowed)),
        )

    def _day(
        self, run: str, month: Month, day: date, entries: Sequence[Entry], to_ms: int
    ) -> StatementDay:
        records = self._sources.days(run, month).get(day, [])
        passed = _added(records)
        own = [entry for entry in entries if entry.gas_day == day]
        booked: defaultdict[str, list[Adjustment]] = defaultdict(list)
        for entry in own:
            booked[entry.adjustment.run].append(entry.adjustment)
        members = {run: passed}
        if is_station(run):
            names = sorted({name for part in passed.segments for name in part.instruments})
            members = {n: _added(self._sources.days(n, month).get(day, [])) for n in names}
        doubt = sum((doubt_of(one, booked[name]) for name, one in members.items()), Doubt())
        metered = Flows(passed.totals.forward, passed.totals.reverse)
        if metered.throughput_mj and not all(one.duration_s for one in members.values()):
            doubt = Doubt(None, None)  # a run's record is gone
        start_ms, end_ms = month.day_bounds_ms(day)
        length_s = (min(end_ms, to_ms) - start_ms) / 1e3
        missing_s = length_s - passed.duration_s
        flowed = (one for one in members.values() if one.flow_s)
        figures = Figures(
            metered,
            sum((entry.amounts for entry in own), Flows()),
            passed.totals.disturbed,
            passed.duration_s,
            passed.uncounted_s,
            # Durations come from another clock than the day's bounds, and may differ a little.
            missing_s if missing_s > 1 + length_s / 1e3 or not records else 0.0,
            doubt,
            co2_is_estimate=not all(map(is_analysed, flowed)),
        )
        if not records:
            return StatementDay(day, "no_record", figures, passed.flags)
        is_closed = all(record.closed for record in records)
        return StatementDay(day, "closed" if is_closed else "open", figures, passed.flags)


def _added(records: Sequence[PeriodRecord]) -> Accumulation:
    parts = [record.period.accumulation for record in records] or [Accumulation()]
    return sum(parts[1:], parts[0])


def _months(first: date, last: date) -> Iterator[date]:
    while first <= last:
        yield first
        first = month_after(first)


def _with_co2(
    days: Sequence[StatementDay], recorded: dict[date, list[PeriodRecord]]
) -> tuple[list[StatementDay], bool]:
    """Fills in CO2, and says whether some day had to borrow the factor of the others."""
    own = [co2_kg_mj(_added(recorded.get(day.gas_day, []))) for day in days]
    known = [(f, day.figures.final.throughput_mj) for f, day in zip(own, days, strict=True) if f]
    whole_mj = sum(mj for _, mj in known)
    usual = sum(factor * mj for factor, mj in known) / whole_mj if whole_mj else None
    filled, borrowed = [], False
    for day, factor in zip(days, own, strict=True):
        figures = day.figures
        if net_mj := ENERGY.of(figures.final.net):
            if factor is None:
                factor, borrowed, figures = usual, True, replace(figures, co2_is_estimate=True)
            figures = replace(figures, co2_kg=None if factor is None else factor * net_mj)
        filled.append(replace(day, figures=figures))
    return filled, borrowed


def _notes(total: Figures, entries: Sequence[Entry], borrowed: bool) -> Iterator[str]:
    if total.doubt.gas_mj is None:
        yield "The uncertainty is not known, as some of the records do not hold theirs."
    elif total.doubt.flowmeter_mj is None:
        yield (
            "The uncertainty leaves out the flowmeter's, as flowmeter_u95_pct was not stated "
            "for all of this gas."
        )
    if total.disturbed.line_volume_ul or total.uncounted_s or total.unrecorded_s:
        yield "Disturbed gas, and gas that went uncounted or unrecorded, may add any error."
    if any(one.stated for one in standing([entry.adjustment for entry in entries])):
        yield "The uncertainty does not vouch for amounts that an operator stated."
    if total.co2_kg is None:
        yield "CO2 is not known, as the records do not hold the gas's carbon."
    elif borrowed:
        yield "CO2 of days whose records do not hold the gas's carbon is at the other days' factor."

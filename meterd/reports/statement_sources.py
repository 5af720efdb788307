"""Finds what belongs to a month: its bounds, its day records and its adjustments."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache, partial
from zoneinfo import ZoneInfo

from msgspec import Struct

from meterd.errors import MeterdError
from meterd.metering.corrections.adjustment import Adjustment, Closing
from meterd.metering.corrections.booking import month_of
from meterd.metering.instant import iso_time
from meterd.metering.stations.names import chosen_runs, is_station
from meterd.metering.totals.calendar import Calendar, Span, month_after
from meterd.metering.totals.periods import Period, PeriodRecord
from meterd.reports.periods import repeats_gas, require_undamaged, stored_and_latest_ms
from meterd.reports.statement_figures import Flows
from meterd.reports.window import LONGEST_PERIOD_MS, dated_ms
from meterd.store import adjustments, ledger, records

_SIGNS = {"add": 1, "subtract": -1}


class Month(Struct, frozen=True):
    first_day: date
    calendar: Calendar
    start_ms: int
    end_ms: int
    closing: Closing | None

    @property
    def name(self) -> str:
        return month_of(self.first_day)

    def day_of(self, at_ms: int) -> date:
        last_day = month_after(self.first_day) - timedelta(days=1)
        return min(max(self.calendar.gas_day(at_ms), self.first_day), last_day)

    def day_bounds_ms(self, day: date) -> tuple[int, int]:
        after = day + timedelta(days=1)
        return (
            self.start_ms if day.day == 1 else self.calendar.day_start_ms(day),
            self.end_ms if after.day == 1 else self.calendar.day_start_ms(after),
        )


class Sources:
    def __init__(self, database: sqlite3.Connection, calendar: Calendar) -> None:
        self._database, self._calendar = database, calendar
        state = ledger.load(database)
        self._runs = state.runs
        self.stored_ms, self.latest_ms = stored_and_latest_ms(state, state.runs)
        self._closings = state.closings
        # By run and number, the days of records that are dated in a month that was closed before.
        self.late: dict[tuple[str, int], date] = {}
        self._only: str | None = None
        self._read: dict[tuple[str, date], dict[date, list[PeriodRecord]]] = {}
        self.month, self._booked = cache(self._month), cache(self._load_booked)
        self._filed = cache(partial(adjustments.by_month, database))

    def choose(self, run: str | None) -> list[str]:
        """Gives the runs that a name stands for. For one run, only its adjustments are read."""
        names = chosen_runs(run, self._runs)
        self._only = names[0] if len(names) == 1 and not is_station(names[0]) else None
        return names

    def reference(self, run: str) -> str:
        return self._runs[run].reference

    def repeats(self, run: str) -> bool:
        return repeats_gas(run, self._runs[run])

    def shares(self, run: str, month: Month) -> Iterator[tuple[Adjustment, Flows]]:
        """Lists the adjustments booked to a month, with what each adds to a run or station."""
        booked = self._booked(run if run == self._only else None, month.name)
        if not is_station(run):
            own = booked.get(run, [])
            yield from ((one, Flows(one.forward, one.reverse)) for one in own)
            return
        for one in booked.get(None, []):
            if (amounts := self._share(run, one)) is not None:
                yield one, amounts

    def extent(self, run: str, first: date, last: date) -> tuple[date, date]:
        """Narrows a range of months to those from the first to the last that has anything."""

        def is_empty(day: date) -> bool:
            month = self.month(day)
            return not self.days(run, month) and not any(self.shares(run, month))

        while first <= last and is_empty(first):
            first = month_after(first)
        while first <= last and is_empty(last):
            last = month_after(last, -1)
        return first, last

    def days(self, run: str, month: Month) -> dict[date, list[PeriodRecord]]:
        """Gives the records of each gas day. It has several if it was closed early."""
        if (run, month.first_day) not in self._read:
            found = defaultdict(list)
            since_ms = month.start_ms - LONGEST_PERIOD_MS
            for record in self._records(run, "day", since_ms, month.end_ms):
                if not month.start_ms <= (at_ms := dated_ms(record.period)) < month.end_ms:
                    continue
                if month.closing and record.period.number >= month.closing.open_days.get(run, 0):
                    self.late[run, record.period.number] = month.day_of(at_ms)
                else:
                    found[month.day_of(at_ms)].append(record)
            self._read[run, month.first_day] = dict(found)
        return self._read[run, month.first_day]

    def require_whole(self, run: str, month: Month) -> None:
        """Raises if a closed month would show less than it did."""
        kept_ms = records.expired_until_ms(self._database, run, "day")
        if month.closing and kept_ms is not None and kept_ms > month.start_ms:
            raise MeterdError(
                f"the day records of {run!r} before {iso_time(kept_ms)} have expired, so the "
                f"statement for {month.name} cannot be made again; use its package or a backup"
            )

    def gas_day(self, adjustment: Adjustment) -> date:
        at_ms = dated_ms(adjustment)
        month = self.month(self._calendar.gas_day(at_ms))
        if not month.start_ms <= at_ms < month.end_ms:  # it was closed under another calendar
            month = self.month(month_after(month.first_day, -1 if at_ms < month.start_ms else 1))
        return month.day_of(at_ms)

    def _share(self, run: str, adjustment: Adjustment) -> Flows | None:
        """Gives what an adjustment adds to a station, or None if its run was no part of it."""
        day = self.gas_day(adjustment)
        periods = [record.period for record in self.days(run, self.month(day)).get(day, [])]
        if not any(
            adjustment.run in s.instruments for p in periods for s in p.accumulation.segments
        ):
            return None
        if any(len(period.accumulation.segments) > 1 for period in periods):  # its runs changed
            hours = self._records(run, "hour", periods[0].start_ms, periods[-1].end_ms)
            periods = [record.period for record in hours] or periods
        amounts = Flows()
        for piece in (adjustment,) if _holds_all(periods, adjustment) else adjustment.pieces:
            sign = sum(_sign(p, adjustment.run, piece.start_ms, piece.end_ms) for p in periods)
            amounts += Flows(piece.forward.times(sign), piece.reverse.times(sign))
        return amounts

    def _load_booked(self, run: str | None, month: str) -> dict[str | None, list[Adjustment]]:
        """Files a month's adjustments, of one run or of all, by run and again under None."""
        booked: defaultdict[str | None, list[Adjustment]] = defaultdict(list)
        for one in map(adjustments.decode, self._filed(run).get(month, [])):
            booked[one.run].append(one)
            booked[None].append(one)
        return booked

    def _month(self, day: date) -> Month:
        first = day.replace(day=1)
        closing = self._closings.get(month_of(first))
        start_ms, end_ms = map(self._start_ms, (first, month_after(first)))
        return Month(first, self._calendar_of(closing), start_ms, end_ms, closing)

    def _start_ms(self, first: date) -> int:
        """Of two months that meet, the one closed first says where. So no day is in both."""
        names = map(month_of, (month_after(first, -1), first))
        closings = filter(None, map(self._closings.get, names))
        earlier = min(closings, key=lambda one: one.closed_ms, default=None)
        return self._calendar_of(earlier).day_start_ms(first)

    def _calendar_of(self, closing: Closing | None) -> Calendar:
        if closing is None:
            return self._calendar
        return Calendar(ZoneInfo(closing.time_zone), closing.day_start_hour)

    def _records(self, run: str, span: Span, start_ms: int, end_ms: int) -> list[PeriodRecord]:
        damaged: set[tuple[str, int]] = set()
        state = self._runs[run]
        found = list(records.periods(self._database, run, state, span, start_ms, end_ms, damaged))
        require_undamaged(span, damaged, "keeps a statement from being made")
        return found


def _holds_all(periods: list[Period], adjustment: Adjustment) -> bool:
    """Says whether one period, with the same runs throughout, covers an adjustment."""
    first = periods[0]
    covers = first.start_ms <= adjustment.start_ms and adjustment.end_ms <= first.end_ms
    return covers and len(periods) == len(first.accumulation.segments) == 1


def _sign(period: Period, run: str, start_ms: int, end_ms: int) -> float:
    """Gives a run's sign in a station's period, times the share of a stretch that it holds for."""
    overlap_ms = min(period.end_ms, end_ms) - max(period.start_ms, start_ms)
    parts = period.accumulation.segments
    if overlap_ms <= 0 or not (whole_s := sum(part.duration_s for part in parts)):
        return 0
    signed_s = sum(_SIGNS.get(p.instruments.get(run, ""), 0) * p.duration_s for p in parts)
    sign = signed_s / whole_s * (overlap_ms / (end_ms - start_ms))
    return int(sign) if sign.is_integer() else sign  # a whole number keeps the counts exact

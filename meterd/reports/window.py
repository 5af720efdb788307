"""The stretch of time that a report covers."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple, Protocol

from meterd.errors import InputError
from meterd.metering.instant import to_wall_ms
from meterd.metering.totals.calendar import HOUR_MS, Calendar, Span, month_after
from meterd.tables.times import parse_month, parse_time

LONGEST_PERIOD_MS = 26 * HOUR_MS

_HAS_CLOCK = re.compile(r":|\dT\d|\d{10}")
_YEARS = range(1970, 3000)
_USUAL_DAYS = {"day": 31, "hour": 2}


class Window(NamedTuple):
    """The periods whose `dated_ms` is at or after `start_ms`, and before `end_ms`."""

    span: Span
    start_ms: int
    end_ms: int


class Stretch(Protocol):
    @property
    def start_ms(self) -> int: ...

    @property
    def end_ms(self) -> int: ...


def dated_ms(stretch: Stretch, span: Span = "day") -> int:
    """By its middle, a day keeps its date when the gas day's start is moved by some hours."""
    return (stretch.start_ms + stretch.end_ms) // 2 if span == "day" else stretch.start_ms


def choose_window(
    calendar: Calendar, span: Span, first: str | None, last: str | None, latest_ms: int
) -> Window:
    """Reads a report's limits, widened to whole periods. A date or month means all of it."""
    start_ms = None if first is None else moment_ms(first, calendar, days_on=0)
    if last is None:
        last_ms = latest_ms if start_ms is None else max(latest_ms, start_ms)
    else:
        last_ms = moment_ms(last, calendar, days_on=1) - 1
    end_ms = calendar.bounds_ms(span, last_ms)[1]
    if start_ms is None and span == "minute":
        start_ms = end_ms - HOUR_MS
    elif start_ms is None:
        first_day = calendar.gas_day(last_ms) - timedelta(days=_USUAL_DAYS[span] - 1)
        start_ms = calendar.day_start_ms(first_day)
    if start_ms > last_ms:
        raise InputError(f"the range is reversed: it would end ({last}) before it starts ({first})")
    return Window(span, calendar.bounds_ms(span, start_ms)[0], end_ms)


def choose_months(
    calendar: Calendar, first: str | None, last: str | None, latest_ms: int
) -> tuple[date, date]:
    """Gives the first days of the first and last month. By default there are two."""
    _, start_ms, end_ms = choose_window(calendar, "day", first, last, latest_ms)
    last_month = calendar.gas_day(end_ms - 1).replace(day=1)
    if first is None:
        return month_after(last_month, -1), last_month
    return calendar.gas_day(start_ms).replace(day=1), last_month


def moment_ms(text: str, calendar: Calendar, days_on: int) -> int:
    written = parse_month(text) or parse_time(text, UTC)
    if written.year not in _YEARS:
        raise InputError(f"{text!r} is not between the years {_YEARS[0]} and {_YEARS[-1]}")
    if not isinstance(written, datetime):
        return calendar.day_start_ms(month_after(written, days_on))
    if written.time() == time() and not _HAS_CLOCK.search(text):
        return calendar.day_start_ms(written.date() + timedelta(days=days_on))
    return to_wall_ms(parse_time(text, calendar.zone))

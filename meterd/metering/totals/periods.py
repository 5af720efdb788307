"""A run's totals and its minute, hour and gas-day records.

Gas is only ever added to the open minute. A minute that closes is added to the hour and the day,
and the totals are where the minute opened plus what it holds, so all of them agree by construction.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.totals.amounts import Accumulation, Totals
from meterd.metering.totals.calendar import HOUR_MS, Calendar, Span

_LONG_GAP_MS = 2 * HOUR_MS  # a longer outage gets one minute record an hour
_LONGEST_WAIT_MS = HOUR_MS  # for a clock that was set back to reach the open minute again
_PARTIAL = Accumulation(flags=frozenset({"partial"}))


class Period(Struct, frozen=True):
    """A minute, hour or gas day of one run."""

    span: Span
    number: int  # rises by one with each record of this span
    start_ms: int
    end_ms: int
    opening: Totals  # the run's totals at the start
    accumulation: Accumulation = Accumulation()

    @property
    def closing(self) -> Totals:
        return self.opening + self.accumulation.totals

    def plus(self, accumulation: Accumulation) -> "Period":
        # Hours outlast minutes, so they keep apart what must not be averaged for restating.
        return replace(self, accumulation=self.accumulation.plus(accumulation, self.span == "hour"))


class PeriodRecord(Struct, frozen=True):
    """A period, with what it was metered by."""

    run: str
    period: Period
    reference: str
    configuration_hash: str
    models_hash: str
    closed: bool = True  # an open one is never stored, and has no hashes yet


class Totaliser(Struct, frozen=True):
    """A run's totals, as its three open periods."""

    minute: Period
    hour: Period
    day: Period

    @property
    def totals(self) -> Totals:
        return self.minute.closing

    @property
    def open_periods(self) -> tuple[Period, Period, Period]:
        """The open periods, each with all that belongs to it by now."""
        return (
            self.minute,
            self.hour.plus(self.minute.accumulation),
            self.day.plus(self.minute.accumulation),
        )

    def last_closed(self, span: Span) -> int:
        """Gives the number of the last record of a span; 0 if there is none."""
        period: Period = getattr(self, span)
        return period.number - 1


def new_totaliser(calendar: Calendar, at_ms: int) -> Totaliser:
    spans: tuple[Span, ...] = ("minute", "hour", "day")
    return Totaliser(
        *(Period(span, 1, *calendar.bounds_ms(span, at_ms), Totals()) for span in spans)
    )


def accumulate(
    totaliser: Totaliser, parts: Sequence[Accumulation], end_ms: int, calendar: Calendar
) -> tuple[Totaliser, list[Period]]:
    """Adds gas that passed, part after part, up to `end_ms`. Also returns the periods that closed.

    After a clock is set back a little, the open periods wait for it, so that none closes twice.
    """
    records: list[Period] = []
    *earlier, last = parts
    if earlier:
        before_ms = end_ms - round(last.duration_s * 1e3)
        totaliser, records = accumulate(totaliser, earlier, before_ms, calendar)
    return _apportion(totaliser, last, end_ms, calendar, records), records


def _apportion(
    totaliser: Totaliser,
    part: Accumulation,
    end_ms: int,
    calendar: Calendar,
    records: list[Period],
) -> Totaliser:
    start_ms = end_ms - round(part.duration_s * 1e3)
    if end_ms < totaliser.minute.start_ms - _LONGEST_WAIT_MS:
        totaliser = set_back(totaliser, start_ms, calendar, records)
    while end_ms >= (boundary_ms := totaliser.minute.end_ms):
        share = max(boundary_ms - start_ms, 0) / max(end_ms - start_ms, 1)
        head, part = part.split(share)
        start_ms = max(start_ms, boundary_ms)
        filled = replace(totaliser, minute=totaliser.minute.plus(head))
        totaliser = move_on(filled, start_ms, calendar, records)
        if end_ms - start_ms > _LONG_GAP_MS:
            until_ms = min(totaliser.hour.end_ms, totaliser.day.end_ms)
            totaliser = replace(totaliser, minute=replace(totaliser.minute, end_ms=until_ms))
    return Totaliser(totaliser.minute.plus(part), totaliser.hour, totaliser.day)


def move_on(
    totaliser: Totaliser, at_ms: int, calendar: Calendar, records: list[Period]
) -> Totaliser:
    """Closes the periods that have ended by `at_ms`. The minute must be one of them, or empty."""
    return Totaliser(
        *(
            _close_period(period, at_ms, calendar, records) if at_ms >= period.end_ms else period
            for period in totaliser.open_periods
        )
    )


def set_back(
    totaliser: Totaliser, at_ms: int, calendar: Calendar, records: list[Period]
) -> Totaliser:
    """Closes the periods that lie ahead of a clock that was set far back, and begins anew.

    Each is cut to the time that it covers, so that none passes for the whole one of that date.
    """
    reached_ms = totaliser.minute.start_ms + round(totaliser.minute.accumulation.duration_s * 1e3)

    def reopened(period: Period) -> Period:
        if period.start_ms <= at_ms:
            return period
        end_ms = min(reached_ms, period.end_ms)
        start_ms = max(end_ms - round(period.accumulation.duration_s * 1e3), period.start_ms)
        cut = replace(period, start_ms=start_ms, end_ms=end_ms).plus(_PARTIAL)
        return replace(_close_period(cut, at_ms, calendar, records), start_ms=at_ms)

    return Totaliser(*map(reopened, totaliser.open_periods))


def close_early(
    totaliser: Totaliser, at_ms: int, calendar: Calendar
) -> tuple[Totaliser, list[Period]]:
    """Ends every open period now, and opens what is left of each."""
    records: list[Period] = []
    cut = (
        replace(p, end_ms=at_ms) if p.start_ms <= at_ms < p.end_ms else p
        for p in totaliser.open_periods
    )
    return Totaliser(*(_close_period(period, at_ms, calendar, records) for period in cut)), records


def _close_period(period: Period, at_ms: int, calendar: Calendar, records: list[Period]) -> Period:
    """Closes a period into `records`, unless nothing happened in it, and opens the next."""
    number = period.number
    if period.accumulation.duration_s or period.closing != period.opening:
        if period.accumulation.duration_s < (period.end_ms - period.start_ms) / 1e3 * 0.999 - 1:
            period = period.plus(_PARTIAL)
        records.append(period)
        number += 1
    start_ms, end_ms = calendar.bounds_ms(period.span, at_ms)
    if start_ms < period.end_ms <= at_ms:  # the last one ended early, or by another calendar
        start_ms = period.end_ms
    return Period(period.span, number, start_ms, end_ms, period.closing)

"""Where minutes, hours and gas days begin and end."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal

from msgspec import Struct

from meterd.metering.instant import to_datetime, to_wall_ms

Span = Literal["minute", "hour", "day"]
MINUTE_MS = 60_000
HOUR_MS = 3_600_000


def month_after(day: date, months: int = 1) -> date:
    """Gives the first day of a later month, or of an earlier one."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


class Calendar(Struct, frozen=True):
    zone: tzinfo = UTC
    day_start_hour: int = 0

    def bounds_ms(self, span: Span, at_ms: int) -> tuple[int, int]:
        """Gives the start and end of the period that holds this moment."""
        if span == "minute":
            start_ms = at_ms - at_ms % MINUTE_MS
            return start_ms, start_ms + MINUTE_MS
        day = self.gas_day(at_ms)
        start_ms, end_ms = self.day_start_ms(day), self.day_start_ms(day + timedelta(days=1))
        if span == "day":
            return start_ms, end_ms
        # Counted from the start of the day, since some zones are not a whole hour from UTC.
        start_ms = at_ms - (at_ms - start_ms) % HOUR_MS
        return start_ms, min(start_ms + HOUR_MS, end_ms)

    def gas_day(self, at_ms: int) -> date:
        """Finds a moment's gas day, which is named by the local date on which it starts."""
        today = to_datetime(at_ms).astimezone(self.zone).date()
        return today if at_ms >= self.day_start_ms(today) else today - timedelta(days=1)

    def day_start_ms(self, day: date) -> int:
        return to_wall_ms(datetime.combine(day, time(self.day_start_hour), self.zone))

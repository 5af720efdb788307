"""Times as people, spreadsheets and historians write them."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from typing import Literal

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.tables.reader import Cells

DateOrder = Literal["dmy", "mdy"]

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_CLOCK_START = re.compile(r"[\sT_](?=\d\d?:\d\d)")
_CLOCK = re.compile(
    r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?([-+][\d:]{2,5})?"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_YEAR_LAST = re.compile(r"\s*(\d\d?)[-/](\d\d?)[-/]\d\d")
_MONTH = re.compile(r"([12]\d{3})[-/. ](\d\d?|[a-z]+)|(\d\d?|[a-z]+)[-/. ]([12]\d{3})")
_UNIX = re.compile(r"(\d{10}(?:\.\d+)?)|(\d{13})")
_EPOCH = datetime(1970, 1, 1)
_MAX_CHARS = 80


class AmbiguousDateError(InputError):
    """Day and month cannot be told apart."""


def parse_time(text: str, zone: tzinfo | None, order: DateOrder | None = None) -> datetime:
    """The instant that a text names. `zone` is that of a time with no offset of its own."""
    written = _written(text, order)
    if written.tzinfo:
        return written
    if zone is None:
        raise InputError(f"{text!r} has no time zone; add Z for UTC, or an offset such as +01:00")
    local = written.replace(tzinfo=zone)
    if shift_s := local.replace(fold=1).timestamp() - local.timestamp():
        what = "comes twice" if shift_s > 0 else "does not exist"
        raise InputError(f"{text!r} {what} in {zone}, as the clocks change; add its offset")
    return local


def parse_month(text: str) -> date | None:
    """The first day of a month written like 2026-02 or Feb 2026. None for any other text."""
    if not (found := _MONTH.fullmatch(text.strip().lower())):
        return None
    year, month = found[1] or found[4], found[2] or found[3]
    try:
        return date(int(year), _MONTH_NUMBERS.get(month) or int(month), 1)
    except ValueError:
        raise InputError(f"{text!r} is not a month; write it like 2026-02") from None


class TimeColumn:
    """Reads a column of times, a chunk at a time, as seconds since 1970. NaN is no time.

    With no zone, times without an offset are read as on a clock that is never changed, which
    serves for durations only.
    """

    def __init__(self, zone: tzinfo | None = None, order: DateOrder | None = None) -> None:
        self._zone, self._order = zone, order
        self._has_offsets: bool | None = None
        self._last_s = -math.inf

    def read(self, cells: Cells) -> Floats:
        try:
            times: list[datetime | None] = list(map(datetime.fromisoformat, cells))
        except ValueError:
            self._order = self._order or _evident_order(cells)
            times = list(map(self._or_none, cells))
        return np.array(list(map(self._seconds, times)))

    def _or_none(self, cell: str) -> datetime | None:
        try:
            return _written(cell, self._order)
        except AmbiguousDateError as error:
            raise InputError(f"{error}, or give --date-order dmy or mdy") from None
        except InputError:
            return None

    def _seconds(self, written: datetime | None) -> float:
        if written is None:
            return math.nan
        has_offset = written.tzinfo is not None
        if self._zone and not has_offset:
            return self._local_seconds(written, self._zone)
        if self._has_offsets is None:
            self._has_offsets = has_offset
        if has_offset != self._has_offsets:  # the two kinds cannot be compared
            return math.nan
        return written.timestamp() if has_offset else (written - _EPOCH).total_seconds()

    def _local_seconds(self, written: datetime, zone: tzinfo) -> float:
        """A local time as seconds since 1970. In a repeated hour, the order of rows decides."""
        day, clock = written.date(), written.time()
        seconds = datetime.combine(day, clock, zone).timestamp()
        if seconds <= self._last_s:
            seconds = datetime.combine(day, clock.replace(fold=1), zone).timestamp()
        self._last_s = seconds
        return seconds


def _evident_order(cells: Iterable[str]) -> DateOrder | None:
    """The order that a day past the 12th proves, unless another proves the opposite."""
    pairs = {found.groups() for cell in cells if (found := _YEAR_LAST.match(cell))}
    day_first, month_first = (any(12 < int(pair[i]) <= 31 for pair in pairs) for i in (0, 1))
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def _written(text: str, order: DateOrder | None) -> datetime:
    text = text.strip()
    try:
        if len(text) > _MAX_CHARS:
            raise ValueError
        if unix := _UNIX.fullmatch(text):
            return datetime.fromtimestamp(float(unix[1] or int(unix[2]) / 1e3), UTC)
        if clock := _CLOCK_START.search(text):
            day = _date(text[: clock.start()], order)
            return datetime.combine(day, _clock(text[clock.end() :]))
        if text[:4].isdigit() and "/" not in text and "." not in text[:8]:
            return datetime.fromisoformat(text)
        return datetime.combine(_date(text, order), time())
    except AmbiguousDateError:
        raise
    except (ValueError, OverflowError):
        raise InputError(
            f"{text[:_MAX_CHARS]!r} is not a time; write it like 2024-02-01T06:00:00+01:00"
        ) from None


@lru_cache(maxsize=1024)
def _date(text: str, order: DateOrder | None) -> date:
    bare = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text.lower()))
    parts = re.findall(r"\d+|[a-z]+", bare)
    if len(parts) == 1:
        return date.fromisoformat(parts[0])
    first, second, last = (_MONTH_NUMBERS.get(part) or int(part) for part in parts)
    if parts[0].isdigit() and len(parts[0]) == 4:
        return date(first, second, last)
    if len(parts[2]) not in (2, 4):
        raise ValueError
    if parts[0].isalpha():
        order = "mdy"
    elif parts[1].isalpha():
        order = "dmy"
    elif order is None:
        if "." not in text and first != second and max(first, second) <= 12:
            raise AmbiguousDateError(
                f"in {text!r} the day may come first or the month; write it as year-month-day"
            )
        order = "mdy" if second > 12 and "." not in text else "dmy"  # dots go with day first
    day, month = (first, second) if order == "dmy" else (second, first)
    return date(last if len(parts[2]) == 4 else 2000 + last, month, day)


def _clock(text: str) -> time:
    if len(text) == 8 and text[2] == text[5] == ":":
        return time.fromisoformat(text)
    if not (found := _CLOCK.fullmatch(text.lower())):
        raise ValueError
    hour, rest, half, utc, offset = found.groups()
    if half and int(hour) > 12:
        raise ValueError
    hours = int(hour) % 12 + {"a": 0, "p": 12}[half] if half else int(hour)
    return time.fromisoformat(f"{hours:02}{rest}{offset or ('Z' if utc else '')}")

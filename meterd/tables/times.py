"""Reads times. Of the forms that a text may have, one must be shown to be meant."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from typing import get_args

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.tables.reader import Cells
from meterd.tables.time_forms import EXCEL, FORMS, MONTH_NUMBERS, DateOrder, Form

_MONTH = re.compile(r"([12]\d{3})[-/. ](\d\d?|[a-z]+)|(\d\d?|[a-z]+)[-/. ]([12]\d{3})")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_NOT_MONTH_FIRST = re.compile(r"\s*\d\d?(\.|[-/ ][A-Za-z])")  # dots go with the day first
_SETTLED = re.compile(r"\s*\d{4}")
_ROUND = re.compile(r"\s*\d{5}([.,]\d\d?0*)?\s*")
_EPOCH = datetime(1970, 1, 1)
_MAX_CHARS = 80
_YEAR_S = 365 * 86400.0
_CONTINUOUS_STEPS = 2.5
_REMEDY = "give --date-order, or head a count of seconds time (s)"

_Written = list[datetime | None]


def parse_time(text: str, zone: tzinfo | None, order: DateOrder | None = None) -> datetime:
    """The instant that a text names. `zone` is that of a time with no offset of its own."""
    forms = _possible_forms([text], order, without=(EXCEL, "YYMMDDhhmmss"))
    found = _fitting({name: _parsed(FORMS[name], [text]) for name in forms})
    chosen = _likeliest(found, [text], "write it as year-month-day")[0]
    if not (written := found[chosen][0]):
        raise InputError(
            f"{text[:_MAX_CHARS]!r} is not a time; write it like 2024-02-01T06:00:00+01:00"
        )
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
        return date(int(year), MONTH_NUMBERS.get(month) or int(month), 1)
    except ValueError:
        raise InputError(f"{text!r} is not a month; write it like 2026-02") from None


class TimeColumn:
    """Reads a column of times, a chunk at a time, as seconds since 1970. NaN is no time.

    With no zone, times without an offset are read as on a clock that is never changed, which
    serves for durations only. Forms that have given the same durations so far are all kept.
    """

    def __init__(
        self, zone: tzinfo | None = None, order: DateOrder | None = None, *, of_dates: bool = False
    ) -> None:
        self.is_local: bool | None = None  # whether its first time has no offset
        self._zone, self._order, self._of_dates = zone, order, of_dates
        self._forms: list[str] = []
        self._last_cell = ""
        self._shift_s = 0.0  # keeps the times in step if the form that was given proves wrong
        self._direction = 0.0  # negative if the newest row comes first
        self._last_s = math.nan

    def read(self, cells: Cells) -> Floats:
        written = self._written(cells)
        if self.is_local is None and (first := next(filter(None, written), None)):
            self.is_local = first.tzinfo is None
        if self._zone:
            self._direction = self._direction or _direction(_plain_seconds(written))
            seconds: Floats = np.array([self._in_zone(one, self._zone) for one in written])
            return seconds + self._shift_s
        # Times with and without an offset cannot be compared.
        alike = [one if one and (one.tzinfo is None) == self.is_local else None for one in written]
        return _plain_seconds(alike) + self._shift_s

    def _written(self, cells: Cells) -> _Written:
        if _ISO.match(cells[0]):
            with suppress(ValueError):
                return list(map(datetime.fromisoformat, cells))
        if len(self._forms) == 1:
            return _parsed(FORMS[self._forms[0]], cells)
        # A round count may as well be of seconds since midnight.
        counts = not self._of_dates and all(_ROUND.fullmatch(cell) for cell in cells if cell)
        forms = self._forms or _possible_forms(cells, self._order, without=[EXCEL] * counts)
        cells = [self._last_cell, *cells]
        found = {name: _parsed(FORMS[name], cells) for name in forms}
        fitting, given = _fitting(found), found[forms[0]][0]
        if not any(next(iter(fitting.values()))):
            return [None] * (len(cells) - 1)
        self._forms = _likeliest(fitting, cells, _REMEDY)
        written = found[self._forms[0]]
        if given and written[0]:
            was, is_now = (one.replace(tzinfo=self._zone or UTC) for one in (given, written[0]))
            self._shift_s += was.timestamp() - is_now.timestamp()
        self._last_cell = next(c for c, one in zip(cells[::-1], written[::-1], strict=True) if one)
        return written[1:]

    def _in_zone(self, written: datetime | None, zone: tzinfo) -> float:
        """In the hour that comes twice, the order of the rows decides."""
        if written is None or written.tzinfo:
            return written.timestamp() if written else math.nan
        day, clock, backwards = written.date(), written.time(), self._direction < 0
        seconds = datetime.combine(
            day, clock.replace(fold=1) if backwards else clock, zone
        ).timestamp()
        if seconds >= self._last_s if backwards else seconds <= self._last_s:
            seconds = datetime.combine(day, clock.replace(fold=not backwards), zone).timestamp()
        self._last_s = seconds
        return seconds


def _possible_forms(cells: Cells, order: DateOrder | None, without: Iterable[str]) -> list[str]:
    ruled_out = {*without, *(other for other in get_args(DateOrder) if order and other != order)}
    if not order and any(map(_NOT_MONTH_FIRST.match, cells)):
        ruled_out.add("mdy")
    if not order and all(_SETTLED.match(cell) for cell in cells if cell):
        ruled_out |= {"mdy", "ymd"}  # which would only read it as the first does
    return [name for name in FORMS if name not in ruled_out]


def _parsed(form: Form, cells: Cells) -> _Written:
    def parse(cell: str) -> datetime | None:
        try:
            return form(cell.strip()) if len(cell) <= _MAX_CHARS else None
        except (ValueError, OverflowError):
            return None

    return list(map(parse, cells))


def _plain_seconds(written: _Written) -> Floats:
    return np.array(
        [
            math.nan if not t else t.timestamp() if t.tzinfo else (t - _EPOCH).total_seconds()
            for t in written
        ]
    )


def _direction(seconds: Floats) -> float:
    return float(np.sign(np.diff(seconds[np.isfinite(seconds)])).sum())


def _fitting(found: Mapping[str, _Written]) -> dict[str, _Written]:
    """Keeps the forms that read the most cells."""
    fewest = min(written.count(None) for written in found.values())
    return {name: written for name, written in found.items() if written.count(None) == fewest}


def _likeliest(found: Mapping[str, _Written], cells: Cells, remedy: str) -> list[str]:
    """Narrows forms down to some that give the same durations, or says why it cannot."""
    seconds = {name: _plain_seconds(written) for name, written in found.items()}
    known = np.isfinite([*seconds.values()]).all(axis=0)
    steps_s = {name: np.abs(np.diff(own[known])) for name, own in seconds.items()}
    names = _steadiest(steps_s)
    if not {"dmy", "mdy"} <= {*names}:
        soon_s = time.time() + _YEAR_S
        past = [name for name in names if not (seconds[name] > soon_s).any()]
        if past and not all(np.array_equal(steps_s[name], steps_s[past[0]]) for name in names):
            names = past
    first = names[0]
    for name in names[1:]:
        differs = ~np.isclose(seconds[name], seconds[first], rtol=0, equal_nan=True)
        text = cells[int(differs.argmax())].strip()
        if differs.any() and (first, name) == ("dmy", "mdy"):
            raise InputError(f"in {text!r} the day may come first or the month; {remedy}")
        if differs.any() and not (known.any() and np.array_equal(steps_s[name], steps_s[first])):
            raise InputError(
                f"the time {text!r} may be {_named(first)} or {_named(name)}; {remedy}"
            )
    return names


def _steadiest(steps_s: Mapping[str, Floats]) -> list[str]:
    """Nobody meters in steps of a year, and rows that run on through midnight prove the date."""
    names, each_s = [*steps_s], np.array([*steps_s.values()])
    if not (disputed := np.ptp(each_s, axis=0) > 0).any():
        return names
    agreed_s = each_s[0][~disputed & (each_s[0] > 0)]
    usual_s = np.median(agreed_s) if len(agreed_s) else math.nan
    for longest_s in 0.9 * _YEAR_S, _CONTINUOUS_STEPS * usual_s:
        names = [name for name in names if np.median(steps_s[name][disputed]) <= longest_s] or names
    return names


def _named(form: str) -> str:
    words = {"d": "day", "m": "month", "y": "year"}
    return "-".join(words[part] for part in form) if form in get_args(DateOrder) else form

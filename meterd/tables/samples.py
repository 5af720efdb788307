"""Reads a laboratory's results with their sampling times, from a row or a column for each."""

import math
import re
from collections.abc import Iterator
from datetime import tzinfo
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.tables.history import read_history, take_units
from meterd.tables.labels import (
    analysis_score,
    component_in,
    components_in,
    is_header,
    is_just,
    like_a_unit,
)
from meterd.tables.reader import Cells, Record, Table, open_table
from meterd.tables.shares import share_in
from meterd.tables.time_forms import DateOrder
from meterd.tables.times import TimeColumn

MAX_SAMPLES = 2_000
MOST_U95_PCT = 5.0  # that a laboratory may state
# Headings are matched as lower-case words, with single spaces between.
_WHEN = r"(date|time|day|date (and )?time|time ?stamp|at|on)"
_ZONE = r"( (utc|local|s))?"
_OF_SAMPLING = r"(sampl(e|ed|ing)|collect(ed|ion)|taken)"
_SAMPLED = re.compile(
    rf"({_OF_SAMPLING} ?{_WHEN}|{_WHEN} (of )?{_OF_SAMPLING}|sampled|collected|taken){_ZONE}"
)
_PLAIN_TIME = re.compile(rf"(date|time|date ?(and )?time|time ?stamp){_ZONE}")
_U95 = re.compile(r"\b(u ?95|uncertainty)\b")
_CERTIFICATE = re.compile(r"(cert|certificate|(lab )?report|lab)( (no|nr|number|id|ref))?")
_CLOCK = re.compile(r"\d:\d\d|\dT\d|^\d{10}")


class Sample(NamedTuple):
    name: str  # its time as written, and any certificate
    time_s: float  # as `TimeColumn` gives it
    local: bool  # its time has no offset
    fractions: Floats
    u95_pct: float | None  # of its calorific value


def read_samples(path: Path, zone: tzinfo | None, order: DateOrder | None) -> list[Sample]:
    """Gives a file's analyses, in order of time."""
    with open_table(path, analysis_score) as table:
        header, found = (_by_row if is_header(table.header) else _by_column)(table)
        if not components_in(header):
            raise InputError("no components, such as methane or CH4, are named")
        words = [" ".join(re.findall(r"[^\W_]+", label.lower())) for label in header]
        u95 = _only(header, [at for at, text in enumerate(words) if _U95.search(text)])
        certificates = [at for at, text in enumerate(words) if _CERTIFICATE.fullmatch(text)]
        labels = ["" if at in (u95, *certificates) else label for at, label in enumerate(header)]
        history = list(
            islice(read_history(path, labels, table.title, found, strict=False), MAX_SAMPLES + 1)
        )
        if len(history) > MAX_SAMPLES:
            raise InputError(f"more than the limit of {MAX_SAMPLES} analyses")
        records = [Record(place, [cell.strip() for cell in cells]) for (place, cells), _ in history]
        clocks = _time_columns(header, words, records[0].cells)
        times = [" ".join(record.cells[at] for at in clocks).strip() for record in records]
        column = TimeColumn(zone, order)
        seconds, local = column.read(times), bool(column.is_local)
        samples = []
        for (place, cells), (_, fractions), written, time_s in zip(
            records, history, times, seconds, strict=True
        ):
            try:
                if math.isnan(time_s) or not _CLOCK.search(written):
                    raise InputError(
                        f"the sampling time is {written[:80]!r}; give a date and a time of day, "
                        "as in 2024-02-01 06:00, written alike for all the analyses"
                    )
                u95_pct = None if u95 is None else _u95_pct(header[u95], cells[u95])
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            name = written + "".join(f" ({cells[at]!r})" for at in certificates[:1] if cells[at])
            samples.append(Sample(name, float(time_s), local, fractions, u95_pct))
    return sorted(samples, key=lambda sample: sample.time_s)


def _by_row(table: Table) -> tuple[Cells, Iterator[Record]]:
    take_units(table)
    return table.header, table.records()


def _by_column(table: Table) -> tuple[Cells, Iterator[Record]]:
    rows = [*table.title, table.header, *islice(table.rows, MAX_SAMPLES)]
    columns = list(zip_longest(*rows, fillvalue=""))
    first = max(range(len(columns)), key=lambda at: len(components_in(columns[at])))
    labels = [label.strip() for label in columns[first]]
    named = [at for at, label in enumerate(labels) if component_in(label)]
    records = []
    for number, cells in enumerate(columns[first + 1 :], first + 2):
        if any(share_in(cells[at])[0] > 0 for at in named):
            records.append(Record(f"column {number}", cells))
        elif any(like_a_unit(cells[at]) for at in named) or any(is_just("unit", c) for c in cells):
            labels = [f"{x} ({cells[at]})" if at in named else x for at, x in enumerate(labels)]
        elif records and any(cells):
            records.append(Record(f"column {number}", cells))
    return labels, iter(records)


def _time_columns(header: Cells, words: list[str], cells: Cells) -> list[int]:
    """Finds the sampling time, or its date and then its time of day, among a report's dates."""
    for pattern in _SAMPLED, _PLAIN_TIME:
        found = [at for at, text in enumerate(words) if pattern.fullmatch(text)]
        clocks = [at for at in found if re.match(r"\d\d?:", cells[at])]
        if (day := _only(header, [at for at in found if at not in clocks])) is None:
            continue
        if _CLOCK.search(cells[day]):
            return [day]
        return [day, *(clocks or [at for at, text in enumerate(words) if text == "time"])[:1]]
    raise InputError("no sampling time was found; head it 'sampled', as in 'Sampled,CH4,C2H6'")


def _only(header: Cells, found: list[int]) -> int | None:
    if len(found) > 1:
        both = " and ".join(repr(header[at]) for at in found[:2])
        raise InputError(f"{both} seem to give the same thing; remove or rename one")
    return found[0] if found else None


def _u95_pct(heading: str, text: str) -> float | None:
    value, unit = share_in(text.removeprefix("±"))
    if value == 0:  # also an empty cell, or a dash
        return None
    if not re.search(r"%|pct|percent", heading + unit, re.IGNORECASE):
        raise InputError(f"{heading!r} must be in percent of the calorific value; head it U95 (%)")
    if not 0 < value <= MOST_U95_PCT:
        raise InputError(f"{heading!r} is {text!r}; it must be a number up to {MOST_U95_PCT:g} %")
    return value

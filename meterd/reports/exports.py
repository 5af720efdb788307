"""A report for programs and spreadsheets: CSV and JSON, written a piece at a time."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TextIO

import msgspec
import numpy as np
from msgspec.structs import astuple

from meterd.gas.reference import parse_reference
from meterd.metering.catalogue import AMOUNTS, AVERAGED, PRESSURE, U95
from meterd.metering.instant import iso_time
from meterd.metering.totals.amounts import Accumulation, Counts, Totals
from meterd.outputs.display import DisplayUnits
from meterd.reports.periods import PeriodReport, ReportRow, Sums
from meterd.reports.text import local_time
from meterd.reports.window import dated_ms
from meterd.tables.writer import number_cells, text_cells, write_columns, write_header

_CHUNK_ROWS = 2_000
_DIRECTIONS = Totals.__struct_fields__
_LABELS = ("run", "span", "state", "gas_day", "local_start", "start", "end", "reference")
_TIMES = ("duration_s", "flow_time_s", "uncounted_s")
_NOTES = ("flags", "configuration_hash", "models_hash")
# Averages from here on follow the notes, so that no spreadsheet's columns move.
_LATER_AVERAGES = AVERAGED.index(U95) + 1


def base_pressure(reference: str | None, units: DisplayUnits) -> float | None:
    return units.of(PRESSURE).number(parse_reference(reference).pressure_pa) if reference else None


def base_pressure_key(units: DisplayUnits) -> str:
    return f"reference_{units.key(PRESSURE)}"


class _Figures:
    """A period's figures under their keys, in one system of units.

    Metric averages go out as they are stored, with the keys and units of the topics.
    """

    def __init__(self, units: DisplayUnits) -> None:
        self.base_key = base_pressure_key(units)
        self.base_pressure = cache(partial(base_pressure, units=units))
        self.amounts = {units.key(one): (one, units.of(one).unit) for one in AMOUNTS}
        converted = [q for q in AVERAGED if units.of(q).unit != q.kind.metric.unit]
        self._converted = {q.key: (units.key(q), units.of(q)) for q in converted}
        self.average_keys = [units.key(q) if q in converted else q.key for q in AVERAGED]

    def counted(self, counts: Counts) -> dict[str, float]:
        return {key: amount.of(counts, unit) for key, (amount, unit) in self.amounts.items()}

    def averages(self, passed: Accumulation) -> dict[str, float]:
        averages = passed.averages
        for stored, (key, shown) in self._converted.items():
            if stored in averages:
                averages[key] = shown.number(averages.pop(stored))
        return averages

    def line(self, passed: Accumulation, reference: str | None) -> list[float | None]:
        amounts = chain(*(self.counted(counts).values() for counts in astuple(passed.totals)))
        averages = map(self.averages(passed).get, self.average_keys)
        return [self.base_pressure(reference), *amounts, *_times_s(passed), *averages]


def write_csv(out: TextIO, report: PeriodReport, units: DisplayUnits, total: bool = False) -> None:
    """Writes a row a period, so that a column adds up to the site's gas.

    Sums, stations and check meters would count it again, and so must be asked for.
    """
    figures = _Figures(units)
    amounts = [f"{way}_{key}" for way in _DIRECTIONS for key in figures.amounts]
    keys = [figures.base_key, *amounts, *_TIMES, *(f"average_{k}" for k in figures.average_keys)]
    notes_at, blank = len(keys) - len(AVERAGED) + _LATER_AVERAGES, [None] * len(keys)
    write_header(out, [], [*_LABELS, *keys[:notes_at], *_NOTES, *keys[notes_at:]])
    counted = [run for run in report.runs if total or not report.repeats(run)]
    periods, sums = _rows(report, counted or report.runs), Sums()
    if total:
        periods = chain(sums.passing(periods), sums.every(report.runs))
    while rows := list(islice(periods, _CHUNK_ROWS)):
        lines = [
            figures.line(r.accumulation, r.reference) if r.accumulation else blank for r in rows
        ]
        columns = [number_cells(column, 6) for column in np.array(lines, float).T]
        columns[notes_at:notes_at] = _text_columns(map(_notes, rows))
        write_columns(out, [*_text_columns(_labels(report, row) for row in rows), *columns])


def write_json(out: TextIO, report: PeriodReport, units: DisplayUnits) -> None:
    span, start_ms, end_ms = report.window
    figures = _Figures(units)
    pressures = {figures.base_pressure(reference) for reference in report.references}
    heading = {
        "span": span,
        "start": iso_time(start_ms),
        "end": iso_time(end_ms),
        "time_zone": str(report.calendar.zone),
        "stored_at": iso_time(report.stored_ms),
        figures.base_key: pressures.pop() if len(pressures) == 1 else None,
    }
    sums = Sums()
    out.write(msgspec.json.encode(heading).decode().removesuffix("}") + ',\n"periods":')
    write_array(out, _objects(report, sums.passing(_rows(report, report.runs)), figures))
    out.write(',\n"sums":')
    write_array(out, _objects(report, sums.every(report.runs), figures))
    out.write("}\n")


def write_array(out: TextIO, items: Iterable[object]) -> None:
    out.write("[")
    for place, item in enumerate(items):
        out.write((",\n" if place else "\n") + msgspec.json.encode(item).decode())
    out.write("\n]")


def _objects(
    report: PeriodReport, rows: Iterable[ReportRow], figures: _Figures
) -> Iterator[object]:
    for row in rows:
        item: dict[str, Any] = dict(zip(_LABELS, _labels(report, row), strict=True))
        item[figures.base_key] = figures.base_pressure(row.reference)
        if passed := row.accumulation:
            item.update(zip(_DIRECTIONS, map(figures.counted, astuple(passed.totals)), strict=True))
            item.update(zip(_TIMES, _times_s(passed), strict=True))
            item.update(averages=figures.averages(passed), flags=sorted(passed.flags))
        else:
            item |= dict.fromkeys((*_DIRECTIONS, *_TIMES, "averages", "flags"))
        yield item | {"configuration_hash": row.configuration_hash, "models_hash": row.models_hash}


def _notes(row: ReportRow) -> tuple[str | None, ...]:
    flags = " ".join(sorted(row.accumulation.flags)) if row.accumulation else ""
    return flags, row.configuration_hash, row.models_hash


def _labels(report: PeriodReport, row: ReportRow) -> tuple[str | None, ...]:
    is_record = row.state in ("closed", "open")
    at_ms = dated_ms(row, report.window.span) if is_record else row.start_ms
    return (
        row.run,
        report.window.span,
        row.state,
        report.calendar.gas_day(at_ms).isoformat(),
        local_time(row.start_ms, report.calendar.zone, "seconds"),
        iso_time(row.start_ms),
        iso_time(row.end_ms),
        row.reference,
    )


def _times_s(passed: Accumulation) -> tuple[float, float, float]:
    return round(passed.duration_s, 3), round(passed.flow_s, 3), round(passed.uncounted_s, 3)


def _text_columns(rows: Iterable[Iterable[str | None]]) -> Iterator[Any]:
    return (text_cells([cell or "" for cell in column]) for column in zip(*rows, strict=True))


def _rows(report: PeriodReport, runs: Iterable[str]) -> Iterator[ReportRow]:
    return chain.from_iterable(map(report.rows, runs))

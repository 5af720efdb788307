"""A report for programs and spreadsheets: CSV and JSON, written a piece at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import msgspec
import numpy as np
from msgspec.structs import astuple

from meterd.gas.units import ATMOSPHERE_PA, Unit
from meterd.metering.instant import iso_time
from meterd.metering.totals.amounts import Accumulation, Totals
from meterd.outputs.display import DisplayUnits, key
from meterd.reports.periods import PeriodReport, ReportRow, Sums
from meterd.reports.text import local_time
from meterd.tables.writer import number_cells, text_cells, write_columns, write_header

_CHUNK_ROWS = 2_000
_DIRECTIONS = Totals.__struct_fields__
_LABELS = ("run", "span", "state", "gas_day", "local_start", "start", "end", "reference")
_TIMES = ("duration_s", "flow_time_s", "uncounted_s")
_AVERAGES = (
    "pressure_pa",
    "temperature_k",
    "density_kg_m3",
    "sound_speed_m_s",
    "z",
    "calorific_value_mj_m3",
    "calorific_value_u95_pct",
)
_NOTES = ("flags", "configuration_hash", "models_hash")


class _Change(NamedTuple):
    """How a stored average becomes one in other units."""

    key: str
    unit: Unit
    to_si: float


def write_csv(out: TextIO, report: PeriodReport, units: DisplayUnits) -> None:
    """It has no row of sums, which a spreadsheet would count twice."""
    quantities = [f"{way}_{measure.key}" for way in _DIRECTIONS for measure in units.measures]
    changes = _changes(units)
    averages = [changes[name].key if name in changes else name for name in _AVERAGES]
    base_key, base_pressure = _base_pressure(units)
    figures = [base_key, *quantities, *_TIMES, *(f"average_{name}" for name in averages)]
    write_header(out, [], [*_LABELS, *figures, *_NOTES])
    blank = [None] * len(figures)
    for rows in _chunks(_all_rows(report)):
        lines = [
            [base_pressure, *_figures(r.accumulation, units)] if r.accumulation else blank
            for r in rows
        ]
        numbers = np.array(lines, float)
        for name, column in zip(_AVERAGES, numbers.T[-len(_AVERAGES) :], strict=True):
            if change := changes.get(name):
                column[:] = change.unit.from_si(column * change.to_si)
        notes = (
            (
                " ".join(sorted(r.accumulation.flags)) if r.accumulation else "",
                r.configuration_hash,
                r.models_hash,
            )
            for r in rows
        )
        write_columns(
            out,
            [
                *_text_columns(_labels(report, row) for row in rows),
                *(number_cells(column, 6) for column in numbers.T),
                *_text_columns(notes),
            ],
        )


def write_json(out: TextIO, report: PeriodReport, units: DisplayUnits) -> None:
    span, start_ms, end_ms = report.window
    base_key, base_pressure = _base_pressure(units)
    heading = {
        "span": span,
        "start": iso_time(start_ms),
        "end": iso_time(end_ms),
        "time_zone": str(report.calendar.zone),
        "stored_at": iso_time(report.stored_ms),
        base_key: base_pressure,
    }
    sums = Sums()
    out.write(msgspec.json.encode(heading).decode().removesuffix("}") + ',\n"periods":')
    _write_array(out, _objects(report, sums.passing(_all_rows(report)), units))
    out.write(',\n"sums":')
    _write_array(
        out, _objects(report, [*chain(*map(sums.of, report.runs)), *sums.over_runs()], units)
    )
    out.write("}\n")


def _write_array(out: TextIO, items: Iterable[object]) -> None:
    out.write("[")
    for place, item in enumerate(items):
        out.write((",\n" if place else "\n") + msgspec.json.encode(item).decode())
    out.write("\n]")


def _objects(
    report: PeriodReport, rows: Iterable[ReportRow], units: DisplayUnits
) -> Iterator[dict[str, Any]]:
    keys, changes = [measure.key for measure in units.measures], _changes(units)
    for row in rows:
        item: dict[str, Any] = dict(zip(_LABELS, _labels(report, row), strict=True))
        if accumulation := row.accumulation:
            for way, counted in zip(_DIRECTIONS, astuple(accumulation.totals), strict=True):
                item[way] = dict(zip(keys, units.values(counted), strict=True))
            item.update(zip(_TIMES, _times_s(accumulation), strict=True))
            item.update(averages=_averages(accumulation, changes), flags=sorted(accumulation.flags))
        else:
            item |= dict.fromkeys((*_DIRECTIONS, *_TIMES, "averages", "flags"))
        yield item | {"configuration_hash": row.configuration_hash, "models_hash": row.models_hash}


def _changes(units: DisplayUnits) -> dict[str, _Change]:
    """Metric averages go out as they are stored, with the keys and units of the topics."""
    if units.system == "metric":
        return {}
    stored = (
        ("pressure", "pa", units.pressure, 1),
        ("temperature", "k", units.temperature, 1),
        ("density", "kg_m3", units.density, 1),
        ("sound_speed", "m_s", units.speed, 1),
        ("calorific_value", "mj_m3", units.calorific_value, 1e6),
    )
    return {f"{name}_{end}": _Change(key(name, to), to, to_si) for name, end, to, to_si in stored}


def _averages(accumulation: Accumulation, changes: dict[str, _Change]) -> dict[str, float]:
    averages = accumulation.averages
    for name, change in changes.items():
        if name in averages:
            averages[change.key] = change.unit.from_si(averages.pop(name) * change.to_si)
    return averages


def _base_pressure(units: DisplayUnits) -> tuple[str, float]:
    """The part of the reference conditions that their name leaves out."""
    return key("reference pressure", units.pressure), units.pressure.from_si(ATMOSPHERE_PA)


def _labels(report: PeriodReport, row: ReportRow) -> tuple[str | None, ...]:
    return (
        row.run,
        report.window.span,
        row.state,
        report.calendar.gas_day(row.start_ms).isoformat(),
        local_time(row.start_ms, report.calendar.zone, "seconds"),
        iso_time(row.start_ms),
        iso_time(row.end_ms),
        row.reference,
    )


def _figures(accumulation: Accumulation, units: DisplayUnits) -> list[float | None]:
    quantities = chain.from_iterable(map(units.values, astuple(accumulation.totals)))
    return [*quantities, *_times_s(accumulation), *map(accumulation.averages.get, _AVERAGES)]


def _times_s(accumulation: Accumulation) -> tuple[float, float, float]:
    return (
        round(accumulation.duration_s, 3),
        round(accumulation.flow_s, 3),
        round(accumulation.uncounted_s, 3),
    )


def _text_columns(rows: Iterable[Iterable[str | None]]) -> Iterator[Any]:
    return (text_cells([cell or "" for cell in column]) for column in zip(*rows, strict=True))


def _all_rows(report: PeriodReport) -> Iterator[ReportRow]:
    return chain.from_iterable(map(report.rows, report.runs))


def _chunks(rows: Iterator[ReportRow]) -> Iterator[list[ReportRow]]:
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        yield chunk

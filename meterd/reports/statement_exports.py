"""Statements for programs and spreadsheets: CSV and JSON."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TextIO

import msgspec
import numpy as np

from meterd.metering.catalogue import AMOUNTS, CALORIFIC_VALUE, ENERGY, MASS
from meterd.metering.instant import iso_time
from meterd.metering.quantities import Quantity
from meterd.outputs.display import DisplayUnits
from meterd.reports.exports import base_pressure, base_pressure_key
from meterd.reports.statement import Entry, Statement, StatementDay
from meterd.reports.statement_figures import Figures, Flows
from meterd.tables.writer import number_cells, text_cells, write_columns, write_header

_Row = dict[str, Any]


def write_statements_json(
    out: TextIO, statements: Iterable[Statement], units: DisplayUnits
) -> None:
    found = {"statements": [_object(statement, units) for statement in statements]}
    print(msgspec.json.format(msgspec.json.encode(found)).decode(), file=out)


def _object(statement: Statement, units: DisplayUnits) -> _Row:
    return _heading(statement, units) | {
        "time_zone": str(statement.calendar.zone),
        "start": iso_time(statement.start_ms),
        "end": iso_time(statement.end_ms),
        "counted_to": iso_time(statement.counted_to_ms),
        "total": _figures(statement.total, units),
        "prior_periods": _amounts("adjusted", statement.prior, units),
        "total_with_prior": _amounts("final", statement.with_prior, units),
        "days": [_day(day, units) | {"flags": sorted(day.flags)} for day in statement.days],
        "adjustments": [_entry(entry, units) for entry in statement.adjustments],
        "prior_adjustments": [_entry(entry, units) for entry in statement.prior_adjustments],
        "notes": statement.notes,
    }


def write_statements_csv(
    out: TextIO, statements: Sequence[Statement], units: DisplayUnits, total: bool = False
) -> None:
    """Writes rows that add up to the bill. Sums, stations and check meters must be asked for."""
    counted = [statement for statement in statements if total or not statement.repeats]
    write_statement_rows(out, counted or statements, units, total)


def write_statement_rows(
    out: TextIO, statements: Sequence[Statement], units: DisplayUnits, total: bool = False
) -> None:
    """Writes a row of CSV for each gas day and prior-period entry."""
    rows = [
        _heading(statement, units) | row
        for statement in statements
        for row in chain(_rows(statement, units), _totals(statement, units) if total else ())
    ]
    keys = [*_heading(statements[0], units), "gas_day", "state", *_figures(Figures(), units)]
    keys += "flags", "adjustments", "reasons", "by", "notes"
    write_header(out, [], keys)
    write_columns(out, [_column([row.get(key) for row in rows]) for key in keys])


def _column(values: Sequence[Any]) -> Sequence[str]:
    if any(isinstance(value, float) for value in values):
        return number_cells(np.array(values, float), 6)
    words = {None: "", True: "true", False: "false"}
    return text_cells([words.get(value, value) for value in values])


def _rows(statement: Statement, units: DisplayUnits) -> Iterator[_Row]:
    for day in statement.days:
        entries = [entry for entry in statement.adjustments if entry.gas_day == day.gas_day]
        yield _day(day, units) | _reasons(entries) | {"flags": " ".join(sorted(day.flags))}
    for entry in statement.prior_adjustments:
        row = {"gas_day": str(entry.gas_day), "state": "prior_period"} | _reasons([entry])
        for prefix in "adjusted", "final":
            row |= _amounts(prefix, entry.amounts, units)
        yield row


def _totals(statement: Statement, units: DisplayUnits) -> Iterator[_Row]:
    total = statement.total
    yield {"state": "sum", "notes": " ".join(statement.notes)} | _figures(total, units)
    if statement.prior_adjustments:
        yield (
            {"state": "sum_with_prior"}
            | _amounts("metered", total.metered, units)
            | _amounts("adjusted", total.adjusted + statement.prior, units)
            | _amounts("final", statement.with_prior, units)
        )


def _heading(statement: Statement, units: DisplayUnits) -> _Row:
    closing = statement.closing
    return {
        "run": statement.run,
        "month": statement.month,
        "month_state": statement.state,
        "closed_at": closing and iso_time(closing.closed_ms),
        "closed_by": closing and closing.by,
        "reference": statement.reference,
        base_pressure_key(units): base_pressure(statement.reference, units),
    }


def _day(day: StatementDay, units: DisplayUnits) -> _Row:
    figures = _figures(day.figures, units)
    if day.state == "no_record" and day.figures.adjusted == Flows():  # unknown, and not zero
        figures = dict.fromkeys(figures) | {"unrecorded_s": figures["unrecorded_s"]}
    return {"gas_day": str(day.gas_day), "state": day.state} | figures


def _figures(figures: Figures, units: DisplayUnits) -> _Row:
    def shown(key: str, quantity: Quantity, value: float | None) -> _Row:
        key += units.key(quantity).removeprefix(quantity.name)
        return {key: None if value is None else units.of(quantity).number(value)}

    metered, final = figures.metered, figures.final
    return (
        _amounts("metered", metered, units)
        | _amounts("adjusted", figures.adjusted, units)
        | _amounts("final", final, units)
        | _amounts("final_reverse", Flows(final.reverse), units)
        | shown("metered_calorific_value", CALORIFIC_VALUE, metered.calorific_value_mj_m3)
        | shown("final_calorific_value", CALORIFIC_VALUE, final.calorific_value_mj_m3)
        | shown("disturbed_energy", ENERGY, ENERGY.of(figures.disturbed))
        | {
            "disturbed_pct": figures.disturbed_pct,
            "duration_s": round(figures.duration_s, 3),
            "uncounted_s": round(figures.uncounted_s, 3),
            "uncounted_pct": figures.uncounted_pct,
            "unrecorded_s": round(figures.unrecorded_s, 3),
        }
        | shown("u95_energy", ENERGY, figures.doubt.energy_mj)
        | {
            "u95_pct": figures.energy_u95_pct,
            "u95_includes_flowmeter": figures.doubt.flowmeter_mj is not None,
        }
        | shown("co2", MASS, figures.co2_kg)
        | {"co2_is_estimate": figures.co2_is_estimate}
    )


def _amounts(prefix: str, flows: Flows, units: DisplayUnits) -> _Row:
    net, row = flows.net, {}
    for one in AMOUNTS:
        unit = units.of(one).unit  # in its key's own, a figure is the topics' to the last digit
        row[f"{prefix}_{units.key(one)}"] = one.of(net, None if unit == one.kind.unit else unit)
    return row


def _entry(entry: Entry, units: DisplayUnits) -> _Row:
    one = entry.adjustment
    return {
        "number": one.number,
        "run": one.run,
        "gas_day": str(entry.gas_day),
        "reason": one.reason,
        "by": one.by,
        "method": one.method,
        "booked_at": iso_time(one.booked_ms),
        "reverses": one.reverses,
    } | _amounts("adjusted", entry.amounts, units)


def _reasons(entries: Sequence[Entry]) -> _Row:
    booked = [entry.adjustment for entry in entries]
    return {
        "adjustments": " ".join(str(one.number) for one in booked),
        "reasons": " | ".join(one.reason for one in booked),
        "by": " | ".join(one.by for one in booked),
    }

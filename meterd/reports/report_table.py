"""A report for reading: a table for each run."""

from collections.abc import Sequence
from typing import TextIO

from meterd.metering.catalogue import AMOUNTS, CALORIFIC_VALUE, ENERGY, PRESSURE, TEMPERATURE
from meterd.metering.stations.names import title
from meterd.metering.totals.amounts import NOTHING, Accumulation, Counts
from meterd.outputs.display import DisplayUnits
from meterd.reports.periods import PeriodReport, ReportRow, Sums
from meterd.reports.text import local_time, table

_OTHER_AMOUNTS = [amount for amount in AMOUNTS if amount is not ENERGY]
_AVERAGES = {"pressure": PRESSURE, "temp.": TEMPERATURE, "gross CV": CALORIFIC_VALUE}


def write_table(out: TextIO, report: PeriodReport, units: DisplayUnits) -> None:
    span, start_ms, end_ms = report.window
    zone = report.calendar.zone
    print(
        f"{'Gas day' if span == 'day' else span.capitalize()}s from {local_time(start_ms, zone)} "
        f"to {local_time(end_ms, zone)} ({zone}). A sum takes in closed periods only.",
        units.basis(report.references),
        sep="\n",
        file=out,
    )
    sums = Sums()
    for run in report.runs:
        rows = list(sums.passing(report.rows(run)))
        print(f"\n{title(run)}\n{_table(report, rows + sums.of(run), units)}", file=out)
    if overall := sums.over_runs():
        print(f"\nAll runs\n{_table(report, overall, units)}", file=out)


def _table(report: PeriodReport, rows: Sequence[ReportRow], units: DisplayUnits) -> str:
    energy = units.of(ENERGY).symbol
    columns = [
        ("start", ""),
        ("length", "h"),
        ("", ""),
        ("energy", energy),
        ("disturbed", energy),
        *((amount.label, units.of(amount).symbol) for amount in _OTHER_AMOUNTS),
        ("flowing", "h"),
        ("uncounted", "s"),
        *((heading, units.of(quantity).symbol) for heading, quantity in _AVERAGES.items()),
        ("reference", ""),
        ("notes", ""),
    ]
    lines: list[Sequence[str]] = list(zip(*columns, strict=True))
    for row in rows:
        start = "sum" if row.state == "sum" else local_time(row.start_ms, report.calendar.zone)
        if (accumulation := row.accumulation) is None:
            until = local_time(row.end_ms, report.calendar.zone)
            lines.append([start, *[""] * (len(columns) - 2), f"no records until {until}"])
            continue
        totals, notes = accumulation.totals, sorted(accumulation.flags)
        if row.state == "open":
            counted_to = local_time(report.stored_ms, report.calendar.zone)
            start, notes = f"{start} OPEN", [f"counted to {counted_to}", *notes]
        length = "" if row.state == "sum" else f"{(row.end_ms - row.start_ms) / 3.6e6:.4g}"
        forward = _amounts(totals.forward, totals.forward_disturbed, units)
        conditions = [*_conditions(accumulation, units), row.reference or "", ", ".join(notes)]
        lines.append([start, length, "forward", *forward, *conditions])
        if totals.reverse != NOTHING:
            reverse = _amounts(totals.reverse, totals.reverse_disturbed, units)
            lines.append(["", "", "reverse", *reverse, *[""] * len(conditions)])
    return table(lines, left={0, 2, len(columns) - 2, len(columns) - 1})


def _amounts(whole: Counts, disturbed: Counts, units: DisplayUnits) -> list[str]:
    others = (units.amount(amount, whole) for amount in _OTHER_AMOUNTS)
    return [units.amount(ENERGY, whole), units.amount(ENERGY, disturbed), *others]


def _conditions(passed: Accumulation, units: DisplayUnits) -> list[str]:
    averages = passed.averages
    shown = (units.of(q).text(averages.get(q.key)) for q in _AVERAGES.values())
    return [f"{passed.flow_s / 3600:,.2f}", f"{passed.uncounted_s:,.0f}", *shown]

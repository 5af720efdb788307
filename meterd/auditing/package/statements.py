"""The statements of the months that a package covers in full, and their check."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from io import StringIO
from math import isclose
from typing import Any

import msgspec

from meterd.auditing.package.contents import Contents
from meterd.metering.catalogue import AMOUNTS
from meterd.metering.instant import to_wall_ms
from meterd.metering.stations.names import is_station
from meterd.metering.totals.amounts import NOTHING
from meterd.outputs.display import DisplayUnits
from meterd.reports.statement import Statements
from meterd.reports.statement_exports import write_statement_rows, write_statements_json
from meterd.reports.statement_page import write_page
from meterd.reports.window import dated_ms

JSON, CSV, PAGE = "statements.json", "statements.csv", "statements.html"


def statement_files(
    statements: Statements, contents: Contents, units: DisplayUnits
) -> dict[str, bytes]:
    """Only the page is in the site's units. The others are in those of the records."""
    heading, calendar = contents.package, contents.package.calendar
    dated = ((r.run, dated_ms(r.period, r.period.span)) for r in contents.records)
    months = {(run, calendar.gas_day(at_ms).replace(day=1)) for run, at_ms in dated}
    first, after = map(calendar.gas_day, (heading.start_ms, heading.end_ms))
    every = (
        statements.of(run, m) for run, m in sorted(months) if first <= m < after.replace(day=1)
    )
    # A closed month keeps the calendar that it was closed under.
    found = [s for s in every if heading.start_ms <= s.start_ms and s.end_ms <= heading.end_ms]
    if not found:
        return {}
    out, metric = {name: StringIO() for name in (JSON, CSV, PAGE)}, DisplayUnits.named("metric")
    write_statements_json(out[JSON], found, metric)
    write_statement_rows(out[CSV], found, metric)
    write_page(out[PAGE], found, units, heading.site)
    return {name: text.getvalue().encode() for name, text in out.items()}


def statement_problems(contents: Contents, read: Callable[[str], bytes]) -> Iterator[str]:
    statements = msgspec.json.decode(read(JSON))["statements"]
    booked, late_days = defaultdict(list), contents.package.late_days
    for one in contents.booked:
        booked[one.run, one.month].append(one.forward - one.reverse)
    for statement in statements:
        run, month, total = statement["run"], statement["month"], statement["total"]
        start_ms, end_ms = (
            to_wall_ms(datetime.fromisoformat(statement[k])) for k in ("start", "end")
        )
        days = [day for day in contents.days[run] if start_ms <= dated_ms(day) < end_ms]
        if statement["month_state"] == "closed":
            days = [day for day in days if day.number not in late_days.get(run, ())]
        metered = sum((day.accumulation.totals.net for day in days), NOTHING)
        for amount in AMOUNTS:
            own, adjusted, final = (f"{of}_{amount.key}" for of in ("metered", "adjusted", "final"))
            added = total[adjusted] + statement["prior_periods"][adjusted]
            due = {
                f"{final} of the month": (total[final], total[own] + total[adjusted]),
                f"{final} with prior periods": (
                    statement["total_with_prior"][final],
                    total[own] + added,
                ),
                f"{final} of the days": (
                    sum(d[final] or 0 for d in statement["days"]),
                    total[final],
                ),
            }
            if statement["month_state"] != "open":  # the open day is in no record
                due[own] = total[own], amount.of(metered)
            if not is_station(run):  # which has a share of its runs'
                due[adjusted] = added, amount.of(sum(booked[run, month], NOTHING))
            for what, (stated, right) in due.items():
                if not _same(stated, right):
                    yield f"{JSON}: {run}, {month}: {what} is {stated}, and should be {right}"
    yield from _sheet_problems(statements, read(CSV))


def _sheet_problems(statements: Sequence[Mapping[str, Any]], sheet: bytes) -> Iterator[str]:
    rows = csv.DictReader(StringIO(sheet.decode(), newline=""))
    for statement in statements:
        priors = (
            {key: one[key] for key in one if key == "gas_day" or key.startswith("adjusted_")}
            for one in statement["prior_adjustments"]
        )
        for due in *statement["days"], *priors:
            if (row := next(rows, None)) is None:
                yield f"{CSV}: the row of {statement['run']}, {due['gas_day']} is missing"
                return
            for key, value in (due | {"run": statement["run"]}).items():
                is_text = key in ("run", "gas_day", "state")
                if (is_text and row[key] != value) or (
                    type(value) is float and not _same(float(row[key] or "nan"), value)
                ):
                    yield f"{CSV}: line {rows.line_num}: {key} is not as in the JSON"
                    break
    if next(rows, None):
        yield f"{CSV}: line {rows.line_num} is not in the JSON"


def _same(one: float, other: float) -> bool:
    return isclose(one, other, rel_tol=1e-11, abs_tol=1e-4)

"""What the page shows of the database: gas days, the audit log and records."""

import io
import sqlite3
from datetime import datetime
from typing import cast

import msgspec
from msgspec import Struct

from meterd.errors import InputError, unknown
from meterd.metering.instant import to_wall_ms
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.calendar import HOUR_MS, MINUTE_MS, Span
from meterd.outputs.display import Measure
from meterd.outputs.snapshot import Snapshot
from meterd.reports.exports import write_csv
from meterd.reports.periods import PeriodReport
from meterd.reports.text import UNKNOWN, duration
from meterd.store import audit, records
from meterd.web.widgets import PageRow, PageTable, Tile, site_time

MAX_CSV_ROWS = 12_000  # a week of minutes, or a year of hours
_AUDIT_ROWS = 25
_DETAIL_LENGTH = 300
_SPANS_MS = {"minute": MINUTE_MS, "hour": HOUR_MS, "day": 24 * HOUR_MS}


class Days(Struct, frozen=True):
    today: Tile
    yesterday: Tile


class AuditPage(Struct, frozen=True):
    table: PageTable
    older: int  # what to ask for as `before`; 0 at the start of the log


def days(database: sqlite3.Connection, snapshot: Snapshot, name: str) -> Days:
    """A gas day has several records if it was closed early."""
    calendar, run = snapshot.site.calendar, snapshot.state.runs[name]
    today = calendar.bounds_ms("day", snapshot.timestamp_ms)
    yesterday = calendar.bounds_ms("day", today[0] - 1)
    open_day = run.totaliser.open_periods[-1]
    periods = [
        record.period
        for record in records.between(database, name, "day", yesterday[0])
        if record.period.number < open_day.number and record.reference == run.reference
    ]

    def tile(label: str, start_ms: int, end_ms: int) -> Tile:
        accumulations = [
            p.accumulation for p in (*periods, open_day) if start_ms <= p.start_ms < end_ms
        ]
        label = f"{label}, {calendar.gas_day(start_ms):%-d %b}"
        if not accumulations:
            return Tile(label, UNKNOWN, "", "no record")
        elapsed_s = (min(end_ms, snapshot.timestamp_ms) - start_ms) / 1e3
        return _day_tile(
            label, sum(accumulations, Accumulation()), elapsed_s, snapshot.units.energy
        )

    return Days(tile("Today", *today), tile("Yesterday", *yesterday))


def _day_tile(label: str, accumulation: Accumulation, elapsed_s: float, energy: Measure) -> Tile:
    totals, notes = accumulation.totals, ["forward"]
    disturbed_uj = (totals.forward_disturbed + totals.reverse_disturbed).energy_uj
    for part, count in ("reverse", totals.reverse.energy_uj), ("disturbed", disturbed_uj):
        if count:
            notes.append(f"{energy.text(count)} {part}")
    if accumulation.uncounted_s:
        notes.append(f"{duration(accumulation.uncounted_s)} uncounted")
    if accumulation.duration_s < elapsed_s - 60:
        notes.append(f"covers only {duration(accumulation.duration_s)}")
    return Tile(label, energy.text(totals.forward.energy_uj), energy.unit.symbol, "; ".join(notes))


def audit_page(database: sqlite3.Connection, snapshot: Snapshot, before: str) -> AuditPage:
    if before and not (before.isdecimal() and len(before) < 19):
        raise InputError("before: give the number of an entry")
    entries = audit.latest(database, _AUDIT_ROWS, int(before or 2**62))
    rows = [_audit_row(snapshot, entry) for entry in entries]
    older = entries[-1].number if entries and entries[-1].number > 1 else 0
    return AuditPage(PageTable(["No.", "Time", "Event", "Run", "Detail"], rows), older)


def _audit_row(snapshot: Snapshot, entry: audit.AuditEntry) -> PageRow:
    detail = "; ".join(
        f"{key}: {value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for key, value in entry.detail.items()
        if value is not None
    )
    if len(detail) > _DETAIL_LENGTH:
        detail = detail[:_DETAIL_LENGTH] + "…"
    time = site_time(snapshot, to_wall_ms(datetime.fromisoformat(entry.time)))
    return PageRow([str(entry.number), time, entry.kind, entry.run or "", detail])


def records_csv(
    database: sqlite3.Connection, snapshot: Snapshot, name: str, by: str, first: str, last: str
) -> bytes:
    """The file that `meterd report` writes."""
    if by not in _SPANS_MS:
        raise InputError(unknown("period", by, _SPANS_MS))
    span = cast("Span", by)
    report = PeriodReport(database, snapshot.site.calendar, span, first or None, last or None, name)
    if report.window.end_ms - report.window.start_ms > MAX_CSV_ROWS * _SPANS_MS[by]:
        raise InputError(
            f"a download holds at most {MAX_CSV_ROWS:,} {by}s; "
            "choose fewer days, or use `meterd report`"
        )
    out = io.StringIO()
    write_csv(out, report, snapshot.units)
    return out.getvalue().encode()

"""What the page shows of the database: gas days, the audit log and records."""

import io
import sqlite3
from datetime import date, datetime, timedelta
from typing import cast

import msgspec
from msgspec import Struct

from meterd.errors import InputError, require_known
from meterd.metering.catalogue import ENERGY
from meterd.metering.instant import to_wall_ms
from meterd.metering.totals.calendar import HOUR_MS, MINUTE_MS, Span
from meterd.outputs.display import UNKNOWN
from meterd.outputs.snapshot import Snapshot
from meterd.reports.exports import write_csv
from meterd.reports.gas_days import gas_days
from meterd.reports.periods import PeriodReport
from meterd.reports.text import duration
from meterd.store import audit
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
    """Makes the tiles of a run's energy in this gas day and the last."""
    calendar, energy = snapshot.site.calendar, snapshot.units.of(ENERGY)
    today = calendar.gas_day(snapshot.timestamp_ms)
    yesterday = today - timedelta(days=1)
    found = gas_days(database, calendar, name, snapshot.state.runs[name], yesterday)

    def tile(label: str, day: date) -> Tile:
        label = f"{label}, {day:%-d %b}"
        if not (counted := found.get(day)):
            return Tile(label, UNKNOWN, "", "no record")
        notes = ["forward", *counted.remarks(snapshot.units)]
        start_ms, end_ms = calendar.bounds_ms("day", calendar.day_start_ms(day))
        if counted.duration_s < (min(end_ms, snapshot.timestamp_ms) - start_ms) / 1e3 - 60:
            notes.append(f"covers only {duration(counted.duration_s)}")
        return Tile(label, energy.text(counted.forward_mj), energy.symbol, "; ".join(notes))

    return Days(tile("Today", today), tile("Yesterday", yesterday))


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
    time = entry.time and site_time(snapshot, to_wall_ms(datetime.fromisoformat(entry.time)))
    return PageRow([str(entry.number), time, entry.kind, entry.run or "", detail])


def records_csv(
    database: sqlite3.Connection, snapshot: Snapshot, name: str, by: str, first: str, last: str
) -> bytes:
    """Makes the file that `meterd report` writes."""
    require_known("period", by, _SPANS_MS)
    span = cast("Span", by)
    report = PeriodReport(database, snapshot.site.calendar, span, first or None, last or None, name)
    if report.window.end_ms - report.window.start_ms > MAX_CSV_ROWS * _SPANS_MS[by]:
        raise InputError(
            f"a download holds at most {MAX_CSV_ROWS:,} {by}s; "
            "choose fewer days, or use `meterd report`"
        )
    out = io.StringIO()
    write_csv(out, report, snapshot.units)
    report.require_undamaged()
    return out.getvalue().encode()

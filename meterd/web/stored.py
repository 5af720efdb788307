"""What the page shows of the database: gas days, adjustments, the audit log and records."""

import io
import sqlite3
from collections import defaultdict
from datetime import date, datetime, timedelta
from heapq import nlargest
from typing import cast

from msgspec import Struct

from meterd.auditing.words import entry_in_words
from meterd.errors import InputError, require_known
from meterd.metering.catalogue import ENERGY
from meterd.metering.instant import to_datetime, to_wall_ms
from meterd.metering.stations.names import is_station
from meterd.metering.totals.calendar import HOUR_MS, MINUTE_MS, Span
from meterd.outputs.display import UNKNOWN
from meterd.outputs.snapshot import Snapshot
from meterd.reports.exports import write_csv
from meterd.reports.gas_days import gas_days
from meterd.reports.periods import PeriodReport
from meterd.reports.text import duration
from meterd.store import audit
from meterd.store.adjustments import load as load_adjustments
from meterd.web.levels import members
from meterd.web.widgets import (
    MAX_ROWS,
    Download,
    PageRow,
    PageTable,
    Section,
    Tile,
    site_time,
)

MAX_CSV_ROWS = 12_000  # a week of minutes, or a year of hours
_AUDIT_ROWS = 25
_DETAIL_LENGTH = 300
_SPANS_MS = {"minute": MINUTE_MS, "hour": HOUR_MS, "day": 24 * HOUR_MS}


class Days(Struct, frozen=True):
    today: Tile
    yesterday: Tile


def days(database: sqlite3.Connection, snapshot: Snapshot, name: str) -> Days:
    """Makes the tiles of a run's energy in this gas day and the last."""
    calendar, energy = snapshot.site.calendar, snapshot.units.of(ENERGY)
    today = calendar.gas_day(snapshot.timestamp_ms)
    yesterday = today - timedelta(days=1)
    found = gas_days(database, calendar, name, snapshot.state.runs[name], yesterday)

    def tile(label: str, day: date) -> Tile:
        start_ms, end_ms = calendar.bounds_ms("day", calendar.day_start_ms(day))
        since = f"from {to_datetime(start_ms).astimezone(calendar.zone):%-d %b %H:%M}"
        if not (passed := found.get(day)):
            return Tile(label, UNKNOWN, "", f"no record {since}")
        notes = [f"forward, {since}", *passed.remarks(snapshot.units)]
        if passed.duration_s < (min(end_ms, snapshot.timestamp_ms) - start_ms) / 1e3 - 60:
            notes.append(f"covers only {duration(passed.duration_s)}")
        return Tile(label, energy.text(passed.forward_mj), energy.symbol, "; ".join(notes))

    return Days(tile("This gas day", today), tile("Last gas day", yesterday))


def adjustments(database: sqlite3.Connection, snapshot: Snapshot, name: str) -> Section:
    """Lists each correction once, whatever the number of its days, the newest first."""
    runs, energy = members(snapshot, name), snapshot.units.of(ENERGY)
    by_number = defaultdict(list)
    for one in load_adjustments(database, None if is_station(name) else name):
        if one.run in runs:
            by_number[one.number, one.run].append(one)
    undone = {days[0].reverses: number for (number, _), days in by_number.items()}
    rows = []
    for number, run in nlargest(MAX_ROWS, by_number):
        first, *_ = days = by_number[number, run]
        net_mj = sum(ENERGY.of(day.forward - day.reverse) for day in days)
        ends_ms = min(day.start_ms for day in days), max(day.end_ms for day in days)
        cells = [
            f"{number}, reversed by {undone[number]}" if number in undone else str(number),
            run,
            " to ".join(site_time(snapshot, ms) for ms in ends_ms),
            "+" * (net_mj > 0) + energy.text(net_mj),
            f"{site_time(snapshot, first.booked_ms)} by {first.by}",
            f"{first.reason} ({first.method})",
        ]
        rows.append(PageRow(cells))
    note = "" if rows else "No adjustment has been booked. `meterd restate` books one."
    if len(by_number) > len(rows):
        note = f"The newest {len(rows)} of {len(by_number):,}. Each month's statement has its own."
    head = ["No.", "Run", "Time", f"Net energy, {energy.symbol}", "Booked", "Reason"]
    return Section([PageTable(head, rows, note, figures=[3])])


def audit_page(database: sqlite3.Connection, snapshot: Snapshot, before: str) -> Section:
    if before and not (before.isdecimal() and len(before) < 19):
        raise InputError("before: give the number of an entry")
    entries = audit.latest(database, _AUDIT_ROWS, int(before or 2**62))
    rows = [_audit_row(snapshot, entry) for entry in entries]
    older = entries[-1].number if entries and entries[-1].number > 1 else 0
    return Section([PageTable(["No.", "Time", "Run", "By", "Event"], rows)], older=older)


def _audit_row(snapshot: Snapshot, entry: audit.AuditEntry) -> PageRow:
    detail = entry_in_words(entry)
    if entry.kind == "adjustment":  # its amounts are under Adjustments, in the page's units
        detail = f"Adjustment {entry.detail.get('number')} was booked: {entry.detail.get('reason')}"
    if len(detail) > _DETAIL_LENGTH:
        detail = detail[:_DETAIL_LENGTH] + "…"
    time = entry.time and site_time(snapshot, to_wall_ms(datetime.fromisoformat(entry.time)))
    return PageRow([str(entry.number), time, entry.run or "", entry.detail.get("by") or "", detail])


def records_csv(
    database: sqlite3.Connection, snapshot: Snapshot, name: str, by: str, first: str, last: str
) -> Download:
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
    window, gas_day = report.window, snapshot.site.calendar.gas_day
    dates = f"{gas_day(window.start_ms)}-to-{gas_day(window.end_ms - 1)}"
    return Download(f"{snapshot.name}-{name}-{by}-{dates}.csv", out.getvalue().encode())

"""One month's statement of a run or station, for the page and for printing."""

import io
import sqlite3

from meterd.errors import InputError
from meterd.metering.corrections.booking import month_of
from meterd.outputs.snapshot import Snapshot
from meterd.reports.statement import Statement, Statements
from meterd.reports.statement_page import write_page
from meterd.reports.statement_sheet import Grid, sheet
from meterd.reports.text import capitalised
from meterd.tables.times import parse_month
from meterd.web.widgets import Download, PageRow, PageTable, Section


def statement(database: sqlite3.Connection, snapshot: Snapshot, name: str, month: str) -> Section:
    found = _of_month(database, snapshot, name, month)
    shown = sheet(found, snapshot.units)
    notes = " ".join([*found.notes, "Amounts are net, and energy is gross."])
    facts = PageTable([], [PageRow(fact) for fact in shown.facts], title=shown.title)
    return Section([facts, *map(_table, shown.grids), PageTable([], [], notes)])


def printable_statement(
    database: sqlite3.Connection, snapshot: Snapshot, name: str, month: str
) -> Download:
    """Makes the file that `meterd report --by month --format html` writes."""
    found, out = _of_month(database, snapshot, name, month), io.StringIO()
    write_page(out, [found], snapshot.units, snapshot.name)
    return Download(f"{snapshot.name}-{name}-statement-{found.month}.html", out.getvalue().encode())


def _of_month(database: sqlite3.Connection, snapshot: Snapshot, name: str, month: str) -> Statement:
    calendar = snapshot.site.calendar
    month = month.strip() or month_of(calendar.gas_day(snapshot.timestamp_ms))
    if not parse_month(month):
        raise InputError("give the month as in 2026-02")
    return Statements(database, calendar).between(month, month, name)[0]


def _table(grid: Grid) -> PageTable:
    """Leaves the metered and adjusted volume and CV to the printed sheet, for want of room."""
    kept = {
        place: capitalised(f"{column}, %" if group == "%" else f"{column} {group}".strip())
        for place, (group, column) in enumerate(grid.headings)
        if column not in ("metered", "adjusted") or group.startswith("energy")
    }
    rows = [PageRow([cells[place] for place in kept]) for cells in (*grid.rows, grid.total)]
    figures = [column for column, place in enumerate(kept) if place not in grid.texts]
    return PageTable(list(kept.values()), rows, title=grid.title, figures=figures)

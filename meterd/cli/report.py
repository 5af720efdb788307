"""`meterd report`."""

import sys
from collections.abc import Callable
from enum import Enum, StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from meterd.cli.options import (
    ConfigFile,
    DisplaySystem,
    OnlyRun,
    OnlyStation,
    OtherUnits,
)
from meterd.errors import InputError
from meterd.plotting import require_matplotlib

if TYPE_CHECKING:
    from meterd.daemon.config.site import SiteConfig
    from meterd.outputs.display import DisplayUnits


class By(Enum):
    MONTH = "month"
    DAY = "day"
    HOUR = "hour"
    MINUTE = "minute"


class ReportFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    HTML = "html"


def report(
    config: ConfigFile,
    by: Annotated[
        By, typer.Option(case_sensitive=False, help="A row's period, or month for statements.")
    ] = By.DAY,
    first: Annotated[
        str | None, typer.Option("--from", metavar="WHEN", help="A month, gas day or time.")
    ] = None,
    last: Annotated[
        str | None,
        typer.Option("--to", metavar="WHEN", help="The last month or gas day, or the end time."),
    ] = None,
    run: OnlyRun = None,
    station: OnlyStation = None,
    format: Annotated[ReportFormat, typer.Option(case_sensitive=False)] = ReportFormat.TABLE,
    total: Annotated[bool, typer.Option("--total", help="Add rows of sums to CSV.")] = False,
    display_units: DisplaySystem = None,
    unit: OtherUnits = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw it, as PNG, SVG or PDF.")
    ] = None,
) -> None:
    """List the gas of each gas day, hour or minute, or make monthly statements."""
    from meterd.daemon.config.site import load_site
    from meterd.metering.stations.names import run_or_station
    from meterd.reports.exports import write_csv, write_json
    from meterd.reports.periods import PeriodReport
    from meterd.reports.report_table import write_table
    from meterd.store.database import reading

    if format is ReportFormat.HTML and by is not By.MONTH:
        raise InputError("--format html prints statements; add --by month")
    if plot and by is By.MONTH:
        raise InputError("--plot draws days, hours or minutes; use --by day")
    if plot:
        require_matplotlib()
    site = load_site(config)
    units = site.shown_in(display_units, unit or ())
    name = run_or_station(run, station)
    if by is By.MONTH:
        _print_statements(site, (first, last, name), format, units, total)
        return
    write: dict[ReportFormat, Callable[[TextIO, PeriodReport, DisplayUnits], None]] = {
        ReportFormat.TABLE: write_table,
        ReportFormat.CSV: partial(write_csv, total=total),
        ReportFormat.JSON: write_json,
    }
    with reading(site.state_dir) as stored:
        found = PeriodReport(stored, site.calendar, by.value, first, last, name)
        if plot:
            from meterd.reports.plot import save_plot

            save_plot(plot, found, units)
        write[format](sys.stdout, found, units)
    found.require_undamaged()


def _print_statements(
    site: "SiteConfig",
    choice: tuple[str | None, str | None, str | None],
    format: ReportFormat,
    units: "DisplayUnits",
    total: bool,
) -> None:
    from meterd.reports.statement import Statements
    from meterd.reports.statement_exports import write_statements_csv, write_statements_json
    from meterd.reports.statement_page import write_page
    from meterd.reports.statement_sheet import write_sheets
    from meterd.store.database import reading

    with reading(site.state_dir) as stored:
        statements = Statements(stored, site.calendar)
        found = statements.between(*choice)
    match format:
        case ReportFormat.TABLE:
            write_sheets(sys.stdout, found, units)
        case ReportFormat.CSV:
            write_statements_csv(sys.stdout, found, units, total)
        case ReportFormat.JSON:
            write_statements_json(sys.stdout, found, units)
        case ReportFormat.HTML:
            write_page(sys.stdout, found, units, site.name)
    for warning in statements.left_out:
        print(warning, file=sys.stderr)

"""`meterd report`."""

import sys
from enum import Enum, StrEnum
from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile, DisplaySystem, OtherUnits
from meterd.plotting import require_matplotlib


class By(Enum):
    DAY = "day"
    HOUR = "hour"
    MINUTE = "minute"


class ReportFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def report(
    config: ConfigFile,
    by: Annotated[By, typer.Option(case_sensitive=False, help="A row's period.")] = By.DAY,
    first: Annotated[
        str | None, typer.Option("--from", metavar="WHEN", help="The first gas day, or a time.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="WHEN", help="The last gas day, or the end time.")
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Only this run.")] = None,
    station: Annotated[str | None, typer.Option(metavar="NAME", help="Only this station.")] = None,
    format: Annotated[ReportFormat, typer.Option(case_sensitive=False)] = ReportFormat.TABLE,
    display_units: DisplaySystem = None,
    unit: OtherUnits = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw it, as PNG, SVG or PDF.")
    ] = None,
) -> None:
    """List the gas of each gas day, hour or minute."""
    from meterd.daemon.config.site import load_site
    from meterd.metering.stations.names import run_or_station
    from meterd.reports.exports import write_csv, write_json
    from meterd.reports.periods import PeriodReport
    from meterd.reports.report_table import write_table
    from meterd.store.database import reading

    if plot:
        require_matplotlib()
    site = load_site(config)
    units = site.shown_in(display_units, unit or ())
    write = {
        ReportFormat.TABLE: write_table,
        ReportFormat.CSV: write_csv,
        ReportFormat.JSON: write_json,
    }[format]
    with reading(site.state_dir) as stored:
        found = PeriodReport(
            stored, site.calendar, by.value, first, last, run_or_station(run, station)
        )
        if plot:
            from meterd.reports.plot import save_plot

            save_plot(plot, found, units)
        write(sys.stdout, found, units)
    found.require_undamaged()

"""`meterd status`."""

from enum import StrEnum
from typing import Annotated

import typer

from meterd.cli.options import (
    ConfigFile,
    DisplaySystem,
    OnlyRun,
    OnlyStation,
    OtherUnits,
)

_SLACK_S = 5.0  # for a slow disk


class StatusFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def status(
    config: ConfigFile,
    run: OnlyRun = None,
    station: OnlyStation = None,
    format: Annotated[StatusFormat, typer.Option(case_sensitive=False)] = StatusFormat.TABLE,
    display_units: DisplaySystem = None,
    unit: OtherUnits = None,
) -> None:
    """Show the runs, alarms and outbox, as last stored."""
    import msgspec

    from meterd.clock import SystemClock
    from meterd.daemon.config.site import load_site
    from meterd.daemon.control import is_running
    from meterd.metering.stations.names import run_or_station
    from meterd.reports.status import read_status
    from meterd.reports.status_table import status_text
    from meterd.store import ledger
    from meterd.store.database import reading

    site = load_site(config)
    units = site.shown_in(display_units, unit or ())
    with reading(site.state_dir) as stored:
        state = ledger.load(stored)
        found = read_status(
            stored,
            state,
            site.calendar,
            SystemClock().now(),
            running=is_running(site.state_dir),
            max_age_s=site.commit_interval_s + site.cycle_s + _SLACK_S,
            run=run_or_station(run, station),
        )
    if format is StatusFormat.JSON:  # in the topics' units, whatever is displayed
        print(msgspec.json.format(msgspec.json.encode(found)).decode())
    else:
        print(status_text(site.name, found, state, units))

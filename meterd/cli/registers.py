"""`meterd registers`."""

import sys
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile, OnlyRun, OnlyStation


def registers(
    config: ConfigFile,
    run: OnlyRun = None,
    station: OnlyStation = None,
    archives: Annotated[
        bool, typer.Option("--archives", help="List the Enron archives instead.")
    ] = False,
) -> None:
    """Print the Modbus server's map as CSV."""
    from meterd.daemon.config.file import load_config
    from meterd.metering.stations.names import chosen_runs, run_or_station
    from meterd.outputs.modbus import listing, units
    from meterd.outputs.modbus.settings import ModbusServerSettings
    from meterd.store.database import has_state, reading
    from meterd.tables.writer import write_rows

    settings = load_config(config)
    names = chosen_runs(run_or_station(run, station), settings.metered)
    server, earlier = settings.modbus_server or ModbusServerSettings(), units.NO_PLACES
    if has_state(settings.site.state_dir):
        with reading(settings.site.state_dir) as database:
            earlier = units.stored_places(database)
    places = units.assign(settings.metered, server.units, earlier)
    wanted = {name: places[name] for name in sorted(names, key=places.__getitem__)}
    if archives:
        write_rows(sys.stdout, listing.ARCHIVE_COLUMNS, listing.archive_rows(server, wanted))
    else:
        write_rows(sys.stdout, listing.MAP_COLUMNS, listing.map_rows(server, wanted))
    if not settings.modbus_server:
        print(f"The server is off until {config} has a [modbus_server] table.", file=sys.stderr)

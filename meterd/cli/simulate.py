"""`meterd simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Framing(StrEnum):
    TCP = "tcp"
    RTU_TCP = "rtu+tcp"
    RTU = "rtu"


def simulate(
    scenario: Annotated[
        Path | None, typer.Argument(help="A scenario file. Without one, a run in steady flow.")
    ] = None,
    transport: Annotated[
        Framing, typer.Option(help="rtu serves on a new pseudo-terminal.")
    ] = Framing.TCP,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Port 0 takes a free one.")
    ] = "127.0.0.1:5020",
    reference: Annotated[
        str, typer.Option(help="Reference conditions of the true totals.")
    ] = "20/20",
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, max=1e9, help="Stop after this long.")
    ] = None,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PERCENT",
            help="Spoil this share of the replies, such as late=5. May be repeated. "
            "Names: late, short, corrupt, echo, duplicate, foreign, noise, silence, exception, "
            "drop, unplug, or all.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the faults.")] = 0,
    late: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, max=3600, help="Delay of a late reply.")
    ] = 1.0,
    unplugged: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, max=3600, help="Length of an unplugging.")
    ] = 3.0,
) -> None:
    """Serve fake devices over real Modbus, and print the true totals at exit."""
    import signal
    import threading
    from contextlib import suppress

    from meterd.clock import SystemClock
    from meterd.field.capacity import raise_file_limit
    from meterd.field.modbus.settings import parse_address
    from meterd.gas.reference import parse_reference
    from meterd.simulator.faults import Faults, parse_shares
    from meterd.simulator.scenario import load_scenario

    conditions, address = parse_reference(reference), parse_address(listen)
    settings = load_scenario(scenario)
    faults = Faults(parse_shares(fault), seed, late, unplugged) if fault else None

    # These load CoolProp, which a mistake in the arguments should not have to wait for.
    from meterd.simulator.server import serve_rtu, serve_tcp
    from meterd.simulator.station import Station

    raise_file_limit()
    station = Station(settings, SystemClock())
    serving = (
        serve_rtu(station, faults=faults)
        if transport is Framing.RTU
        else serve_tcp(station, *address, rtu=transport is Framing.RTU_TCP, faults=faults)
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving as server:
        typer.echo(f"Listening on {server.url}")
        for device in settings.instruments():
            run = f" on run {device.run}" if device.run else ""
            typer.echo(f"  unit {device.unit}: {device.driver.name}{run}")
        threading.Event().wait(duration)

    if faults:
        counts = ", ".join(f"{count} {name}" for name, count in sorted(faults.injected.items()))
        typer.echo(f"Faults injected: {counts or 'none'}")
    typer.echo(f"True totals after {station.elapsed_s():.1f} s, at {conditions.name}:")
    for run in settings.runs:
        truth = station.truth(run, conditions)
        for direction, totals in ("forward", truth.forward), ("reverse", truth.reverse):
            typer.echo(
                f"  {run} {direction}: {totals.energy_mj:.3f} MJ, "
                f"{totals.base_volume_m3:.3f} m³ base, {totals.line_volume_m3:.3f} m³ line, "
                f"{totals.mass_kg:.3f} kg"
            )

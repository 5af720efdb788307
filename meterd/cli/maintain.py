"""`meterd maintain`."""

from typing import Annotated

import typer

from meterd.cli.options import ConfigFile, RunName


def maintain(
    config: ConfigFile,
    run: RunName,
    input: Annotated[
        str, typer.Option(metavar="NAME", help="pressure, temperature, flow, density, sound_speed.")
    ],
    minutes: Annotated[float, typer.Option(help="It ends by itself after this long.")] = 60,
    end: Annotated[bool, typer.Option("--end", help="End it now.")] = False,
) -> None:
    """Hold one input at its present value while its instrument is checked."""
    from meterd.daemon.config.site import load_site
    from meterd.daemon.control import ask
    from meterd.metering.commands import EndMaintenance, Maintain

    request = EndMaintenance(run, input) if end else Maintain(run, input, minutes * 60)
    print(ask(load_site(config).state_dir, request))

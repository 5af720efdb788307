"""`meterd ack`."""

from typing import Annotated

import typer

from meterd.cli.options import ConfigFile
from meterd.errors import InputError


def ack(
    config: ConfigFile,
    alarm: Annotated[
        str | None, typer.Argument(help="Its name, such as hydrate, main/hydrate or disk.")
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Only on this run.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every alarm that awaits it.")] = False,
) -> None:
    """Acknowledge an alarm."""
    from meterd.daemon.config.site import load_site
    from meterd.daemon.control import ask
    from meterd.metering.commands import Acknowledge

    if every == bool(alarm):
        raise InputError("name an alarm, or else give --all; `meterd status` lists them")
    if alarm and "/" in alarm:
        run, _, alarm = alarm.partition("/")
    print(ask(load_site(config).state_dir, Acknowledge(run, alarm)))

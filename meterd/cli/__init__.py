"""The `meterd` command. Each module imports what it needs inside its function, to start fast."""

import gc
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from meterd.coolprop import forgo_saturation_curves
from meterd.errors import InputError, MeterdError

_IN_HELP = (  # each is a function in the module of its name
    "demo init run check reload systemd probe simulate calibrate baseline replace ack maintain "
    "status report restate close audit export verify backup restore registers schema calc "
    "hydrate solubility train"
)
_NAMES = _IN_HELP.split()
_COLLECT_AFTER = 100_000  # allocations


def _function(name: str) -> Callable[..., None]:
    function: Callable[..., None] = getattr(import_module(f"meterd.cli.{name}"), name)
    return function


@cache
def _command(name: str) -> Any:
    alone = typer.Typer(rich_markup_mode=None, add_completion=False)
    alone.command()(_function(name))
    return get_command(alone)


class _Commands(TyperGroup):
    """Builds only the command that is called."""

    def list_commands(self, ctx: Any) -> list[str]:
        return _NAMES

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        for name in [cmd_name] if cmd_name in _NAMES else _NAMES:  # all, to suggest one
            self.add_command(_command(name))
        return super().get_command(ctx, cmd_name)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"meterd {version('meterd')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Natural gas energy metering without a chromatograph."""


def takes_config(name: str) -> bool:
    """Says whether a command has the option `--config`."""
    return name in _NAMES and "config" in signature(_function(name)).parameters


def exit_status() -> int:
    """Runs the command line in `sys.argv`."""
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="meterd")
    except MeterdError as error:
        print(f"meterd: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def main() -> None:
    """Sets up a process of meterd's own, and ends it with the command's status."""
    forgo_saturation_curves()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on small matrices, more only spin
    gc.set_threshold(_COLLECT_AFTER)  # imports and tables make many objects, and few cycles
    status = exit_status()
    gc.freeze()  # or the exit would search every module for garbage
    sys.exit(status)

"""The `meterd` command. Each module imports what it needs inside its function, to start fast."""

import sys
from collections.abc import Callable
from inspect import signature
from typing import Annotated

import typer

from meterd.cli import (
    ack,
    backup,
    calc,
    calibrate,
    check,
    demo,
    hydrate,
    init,
    maintain,
    probe,
    reload,
    report,
    run,
    schema,
    simulate,
    solubility,
    status,
    systemd,
    train,
    verify,
)
from meterd.errors import InputError, MeterdError

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    init.init,
    run.run,
    check.check,
    reload.reload,
    systemd.systemd,
    probe.probe,
    simulate.simulate,
    calibrate.calibrate,
    ack.ack,
    maintain.maintain,
    status.status,
    report.report,
    verify.verify,
    backup.backup,
    schema.schema,
    calc.calc,
    hydrate.hydrate,
    solubility.solubility,
    train.train,
)
for command in _COMMANDS:
    app.command()(command)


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
    return any(c.__name__ == name and "config" in signature(c).parameters for c in _COMMANDS)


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
    sys.exit(exit_status())

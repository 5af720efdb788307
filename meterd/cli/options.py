"""What several commands share: their options, and where a table goes."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from meterd.errors import InputError
from meterd.plotting import require_matplotlib

if TYPE_CHECKING:
    from meterd.settings.base import SettingsT

_LONGEST_TEXT = 200


class System(StrEnum):
    METRIC = "metric"
    US = "us"


def option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar)


ConfigFile = Annotated[
    Path, typer.Option("--config", metavar="FILE", help="The site's configuration.")
]
RunName = Annotated[str, typer.Option("--run", metavar="NAME", help="The run.")]
OnlyRun = Annotated[str | None, option("Only this run.", "NAME")]
OnlyStation = Annotated[str | None, option("Only this station.", "NAME")]
FromWhen = Annotated[
    str | None, typer.Option("--from", metavar="WHEN", help="The first gas day, or a time.")
]
DisplaySystem = Annotated[
    System | None, typer.Option(case_sensitive=False, help="In place of site.display_units.")
]
OtherUnits = Annotated[
    list[str] | None,
    option("Of energy, volume, base flow or calorific value, as in Dth or kWh/m3.", "UNIT"),
]
AirPressure = Annotated[str | None, option("Air pressure, for gauge, as in 98.5kPa.", "PRESSURE")]
Headings = Annotated[
    list[str] | None,
    option("Which column to use, as in pressure=PT101 or 'pressure=PT101 (barg)'.", "NAME=HEADING"),
]
DecimalMark = Annotated[str | None, option("The table's decimal mark.", ".|,")]
AsJson = Annotated[bool, typer.Option("--json", help="Answer in JSON.")]


def one_line(name: str, text: str) -> str:
    """Checks an operator's words, which are kept and shown."""
    if len(text) > _LONGEST_TEXT or not text.replace("\N{NO-BREAK SPACE}", " ").isprintable():
        raise InputError(f"{name} takes one line of up to {_LONGEST_TEXT} characters")
    return text


def require_outside(state_dir: Path, out: Path, what: str) -> None:
    if out.resolve().is_relative_to(state_dir.resolve()):
        raise InputError(f"{out} is in the state folder; keep {what} somewhere else")


def state_options(model: "type[SettingsT]", context: typer.Context) -> "SettingsT":
    """Validates the options of a command that answers for one state or for a table."""
    from meterd.settings.base import validate

    params = context.params
    if params["file"] and (params["json"] or params["plot"]):
        raise InputError("--json and --plot are for one state, not for a table")
    if params["plot"]:
        require_matplotlib()
    given = {name: params[name] for name in model.model_fields if params[name] is not None}
    return validate(model, given, Path("options"))


def print_table(write: Callable[[TextIO], object]) -> None:
    """Sends a table to standard output, and the summary that `write` returns to standard error."""
    # Input bytes that are not UTF-8 are passed through as they came.
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    summary = write(sys.stdout)
    sys.stdout.flush()
    print(summary, file=sys.stderr)

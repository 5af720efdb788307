"""`meterd calc`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import (
    AirPressure,
    DecimalMark,
    Headings,
    option,
    print_table,
)


def calc(
    file: Annotated[
        Path, typer.Argument(help="CSV or .xlsx of readings, or - for standard input.")
    ],
    reference: Annotated[str, option("As in 15/15, or 60F/60F at 14.73 psia.", "TEXT")] = "20/20",
    models: Annotated[str | None, option("A shipped model set, or a folder.", "NAME")] = None,
    analyses: Annotated[
        Path | None, option("Laboratory results with sampling times, to learn from.", "FILE")
    ] = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Use analyses that meterd doubts, too.")
    ] = False,
    analysis: Annotated[Path | None, option("One known gas, to convert with.", "FILE")] = None,
    atmosphere: AirPressure = None,
    instrument: Annotated[
        list[str] | None, option("A standard uncertainty, as in density_pct=0.1.", "NAME=VALUE")
    ] = None,
    max_u95_pct: Annotated[
        float | None, option("A row that is less certain is disturbed; 3 by default.", "PCT")
    ] = None,
    max_gap_s: Annotated[
        float | None, option("The longest interval whose energy is counted.", "SECONDS")
    ] = None,
    column: Headings = None,
    time_zone: Annotated[
        str | None, option("Of times with no offset, as in Europe/Berlin.", "ZONE")
    ] = None,
    date_order: Annotated[str | None, option("How to read 01/02/2024.", "dmy|mdy|ymd")] = None,
    decimal: DecimalMark = None,
) -> None:
    """Add gas quality and energy to a CSV of readings, on standard output."""
    from meterd.calc.energy.options import CalcSettings
    from meterd.calc.energy.table import calculate
    from meterd.settings.base import validate

    options = {
        "reference": reference,
        "models": models,
        "analyses": analyses,
        "accept": accept,
        "analysis": analysis,
        "atmosphere": atmosphere,
        "instruments": dict(pair.partition("=")[::2] for pair in instrument or ()),
        "run": {} if max_u95_pct is None else {"max_u95_pct": max_u95_pct},
        "max_gap_s": max_gap_s,
        "columns": column or (),
        "time_zone": time_zone,
        "date_order": date_order,
        "decimal": decimal,
    }
    settings = validate(CalcSettings, options, Path("options"))
    print_table(lambda out: calculate(file, out, settings))

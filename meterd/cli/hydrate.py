"""`meterd hydrate`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import (
    AirPressure,
    AsJson,
    DecimalMark,
    Headings,
    option,
    print_table,
    state_options,
)


def hydrate(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="CSV of gases and states, or - for standard input.")
    ] = None,
    gas: Annotated[str | None, option("An analysis, or CH4=90,C2=7,C3=3.", "FILE|LIST")] = None,
    pressure: Annotated[str | None, option("As in 60bar or 59barg.", "VALUE")] = None,
    temperature: Annotated[str | None, option("As in 8C.", "VALUE")] = None,
    outlet_pressure: Annotated[str | None, option("After a regulator.", "VALUE")] = None,
    dew_point: Annotated[str | None, option("Of water, as in -10C.", "VALUE")] = None,
    dew_point_pressure: Annotated[
        str | None, option("At which the dew point holds.", "line|VALUE")
    ] = None,
    water_content: Annotated[str | None, option("In ppm, mg/Sm3 or lb/MMscf.", "VALUE")] = None,
    inhibitor: Annotated[
        list[str] | None, option("By mass of the water phase, as in meg=30%.", "NAME=SHARE")
    ] = None,
    dose: Annotated[str | None, option("The inhibitor to advise on.", "NAME")] = None,
    supplied: Annotated[str | None, option("Its strength; 100% by default.", "SHARE")] = None,
    water_kg_h: Annotated[float | None, option("The water to be treated.", "RATE")] = None,
    margin_k: Annotated[float | None, option("The margin wanted; 3 by default.", "K")] = None,
    gas_uncertainty_k: Annotated[
        float | None, option("What doubt about the gas adds, as a standard uncertainty.", "K")
    ] = None,
    models: Annotated[str | None, option("A model set, a folder, or physical.", "NAME")] = None,
    atmosphere: AirPressure = None,
    column: Headings = None,
    decimal: DecimalMark = None,
    json: AsJson = False,
    plot: Annotated[Path | None, option("Draw the curve, as PNG, SVG or PDF.", "FILE")] = None,
) -> None:
    """Say where hydrate forms, and what would prevent it, for one gas and state or a CSV."""
    from meterd.calc.hydrate import single, table
    from meterd.calc.hydrate.options import HydrateOptions
    from meterd.inference.hydrate import HydrateModel

    options = state_options(HydrateOptions, context)
    model = HydrateModel(options.models)
    if file:
        print_table(lambda out: table.write_table(file, out, model, options))
        return
    case, answers = single.answer_one(model, options)
    if plot:
        from meterd.calc.hydrate.plot import save_plot

        save_plot(plot, model, case, answers)
    print((single.as_json if json else single.as_text)(answers, options))

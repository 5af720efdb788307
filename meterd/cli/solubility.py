"""`meterd solubility`."""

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


def solubility(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="CSV of states, or - for standard input.")
    ] = None,
    temperature: Annotated[str | None, option("Of the reservoir, as in 50C.", "VALUE")] = None,
    pressure: Annotated[str | None, option("As in 150bar or 149barg.", "VALUE")] = None,
    hydrogen: Annotated[str | None, option("As in 20%; the rest is methane.", "SHARE")] = None,
    nacl: Annotated[str | None, option("Per kg of water, as in 1.5mol/kg.", "VALUE")] = None,
    cacl2: Annotated[str | None, option("Likewise; 0 by default.", "VALUE")] = None,
    brine: Annotated[str | None, option("In contact with the gas, as in 5000t.", "MASS")] = None,
    reference: Annotated[
        str | None, option("As in 60F/60F at 14.73 psia; 20/20 by default.", "TEXT")
    ] = None,
    models: Annotated[str | None, option("A trained set's folder, or physical.", "NAME")] = None,
    atmosphere: AirPressure = None,
    column: Headings = None,
    decimal: DecimalMark = None,
    json: AsJson = False,
    plot: Annotated[
        Path | None, option("Draw it over pressure, as PNG, SVG or PDF.", "FILE")
    ] = None,
) -> None:
    """Say how much hydrogen and methane brine holds at equilibrium: an upper estimate of loss."""
    from meterd.calc.solubility.answers import as_json, as_text, one_state, write_table
    from meterd.calc.solubility.options import SolubilityOptions
    from meterd.inference.solubility import SolubilityModel

    options = state_options(SolubilityOptions, context)
    model = SolubilityModel(options.models)
    if file:
        print_table(lambda out: write_table(file, out, model, options))
        return
    state = one_state(options)
    answer = (as_json if json else as_text)(model, state, options)
    if plot:
        from meterd.calc.solubility.plot import save_plot

        save_plot(plot, model, state)
    print(answer)

"""`meterd train`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.errors import MeterdError

_EXTRA = {"joblib", "matplotlib", "onnx", "scipy", "sklearn", "threadpoolctl"}


def train(
    out: Annotated[Path, typer.Option(help="Folder to write; a model set there is replaced.")],
    recipe: Annotated[str, typer.Argument(help="Which model set to build.")] = "default",
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds every draw.")] = 0,
    gases: Annotated[
        Path | None, typer.Option(help="CSV of a site's laboratory analyses, to narrow the prior.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="CSV of measurements, for a recipe that is fitted to them.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="A small run, for tests. Not fit to meter with.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=64, help="Processes; by default one a core, up to 4.")
    ] = None,
) -> None:
    """Rebuild and evaluate a model set.

    \b
    Recipes:
      default        Z and calorific value from density and sound speed; takes --gases
      paper          The same by the published method, with a report beside its figures
      conductivity   Gas quality from sound speed, thermal conductivity and CO2
      equation       The quick copy of GERG-2008 with which a site is learned
      hydrate        The fast surrogate of the physical hydrate model
      hydrate-lssvr  Hydrate pressure by the published IPSO-LSSVR
      hydrate-deep   The same by the published deep network; takes --data
      solubility     Gas in brine by the published LSSVM and ANFIS; needs --data
    """
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn())
    try:
        from meterd.training.report import score_table
        from meterd.training.runner import run_recipe

        with Progress(*columns, console=Console(stderr=True)) as progress:
            card = run_recipe(
                recipe,
                out,
                seed=seed,
                quick=quick,
                gases=gases,
                data=data,
                workers=workers,
                progress=progress,
            )
    except ModuleNotFoundError as error:
        if (missing := str(error.name).partition(".")[0]) not in _EXTRA:
            raise
        raise MeterdError(
            f"training needs {missing}; install meterd with its `train` extra: "
            "pip install '.[train]' in the source folder"
        ) from None
    Console().print(score_table(card.scores))
    print(card.made.method)
    print(f"Wrote {out}" + (f"; the report is {out / card.report[0]}" if card.report else ""))

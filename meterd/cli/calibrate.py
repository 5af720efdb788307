"""`meterd calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile, RunName
from meterd.errors import InputError


def calibrate(
    config: ConfigFile,
    run: RunName,
    analysis: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The laboratory's report, in mol %.")
    ] = None,
    sampled_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2027-01-05T09:30+01:00.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show it, and change nothing.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the one before.")] = False,
) -> None:
    """Correct a run's instruments from a laboratory analysis of its gas."""
    from meterd.daemon.calibrating import propose
    from meterd.daemon.config.file import load_config
    from meterd.daemon.control import ask
    from meterd.metering.commands import UndoCalibration
    from meterd.metering.instant import iso_time, to_wall_ms
    from meterd.tables.analyses import read_analysis
    from meterd.tables.times import parse_time

    settings = load_config(config)
    if undo and not (analysis or sampled_at or dry_run):
        print(ask(settings.site.state_dir, UndoCalibration(run)))
        return
    if undo or not (analysis and sampled_at):
        raise InputError("give --analysis and --sampled-at, or else --undo alone")
    sampled_ms = to_wall_ms(parse_time(sampled_at, settings.site.zone))
    proposal = propose(settings, run, read_analysis(analysis), sampled_ms)

    print(f"Corrections, from the readings around {iso_time(sampled_ms)}:")
    for reading, correction_pct in proposal.request.corrections_pct.items():
        print(f"  {reading:18}{correction_pct:+z8.3f} %")
    print(
        f"Gross calorific value at {settings.site.reference}; the models' error is corrected too:"
    )
    for label, gas in ("before", proposal.before), ("after", proposal.after):
        value, u95_pct = gas.calorific_value_mj_m3[0], gas.calorific_value_u95_pct[0]
        print(f"  {label:18}{value:8.3f} MJ/m³ ± {u95_pct:.2f} %")
    print(f"  {'laboratory':18}{proposal.laboratory_mj_m3:8.3f} MJ/m³")
    if not dry_run:
        print(ask(settings.site.state_dir, proposal.request))

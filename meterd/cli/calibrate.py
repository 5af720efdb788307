"""`meterd calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meterd.cli.options import ConfigFile, RunName, one_line, option
from meterd.errors import InputError

if TYPE_CHECKING:
    from meterd.daemon.calibrating import Proposal
    from meterd.daemon.config.file import Config


def calibrate(
    config: ConfigFile,
    run: RunName,
    analysis: Annotated[Path | None, option("The laboratory's report, in mol %.", "FILE")] = None,
    sampled_at: Annotated[str | None, option("Such as 2027-01-05T09:30+01:00.", "TIME")] = None,
    certificate: Annotated[str, option("The report's number.", "TEXT")] = "",
    note: Annotated[str, option("A remark to keep with it.", "TEXT")] = "",
    u95: Annotated[
        float | None, option("Of its calorific value, if the report states one.", "PERCENT")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Use it despite objections.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show it, and change nothing.")
    ] = False,
    listed: Annotated[
        bool, typer.Option("--list", help="Show the analyses, and the instruments' drift.")
    ] = False,
    withdraw: Annotated[
        str | None,
        option("Take back analysis N, or all of the chromatograph's.", "N|chromatograph"),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last one given.")] = False,
) -> None:
    """Teach a run its gas and its instruments' errors, from a laboratory analysis."""
    from meterd.clock import SystemClock
    from meterd.daemon.calibrating import Report, propose, stored_history
    from meterd.daemon.config.file import load_config
    from meterd.daemon.control import ask
    from meterd.metering.commands import Withdraw
    from meterd.metering.instant import to_wall_ms
    from meterd.reports.analyses import describe_history
    from meterd.tables.analyses import read_analysis
    from meterd.tables.times import parse_time

    settings = load_config(config)
    giving = any((analysis, sampled_at, certificate, note, u95 is not None, accept, dry_run))
    jobs = giving + listed + undo + (withdraw is not None)
    if jobs != 1 or (giving and not (analysis and sampled_at)):
        raise InputError(
            "give --analysis and --sampled-at, or else --undo, --withdraw or --list alone"
        )
    if analysis and sampled_at:
        sampled_ms = to_wall_ms(parse_time(sampled_at, settings.site.zone))
        stated = {} if u95 is None else {"u95_pct": u95}
        certificate, note = one_line("--certificate", certificate), one_line("--note", note)
        report = Report(read_analysis(analysis), sampled_ms, certificate.strip(), note, **stated)
        proposal = propose(settings, run, report, accept)
        _show(proposal, settings.site.reference)
        if not dry_run:
            print(ask(settings.site.state_dir, proposal.request))
        _show_restating(settings, run, proposal)
    elif listed:
        now_ms, zone = SystemClock().now().wall_ms, settings.site.calendar.zone
        print(describe_history(*stored_history(settings, run), now_ms, zone))
    else:
        print(ask(settings.site.state_dir, Withdraw(run, withdraw)))


def _show_restating(settings: "Config", run: str, proposal: "Proposal") -> None:
    from meterd.daemon.calibrating import restating
    from meterd.reports.restatement import describe_change

    days = restating(settings, run, proposal)
    if any(day.pieces for day in days):
        change = describe_change(days, settings.site.shown_in())
        print(
            f"Restating would change the net energy since {days[0].gas_day} by {change}. "
            f"To see each day: meterd restate --run {run} --from {days[0].gas_day} --dry-run"
        )


def _show(proposal: "Proposal", reference: str) -> None:
    from meterd.metering.instant import iso_time

    if corrections_pct := proposal.request.corrections_pct:
        when = iso_time(proposal.request.record.sampled_ms)
        print(f"Corrections, from the readings around {when}:")
    for reading, correction_pct in corrections_pct.items():
        print(f"  {reading:18}{correction_pct:+z8.3f} %")
    print(f"Gross calorific value at {reference}; the models' error is corrected too:")
    for label, gas in ("before", proposal.before), ("after", proposal.after):
        value, u95_pct = gas.calorific_value_mj_m3[0], gas.calorific_value_u95_pct[0]
        print(f"  {label:18}{value:8.3f} MJ/m³ ± {u95_pct:.2f} %")
    print(f"  {'laboratory':18}{proposal.laboratory_mj_m3:8.3f} MJ/m³")
    for warning in proposal.warnings:
        print(f"Warning: {warning}")

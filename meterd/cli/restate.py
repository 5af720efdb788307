"""`meterd restate`."""

from typing import TYPE_CHECKING, Annotated

import typer

from meterd.cli.options import (
    ConfigFile,
    DisplaySystem,
    FromWhen,
    OtherUnits,
    RunName,
    one_line,
    option,
)
from meterd.errors import InputError

if TYPE_CHECKING:
    from meterd.metering.totals.calendar import Calendar


def restate(
    config: ConfigFile,
    run: RunName,
    first: FromWhen = None,
    last: Annotated[
        str | None,
        typer.Option("--to", metavar="WHEN", help="The last gas day, or the end time; else now."),
    ] = None,
    reason: Annotated[str, option("Why, for the adjustment's record.", "TEXT")] = "",
    error: Annotated[
        list[str] | None,
        option("By how much an instrument read high, as in flow=2%.", "INPUT=SIZE"),
    ] = None,
    growing: Annotated[
        bool, typer.Option("--growing", help="The errors grew from nothing at --from.")
    ] = False,
    add: Annotated[
        str | None, option("Gas that was not counted, as in energy=120GJ.", "AMOUNT=SIZE")
    ] = None,
    reverse: Annotated[int | None, option("Undo this adjustment.", "NUMBER")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show it, and book nothing.")] = False,
    display_units: DisplaySystem = None,
    unit: OtherUnits = None,
) -> None:
    """Work closed periods out again with all that is known now, and book the difference."""
    from meterd.daemon.calibrating import planned
    from meterd.daemon.config.file import load_config
    from meterd.daemon.control import ask
    from meterd.daemon.restating import Books
    from meterd.metering.corrections.parsing import parse_amount, parse_error
    from meterd.reports.restatement import describe_days
    from meterd.store.database import reading

    if bool(error) + (add is not None) + (reverse is not None) > 1:
        raise InputError(
            "--error, --add and --reverse are separate corrections; give one at a time"
        )
    if growing and not error:
        raise InputError("--growing goes with --error")
    if (reverse is None) == (first is None) or (reverse is not None and last):
        raise InputError("give the range with --from and --to, or else --reverse alone")
    if not (reason := one_line("--reason", reason).strip()) and not dry_run:
        raise InputError("give --reason, which is kept with the adjustment")
    settings = load_config(config)
    site, plan = settings.site, planned(settings, run)
    units = site.shown_in(display_units, unit or ())
    with reading(site.state_dir) as stored:
        books = Books(stored, plan, site.calendar)
        if reverse is not None:
            correction = books.reversed(reverse, reason)
        else:
            start_ms, end_ms = _range_ms(site.calendar, first or "", last, books.closed_ms)
            errors = [parse_error(plan, text, start_ms, end_ms, growing) for text in error or ()]
            if len({one.input for one in errors}) < len(errors):
                raise InputError("--error names one input twice")
            if add is None:
                correction = books.restated(start_ms, end_ms, reason, errors)
            else:
                correction = books.stated(start_ms, end_ms, reason, parse_amount(add))
    print(describe_days(correction.days, units))
    if not correction.drafts:
        print("Nothing changes, so nothing is booked.")
    else:
        print("Nothing was booked." if dry_run else ask(site.state_dir, books.request(correction)))


def _range_ms(
    calendar: "Calendar", first: str, last: str | None, closed_ms: int
) -> tuple[int, int]:
    """Reads the range, to the nearest minute. A date means all of that gas day."""
    from meterd.metering.totals.calendar import MINUTE_MS
    from meterd.reports.window import moment_ms

    given_ms = moment_ms(first, calendar, 0), moment_ms(last, calendar, 1) if last else closed_ms
    start_ms, end_ms = (round(ms / MINUTE_MS) * MINUTE_MS for ms in given_ms)
    if not last and start_ms >= closed_ms:
        raise InputError(f"the range is still open: no record has closed since {first}")
    if end_ms <= start_ms:
        raise InputError(
            f"the range is reversed or empty: it would end ({last}) before it starts ({first})"
        )
    return start_ms, end_ms

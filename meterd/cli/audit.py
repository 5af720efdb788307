"""`meterd audit`."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile, FromWhen, option
from meterd.errors import MeterdError, require_known

_END_MS = 32_503_680_000_000  # the year 3000, where a range's limits end


class LogFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def audit(
    config: ConfigFile,
    first: FromWhen = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="WHEN", help="The last gas day, or the end time.")
    ] = None,
    run: Annotated[str | None, option("Only this run's entries.", "NAME")] = None,
    kind: Annotated[
        list[str] | None, option("Only this kind, such as alarm. May be repeated.", "KIND")
    ] = None,
    by: Annotated[str | None, option("Only what this operator did.", "USER")] = None,
    format: Annotated[LogFormat, typer.Option(case_sensitive=False)] = LogFormat.TABLE,
) -> None:
    """List the audit log and the alarms' history, oldest first."""
    from meterd.auditing import listing
    from meterd.auditing.log import Line, Selection, lines
    from meterd.auditing.words import KINDS
    from meterd.daemon.config.site import load_site
    from meterd.metering.stations.names import chosen_runs
    from meterd.reports.window import choose_window
    from meterd.store import ledger
    from meterd.store.audit import DAMAGED
    from meterd.store.database import reading

    site, damaged = load_site(config), []
    kinds = tuple(name.strip() for names in kind or () for name in names.split(","))
    for name in kinds:
        require_known("kind", name, KINDS)
    _, start_ms, end_ms = choose_window(site.calendar, "minute", first, last, _END_MS)

    def watched(found: Iterator[Line]) -> Iterator[Line]:
        for line in found:
            if line.kind == DAMAGED:
                damaged.append(line.number)
            yield line

    with reading(site.state_dir) as stored:
        if run is not None:
            (run,) = chosen_runs(run, ledger.load(stored).runs)
        found = watched(lines(stored, Selection(start_ms if first else 0, end_ms, run, kinds, by)))
        if format is LogFormat.TABLE:
            listing.write_table(sys.stdout, found, site.calendar.zone)
        else:
            write = listing.write_csv if format is LogFormat.CSV else listing.write_json
            write(sys.stdout, found)
    if damaged:
        raise MeterdError(f"damaged entries: {len(damaged):,}; run `meterd verify`")

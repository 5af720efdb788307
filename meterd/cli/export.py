"""`meterd export`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile, option, require_outside
from meterd.errors import InputError, MeterdError


def export(
    config: ConfigFile,
    first: Annotated[
        str, typer.Option("--from", metavar="WHEN", help="The first gas day or month.")
    ],
    last: Annotated[str, typer.Option("--to", metavar="WHEN", help="The last one.")],
    out: Annotated[Path, option("A new zip file.", "FILE")],
    run: Annotated[
        str | None, option("Only this run, or this station with its runs.", "NAME")
    ] = None,
    minutes: Annotated[bool, typer.Option("--minutes", help="With minute records.")] = False,
) -> None:
    """Write the auditor's package for a period, and verify it. The daemon may be running."""
    from meterd.auditing.package.gathering import Order
    from meterd.auditing.package.summary import summary
    from meterd.auditing.package.verification import examine
    from meterd.auditing.package.writing import write_package
    from meterd.daemon.config.site import load_site
    from meterd.daemon.control import ask, is_running
    from meterd.daemon.operators import operator
    from meterd.metering.commands import NoteExport
    from meterd.metering.instant import iso_time
    from meterd.store.database import reading
    from meterd.store.files import new_file

    site = load_site(config)
    require_outside(site.state_dir, out, "the package")
    order = Order(site.name, site.calendar, site.shown_in(), first, last, run, minutes, operator())
    with new_file(out) as draft:
        with reading(site.state_dir) as stored:
            write_package(stored, order, draft)
        try:
            findings, digest, contents = examine(draft)
        except InputError as error:
            cause = str(error).replace(str(draft), "the package")
            raise InputError(f"{cause}; give fewer days or one --run") from None
    print(f"Wrote {out}, {out.stat().st_size / 1e3:,.0f} kB.")
    if findings or not contents:
        print("\n".join(findings))
        raise MeterdError(f"{out} has been kept, but it failed the check; run `meterd verify`")
    print(summary(contents, digest))
    start, end = map(iso_time, (contents.package.start_ms, contents.package.end_ms))
    try:
        if not is_running(site.state_dir):
            raise MeterdError("no daemon is running")
        print(ask(site.state_dir, NoteExport(digest, start, end)))
    except MeterdError as error:
        print(f"Note the digest yourself, as the audit log may lack it: {error}.")

"""`meterd backup`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile
from meterd.errors import InputError, MeterdError


def backup(
    config: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file for the copy.")],
) -> None:
    """Copy the stored state to one file, and verify the copy. The daemon may be running."""
    from meterd.daemon.config.site import load_site
    from meterd.store.backup import back_up
    from meterd.store.database import reading_as_stored

    site = load_site(config)
    if out.resolve().is_relative_to(site.state_dir.resolve()):
        raise InputError(f"{out} is in the state folder; keep a backup somewhere else")
    with reading_as_stored(site.state_dir) as stored:
        verdict = back_up(stored, out)
    print(f"Wrote {out}, {out.stat().st_size / 1e3:,.0f} kB.\n{verdict}")
    if verdict.findings:
        raise MeterdError(f"{out} has been kept, but it failed the check; keep older backups too")

"""`meterd backup`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile, require_outside
from meterd.errors import MeterdError


def backup(
    config: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file for the copy.")],
) -> None:
    """Copy the stored state to one file, and verify the copy. The daemon may be running."""
    from meterd.daemon.config.site import load_site
    from meterd.store.backup import back_up
    from meterd.store.database import reading_as_stored

    site = load_site(config)
    require_outside(site.state_dir, out, "a backup")
    with reading_as_stored(site.state_dir) as stored:
        verdict = back_up(stored, out)
    print(f"Wrote {out}, {out.stat().st_size / 1e3:,.0f} kB.\n{verdict}")
    if verdict.findings:
        raise MeterdError(f"{out} has been kept, but it failed the check; keep older backups too")

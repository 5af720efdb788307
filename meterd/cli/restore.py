"""`meterd restore`."""

from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile
from meterd.errors import InputError


def restore(
    config: ConfigFile,
    file: Annotated[Path | None, typer.Argument(help="What `meterd backup` wrote.")] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="The same, as an option.")
    ] = None,
) -> None:
    """Bring a backup back, and keep the present database aside. Stop the daemon first."""
    from meterd.daemon.config.site import load_site
    from meterd.daemon.operators import operator
    from meterd.metering.instant import iso_time
    from meterd.store import restore as restoring

    if not (backup := file or source) or (file and source):
        raise InputError("name one backup, as in `meterd restore --config meterd.toml north.db`")
    site = load_site(config)
    new_folder = not site.state_dir.exists()
    done = restoring.restore(site.state_dir, site.name, backup, operator())
    made, old_files, found, waiting = done
    print(f"Restored {backup}, which holds the state of {made}.")
    if old_files:
        print(f"The database that it replaces is kept in {old_files}.")
    if waiting:
        print(f"Messages that were waiting in it, and will still be sent: {waiting:,}.")
    if new_folder:
        print(f"{site.state_dir} is new: make sure that it belongs to the daemon's user.")
    if found and found.testimony and found.testimony.tick:
        published = iso_time(found.testimony.tick.timestamp_ms)
        print(f"Totals will carry on from those published at {published}.")
    else:
        print(
            f"The witness is {found and found.doubt}, so totals will carry on from the backup's, "
            "and may be lower than those last published."
        )
    print("Start the daemon, then acknowledge the alarm `storage`.")

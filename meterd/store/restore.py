"""Puts a backup in the place of a site's database. The daemon's next start does the rest."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from meterd.errors import InputError, MeterdError
from meterd.metering.instant import iso_time
from meterd.store import database, keyvalue, ledger, migrations, progress, salvage, witness
from meterd.store.continuity import Break, Restorer, find_break
from meterd.store.files import write_copy
from meterd.store.format import VERSION
from meterd.store.verification import verify


class Restoration(NamedTuple):
    made: str  # when the backup's last commit was
    old_files: Path | None
    found: Break | None
    waiting: int  # messages that were taken over from the old database


def restore(state_dir: Path, site: str, backup: Path, by: str) -> Restoration:
    """Changes nothing unless the backup is sound and this site's. Deletes nothing."""
    if not backup.is_file():
        raise InputError(f"{backup} is not a file" if backup.exists() else f"there is no {backup}")
    live = state_dir / database.FILE_NAME
    if live.exists() and live.samefile(backup):
        raise InputError(f"{backup} is the site's own database, not a backup")
    try:
        with database.lock(state_dir, "; stop it first"):
            owner = state_dir.stat()
            _hand_over(state_dir / "lock", owner)
            database.finish_replacing(state_dir)
            heard = witness.hear(state_dir)
            with database.replacement(state_dir) as draft:
                _copy(backup, draft)
                with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
                    made = _admit(copy, backup, site, heard)
                    keyvalue.put(copy, "restorer", Restorer(by, str(backup.absolute())))
                    database.mark_as_backup(copy)
                    found = find_break(copy, heard)
                    waiting = _take_over_waiting(state_dir, copy, found)
                _hand_over(draft, owner)
            if old_files := database.finish_replacing(state_dir):
                _hand_over(old_files, owner)
    except (OSError, sqlite3.OperationalError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise MeterdError(f"cannot restore into {state_dir}: {cause}") from None
    return Restoration(made, old_files, found, waiting)


def _copy(backup: Path, draft: Path) -> None:
    """Reads a log that lies beside the file too, as that of a database which was set aside does."""
    try:
        backup.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {backup}: {error.strerror}") from None
    logged = backup.with_name(f"{backup.name}-wal").exists()
    uri = f"{backup.absolute().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as source:
            version = migrations.stored_version(source)
            if version > VERSION:
                raise InputError(f"{backup} has format {version}, from a newer meterd")
            if version < 1:
                raise InputError(f"{backup} is not a backup of meterd's")
            write_copy(source, draft)
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if database.is_disk_trouble(error):
            raise
        raise InputError(f"{backup} is damaged, or not a backup of meterd's: {error}") from None


def _admit(copy: sqlite3.Connection, backup: Path, site: str, heard: witness.Hearing) -> str:
    """Checks the copy, which is what will be used, and brings it to the present format."""
    copy.execute("BEGIN")
    findings = verify(copy).findings
    copy.execute("ROLLBACK")
    if findings:
        listed = "\n".join(findings)
        raise InputError(f"{backup} fails the check, so nothing was restored:\n{listed}")
    with database.transaction(copy):
        migrations.convert(copy)
    settings = keyvalue.get(copy, "configuration", dict[str, Any])
    if not (settings and (tick := ledger.load(copy).tick)):
        raise InputError(f"{backup} is of a site that had metered nothing")
    renamed = heard.testimony and heard.testimony.progress.origin == progress.read(copy).origin
    if (name := settings["site"]["name"]) != site and not renamed:
        raise InputError(f"{backup} is a backup of site {name!r}, and this is site {site!r}")
    return iso_time(tick.timestamp_ms)


def _take_over_waiting(state_dir: Path, copy: sqlite3.Connection, found: Break | None) -> int:
    """Keeps what the broker has not had yet, as far as the old database can still be read."""
    if found and found.testimony:
        seen = found.testimony.progress
        with suppress(MeterdError), database.reading_as_stored(state_dir) as old:
            if progress.read(old).origin == seen.origin:
                with database.transaction(copy):
                    return salvage.copy_waiting(old, copy, seen.seq)
    return 0


def _hand_over(path: Path, owner: os.stat_result) -> None:
    """Leaves nothing of root's in a folder that the daemon's user must write."""
    if os.geteuid() == 0:
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

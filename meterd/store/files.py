"""Copies of a database that outlast a power cut."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path


def write_copy(database: sqlite3.Connection, draft: Path) -> None:
    """Copies a database to one new file, which only its owner may read."""
    draft.touch(0o600)
    with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
        database.backup(copy)  # in one step, as the daemon's commits would restart a stepped copy
        copy.execute("PRAGMA journal_mode = DELETE")  # whoever opens it needs no file beside it
    sync(draft)


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""A consistent copy of a site's database, in one file, taken while the daemon runs."""

import sqlite3
from contextlib import closing
from pathlib import Path

from meterd.errors import MeterdError
from meterd.store.database import is_disk_trouble, mark_as_backup
from meterd.store.files import new_file, write_copy
from meterd.store.format import VERSION
from meterd.store.migrations import stored_version
from meterd.store.verification import Verdict, verify


def back_up(database: sqlite3.Connection, out: Path) -> Verdict:
    """Writes and verifies a copy. One with findings is kept too: it may be the best there is."""
    try:
        with new_file(out) as draft:
            write_copy(database, draft)
            with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
                if stored_version(copy) == VERSION:  # an older release would never clear the mark
                    mark_as_backup(copy)
                verdict = verify(copy)
    except sqlite3.OperationalError as error:
        if is_disk_trouble(error):
            raise MeterdError(f"cannot copy the state to {out}: {error}") from None
        raise
    return verdict

"""A consistent copy of a site's database, in one file, taken while the daemon runs."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from meterd.errors import InputError, MeterdError
from meterd.store.database import FILE_NAME, is_disk_trouble, mark_as_backup
from meterd.store.files import sync, write_copy
from meterd.store.format import VERSION
from meterd.store.migrations import stored_version
from meterd.store.verification import Verdict, verify


def back_up(database: sqlite3.Connection, out: Path) -> Verdict:
    """Writes and verifies a copy. One with findings is kept too: it may be the best there is."""
    if os.path.lexists(out):
        raise InputError(f"{out} already exists; give the name of a new file")
    try:
        # Built under another name, so that a copy that was cut short never passes for a backup.
        with TemporaryDirectory(prefix=".meterd-unfinished-", dir=out.parent) as folder:
            draft = Path(folder, FILE_NAME)
            write_copy(database, draft)
            with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
                if stored_version(copy) == VERSION:  # an older release would never clear the mark
                    mark_as_backup(copy)
                verdict = verify(copy)
            out.touch(0o600, exist_ok=False)  # claims the name; a USB stick has no hard links
            draft.replace(out)
        sync(out.parent)
    except OSError as error:
        raise MeterdError(f"cannot write {out}: {error.strerror}") from None
    except sqlite3.OperationalError as error:
        if is_disk_trouble(error):
            raise MeterdError(f"cannot copy the state to {out}: {error}") from None
        raise
    return verdict

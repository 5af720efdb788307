"""Files that outlast a power cut, and what it means when they cannot be written."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from meterd.errors import InputError, MeterdError

AS_OWNER = "run this as the daemon's user, or with sudo"


class NoRoomError(MeterdError):
    """The disk takes nothing now, and may later."""


def failure(error: Exception, folder: Path, message: str) -> MeterdError:
    """Makes the error to raise for one that came of writing in a folder."""
    name = getattr(error, "sqlite_errorname", "")
    full = name.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    full |= getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if name == "SQLITE_CANTOPEN":  # which does not say why
        with suppress(OSError):
            disk = os.statvfs(folder)
            full = not disk.f_bavail or bool(disk.f_files and not disk.f_favail)
    return (NoRoomError if full else MeterdError)(message)


def write_copy(database: sqlite3.Connection, draft: Path) -> None:
    """Copies a database to one new file, which only its owner may read."""
    draft.touch(0o600)
    with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
        database.backup(copy)  # in one step, as the daemon's commits would restart a stepped copy
        copy.execute("PRAGMA journal_mode = DELETE")  # whoever opens it needs no file beside it
    sync(draft)


@contextmanager
def new_file(out: Path) -> Iterator[Path]:
    """Gives the place to build a file, which takes its name only when whole, and replaces none."""
    if os.path.lexists(out):
        raise InputError(f"{out} already exists; give the name of a new file")
    try:
        with TemporaryDirectory(prefix=".meterd-unfinished-", dir=out.parent) as folder:
            yield (draft := Path(folder, "draft"))
            sync(draft)
            out.touch(0o600, exist_ok=False)  # claims the name; a USB stick has no hard links
            draft.replace(out)
        sync(out.parent)
    except OSError as error:
        raise MeterdError(f"cannot write {out}: {error.strerror}") from None


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

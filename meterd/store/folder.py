"""The daemon's hold on the state folder: its lock, its database, and whether both are still there.

A file that is open goes on working after it has been deleted, and takes every commit with it.
"""

import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from meterd.errors import MeterdError
from meterd.metering.state import SiteState
from meterd.store import database, ledger, progress, salvage
from meterd.store.checksums import structure_problem
from meterd.store.files import NoRoomError, failure
from meterd.store.progress import Progress
from meterd.store.space import Ballast
from meterd.store.witness import Witness

_DATA = (database.FILE_NAME, f"{database.FILE_NAME}-wal")
_FILES = (*_DATA, f"{database.FILE_NAME}-shm")


class StateFolder:
    """While `no_room` says why, `database` only shows what is stored, and must not be written."""

    def __init__(self, path: Path) -> None:
        self.path, self.ballast, self.witness = path, Ballast(path), Witness(path)
        self.no_room: str | None = None
        self._lock = database.lock(path)
        with ExitStack() as stack:
            stack.callback(self._lock.close)
            self._open()
            stack.pop_all()

    def reopen(self) -> None:
        self.database.close()
        self._open()

    def keep_lock(self) -> None:
        """Makes the folder and takes its lock again, if either has gone."""
        if _identity(self.path / "lock") != _identity(self._lock.fileno()):
            old, self._lock = self._lock, database.lock(self.path)
            old.close()

    def disturbance(self, reached: Progress) -> str | None:
        """Says what has been done to the files, if they no longer hold what was committed."""
        for name, held in self._held.items():
            if (found := _identity(self.path / name)) != held:
                return f"{name} was {'replaced' if found else 'deleted'}"
        if self._stamps() != self._written and not self._holds(reached):
            return f"{database.FILE_NAME} was overwritten"
        return None

    def note_writing(self) -> None:
        """Takes the files' present state for the daemon's own doing."""
        self._written = self._stamps()

    def rebuild(self, saved: SiteState, reached: Progress) -> Path | None:
        """Makes a new file of a ledger and the open history. Says where the old files went."""
        self.witness.renew()  # first, as it takes no time and keeps the totals
        with (
            database.replacement(self.path) as draft,
            closing(database.create(draft)) as new,
        ):
            new.execute("PRAGMA journal_mode = OFF")  # a draft that fails is thrown away
            with database.transaction(new):
                salvage.copy_history(self.database, new, reached)
                progress.write(new, reached)
                ledger.save(new, saved, SiteState())
            new.execute("PRAGMA journal_mode = WAL")
        self.database.close()
        try:
            return database.finish_replacing(self.path)
        finally:
            self._open()

    def close(self) -> None:
        self.database.close()
        self._lock.close()

    def _open(self) -> None:
        try:
            try:
                self.database = self._writable()
            except NoRoomError:
                self.ballast.drop()
                self.database = self._writable()
            self.no_room = None
        except NoRoomError as error:
            self.database, self.no_room = database.open_without_room(self.path), str(error)
        self._held = {name: _identity(self.path / name) for name in _FILES}
        self.note_writing()

    def _writable(self) -> sqlite3.Connection:
        try:
            return database.open_for_writing(self.path)
        except OSError as error:
            message = f"cannot use {self.path}: {error.strerror}"
            raise failure(error, self.path, message) from None

    def _stamps(self) -> list[tuple[int, int] | None]:
        found = (_stat(self.path / name) for name in _DATA)
        return [(one.st_size, one.st_mtime_ns) if one else None for one in found]

    def _holds(self, reached: Progress) -> bool:
        """Asks the files themselves, and not this connection's memory. A checkpoint is no harm."""
        try:
            with database.reading_as_stored(self.path) as fresh:
                same = not database.is_backup(fresh) and progress.read(fresh) == reached
                return same and not structure_problem(fresh)
        except MeterdError:
            return False


def _stat(file: Path | int) -> os.stat_result | None:
    try:
        return os.stat(file)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None


def _identity(file: Path | int) -> tuple[int, int] | None:
    return (found.st_dev, found.st_ino) if (found := _stat(file)) else None

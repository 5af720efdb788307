"""Opens a site's database: for the one daemon that writes it, or for anyone who reads it."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import IO

import msgspec

from meterd.errors import InputError, MeterdError
from meterd.store import adjustments, alarm_history, histories, setups
from meterd.store.files import AS_OWNER, failure, sync
from meterd.store.format import VERSION
from meterd.store.migrations import SET_ASIDE_TABLE, read_as_present, stored_version, upgrade

FILE_NAME = "meterd.db"

_BACKUP_MARK = int.from_bytes(b"mtrB")  # as SQLite's application id, which any release ignores
_NEXT = f"{FILE_NAME}.next"

_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, body TEXT NOT NULL, checksum INTEGER);
CREATE TABLE runs (name TEXT PRIMARY KEY, body TEXT NOT NULL, cache BLOB, cache_checksum BLOB);
CREATE TABLE {histories.TABLE};
CREATE TABLE records (
    run TEXT NOT NULL, span TEXT NOT NULL, number INTEGER NOT NULL,
    start_ms INTEGER NOT NULL, body TEXT NOT NULL, checksum INTEGER
);
CREATE INDEX records_in_order ON records (span, run, number, start_ms);
CREATE TABLE audit (number INTEGER PRIMARY KEY, body TEXT NOT NULL, hash TEXT NOT NULL);
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY, lane INTEGER NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL,
    checksum INTEGER
);
CREATE INDEX outbox_by_lane ON outbox (lane);
CREATE TABLE retained (
    topic TEXT PRIMARY KEY, seq INTEGER NOT NULL, payload BLOB NOT NULL, checksum INTEGER
);
CREATE TABLE {SET_ASIDE_TABLE};
CREATE TABLE {adjustments.TABLE};
CREATE TABLE {alarm_history.TABLE};
CREATE TABLE {setups.TABLE};
PRAGMA user_version = {VERSION};
COMMIT;
"""


def lock(state_dir: Path, advice: str = "") -> IO[str]:
    """Holds the folder for one daemon, until the file is closed or the process dies."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        file = (state_dir / "lock").open("a")
    except OSError as error:
        raise InputError(f"site.state_dir: cannot use {state_dir}: {error.strerror}") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise MeterdError(f"another meterd is already running on {state_dir}{advice}") from None
    return file


def open_for_writing(state_dir: Path) -> sqlite3.Connection:
    """Opens the database for the holder of the lock, after creating or upgrading it."""
    path = state_dir / FILE_NAME
    with explained(state_dir), ExitStack() as stack:
        finish_replacing(state_dir)
        if not path.exists():
            if path.with_name(f"{path.name}-wal").exists():
                raise damaged(path, "it is missing, but its write-ahead log is there")
            with replacement(state_dir) as draft:
                create(draft).close()
            finish_replacing(state_dir)
        database = stack.enter_context(closing(_connect(path, "rw")))
        if is_backup(database):  # its journal mode, which is about to change, may be the only sign
            mark_as_backup(database)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA journal_size_limit = 16000000")
        # Each spares the disk some 4 MB a day. No row holds a secret.
        database.execute("PRAGMA wal_autocheckpoint = 4000")
        database.execute("PRAGMA secure_delete = FAST")
        upgrade(database, path)
        stack.pop_all()
        return database


def open_without_room(state_dir: Path) -> sqlite3.Connection:
    """Shows the holder of the lock what is stored, on a disk that has not one block to spare."""
    path = state_dir / FILE_NAME
    if not path.exists():
        return create(":memory:")
    with explained(state_dir), ExitStack() as stack:
        database = stack.enter_context(closing(_connect(path, "rw", alone=True)))
        read_as_present(database)
        stack.pop_all()
        return database


def create(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None)
    with ExitStack() as stack:
        stack.callback(database.close)
        database.execute("PRAGMA page_size = 1024")  # commits are small, and SD cards wear
        database.executescript(_SCHEMA)
        database.execute("PRAGMA journal_mode = WAL")
        stack.pop_all()
    return database


def is_backup(database: sqlite3.Connection) -> bool:
    """Says whether a file is a copy. Those of format 1 have no mark, but no log either."""
    (mark,) = database.execute("PRAGMA application_id").fetchone()
    marked = (int(mark ^ _BACKUP_MARK) % 2**32).bit_count() <= 1  # whichever bit may have flipped
    return marked or database.execute("PRAGMA main.journal_mode").fetchone() == ("delete",)


def mark_as_backup(database: sqlite3.Connection) -> None:
    database.execute(f"PRAGMA application_id = {_BACKUP_MARK}")


@contextmanager
def replacement(state_dir: Path) -> Iterator[Path]:
    """Gives the place to build a database. Once built, it replaces the present one come what may.

    The lock's holder calls `finish_replacing` next; after a crash, the daemon's start does.
    """
    draft = (state_dir / FILE_NAME).with_suffix(".new")

    def clear() -> None:
        for leftover in state_dir.glob(f"{draft.name}*"):
            leftover.unlink()

    clear()
    try:
        yield draft
        sync(draft)
        draft.replace(state_dir / _NEXT)
        sync(state_dir)
    finally:
        clear()


def finish_replacing(state_dir: Path) -> Path | None:
    """Puts a replacement in place. Returns the folder to which the old files went, if any did."""
    if not (state_dir / _NEXT).exists():
        return None
    moving, kept = state_dir / "replaced", None
    for path in (state_dir / f"{FILE_NAME}{end}" for end in ("-wal", "-shm", "-journal", "")):
        if os.path.lexists(path):
            moving.mkdir(exist_ok=True)
            path.replace(moving / path.name)
    if moving.exists():
        names = (state_dir / f"replaced-{number}" for number in count(1))
        kept = moving.rename(next(name for name in names if not name.exists()))
        sync(kept)
        sync(state_dir)
    (state_dir / _NEXT).rename(state_dir / FILE_NAME)
    sync(state_dir)
    return kept


def has_state(state_dir: Path) -> bool:
    """Says whether a daemon has used the folder. One that may not be looked into counts as used."""
    try:
        return (state_dir / FILE_NAME).exists()
    except PermissionError:
        return True


@contextmanager
def reading(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """Opens one consistent view of the state, in the present format whatever the file's."""
    with reading_as_stored(state_dir) as database:
        read_as_present(database)
        yield database


@contextmanager
def reading_as_stored(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """Opens one consistent view of the file, which never holds up the daemon."""
    path = state_dir / FILE_NAME
    try:
        stranger = os.geteuid() not in (0, path.stat().st_uid)
    except (FileNotFoundError, NotADirectoryError):
        raise MeterdError(
            f"there is no state in {state_dir} yet; `meterd run` creates it"
        ) from None
    except OSError as error:
        raise MeterdError(f"cannot read {path}: {error.strerror}; {AS_OWNER}") from None
    # Even a reader makes SQLite create its log files, if no daemon has. They would belong to the
    # reader, and could lock the daemon out. Only root's are handed to the database's owner.
    if stranger and not path.with_name(f"{path.name}-shm").exists():
        raise MeterdError(f"{path} belongs to another user; {AS_OWNER}")
    with explained(state_dir), closing(_connect(path, "ro")) as database:
        database.execute("BEGIN")
        yield database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


@contextmanager
def explained(state_dir: Path) -> Iterator[None]:
    """Turns a failure to read the state into a message."""
    path = state_dir / FILE_NAME
    try:
        yield
    except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
        if is_disk_trouble(error):
            raise failure(error, state_dir, f"cannot use {path}: {error}") from None
        raise damaged(path, str(error)) from None


def is_disk_trouble(error: Exception) -> bool:
    """Says whether only the disk is at fault: full, failing, locked or read-only."""
    causes = ("FULL", "IOERR", "BUSY", "LOCKED", "READONLY", "CANTOPEN", "PERM")
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(causes)


def is_damage(error: Exception) -> bool:
    """Says whether a statement failed on what it found in the file, rather than on the disk."""
    constraint = isinstance(error, sqlite3.IntegrityError)  # a row that cannot be there
    return constraint or type(error) is sqlite3.DatabaseError


def damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged ({cause}). It has been left as it is: run `meterd restore`, "
        f"or move {path.name}* aside to go on from the published totals without the history"
    )


def _connect(path: Path, mode: str, alone: bool = False) -> sqlite3.Connection:
    if not path.stat().st_size:  # SQLite would take it for a new database, and delete its log
        raise damaged(path, "it is empty")
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    database = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=0.5)
    with ExitStack() as stack:
        stack.callback(database.close)
        if alone:  # the log's index is then kept in memory, and not in a file
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("PRAGMA temp_store = MEMORY")
        if 1 <= (version := stored_version(database)) <= VERSION:
            stack.pop_all()
            return database
    if version > VERSION:
        raise InputError(
            f"{path} has schema version {version}, from a newer meterd; "
            f"this one reads up to version {VERSION}"
        )
    raise damaged(path, "it has no schema version")

"""Opens a site's database: for the one daemon that writes it, or for anyone who reads it."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO

import msgspec

from meterd.errors import InputError, MeterdError
from meterd.store import histories
from meterd.store.format import VERSION
from meterd.store.migrations import read_as_present, stored_version, upgrade

FILE_NAME = "meterd.db"

_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE runs (name TEXT PRIMARY KEY, body TEXT NOT NULL, cache BLOB, cache_checksum BLOB);
CREATE TABLE {histories.TABLE};
CREATE TABLE records (
    run TEXT NOT NULL, span TEXT NOT NULL, number INTEGER NOT NULL,
    start_ms INTEGER NOT NULL, body TEXT NOT NULL
);
CREATE INDEX records_in_order ON records (span, run, number, start_ms);
CREATE TABLE audit (number INTEGER PRIMARY KEY, body TEXT NOT NULL, hash TEXT NOT NULL);
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY, lane INTEGER NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL
);
CREATE INDEX outbox_by_lane ON outbox (lane);
CREATE TABLE retained (topic TEXT PRIMARY KEY, seq INTEGER NOT NULL, payload BLOB NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""


def lock(state_dir: Path) -> IO[str]:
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
        raise MeterdError(f"another meterd is already running on {state_dir}") from None
    return file


def open_for_writing(state_dir: Path) -> sqlite3.Connection:
    """Opens the database for the holder of the lock, after creating or upgrading it."""
    path = state_dir / FILE_NAME
    with explained(state_dir), ExitStack() as stack:
        if not path.exists():
            _create(path)
        database = stack.enter_context(closing(_connect(path, "rw")))
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA journal_size_limit = 16000000")
        upgrade(database, path)
        stack.pop_all()
        return database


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
    advice = "run this as the daemon's user, or with sudo"
    try:
        stranger = os.geteuid() not in (0, path.stat().st_uid)
    except (FileNotFoundError, NotADirectoryError):
        raise MeterdError(
            f"there is no state in {state_dir} yet; `meterd run` creates it"
        ) from None
    except OSError as error:
        raise MeterdError(f"cannot read {path}: {error.strerror}; {advice}") from None
    # Even a reader makes SQLite create its log files, if no daemon has. They would belong to the
    # reader, and could lock the daemon out. Only root's are handed to the database's owner.
    if stranger and not path.with_name(f"{path.name}-shm").exists():
        raise MeterdError(f"{path} belongs to another user; {advice}")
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
            raise MeterdError(f"cannot use {path}: {error}") from None
        raise damaged(path, str(error)) from None


def is_disk_trouble(error: Exception) -> bool:
    """Says whether only the disk is at fault: full, failing, locked or read-only."""
    causes = ("FULL", "IOERR", "BUSY", "LOCKED", "READONLY", "CANTOPEN", "PERM")
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(causes)


def damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged ({cause}). It has been left as it is: restore a backup, "
        "or move the folder aside to start again from zero"
    )


def _create(path: Path) -> None:
    # Built under another name, so that a file with the real name is either whole or damaged.
    draft = path.with_suffix(".new")
    for leftover in path.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    if path.with_name(f"{path.name}-wal").exists():
        raise damaged(path, "it is missing, but its write-ahead log is there")
    with closing(sqlite3.connect(draft, isolation_level=None)) as database:
        database.execute("PRAGMA page_size = 1024")  # commits are small, and SD cards wear
        database.executescript(_SCHEMA)
    draft.rename(path)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    if not path.stat().st_size:  # SQLite would take it for a new database, and delete its log
        raise damaged(path, "it is empty")
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    database = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=0.5)
    if 1 <= (version := stored_version(database)) <= VERSION:
        return database
    database.close()
    if version > VERSION:
        raise InputError(
            f"{path} has schema version {version}, from a newer meterd; "
            f"this one reads up to version {VERSION}"
        )
    raise damaged(path, "it has no schema version")

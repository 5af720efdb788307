"""Keeps room on the disk for what matters most."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from meterd.store import outbox

LOW_BYTES = 200_000_000
_RESERVE_BYTES = 16_000_000
_BALLAST_BYTES = 4_000_000
_SHED_ROWS = 200  # at a time, so that no cycle is late


class Room(NamedTuple):
    """The room that is left. Pages of deleted rows count as free, since SQLite reuses them."""

    free_bytes: int
    low: bool
    short: bool


def room(database: sqlite3.Connection, state_dir: Path, max_size_mb: float | None) -> Room:
    size, pages, free_pages = database.execute(
        "SELECT * FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
    ).fetchone()
    disk = os.statvfs(state_dir)
    free = disk.f_bavail * disk.f_frsize + size * free_pages
    found = Room(free, free < LOW_BYTES, free < _RESERVE_BYTES)
    if max_size_mb is None:
        return found
    left = round(max_size_mb * 1e6) - size * (pages - free_pages)
    return Room(min(free, left), found.low or left < max_size_mb * 1e5, found.short or left < 0)


def shed(database: sqlite3.Connection, runs: int) -> tuple[int, int]:
    """Drops the oldest minute records: those in the history, and only then those not yet sent.

    Says how many of each. Their gas is still in the hours, the days and the totals.
    """
    most = _SHED_ROWS + runs
    stored = database.execute(
        "DELETE FROM records WHERE rowid IN"
        " (SELECT rowid FROM records WHERE +span = 'minute' ORDER BY rowid LIMIT ?)",
        (most,),
    ).rowcount
    return stored, 0 if stored == most else outbox.drop_minutes(database, most)


class Ballast:
    """A file that is given up when the disk fills, because deleting rows takes room too."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "ballast"

    def take_on(self) -> None:
        if not self._path.exists():
            with suppress(OSError), self._path.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, _BALLAST_BYTES)

    def drop(self) -> None:
        with suppress(OSError):
            self._path.unlink()

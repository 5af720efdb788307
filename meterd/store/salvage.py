"""Copies what can still be read of a database's history into a new one."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from meterd.store import keyvalue
from meterd.store.checksums import checksum
from meterd.store.database import is_disk_trouble

_HISTORY = {"records": 6, "audit": 3, "outbox": 5, "retained": 4, "set_aside": 3}  # and columns
_LONGEST_SKIP = 2**53


def copy_history(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    """Copies all but the ledger. A damaged row stays damaged, so that `verify` still names it."""
    old.text_factory = lambda text: text.decode(errors="replace")
    try:
        for table, columns in _HISTORY.items():
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * columns)})"
            new.executemany(insert, _readable(old, table))
        for name, body, stored in _readable(old, "facts"):
            if checksum(name, body) == stored:
                keyvalue.put(new, name, msgspec.Raw(body))
        keyvalue.count_rows(new, "facts")
    finally:
        old.text_factory = str


def _readable(database: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    """Lists a table's rows, and feels its way past a damaged page in growing steps."""
    after, skip = 0, 1
    select = f"SELECT rowid, * FROM {table} WHERE rowid"
    while skip < _LONGEST_SKIP:
        start = after + skip
        try:
            for rowid, *row in database.execute(f"{select} >= ? ORDER BY rowid", (start,)):
                if rowid > after:
                    after, skip = rowid, 0
                yield row
            return
        except sqlite3.DatabaseError as error:
            if is_disk_trouble(error):
                raise
        skip += 1 + skip // 8
        with suppress(sqlite3.DatabaseError):  # a cursor that fails drops the row before too
            for rowid, *row in database.execute(f"{select} = ?", (after + 1,)).fetchall():
                after = max(rowid, after + 1)
                yield row

"""Copies what can still be read of a database's history into a new one."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from meterd.store import keyvalue, outbox
from meterd.store.checksums import checksum
from meterd.store.database import is_disk_trouble
from meterd.store.progress import Progress

_HISTORY = (
    "records",
    "audit",
    "outbox",
    "retained",
    "set_aside",
    "adjustments",
    "alarm_history",
    "setups",
)
_LONGEST_SKIP = 2**53


def copy_history(old: sqlite3.Connection, new: sqlite3.Connection, reached: Progress) -> None:
    """Copies all but the ledger. A damaged row stays damaged, so that `verify` still names it."""
    for table in _HISTORY:
        (columns,) = new.execute("SELECT count(*) FROM pragma_table_info(?)", (table,)).fetchone()
        insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * columns)})"
        new.executemany(insert, _readable(old, table))
    # A row whose number was damaged would be in the way of one that is still to come.
    new.execute("DELETE FROM audit WHERE number > ?", (reached.audit_head.number,))
    new.execute("DELETE FROM outbox WHERE seq > ?", (reached.seq,))
    for name, body, stored in _readable(old, "facts"):
        if checksum(name, body) == stored:
            keyvalue.put(new, name, msgspec.Raw(body))
    for table in "analyses", "facts":
        keyvalue.count_rows(new, table)


def copy_waiting(old: sqlite3.Connection, new: sqlite3.Connection, last_seq: int) -> int:
    """Adds the sound messages that wait in `old` and are newer than `new`. Says how many."""
    after_seq = outbox.last_seq(new)
    rows = (
        row
        for row in _readable(old, "outbox")
        if checksum(*row[:-1]) == row[-1] and after_seq < row[0] <= last_seq
    )
    added = new.executemany("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?, ?, ?)", rows).rowcount
    keyvalue.add(new, "outbox_rows", added)
    return added


def _readable(database: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    database.text_factory = lambda text: text.decode(errors="replace")
    try:
        yield from _rows(database, table)
    finally:
        database.text_factory = str


def _rows(database: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    """Lists a table's rows, and feels its way past a damaged page in growing steps."""
    after, skip = 0, 1
    select = f"SELECT rowid, * FROM {table} WHERE rowid"
    while skip < _LONGEST_SKIP:
        start = after + max(skip, 1)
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

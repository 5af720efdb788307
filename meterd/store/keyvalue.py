"""Named values that a site has one of."""

import sqlite3
from typing import TypeVar

import msgspec

from meterd.store.checksums import as_bytes, checksum, summed

T = TypeVar("T")


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def get(database: sqlite3.Connection, name: str, kind: type[T]) -> T | None:
    row = database.execute(
        "SELECT CAST(body AS BLOB), checksum FROM facts WHERE name = ?", (name,)
    ).fetchone()
    if row and checksum(name, row[0]) != row[1]:
        raise sqlite3.DatabaseError(f"the stored {name!r} does not match its checksum")
    return msgspec.json.decode(row[0], type=kind) if row else None


def put(database: sqlite3.Connection, name: str, value: object) -> None:
    row = summed((name, to_json(value)))
    update = "UPDATE facts SET body = ?2, checksum = ?3 WHERE name = ?1"
    if not database.execute(update, row).rowcount:
        database.execute("INSERT INTO facts VALUES (?, ?, ?)", row)
        count_rows(database, "facts")


def add(database: sqlite3.Connection, name: str, more: int) -> None:
    if more:
        put(database, name, (get(database, name, int) or 0) + more)


def count_rows(database: sqlite3.Connection, table: str) -> None:
    """Notes how many rows a table has, since a lost row takes its checksum with it."""
    add(database, f"{table}_rows", -rows_lost(database, table))


def rows_lost(database: sqlite3.Connection, table: str) -> int:
    (rows,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
    return (get(database, f"{table}_rows", int) or 0) - int(rows)


def check(database: sqlite3.Connection) -> None:
    """Raises unless every value is there and sound. One that is lost would pass for its default."""
    for name, body, stored in database.execute(
        f"SELECT {as_bytes('name', 'body')}, checksum FROM facts"
    ):
        if checksum(name, body) != stored:
            raise sqlite3.DatabaseError(f"the stored {repr(name)[1:]} does not match its checksum")
    if rows_lost(database, "facts"):
        raise sqlite3.DatabaseError("one of the site's stored values is missing")

"""Checksums of rows. SQLite has none, so a flipped bit would read back as another value."""

import sqlite3
import zlib
from collections.abc import Iterator


def checksum(*values: object) -> int:
    """Sums a row's values. Each counts as the bytes that `as_bytes` would fetch for it."""
    return zlib.crc32(b"\0".join([v if type(v) is bytes else str(v).encode() for v in values]))


def summed(row: tuple[object, ...]) -> tuple[object, ...]:
    """Gives a row as it is stored, with its checksum last."""
    return *row, checksum(*row)


def as_bytes(*columns: str) -> str:
    """Selects columns as bytes, which can be fetched whatever has become of them."""
    return ", ".join(f"ifnull(CAST({column} AS BLOB), x'')" for column in columns)


def one_bit_away(value: bytes) -> Iterator[bytes]:
    for index, byte in enumerate(value):
        for bit in range(8):
            yield value[:index] + bytes([byte ^ 1 << bit]) + value[index + 1 :]


def structure_problem(database: sqlite3.Connection, table: str | None = None) -> str | None:
    """Checks that the pages and indexes of a table, or of all, lead to each row."""
    try:
        (problem,) = database.execute(f"PRAGMA integrity_check({table or 1})").fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:  # too damaged even to be checked
        return str(error)
    return None if problem == "ok" else " ".join(problem.splitlines()[:2])

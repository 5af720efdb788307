"""Checksums of rows. SQLite has none, so a flipped bit would read back as another value."""

import sqlite3
import zlib
from collections.abc import Iterator


def checksum(*values: object) -> int:
    """Sums a row's values. Each counts as the bytes that `as_bytes` would fetch for it."""
    return zlib.crc32(b"\0".join([v if type(v) is bytes else str(v).encode() for v in values]))


def as_bytes(*columns: str) -> str:
    """Selects columns as bytes, which can be fetched whatever has become of them."""
    return ", ".join(f"ifnull(CAST({column} AS BLOB), x'')" for column in columns)


def one_bit_away(value: bytes) -> Iterator[bytes]:
    for index, byte in enumerate(value):
        for bit in range(8):
            yield value[:index] + bytes([byte ^ 1 << bit]) + value[index + 1 :]


def structure_problem(database: sqlite3.Connection, table: str) -> str | None:
    """Checks what a row's checksum cannot: that the table's pages and indexes lead to each row."""
    (problem,) = database.execute(f"PRAGMA integrity_check({table})").fetchone()
    return None if problem == "ok" else " ".join(problem.splitlines()[:2])

"""The audit log. Each entry's hash covers the entry and the hash before it."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from meterd.metering.events import Event
from meterd.metering.instant import iso_time
from meterd.store import keyvalue
from meterd.store.checksums import as_bytes

DAMAGED = "damaged"

_TIME = """substr(a.body, instr(a.body, '"time":"') + 8, 24)"""


class AuditEntry(Struct, frozen=True):
    number: int
    time: str
    kind: str
    run: str | None
    detail: dict[str, Any]

    @classmethod
    def damaged(cls, number: int) -> "AuditEntry":
        return cls(number, "", DAMAGED, None, {})


_DECODER = msgspec.json.Decoder(AuditEntry)


class Head(Struct, frozen=True):
    """The end of the chain. It is kept apart, so that a cut-off tail shows."""

    number: int = 0
    hash: str = ""


def head(database: sqlite3.Connection) -> Head:
    return keyvalue.get(database, "audit_head", Head) or Head()


def chained(previous_hash: str, body: str) -> str:
    return hashlib.sha256((previous_hash + body).encode()).hexdigest()


def append(database: sqlite3.Connection, event: Event, at_ms: int) -> tuple[AuditEntry, str]:
    """Adds an entry to the chain, and returns it with its hash."""
    last = head(database)
    entry = AuditEntry(last.number + 1, iso_time(at_ms), event.kind, event.run, event.detail)
    body = keyvalue.to_json(entry)
    digest = chained(last.hash, body)
    database.execute("INSERT INTO audit VALUES (?, ?, ?)", (entry.number, body, digest))
    keyvalue.put(database, "audit_head", Head(entry.number, digest))
    return entry, digest


def latest(database: sqlite3.Connection, count: int, before: int) -> list[AuditEntry]:
    """Lists the last entries with a number below `before`, newest first."""
    found = _checked(database, "a.number < ? ORDER BY a.number DESC LIMIT ?", (before, count))
    return [entry for entry, _ in found]


def search(
    database: sqlite3.Connection,
    kinds: Sequence[str] = (),
    run: str | None = None,
    by: str | None = None,
    within_ms: tuple[int, int] | None = None,
) -> Iterator[tuple[AuditEntry, str]]:
    """Lists the entries that match, with their hashes. SQLite sifts their text, to be quick."""
    wanted = {"kind": kinds, "run": [run] if run else [], "by": [] if by is None else [by]}
    terms = ["1"]
    values: list[str] = []
    for key, names in wanted.items():
        if names and DAMAGED not in kinds:  # which only its hash can tell
            terms.append(" OR ".join(["instr(a.body, ?)"] * len(names)))
            values += (f'"{key}":{keyvalue.to_json(name)}' for name in names)
    if within_ms:  # a time that is no longer one must not hide its entry
        terms.append(f"{_TIME} BETWEEN ? AND ? OR {_TIME} NOT LIKE '%Z'")
        values += iso_time(within_ms[0]), iso_time(within_ms[1] - 1)
    where = " AND ".join(f"({term})" for term in terms)
    for entry, digest in _checked(database, f"{where} ORDER BY a.number", values):
        if entry.kind == DAMAGED or (
            (not kinds or entry.kind in kinds)
            and run in (None, entry.run)
            and by in (None, entry.detail.get("by"))
        ):
            yield entry, digest


def first_since(database: sqlite3.Connection, at_ms: int) -> int:
    """Gives the number of the first entry from a time on, or else the one that is still to come."""
    select = f"SELECT number FROM audit a WHERE {_TIME} >= ? ORDER BY number LIMIT 1"
    row = database.execute(select, (iso_time(at_ms),)).fetchone()
    return int(row[0]) if row else head(database).number + 1


def texts_from(database: sqlite3.Connection, first: int) -> Iterator[tuple[int, str, str]]:
    """Lists number, text and hash as they are stored, unchecked."""
    select = f"SELECT number, {as_bytes('body', 'hash')} FROM audit WHERE number >= ? ORDER BY 1"
    for number, body, digest in database.execute(select, (first,)):
        yield number, body.decode(errors="replace"), digest.decode(errors="replace")


def _checked(
    database: sqlite3.Connection, where: str, values: Sequence[object]
) -> Iterator[tuple[AuditEntry, str]]:
    """Lists an entry whose hash does not follow as damaged, as none of its words can be trusted."""
    rows = database.execute(
        f"SELECT a.number, {as_bytes('a.body', 'a.hash', 'b.hash')}"
        f" FROM audit a LEFT JOIN audit b ON b.number = a.number - 1 WHERE {where}",
        values,
    )
    for number, *texts in rows:
        body, digest, previous = (text.decode(errors="replace") for text in texts)
        sound = chained(previous, body) == digest
        yield _DECODER.decode(body) if sound else AuditEntry.damaged(number), digest

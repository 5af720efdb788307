"""The audit log. Each entry's hash covers the entry and the hash before it."""

import hashlib
import sqlite3
from typing import Any

import msgspec
from msgspec import Struct

from meterd.metering.events import Event
from meterd.metering.instant import iso_time
from meterd.store import keyvalue
from meterd.store.checksums import as_bytes


class AuditEntry(Struct, frozen=True):
    number: int
    time: str
    kind: str
    run: str | None
    detail: dict[str, Any]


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
    """Lists the last entries with a number below `before`, newest first.

    One whose hash does not follow is listed as `damaged`, since none of its words can be trusted.
    """
    rows = database.execute(
        f"SELECT a.number, {as_bytes('a.body', 'a.hash', 'b.hash')}"
        " FROM audit a LEFT JOIN audit b ON b.number = a.number - 1"
        " WHERE a.number < ? ORDER BY a.number DESC LIMIT ?",
        (before, count),
    )
    entries = []
    for number, *texts in rows:
        body, digest, previous = (text.decode(errors="replace") for text in texts)
        if chained(previous, body) == digest:
            entries.append(msgspec.json.decode(body, type=AuditEntry))
        else:
            entries.append(AuditEntry(number, "", "damaged", None, {}))
    return entries

"""Adjustments, and the months that are closed. Both are added, and never changed or expired."""

import sqlite3

import msgspec

from meterd.metering.corrections.adjustment import Adjustment, Closing
from meterd.metering.events import Event
from meterd.store import keyvalue
from meterd.store.checksums import as_bytes, checksum
from meterd.store.format import StoredAdjustment, StoredClosing, mirror

KIND = "adjustment"
TABLE = "adjustments (run TEXT NOT NULL, body TEXT NOT NULL, checksum INTEGER)"

_DECODER = msgspec.json.Decoder(StoredAdjustment)


def add(database: sqlite3.Connection, adjustment: Adjustment) -> None:
    row = adjustment.run, keyvalue.to_json(mirror(adjustment, StoredAdjustment))
    database.execute("INSERT INTO adjustments VALUES (?, ?, ?)", (*row, checksum(*row)))
    keyvalue.add(database, "adjustments_rows", 1)


def as_event(adjustment: Adjustment) -> Event:
    """Gives the audit entry that puts an adjustment in the chain."""
    detail = msgspec.json.decode(msgspec.json.encode(mirror(adjustment, StoredAdjustment)))
    return Event(KIND, detail, adjustment.run)


def load(database: sqlite3.Connection, run: str | None = None) -> list[Adjustment]:
    """Lists a run's adjustments, or all, in the order of booking. Raises if any is damaged."""
    if keyvalue.rows_lost(database, "adjustments"):
        raise sqlite3.DatabaseError("an adjustment is missing")
    found = []
    select = f"SELECT {as_bytes('run', 'body')}, checksum FROM adjustments ORDER BY rowid"
    for name, body, stored in database.execute(select):
        if checksum(name, body) != stored:
            raise sqlite3.DatabaseError("an adjustment does not match its checksum")
        if run is None or name == run.encode():
            found.append(mirror(_DECODER.decode(body), Adjustment))
    return found


def closings(database: sqlite3.Connection) -> dict[str, Closing]:
    """Gives the months that are closed, each written as 2026-02."""
    stored = keyvalue.get(database, "closings", dict[str, StoredClosing]) or {}
    return mirror(stored, dict[str, Closing])

"""Adjustments. They are added, and never changed or expired."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.events import Event
from meterd.store import keyvalue
from meterd.store.checksums import as_bytes, checksum, summed
from meterd.store.format import StoredAdjustment, mirror

KIND = "adjustment"
TABLE = "adjustments (run TEXT NOT NULL, body TEXT NOT NULL, checksum INTEGER)"


class _Filing(msgspec.Struct, frozen=True):
    month: str


_DECODER, _FILING = msgspec.json.Decoder(StoredAdjustment), msgspec.json.Decoder(_Filing)


def add(database: sqlite3.Connection, adjustment: Adjustment) -> None:
    row = adjustment.run, keyvalue.to_json(mirror(adjustment, StoredAdjustment))
    database.execute("INSERT INTO adjustments VALUES (?, ?, ?)", summed(row))
    keyvalue.add(database, "adjustments_rows", 1)


def as_event(adjustment: Adjustment) -> Event:
    """Gives the audit entry that puts an adjustment in the chain."""
    detail = msgspec.json.decode(msgspec.json.encode(mirror(adjustment, StoredAdjustment)))
    return Event(KIND, detail, adjustment.run)


def load(database: sqlite3.Connection, run: str | None = None) -> list[Adjustment]:
    """Lists a run's adjustments, or all, in the order of booking. Raises if any is damaged."""
    return list(map(decode, _bodies(database, run)))


def by_month(database: sqlite3.Connection, run: str | None = None) -> dict[str, list[bytes]]:
    """Files what `load` would give, so that only the months in question need `decode`."""
    filed = defaultdict(list)
    for body in _bodies(database, run):
        filed[_FILING.decode(body).month].append(body)
    return dict(filed)


def decode(body: bytes) -> Adjustment:
    return mirror(_DECODER.decode(body), Adjustment)


def _bodies(database: sqlite3.Connection, run: str | None) -> Iterator[bytes]:
    if keyvalue.rows_lost(database, "adjustments"):
        raise sqlite3.DatabaseError("an adjustment is missing")
    select = f"SELECT {as_bytes('run', 'body')}, checksum FROM adjustments ORDER BY rowid"
    for name, body, stored in database.execute(select):
        if checksum(name, body) != stored:
            raise sqlite3.DatabaseError("an adjustment does not match its checksum")
        if run is None or name == run.encode():
            yield body

"""Closed minute, hour and gas-day records. They are added and expired, never changed."""

import sqlite3
from collections.abc import Iterator

import msgspec

from meterd.metering.totals.calendar import Span
from meterd.metering.totals.periods import PeriodRecord
from meterd.store.format import StoredRecord, mirror
from meterd.store.keyvalue import to_json

_DECODER = msgspec.json.Decoder(StoredRecord)
_END_OF_TIME_MS = 2**62
_EXPIRY_BATCH = 50  # so that a shortened retention is worked off without a late cycle


def add(database: sqlite3.Connection, record: PeriodRecord, keep: int) -> None:
    """Expiry goes by count, so that a clock set far ahead cannot wipe the history."""
    period = record.period
    body = to_json(mirror(record, StoredRecord))
    row = (record.run, period.span, period.number, period.start_ms, body)
    database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", row)
    if period.number > keep:
        database.execute(
            "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records"
            " WHERE span = ? AND run = ? AND number <= ? ORDER BY number LIMIT ?)",
            (period.span, record.run, period.number - keep, _EXPIRY_BATCH),
        )


def between(
    database: sqlite3.Connection,
    run: str,
    span: Span,
    start_ms: int = -_END_OF_TIME_MS,
    end_ms: int = _END_OF_TIME_MS,
) -> Iterator[PeriodRecord]:
    """Those that start at or after `start_ms` and before `end_ms`, oldest first."""
    rows = database.execute(
        "SELECT body FROM records WHERE span = ? AND run = ? AND start_ms >= ? AND start_ms < ?"
        " ORDER BY number",
        (span, run, start_ms, end_ms),
    )
    return (decode(body) for (body,) in rows)


def decode(body: str | bytes) -> PeriodRecord:
    return mirror(_DECODER.decode(body), PeriodRecord)

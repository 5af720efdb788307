"""Closed minute, hour and gas-day records. They are added and expired, never changed."""

import heapq
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from meterd.metering.state import RunState
from meterd.metering.totals.calendar import Span
from meterd.metering.totals.periods import Period, PeriodRecord
from meterd.store.checksums import checksum, summed
from meterd.store.format import StoredRecord, mirror
from meterd.store.keyvalue import to_json

_DECODER = msgspec.json.Decoder(StoredRecord)
_ROW = "run, span, number, start_ms, CAST(body AS BLOB), checksum"
_END_OF_TIME_MS = 2**62
_EXPIRY_BATCH = 50  # so that a shortened retention is worked off without a late cycle


def add(database: sqlite3.Connection, record: PeriodRecord, keep: int) -> None:
    """Stores a record and expires old ones: by count, so that a wrong clock cannot wipe them."""
    period = record.period
    body = to_json(mirror(record, StoredRecord))
    row = (record.run, period.span, period.number, period.start_ms, body)
    database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", summed(row))
    if period.number > keep:
        database.execute(
            "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records"
            " WHERE span = ? AND run = ? AND number <= ? ORDER BY number LIMIT ?)",
            (period.span, record.run, period.number - keep, _EXPIRY_BATCH),
        )


def periods(
    database: sqlite3.Connection,
    name: str,
    run: RunState,
    span: Span,
    start_ms: int = -_END_OF_TIME_MS,
    end_ms: int = _END_OF_TIME_MS,
    damaged: set[tuple[str, int]] | None = None,
) -> Iterator[PeriodRecord]:
    """Lists a run's periods that start in a window, in order of time, the open one included.

    The database may be ahead of `run`. What has closed since is left out, so no gas comes twice.
    So is a damaged record, whose run and number are added to `damaged`.
    """
    (current,) = (period for period in run.totaliser.open_periods if period.span == span)
    rows = database.execute(
        "SELECT number, start_ms, CAST(body AS BLOB), checksum FROM records"
        " WHERE span = ? AND run = ? AND number < ?"
        " AND start_ms >= ? AND start_ms < ? ORDER BY start_ms, number",
        (span, name, current.number, start_ms, end_ms),
    )
    metered = run.sampled_s is not None and start_ms <= current.start_ms < end_ms
    last = [PeriodRecord(name, current, run.reference, "", "", closed=False)] if metered else []

    def closed() -> Iterator[PeriodRecord]:
        for number, filed_ms, body, stored in rows:
            if checksum(name, span, number, filed_ms, body) == stored:
                yield decode(body)
            elif damaged is not None:
                damaged.add((name, number))

    return heapq.merge(closed(), last, key=lambda record: record.period.start_ms)


def oldest(database: sqlite3.Connection, name: str, span: Span) -> Period | None:
    """Gives the first of a run's records that has not expired."""
    select = "SELECT CAST(body AS BLOB) FROM records WHERE span = ? AND run = ? ORDER BY number"
    row = database.execute(f"{select} LIMIT 1", (span, name)).fetchone()
    return decode(row[0]).period if row else None


def of_days(
    database: sqlite3.Connection, name: str, spans: Sequence[Span], start_ms: int, end_ms: int
) -> Iterator[tuple[str, int, StoredRecord | None]]:
    """Lists the days that start in a window, with their parts, in the order of writing.

    That order holds whatever clock or calendar did. A damaged record is None.
    """
    days = database.execute(
        "SELECT rowid, start_ms FROM records WHERE span = 'day' AND run = ? ORDER BY 1", (name,)
    ).fetchall()
    closings = [0, *(rowid for rowid, _ in days)]
    inside = [index for index, (_, at_ms) in enumerate(days) if start_ms <= at_ms < end_ms]
    after, last = (closings[inside[0]], closings[inside[-1] + 1]) if inside else (0, 0)
    rows = database.execute(
        f"SELECT {_ROW} FROM records WHERE rowid IN (SELECT rowid FROM records"
        f" WHERE span IN ({', '.join('?' * len(spans))}) AND run = ?"
        " AND (+rowid > ? AND +rowid <= ?"
        " OR +rowid > ? AND start_ms >= ? AND start_ms < ?))"  # the parts of a day that is open
        " ORDER BY rowid",
        (*spans, name, after, last, closings[-1], start_ms, end_ms),
    )
    return ((row[1], row[2], _sound(*row)) for row in rows)


def numbered(
    database: sqlite3.Connection, name: str, span: Span, number: int
) -> StoredRecord | None:
    select = f"SELECT {_ROW} FROM records WHERE span = ? AND run = ? AND number = ?"
    row = database.execute(select, (span, name, number)).fetchone()
    return _sound(*row) if row else None


def period_numbered(
    database: sqlite3.Connection, name: str, span: Span, number: int
) -> Period | None:
    """Gives a closed period; None if it has expired or is damaged."""
    stored = numbered(database, name, span, number)
    return mirror(stored, PeriodRecord).period if stored else None


def expired_until_ms(database: sqlite3.Connection, name: str, span: Span) -> int | None:
    """Gives the start of a run's oldest record, if there were older ones."""
    number, start_ms = database.execute(
        "SELECT min(number), start_ms FROM records WHERE span = ? AND run = ?", (span, name)
    ).fetchone()
    return start_ms if number and number > 1 else None


def decode(body: str | bytes) -> PeriodRecord:
    return mirror(_DECODER.decode(body), PeriodRecord)


def _sound(*row: Any) -> StoredRecord | None:
    return _DECODER.decode(row[-2]) if checksum(*row[:-1]) == row[-1] else None

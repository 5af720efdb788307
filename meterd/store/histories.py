"""Saves and loads each run's history. An analysis has its own row, so a new one writes little."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from meterd.metering.gas_quality.history import NO_HISTORY, AnalysisRecord, History
from meterd.store import keyvalue
from meterd.store.checksums import checksum, summed
from meterd.store.format import StoredAnalysis, StoredHistory, mirror

TABLE = """analyses (
    run TEXT NOT NULL, number INTEGER NOT NULL, sampled_ms INTEGER NOT NULL, body TEXT NOT NULL,
    checksum INTEGER, PRIMARY KEY (run, number, sampled_ms)
) WITHOUT ROWID"""

_Outlines = dict[str, StoredHistory]


def load(database: sqlite3.Connection) -> dict[str, History]:
    records = defaultdict(list)
    if keyvalue.rows_lost(database, "analyses"):
        raise sqlite3.DatabaseError("an analysis is missing")
    for run, *key, body, stored in database.execute(
        "SELECT run, number, sampled_ms, CAST(body AS BLOB), checksum FROM analyses"
        " ORDER BY run, number, sampled_ms"
    ):
        if not isinstance(run, str) or checksum(run, *key, body) != stored:
            raise sqlite3.DatabaseError(f"an analysis of run {run!r} does not match its checksum")
        records[run].append(mirror(msgspec.json.decode(body, type=StoredAnalysis), AnalysisRecord))
    return {
        run: replace(
            mirror(outline, History),
            laboratory=tuple(record for record in records[run] if record.number),
            chromatograph=tuple(record for record in records[run] if not record.number),
        )
        for run, outline in (keyvalue.get(database, "histories", _Outlines) or {}).items()
    }


def save(
    database: sqlite3.Connection, histories: Mapping[str, History], saved: Mapping[str, History]
) -> None:
    """Writes only what differs from what was `saved`."""
    if histories == saved:
        return
    if (outlines := mirror(histories, _Outlines)) != mirror(saved, _Outlines):
        keyvalue.put(database, "histories", outlines)
    for run, history in histories.items():
        if history != (before := saved.get(run, NO_HISTORY)):
            _save_records(database, run, history, before)


def _save_records(database: sqlite3.Connection, run: str, now: History, before: History) -> None:
    new, old = ({(run, r.number, r.sampled_ms): r for r in h.records} for h in (now, before))
    database.executemany(
        "DELETE FROM analyses WHERE run = ? AND number = ? AND sampled_ms = ?", old.keys() - new
    )
    rows = (
        (*key, keyvalue.to_json(mirror(record, StoredAnalysis)))
        for key, record in new.items()
        if record != old.get(key)
    )
    database.executemany("REPLACE INTO analyses VALUES (?, ?, ?, ?, ?)", map(summed, rows))
    keyvalue.count_rows(database, "analyses")

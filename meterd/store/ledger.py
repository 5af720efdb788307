"""The cycle's state on disk."""

import sqlite3
import zlib
from collections.abc import Iterable

import msgspec

from meterd.metering.alarms.engine import Alarm
from meterd.metering.gas_quality.calibration import CalibrationRecord
from meterd.metering.state import RunState, SiteState
from meterd.metering.timeline import Tick
from meterd.store import keyvalue

_RUN_DECODER = msgspec.json.Decoder(RunState)


def load(database: sqlite3.Connection) -> SiteState:
    rows = database.execute("SELECT name, body FROM runs")
    return SiteState(
        keyvalue.get(database, "tick", Tick),
        {name: _RUN_DECODER.decode(body) for name, body in rows},
        keyvalue.get(database, "alarms", dict[str, Alarm]) or {},
        keyvalue.get(database, "calibrations", dict[str, list[CalibrationRecord]]) or {},
    )


def save(database: sqlite3.Connection, state: SiteState, saved: SiteState) -> None:
    """What seldom changes is written only if it differs from what was `saved` before."""
    if state.tick:
        keyvalue.put(database, "tick", state.tick)
    if state.alarms != saved.alarms:
        keyvalue.put(database, "alarms", state.alarms)
    if state.calibrations is not saved.calibrations:
        keyvalue.put(database, "calibrations", state.calibrations)
    rows = [(name, _padded(keyvalue.to_json(run))) for name, run in state.runs.items()]
    database.executemany(
        "INSERT INTO runs VALUES (?, ?) ON CONFLICT DO UPDATE SET body = excluded.body", rows
    )
    keyvalue.put(database, "runs_checksum", _checksum(rows))


def check(database: sqlite3.Connection) -> None:
    """SQLite does not notice a changed digit or a lost row, and either would change a total."""
    rows = database.execute("SELECT name, body FROM runs")
    if _checksum(rows) != (keyvalue.get(database, "runs_checksum", int) or 0):
        raise sqlite3.DatabaseError("the runs' totals do not match their checksum")


def _padded(body: str) -> str:
    """SQLite overwrites a row of the same size in place, and so writes fewer pages."""
    return body + " " * (-len(body) % 512)


def _checksum(rows: Iterable[tuple[str, str]]) -> int:
    return sum(zlib.crc32(f"{name}{body}".encode()) for name, body in rows)

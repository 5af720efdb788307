"""Each alarm's changes. One that flaps is summed up, and pushes out no history but its own."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from meterd.metering.alarms import NOT_JUDGED, SEVERITY, Alarm, AlarmChange
from meterd.metering.totals.calendar import HOUR_MS
from meterd.store import keyvalue
from meterd.store.checksums import as_bytes, checksum, summed
from meterd.store.format import StoredAlarmChange

TABLE = """alarm_history (
    run TEXT NOT NULL, name TEXT NOT NULL, number INTEGER NOT NULL, at_ms INTEGER NOT NULL,
    body TEXT NOT NULL, checksum INTEGER, UNIQUE (run, name, number)
)"""

ROWS_AN_HOUR = 10  # of one alarm; further changes are folded into the last
ROWS_KEPT = 20_000  # of one alarm; by count, so that a wrong clock cannot wipe them

_SELECT = f"SELECT {as_bytes('run', 'name', 'number', 'at_ms', 'body')}, checksum"
_DECODER = msgspec.json.Decoder(StoredAlarmChange)


def add(database: sqlite3.Connection, change: AlarmChange, at_ms: int) -> None:
    owner, alarm = (change.run or "", change.name), change.alarm
    (number,) = database.execute(
        "SELECT ifnull(max(number), 0) FROM alarm_history"
        " WHERE run = ? AND name = ? AND number < 1e15",  # a damaged one may be anything
        owner,
    ).fetchone()
    last = _numbered(database, owner, number)
    if _is_no_news(alarm, last):
        return
    new = _following(last, change, at_ms, int(number) + 1)
    earlier = _numbered(database, owner, number - ROWS_AN_HOUR + 1)
    if last and earlier and 0 <= at_ms - earlier.at_ms < HOUR_MS:
        new = replace(_no_better_than(last, new), number=last.number, at_ms=last.at_ms)
        new = replace(new, changes=last.changes + 1)
    gone = database.execute(
        "DELETE FROM alarm_history WHERE run = ? AND name = ? AND number IN (?, ?)",
        (*owner, new.number, new.number - ROWS_KEPT),
    ).rowcount
    row = (*owner, new.number, new.at_ms, keyvalue.to_json(new))
    database.execute("INSERT INTO alarm_history VALUES (?, ?, ?, ?, ?, ?)", summed(row))
    keyvalue.add(database, "alarm_history_rows", 1 - gone)


def between(
    database: sqlite3.Connection, start_ms: int, end_ms: int, run: str | None = None
) -> Iterator[StoredAlarmChange | None]:
    """Lists the changes of a time, of one run or of all and the site. A damaged one is None."""
    rows = database.execute(
        f"{_SELECT} FROM alarm_history WHERE at_ms >= ?1 AND at_ms < ?2"
        " AND (?3 IS NULL OR run = ?3) ORDER BY at_ms, rowid",
        (start_ms, end_ms, run),
    )
    return map(_decoded, rows)


def covering(
    database: sqlite3.Connection, start_ms: int, end_ms: int
) -> Iterator[StoredAlarmChange | None]:
    """Lists each alarm's changes from the last before a time. A clock step leaves no gap."""
    rows = database.execute(
        f"{_SELECT} FROM alarm_history JOIN ("
        " SELECT run, name, max(number) AS last,"
        "  ifnull(min(number) FILTER (WHERE at_ms >= ?) - 1, max(number)) AS first"
        " FROM alarm_history WHERE at_ms < ? GROUP BY run, name"
        ") USING (run, name) WHERE number BETWEEN first AND last ORDER BY alarm_history.rowid",
        (start_ms, end_ms),
    )
    return map(_decoded, rows)


def problems(database: sqlite3.Connection) -> Iterator[str]:
    for *values, stored in database.execute(f"{_SELECT} FROM alarm_history"):
        if checksum(*values) != stored:
            run, name, number = (value.decode(errors="replace") for value in values[:3])
            where = f"change {number} of {f'{run}/{name}'.lstrip('/')!r}"
            yield f"alarm history: {where} does not match its checksum"
    if lost := keyvalue.rows_lost(database, "alarm_history"):
        yield f"alarm history: it has {abs(lost)} too {'few' if lost > 0 else 'many'} rows"


def _is_no_news(alarm: Alarm, last: StoredAlarmChange | None) -> bool:
    """Passes over an alarm's first `normal`, and one that is only told again."""
    if last is None:
        return alarm.cause in ("", NOT_JUDGED) and alarm.state in ("normal", "unknown")
    told = alarm.state, alarm.cause, alarm.acknowledged, alarm.since_ms
    return told == (last.state, last.cause, last.acknowledged, last.since_ms)


def _following(
    last: StoredAlarmChange | None, change: AlarmChange, at_ms: int, number: int
) -> StoredAlarmChange:
    alarm = change.alarm
    new = StoredAlarmChange(
        run=change.run,
        name=change.name,
        number=number,
        at_ms=at_ms,
        state=alarm.state,
        since_ms=alarm.since_ms,
        priority=alarm.priority,
        cause=alarm.cause,
        acknowledged=alarm.acknowledged,
        began_ms=alarm.since_ms,
        worst=alarm.state,
        worst_cause=alarm.cause,
        figures=alarm.figures,
        worst_figures=alarm.figures,
    )
    if last and not (last.state == "normal" != alarm.state):
        new = _no_better_than(last, new)
    story = alarm.episode  # it knows how deep the worst level went, and may span earlier ones
    if story and story.is_worst_of(new.worst, new.began_ms):
        return replace(new, worst_cause=story.cause, worst_figures=story.figures)
    return new


def _no_better_than(last: StoredAlarmChange, new: StoredAlarmChange) -> StoredAlarmChange:
    worst = max(last, new, key=lambda change: SEVERITY.index(change.worst))
    why = {"worst_cause": worst.worst_cause, "worst_figures": worst.worst_figures}
    return replace(new, began_ms=last.began_ms, worst=worst.worst, **why)


def _numbered(
    database: sqlite3.Connection, owner: tuple[str, str], number: int
) -> StoredAlarmChange | None:
    row = database.execute(
        f"{_SELECT} FROM alarm_history WHERE run = ? AND name = ? AND number = ?", (*owner, number)
    ).fetchone()
    return _decoded(row) if row else None


def _decoded(row: tuple[Any, ...]) -> StoredAlarmChange | None:
    *values, stored = row
    return _DECODER.decode(values[-1]) if checksum(*values) == stored else None

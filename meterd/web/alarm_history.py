"""The alarms that a run and its site have had, each at its worst."""

import sqlite3
from heapq import nlargest

from meterd.metering.totals.calendar import HOUR_MS
from meterd.outputs.snapshot import Snapshot
from meterd.store.alarm_history import between as changes_between
from meterd.store.format import StoredAlarmChange
from meterd.web.levels import members
from meterd.web.widgets import MAX_ROWS, PageRow, PageTable, Section, counted, site_time

_HISTORY_DAYS = 92


def alarm_history(database: sqlite3.Connection, snapshot: Snapshot, name: str) -> Section:
    """Lists each time that an alarm of the run or the site left normal, the newest first."""
    start_ms, damaged = snapshot.timestamp_ms - _HISTORY_DAYS * 24 * HOUR_MS, 0
    last_changes: dict[tuple[int, str, str], StoredAlarmChange] = {}
    for owner in ("", *members(snapshot, name)):
        for change in changes_between(database, start_ms, 2**62, owner):
            if change is None:
                damaged += 1
            elif change.worst != "normal":
                last_changes[change.began_ms, owner, change.name] = change
    rows = [_episode_row(snapshot, last_changes[key]) for key in nlargest(MAX_ROWS, last_changes)]
    note = f"{counted(len(last_changes), 'alarm')} in the last {_HISTORY_DAYS} days."
    if len(last_changes) > len(rows):
        note += (
            f" These are the newest {len(rows)}; `meterd audit --kind alarm` lists every change."
        )
    if damaged:
        note += f" Left out as damaged: {counted(damaged, 'change')}. Run `meterd verify`."
    return Section([PageTable(["Began", "Alarm", "Worst", "Ended", "Cause"], rows, note)])


def _episode_row(snapshot: Snapshot, last: StoredAlarmChange) -> PageRow:
    end = site_time(snapshot, last.since_ms) if last.state == "normal" else "not ended"
    if not last.acknowledged:
        end += ", unacknowledged"
    cause = snapshot.units.cause_for_people(last.worst_cause, last.worst_figures)
    owner = snapshot.state.runs.get(last.run or "")
    alarm = owner.alarms.get(last.name) if owner and last.state != "normal" else None
    story = alarm.episode if alarm and alarm.since_ms == last.since_ms else None
    if story and story.is_worst_of(last.worst, last.began_ms):
        cause = snapshot.units.cause_for_people(story.cause, story.figures)  # it may have deepened
    if last.changes > 1:
        cause += f" (this sums up {last.changes:,} quick changes)"
    name = f"{last.run}/{last.name}" if last.run else last.name
    return PageRow([site_time(snapshot, last.began_ms), name, last.worst, end, cause])

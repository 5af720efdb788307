"""Finds messages that have been damaged or lost while they waited, and mends what it can."""

import sqlite3
from itertools import chain
from typing import Any, NamedTuple

from meterd.metering.state import SiteState
from meterd.store import keyvalue, outbox
from meterd.store.checksums import as_bytes, checksum, one_bit_away, summed

# Mending tries every bit, which takes time. Up to 11 kB, CRC-32 tells one flipped bit from two.
_LONGEST_MENDED_BYTES = 8000
_MOST_MENDED = 20


class Damage(NamedTuple):
    mended: list[tuple[Any, ...]]  # rows as they were written
    spoilt: list[int]  # the seq of each that is beyond mending
    missing: int = 0
    retained: tuple[str, ...] = ()  # alarms' topics whose newest message is damaged or missing

    def __bool__(self) -> bool:
        return any(self)

    @property
    def seqs(self) -> list[int]:
        return sorted([*self.spoilt, *(row[0] for row in self.mended)])


def examine(database: sqlite3.Connection, state: SiteState) -> Damage:
    """Looks at everything, given the state as it is stored."""
    owners = {None: state.alarms} | {name: run.alarms for name, run in state.runs.items()}
    topics = {outbox.alarm_topic(run, name) for run, alarms in owners.items() for name in alarms}
    topics -= set(outbox.retained_topics(database))
    found, _ = examine_some(database, None, -1)
    missing = keyvalue.rows_lost(database, "outbox")
    return found._replace(missing=missing, retained=tuple(sorted(topics)))


def examine_some(
    database: sqlite3.Connection, after_seq: int | None, most: int
) -> tuple[Damage, int | None]:
    """Looks at some messages, and says where to go on. None stands for the outbox's start."""
    rows = database.execute(
        f"SELECT rowid, lane, {as_bytes('topic', 'payload')}, checksum FROM outbox"
        " WHERE rowid > ? ORDER BY rowid LIMIT ?",
        (-(2**63) if after_seq is None else after_seq, most),
    )
    found, seen, last_seq = Damage([], []), 0, None
    for *row, stored in rows:
        seen, last_seq = seen + 1, row[0]
        if checksum(*row) != stored:
            tried = len(found.mended) + len(found.spoilt)
            if tried < _MOST_MENDED and (mended := _mended(row, stored)):
                found.mended.append(mended)
            else:
                found.spoilt.append(row[0])
    return found, last_seq if seen == most else None


def repair(database: sqlite3.Connection, damage: Damage) -> None:
    """Puts the mended messages back, and sets the others aside as they are."""
    database.executemany(
        "REPLACE INTO outbox VALUES (?, ?, CAST(? AS TEXT), ?, ?)", map(summed, damage.mended)
    )
    database.executemany(
        "INSERT INTO set_aside SELECT seq, topic, payload FROM outbox WHERE rowid = ?",
        zip(damage.spoilt),
    )
    moved = database.executemany("DELETE FROM outbox WHERE rowid = ?", zip(damage.spoilt)).rowcount
    keyvalue.add(database, "outbox_rows", -moved - damage.missing)
    keyvalue.add(database, "damaged", len(damage.spoilt) + max(damage.missing, 0))


def given_up(database: sqlite3.Connection) -> int:
    """Counts the messages that were never sent because of damage."""
    return keyvalue.get(database, "damaged", int) or 0


def _mended(row: list[Any], stored: object) -> tuple[Any, ...] | None:
    """Finds the row from which one flipped bit leads to this one."""
    seq, lane, topic, payload = row
    if not (topic and payload and isinstance(stored, int)) or len(payload) > _LONGEST_MENDED_BYTES:
        return None
    if (checksum(seq, lane, topic, payload) ^ stored).bit_count() == 1:
        return seq, lane, topic, payload
    candidates = chain(
        ((seq, other, topic, payload) for other in outbox.Lane),
        ((seq, lane, other, payload) for other in one_bit_away(topic)),
        ((seq, lane, topic, other) for other in one_bit_away(payload)),
    )
    return next((one for one in candidates if checksum(*one) == stored), None)

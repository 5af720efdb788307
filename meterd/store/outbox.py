"""Messages that must reach the broker, kept until it has accepted them."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from meterd.store import keyvalue
from meterd.store.checksums import as_bytes, checksum, summed


class Lane(IntEnum):
    """A lane is sent in order of `seq`, and only while those before it are empty."""

    ALARMS = 0
    GENERAL = 1
    REFUSED = 2


class Message(NamedTuple):
    seq: int
    topic: str
    payload: bytes
    retain: bool


_MESSAGE = "o.seq, o.lane, CAST(o.topic AS BLOB), CAST(o.payload AS BLOB), o.checksum"


def alarm_topic(run: str | None, name: str) -> str:
    return f"{run}/alarms/{name}" if run else f"alarms/{name}"


def last_seq(database: sqlite3.Connection) -> int:
    return keyvalue.get(database, "seq", int) or 0


def add(database: sqlite3.Connection, messages: list[Message]) -> None:
    """Queues messages that are numbered on from `last_seq`. The retained ones are alarms."""
    if not messages:
        return
    rows = (
        (m.seq, Lane.ALARMS if m.retain else Lane.GENERAL, m.topic, m.payload) for m in messages
    )
    database.executemany("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", map(summed, rows))
    newest = ((m.topic, m.seq, m.payload) for m in messages if m.retain)
    database.executemany("REPLACE INTO retained VALUES (?, ?, ?, ?)", map(summed, newest))
    keyvalue.put(database, "seq", messages[-1].seq)
    keyvalue.add(database, "outbox_rows", len(messages))


def waiting(database: sqlite3.Connection, lane: Lane, after_seq: int, most: int) -> list[Message]:
    """Lists a lane's next messages. Only a topic's newest is retained, so none older buries it.

    A damaged message is passed over, and left to `outbox_damage`.
    """
    rows = database.execute(
        f"SELECT {_MESSAGE}, o.seq IS r.seq"
        " FROM outbox o LEFT JOIN retained r ON r.topic = CAST(o.topic AS TEXT)"
        " WHERE o.lane = ? AND o.seq > ? ORDER BY o.seq",
        (lane, after_seq),
    )
    with closing(rows):
        sound = (
            Message(seq, topic.decode(), payload, bool(retain))
            for seq, in_lane, topic, payload, stored, retain in rows
            if checksum(seq, in_lane, topic, payload) == stored
        )
        return list(islice(sound, most))


def retained(database: sqlite3.Connection, waiting_too: bool = False) -> list[Message]:
    """Lists the newest message of each retained topic, unless it still waits to be sent."""
    rows = database.execute(
        f"SELECT seq, {as_bytes('topic', 'payload')}, checksum FROM retained"
        " WHERE ? OR NOT EXISTS (SELECT 1 FROM outbox WHERE seq = retained.seq) ORDER BY seq",
        (waiting_too,),
    )
    return [
        Message(seq, topic.decode(), payload, retain=True)
        for seq, topic, payload, stored in rows
        if checksum(topic, seq, payload) == stored
    ]


def retained_topics(database: sqlite3.Connection) -> list[str]:
    return [message.topic for message in retained(database, waiting_too=True)]


def settle(database: sqlite3.Connection, accepted: Iterable[int], refused: Iterable[int]) -> None:
    sent = database.executemany("DELETE FROM outbox WHERE seq = ?", zip(accepted)).rowcount
    keyvalue.add(database, "outbox_rows", -sent)
    for seq in refused:
        row = database.execute(f"SELECT {_MESSAGE} FROM outbox o WHERE seq = ?", (seq,)).fetchone()
        if row and checksum(*row[:4]) == row[4]:
            database.execute(
                "UPDATE outbox SET lane = ?, checksum = ? WHERE seq = ?",
                (Lane.REFUSED, checksum(seq, Lane.REFUSED, *row[2:4]), seq),
            )


def depth(database: sqlite3.Connection, lane: Lane | None = None) -> int:
    where = "" if lane is None else f" WHERE lane = {lane}"
    return int(database.execute(f"SELECT count(*) FROM outbox{where}").fetchone()[0])


def drop_minutes(database: sqlite3.Connection, most: int) -> int:
    dropped = database.execute(
        "DELETE FROM outbox WHERE seq IN"
        " (SELECT seq FROM outbox WHERE topic GLOB '*/records/minute'"
        " OR topic GLOB '*/restored/minute' ORDER BY seq LIMIT ?)",
        (most,),
    ).rowcount
    count_lost(database, dropped)
    keyvalue.add(database, "outbox_rows", -dropped)
    return dropped


def count_lost(database: sqlite3.Connection, more: int) -> None:
    keyvalue.add(database, "lost", more)


def lost(database: sqlite3.Connection) -> int:
    """Counts the minute records that were never sent, for lack of room."""
    return keyvalue.get(database, "lost", int) or 0

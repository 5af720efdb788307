"""Messages that must reach the broker, kept until it has accepted them."""

import sqlite3
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from meterd.store import keyvalue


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


def last_seq(database: sqlite3.Connection) -> int:
    return keyvalue.get(database, "seq", int) or 0


def add(database: sqlite3.Connection, messages: list[Message]) -> None:
    """Queues messages that are numbered on from `last_seq`. The retained ones are alarms."""
    if not messages:
        return
    database.executemany(
        "INSERT INTO outbox VALUES (?, ?, ?, ?)",
        ((m.seq, Lane.ALARMS if m.retain else Lane.GENERAL, m.topic, m.payload) for m in messages),
    )
    database.executemany(
        "REPLACE INTO retained VALUES (?, ?, ?)",
        ((m.topic, m.seq, m.payload) for m in messages if m.retain),
    )
    keyvalue.put(database, "seq", messages[-1].seq)


def waiting(database: sqlite3.Connection, lane: Lane, after_seq: int, most: int) -> list[Message]:
    """Lists a lane's next messages. Only a topic's newest is retained, so none older buries it."""
    rows = database.execute(
        "SELECT o.seq, o.topic, o.payload, o.seq IS r.seq"
        " FROM outbox o LEFT JOIN retained r USING (topic)"
        " WHERE o.lane = ? AND o.seq > ? ORDER BY o.seq LIMIT ?",
        (lane, after_seq, most),
    )
    return [Message(seq, topic, payload, bool(retain)) for seq, topic, payload, retain in rows]


def retained(database: sqlite3.Connection) -> list[Message]:
    """Lists the newest message of each retained topic, unless it still waits to be sent."""
    rows = database.execute(
        "SELECT seq, topic, payload FROM retained"
        " WHERE NOT EXISTS (SELECT 1 FROM outbox WHERE seq = retained.seq) ORDER BY seq"
    )
    return [Message(seq, topic, payload, retain=True) for seq, topic, payload in rows]


def retained_topics(database: sqlite3.Connection) -> list[str]:
    return [topic for (topic,) in database.execute("SELECT topic FROM retained")]


def settle(database: sqlite3.Connection, accepted: Iterable[int], refused: Iterable[int]) -> None:
    database.executemany("DELETE FROM outbox WHERE seq = ?", zip(accepted))
    database.executemany(f"UPDATE outbox SET lane = {Lane.REFUSED} WHERE seq = ?", zip(refused))


def depth(database: sqlite3.Connection, lane: Lane | None = None) -> int:
    where = "" if lane is None else f" WHERE lane = {lane}"
    return int(database.execute(f"SELECT count(*) FROM outbox{where}").fetchone()[0])


def drop_minutes(database: sqlite3.Connection, most: int) -> int:
    dropped = database.execute(
        "DELETE FROM outbox WHERE seq IN"
        " (SELECT seq FROM outbox WHERE topic GLOB '*/records/minute' ORDER BY seq LIMIT ?)",
        (most,),
    ).rowcount
    count_lost(database, dropped)
    return dropped


def count_lost(database: sqlite3.Connection, more: int) -> None:
    if more:
        keyvalue.put(database, "lost", lost(database) + more)


def lost(database: sqlite3.Connection) -> int:
    """Counts the minute records that were never sent, for lack of room."""
    return keyvalue.get(database, "lost", int) or 0

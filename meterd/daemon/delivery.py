"""Feeds the broker from the outbox, a small window at a time, and notes what it accepts."""

import logging
import math
import sqlite3
from collections import deque
from collections.abc import Iterable, Sequence

from meterd.clock import Clock
from meterd.outputs.mqtt.client import BrokerLink
from meterd.store import outbox
from meterd.store.outbox import Lane, Message

log = logging.getLogger(__name__)

_BATCH = 500
# Not at each connection, since some brokers hang up whenever they refuse a message.
_FIRST_RETRY_S, _LAST_RETRY_S = 1.0, 300.0


class Delivery:
    """Sends the outbox. `accepted` and `refused` gather until a commit applies them to it."""

    def __init__(self, link: BrokerLink, database: sqlite3.Connection, clock: Clock) -> None:
        self.link = link
        self.accepted: set[int] = set()
        self.refused: set[int] = set()
        self._database, self._clock = database, clock
        self._session = 0
        self._newest: dict[str, bytes] = {}  # retained messages of which only the newest matters
        self._totals: dict[str, bytes] = {}
        self._early_alarms: dict[str, bytes] = {}
        self._queues: dict[Lane, deque[Message]] = {lane: deque() for lane in Lane}
        self._cursors = dict.fromkeys(Lane, 0)
        self._drained: set[Lane] = set()
        self._retry_at_s, self._retry_s = 0.0, _FIRST_RETRY_S  # of what was refused
        self._refusals: set[str] = set()

    def relink(self, link: BrokerLink) -> None:
        self.link, self._session = link, 0

    def committed(self, totals: Iterable[tuple[str, bytes]], added: Sequence[Message]) -> None:
        if self.refused:
            self._retry_at_s = min(self._retry_at_s, self._clock.boot_s() + self._retry_s)
        self.accepted.clear()
        self.refused.clear()
        self._early_alarms.clear()
        self._totals = dict(totals)
        self._newest |= self._totals
        for message in added:
            self._drained.discard(Lane.ALARMS if message.retain else Lane.GENERAL)
            if message.retain:  # nothing older may follow it to the broker as retained
                self._newest.pop(message.topic, None)
                self._queues[Lane.REFUSED].clear()

    def not_committed(self, alarms: Iterable[tuple[str, bytes]]) -> None:
        """Sends alarms that could not be saved, since an alarm must not wait for a disk."""
        early = dict(alarms)
        self._newest |= dict(early.items() - self._early_alarms.items())
        self._early_alarms = early

    def work(self, wait_s: float, wake: Sequence[int] = ()) -> None:
        self.feed()
        for seq, topic, refusal in self.link.exchange(wait_s, wake):
            if seq is not None:
                (self.refused if refusal else self.accepted).add(seq)
            if refusal and refusal not in self._refusals:
                self._refusals.add(refusal)
                log.error("the broker refuses %s, and perhaps other topics: %s", topic, refusal)

    def feed(self) -> None:
        if self.link.session != self._session:
            self._begin_session()
        while self.link.room > 0:
            message = self._next(Lane.ALARMS)
            if not message and self._newest:
                topic = next(iter(self._newest))
                self.link.send(topic, self._newest.pop(topic), retain=True)
            elif message := message or self._next(Lane.GENERAL) or self._next_refused():
                self.link.send(message.topic, message.payload, message.retain, message.seq)
            else:
                break

    def _begin_session(self) -> None:
        """Queues again what was unanswered, and the retained topics, which a broker may lose."""
        self._session = self.link.session
        self._newest = self._totals | {m.topic: m.payload for m in outbox.retained(self._database)}
        self._newest |= self._early_alarms
        self._rewind(Lane.ALARMS)
        self._rewind(Lane.GENERAL)

    def _rewind(self, lane: Lane) -> None:
        self._queues[lane].clear()
        self._cursors[lane] = 0
        self._drained.discard(lane)

    def _next_refused(self) -> Message | None:
        if Lane.REFUSED in self._drained and self._clock.boot_s() >= self._retry_at_s:
            if outbox.depth(self._database, Lane.REFUSED):
                self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)
                self._retry_at_s = self._clock.boot_s() + self._retry_s
                self._rewind(Lane.REFUSED)
            else:
                self._retry_at_s, self._retry_s = math.inf, _FIRST_RETRY_S
                self._refusals.clear()
        return self._next(Lane.REFUSED)

    def _next(self, lane: Lane) -> Message | None:
        queue = self._queues[lane]
        while not queue and lane not in self._drained:
            batch = outbox.waiting(self._database, lane, self._cursors[lane], _BATCH)
            queue.extend(
                m
                for m in batch
                if m.seq not in self.refused and (m.retain or m.seq not in self.accepted)
            )
            if not batch:
                self._drained.add(lane)
            elif not queue:
                self._cursors[lane] = batch[-1].seq
        if not queue:
            return None
        self._cursors[lane] = queue[0].seq
        return queue.popleft()

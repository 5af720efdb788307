"""Shares the link to the broker among all that waits for it, and notes what the broker accepts."""

import logging
import math
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec.json import encode

from meterd.clock import Clock
from meterd.daemon.leftovers import Leftovers
from meterd.outputs.mqtt.client import ONLINE, BrokerLink
from meterd.outputs.mqtt.settings import MqttSettings
from meterd.outputs.mqtt.topics import RetainedTopics
from meterd.store import outbox
from meterd.store.folder import StateFolder
from meterd.store.outbox import Lane, Message

log = logging.getLogger(__name__)

_BATCH = 500
_OFFER_BYTES = 64_000  # in one turn, if the link takes them
# Not at each connection, since some brokers hang up whenever they refuse a message.
_FIRST_RETRY_S, _LAST_RETRY_S = 1.0, 300.0
_PARTING_S = 2.0  # metering waits meanwhile
_BRIDGE_LAG_S = 60.0


@dataclass(slots=True)
class _Share:
    """A kind of message. While several kinds wait, they get bytes in proportion to `weight`."""

    send: Callable[[], int]  # publishes one, and returns its size; 0 if there is none to send
    weight: int
    turn: float = 0.0  # the lowest goes next: start-time fair queueing


class Delivery:
    """Sends alarms first. `accepted` and `refused` gather until a commit applies them."""

    def __init__(
        self,
        link: BrokerLink,
        settings: MqttSettings,
        topics: RetainedTopics,
        leftovers: Leftovers,
        folder: StateFolder,
        clock: Clock,
    ) -> None:
        self.link = link
        self.accepted: set[int] = set()
        self.refused: set[int] = set()
        self._settings, self._topics, self._leftovers = settings, topics, leftovers
        self._folder, self._clock = folder, clock
        self._session, self._restate_at_s = 0, math.inf
        self._terms = link.terms
        self._shares = [
            _Share(self._send_outbox, 6),
            _Share(self._offer, 2),
            _Share(self._send_assured, 1),
        ]
        self._turn = 0.0
        self._alarms: deque[Message] = deque()
        self._raised: set[str] = set()  # the topics of alarms that changed during this connection
        self._early_alarms: dict[str, bytes] = {}
        self._early_unsent: OrderedDict[str, bytes] = OrderedDict()
        self._restated: OrderedDict[str, bytes] = OrderedDict()  # alarms that were sent before
        self._abandoned: deque[tuple[str, str]] = deque()
        self._queues: dict[Lane, deque[Message]] = {lane: deque() for lane in Lane}
        self._cursors = dict.fromkeys(Lane, 0)
        self._drained: set[Lane] = set()
        self._retry_at_s, self._retry_s = 0.0, _FIRST_RETRY_S  # of what was refused
        self._refusals: set[str] = set()

    def reread(self) -> None:
        """Goes back for messages that were passed over as damaged, and have been mended."""
        self._session = 0

    def relink(self, settings: MqttSettings, open_link: Callable[[], BrokerLink]) -> None:
        if settings.address != self._settings.address:
            self._part()
            # The old broker may be bridged to the new one, and pass its last words on.
            self._restate_at_s = self._clock.boot_s() + _BRIDGE_LAG_S
        self.link.close()
        self.link, self._settings, self._session = open_link(), settings, 0

    def committed(self, added: Sequence[Message]) -> None:
        if self.refused:
            self._retry_at_s = min(self._retry_at_s, self._clock.boot_s() + self._retry_s)
        self.accepted.clear()
        self.refused.clear()
        self._early_alarms.clear()
        self._early_unsent.clear()
        for message in added:
            self._drained.discard(Lane.ALARMS if message.retain else Lane.GENERAL)
            if message.retain:  # nothing older may follow it to the broker as retained
                self._raised.add(message.topic)
                self._restated.pop(message.topic, None)
                self._queues[Lane.REFUSED].clear()

    def not_committed(self, alarms: Iterable[tuple[str, bytes]]) -> None:
        """Sends alarms that could not be saved, since an alarm must not wait for a disk."""
        early = dict(alarms)
        for topic, payload in early.items() - self._early_alarms.items():
            self._early_unsent[topic] = payload
            self._restated.pop(topic, None)
        self._early_alarms = early

    def work(self, wait_s: float, wake: Sequence[int] = ()) -> None:
        self.feed()
        self._exchange(wait_s, wake)
        self.feed()

    def feed(self) -> None:
        """Publishes as much as the link has room for."""
        link = self.link
        if link.session != self._session:
            self._begin_session()
        elif self._clock.boot_s() >= self._restate_at_s and link.clear and link.room > 0:
            self._restate_at_s = math.inf
            link.send("status", ONLINE, retain=True)
            self._restate()
        while link.clear and link.room > 0 and self._send_alarm():
            pass
        waiting = list(self._shares)
        for share in waiting:  # time with nothing to send earns nothing
            share.turn = max(share.turn, self._turn)
        while waiting and link.clear:
            share = min(waiting, key=attrgetter("turn"))
            if size_bytes := share.send():
                self._turn, share.turn = share.turn, share.turn + size_bytes / share.weight
            else:
                waiting.remove(share)
        link.flush()

    def _exchange(self, wait_s: float, wake: Sequence[int] = ()) -> None:
        for seq, topic, refusal in self.link.exchange(wait_s, wake):
            if seq is not None:
                (self.refused if refusal else self.accepted).add(seq)
            elif topic.startswith("/"):
                self._leftovers.paid(self._settings, topic)
            if refusal and refusal not in self._refusals:
                self._refusals.add(refusal)
                log.error("the broker refuses %s, and perhaps other topics: %s", topic, refusal)

    def _part(self) -> None:
        """Overwrites the site's topics at a broker that it leaves, as far as there is time."""
        link, deadline_s = self.link, time.monotonic() + _PARTING_S
        self._abandoned = deque(self._leftovers.abandoned(self._settings))
        while not link.problem and (left_s := deadline_s - time.monotonic()) > 0:
            while link.clear and link.room > 0 and self._send_abandoned():
                pass
            if link.settled and not self._abandoned:
                break
            self._exchange(left_s)
        if left := len(self._leftovers.abandoned(self._settings)):
            log.warning(
                "broker %s: %d retained topics may stay as they were", self._settings.url, left
            )

    def _begin_session(self) -> None:
        """Queues again what was unanswered, and the retained topics, which a broker may lose."""
        self._session = self.link.session
        if self.link.terms != self._terms:  # what was too large may fit now
            self._terms, self._retry_at_s, self._retry_s = self.link.terms, 0.0, _FIRST_RETRY_S
        self._abandoned = deque(self._leftovers.abandoned(self._settings))
        self._alarms.clear()
        self._raised.clear()
        self._rewind(Lane.ALARMS)
        self._rewind(Lane.GENERAL)
        self._restate()

    def _restate(self) -> None:
        self._early_unsent = OrderedDict(self._early_alarms)
        stored = (
            m for m in outbox.retained(self._folder.database) if m.topic not in self._early_alarms
        )
        self._restated = OrderedDict((message.topic, message.payload) for message in stored)
        self._topics.restate()

    def _send(self, topic: str, payload: bytes, retain: bool = True, seq: int | None = None) -> int:
        self.link.send(topic, payload, retain, seq)
        return len(topic) + len(payload)

    def _send_stored(self, message: Message) -> int:
        return self._send(message.topic, message.payload, message.retain, message.seq)

    def _send_alarm(self) -> int:
        if Lane.ALARMS not in self._drained:
            self._fetch_alarms()
        if self._alarms:
            return self._send_stored(self._alarms.popleft())
        return self._send(*self._early_unsent.popitem(last=False)) if self._early_unsent else 0

    def _fetch_alarms(self) -> None:
        """Lets a new alarm pass a backlog of other alarms. Each topic's messages stay in order."""
        backlog = bool(self._alarms)
        while message := self._next(Lane.ALARMS):
            self._alarms.append(message)
        if backlog:
            lengths = Counter(message.topic for message in self._alarms)
            self._alarms = deque(
                sorted(self._alarms, key=lambda m: (m.topic not in self._raised, lengths[m.topic]))
            )

    def _send_outbox(self) -> int:
        if self.link.room <= 0:
            return 0
        if self._restated:
            return self._send(*self._restated.popitem(last=False))
        message = self._next(Lane.GENERAL) or self._next_refused()
        return self._send_stored(message) if message else 0

    def _offer(self) -> int:
        topics, size_bytes = self._topics, 0

        def batch() -> Iterator[tuple[str, bytes]]:
            nonlocal size_bytes
            while size_bytes < _OFFER_BYTES and (message := topics.take(topics.offered)):
                size_bytes += len(message[0]) + len(message[1])
                yield message

        if topics.offered:
            self.link.offer(batch())
        return size_bytes

    def _send_assured(self) -> int:
        if self.link.room <= 0:
            return 0
        if size_bytes := self._send_abandoned():
            return size_bytes
        message = self._topics.take(self._topics.assured)
        return self._send(*message) if message else 0

    def _send_abandoned(self) -> int:
        while self._abandoned:
            root, topic = self._abandoned.popleft()
            if payload := self._topics.ended(topic):
                return self._send(root + topic, encode(payload))
            self._leftovers.paid(self._settings, root + topic)
        return 0

    def _rewind(self, lane: Lane) -> None:
        self._queues[lane].clear()
        self._cursors[lane] = 0
        self._drained.discard(lane)

    def _next_refused(self) -> Message | None:
        if Lane.REFUSED in self._drained and self._clock.boot_s() >= self._retry_at_s:
            if outbox.depth(self._folder.database, Lane.REFUSED):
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
            batch = outbox.waiting(self._folder.database, lane, self._cursors[lane], _BATCH)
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

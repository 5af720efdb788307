"""The link to the broker. It never blocks, and it runs on the caller's thread: no locks."""

import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec.json import encode
from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from meterd.outputs.mqtt import sockets
from meterd.outputs.mqtt.connection import Will
from meterd.outputs.mqtt.dialler import Dialler
from meterd.outputs.mqtt.flight import InFlight, Sent
from meterd.outputs.mqtt.limits import Oversize, RateLimit, Terms, packet_bytes
from meterd.outputs.mqtt.pacing import Pacer
from meterd.outputs.mqtt.rivals import Lookout
from meterd.outputs.mqtt.settings import MqttSettings
from meterd.outputs.payloads.site import Status

log = logging.getLogger(__name__)

ONLINE, OFFLINE = encode(Status("online")), encode(Status("offline"))

_WINDOW = 100
_HEADER_BYTES = 8
_PROBE_AFTER_BYTES = 2_000
_ACK_TIMEOUT_S = 30.0  # for any acknowledgement
_ONE_AT_A_TIME_S = 10.0
_TRIES = 3
_UNACKNOWLEDGED = "it sends no acknowledgement"
_WATCHED = "health"  # small, frequent, and never the same at two sites


class Receipt(NamedTuple):
    seq: int | None
    topic: str
    refusal: str | None


class BrokerLink(Protocol):
    """A connection to a broker, with topics relative to the site unless they start with `/`."""

    session: int  # rises with each connection

    @property
    def problem(self) -> str | None:
        """None while connected."""

    @property
    def terms(self) -> Terms:
        """What the broker allowed at the last connection."""

    @property
    def too_large(self) -> str | None:
        """What is held back for its size. At QoS 1 that is also answered with a refusal."""

    @property
    def name_conflict(self) -> str | None:
        """Why another site seems to have this one's name."""

    @property
    def clear(self) -> bool:
        """Whether a message that is published now would reach the broker soon."""

    @property
    def room(self) -> int:
        """How many more messages may await the broker's answer."""

    @property
    def settled(self) -> bool:
        """Whether everything that was sent has been answered."""

    def send(self, topic: str, payload: bytes, retain: bool, seq: int | None = None) -> None:
        """Publishes at QoS 1. What is unanswered when the connection drops is forgotten."""

    def offer(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Publishes retained messages at QoS 0, drawing them only while the link is `clear`."""

    def flush(self) -> None:
        """Lets what has been published leave. Until then it gathers into full packets."""

    def exchange(self, wait_s: float, wake: Sequence[int] = ()) -> list[Receipt]:
        """Does the network's work, waiting until there is some or a `wake` file is readable."""

    def close(self) -> None: ...


class MqttLink:
    def __init__(self, settings: MqttSettings, site: str) -> None:
        self.session = 0
        self._settings, self._root = settings, f"{settings.topic_prefix}/{site}/"
        self._window, self._pacer, self._flight = 0, Pacer(), InFlight()
        self._unanswered: list[tuple[int | None, str]] = []  # when the last connection dropped
        self._receipts: list[Receipt] = []
        self._heard_s = 0.0
        self._rate: RateLimit | None = None
        self._throttled = False
        self._corked: Client | None = None
        self._oversize: Oversize | None = None  # while the broker names a limit
        # Under the default client id, a namesake shows by taking the connection over.
        self._lookout = Lookout() if settings.client_id else None
        will = Will(self._root + "status", OFFLINE, retain=True)
        self._dialler = Dialler(settings, settings.client_id_for(site), lambda: will, self._on_drop)

    @property
    def problem(self) -> str | None:
        return self._dialler.problem

    @property
    def terms(self) -> Terms:
        return self._dialler.terms

    @property
    def too_large(self) -> str | None:
        return self._oversize.problem(time.monotonic()) if self._oversize else None

    @property
    def name_conflict(self) -> str | None:
        now_s, lookout = time.monotonic(), self._lookout
        heard = lookout.conflict(now_s) if lookout else None
        return self._dialler.takeovers.conflict(now_s) or heard

    @property
    def clear(self) -> bool:
        client = self._dialler.client
        if not client or self._dialler.problem or self._throttled:
            return False
        return self._pacer.clear and not client.want_write()

    @property
    def room(self) -> int:
        # Some brokers hang up on a message instead of refusing it. One at a time shows which.
        dialler = self._dialler
        wary = dialler.flaps >= 2 and time.monotonic() - dialler.connected_s < _ONE_AT_A_TIME_S
        if len(self._receipts) >= _WINDOW:  # a backlog that is all too large must not stall a cycle
            return 0
        return min(self._window, 1 if wary else _WINDOW) - len(self._flight)

    @property
    def settled(self) -> bool:
        return not (self._flight.waiting or self._pacer.waiting)

    def send(self, topic: str, payload: bytes, retain: bool, seq: int | None = None) -> None:
        self._send(Sent(topic, payload, retain, seq, time.monotonic()))

    def offer(self, messages: Iterable[tuple[str, bytes]]) -> None:
        if not (self.clear and (client := self._dialler.client)):
            return
        self._gather(client)
        pacer, batch = self._pacer, []
        for topic, payload in messages:
            if whole := self._admitted(topic, payload, 0):
                batch.append((whole, payload))
            if pacer.unasked_bytes >= pacer.window_bytes / 2 or self._throttled or not pacer.clear:
                client.offer(batch, self._dialler.retains)
                batch.clear()
                self._probe(client, pacer.window_bytes / 2)
                if not self.clear:
                    break
        client.offer(batch, self._dialler.retains)

    def flush(self) -> None:
        if (client := self._dialler.client) and client is self._corked:
            self._probe(client, _PROBE_AFTER_BYTES)
            sockets.cork(client, False)
        self._corked = None

    def exchange(self, wait_s: float, wake: Sequence[int] = ()) -> list[Receipt]:
        self.flush()
        if client := self._dialler.dial(wait_s, wake):
            if self._dialler.tend(client, lambda: self._listen(client, wait_s, wake)):
                self._go_online(client)
            elif not self.settled:
                self._chase()
        self.flush()
        receipts, self._receipts = self._receipts, []
        return receipts

    def close(self) -> None:
        """Publishes `offline` and disconnects, since a clean disconnection sends no will."""
        if self._dialler.client and not self.problem:
            self.send("status", OFFLINE, retain=True)
            deadline_s = time.monotonic() + 0.5
            while not self.settled and (left_s := deadline_s - time.monotonic()) > 0:
                self.exchange(left_s)
            if self._dialler.client and self.settled:
                self._dialler.client.disconnect()
        self._dialler.close()
        self._forget_connection()

    def _send(self, sent: Sent) -> None:
        if client := self._dialler.client:
            if whole := self._admitted(sent.topic, sent.payload, 1):
                self._gather(client)
                mid = client.publish(
                    whole, sent.payload, 1, sent.retain and self._dialler.retains
                ).mid
                self._expect_answer(mid)
                self._flight.add(mid, sent)
            else:
                self._receipts.append(Receipt(sent.seq, sent.topic, "Packet too large"))

    def _gather(self, client: Client) -> None:
        if self._corked is not client:
            self._corked = client
            sockets.cork(client, True)

    def _admitted(self, topic: str, payload: bytes, qos: int) -> str | None:
        """Counts a message as sent, and gives its whole topic; None if it is too large to send."""
        whole = topic[1:] if topic.startswith("/") else self._root + topic
        if self._oversize:
            size_bytes = packet_bytes(whole, payload, qos)
            if not self._oversize.admits(topic, size_bytes, time.monotonic()):
                return None
        self._pacer.wrote(_HEADER_BYTES + len(whole) + len(payload))
        if self._rate:
            now_s = time.monotonic()
            self._rate.sent(now_s)
            self._throttled = self._rate.wait_s(now_s) > 0
        if self._lookout and topic == _WATCHED:
            self._lookout.said(payload)
        return whole

    def _probe(self, client: Client, after_bytes: float) -> None:
        """Asks how far QoS 0 has got. A broker must answer UNSUBSCRIBE, and no one else sees it."""
        if self._pacer.unasked_bytes >= after_bytes:
            _, mid = client.unsubscribe(self._root + "status")
            if mid is not None:
                self._expect_answer(mid)

    def _expect_answer(self, mid: int) -> None:
        now_s = time.monotonic()
        if self.settled:
            self._heard_s = now_s
        self._pacer.asked(mid, now_s)

    def _listen(self, client: Client, wait_s: float, wake: Sequence[int]) -> None:
        """Waits for the broker, for `wake` or for the rate limit, and reads all the answers."""
        self._probe(client, min(_PROBE_AFTER_BYTES, self._pacer.window_bytes / 2))
        began_s = time.monotonic()
        if rate := self._rate if self._throttled else None:
            wait_s = min(wait_s, rate.wait_s(began_s))
        readable = sockets.is_readable(client, 0 if self._receipts else wait_s, wake)
        self._pacer.waited(time.monotonic() - began_s)
        while readable:
            client.loop_read()
            readable = not self.settled and sockets.is_readable(client, 0)
        self._pacer.listened(time.monotonic())
        if rate:
            self._throttled = rate.wait_s(time.monotonic()) > 0

    def _chase(self) -> None:
        """Sends again what the broker has passed over, and leaves one that answers too little."""
        now_s, flight = time.monotonic(), self._flight
        if now_s - self._heard_s > _ACK_TIMEOUT_S:
            self._dialler.drop(f"no acknowledgement for {_ACK_TIMEOUT_S:g} s")
            return
        overdue = flight.overdue(now_s, self._pacer.awaits)
        if overdue and len(overdue) + len(flight.abandoned) > self._window / 2:
            for lost in map(flight.waiting.pop, overdue):
                self._receipts.append(Receipt(lost.seq, lost.topic, _UNACKNOWLEDGED))
            self._dialler.drop("too many messages were never acknowledged")
            return
        for mid in overdue:
            if self._throttled or self.room <= 0:
                break
            if not flight.abandoned:
                log.warning("%s was not acknowledged; sending it again", flight.waiting[mid].topic)
            sent = flight.abandon(mid)
            if sent and sent.tries < _TRIES:
                self._send(sent._replace(sent_s=now_s, tries=sent.tries + 1))
            elif sent:
                self._receipts.append(Receipt(sent.seq, sent.topic, _UNACKNOWLEDGED))

    def _on_answer(self, mid: int) -> None:
        self._heard_s = time.monotonic()
        self._pacer.answered(mid, self._heard_s)

    def _on_publish(self, _c: Client, _u: Any, mid: int, reason: ReasonCode, _p: Any) -> None:
        self._dialler.proven()
        self._on_answer(mid)
        if sent := self._flight.answered(mid):
            refusal = str(reason) if reason.is_failure else None
            self._receipts.append(Receipt(sent.seq, sent.topic, refusal))

    def _go_online(self, client: Client) -> None:
        terms, per_s = self.terms, self._settings.max_messages_per_s
        self.session += 1
        self._window = min(_WINDOW, terms.receive_maximum)
        self._rate = RateLimit(per_s) if per_s else None
        if terms.maximum_packet_bytes == Terms().maximum_packet_bytes:
            self._oversize = None
        elif not self._oversize or self._oversize.most_bytes != terms.maximum_packet_bytes:
            self._oversize = Oversize(terms.maximum_packet_bytes)
        client.on_publish = self._on_publish
        client.on_unsubscribe = lambda _c, _u, mid, *_: self._on_answer(mid)
        self.send("status", ONLINE, retain=True)
        if self._lookout:
            self._lookout.watch(client, self._root + _WATCHED)

    def _on_drop(self) -> None:
        unanswered = [(sent.seq, sent.topic) for sent in self._flight.waiting.values()]
        if len(unanswered) == 1 and unanswered == self._unanswered:
            self._receipts.append(Receipt(*unanswered[0], "it hangs up instead of answering"))
            self._dialler.takeovers.explained()
        self._unanswered = unanswered
        self._forget_connection()

    def _forget_connection(self) -> None:
        self._window, self._pacer, self._flight = 0, Pacer(), InFlight()
        self._throttled = False

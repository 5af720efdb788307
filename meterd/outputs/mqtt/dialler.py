"""Keeps a client connected: settles terms with the broker, says why it left, and tries again."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from msgspec.structs import replace
from paho.mqtt.client import Client, DisconnectFlags
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from meterd.outputs.mqtt import sockets, tls
from meterd.outputs.mqtt.connection import BrokerClient, Will, connect_in_background
from meterd.outputs.mqtt.limits import Terms
from meterd.outputs.mqtt.rivals import Takeovers
from meterd.outputs.mqtt.settings import MqttSettings

log = logging.getLogger(__name__)

_STEADY_S, _FLAPS_LOGGED = 300.0, 3  # a link that keeps dropping is one state, not many
_CONNACK_TIMEOUT_S = 15.0
_FIRST_RETRY_S, _LAST_RETRY_S = 0.5, 10.0
_UNSUPPORTED_VERSION, _TAKEN_OVER, _RETAIN_UNSUPPORTED = 0x84, 0x8E, 0x9A  # MQTT 5, table 2-6
_UNTELLING = 0x00, 0x80  # "Normal disconnection" and "Unspecified error"


class Dialler:
    """One connection after another. It never blocks, and it runs on the caller's thread.

    `will` is asked before each attempt, and `dropped` is told when one or a connection has ended.
    """

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        will: Callable[[], Will],
        dropped: Callable[[], None],
    ) -> None:
        self.client: BrokerClient | None = None
        self.problem: str | None = "not connected yet"
        self.terms = Terms()  # of the last connection
        self.retains = False  # whether this connection may; if its will does not, nothing may
        self.connected_s, self.flaps = 0.0, 0
        self.takeovers = Takeovers(client_id)
        self._settings, self._client_id = settings, client_id
        self._will, self._dropped = will, dropped
        self._refusal: ReasonCode | None = None
        self._ending: str | None = None  # why this connection ended, if that is known
        self._last_loss: str | None = None
        self._hang_up: int | None = None  # the reason code of the broker's DISCONNECT
        self._opened_s = self._retry_at_s = 0.0
        self._retry_s = _FIRST_RETRY_S
        self._connecting: Future[BrokerClient] | None = self._start_connecting()

    def dial(self, wait_s: float, wake: Sequence[int]) -> BrokerClient | None:
        """Gives the client, or else works towards one and waits a little."""
        if self.client:
            return self.client
        if self._connecting is None:
            if time.monotonic() >= self._retry_at_s:
                self._connecting = self._start_connecting()
        elif self._connecting.done():
            attempt, self._connecting = self._connecting, None
            if error := attempt.exception():
                self.drop(tls.explain(error))
            else:
                return self._adopt(attempt.result())
        sockets.ready(wake, min(wait_s, 0.02 if self._connecting else _FIRST_RETRY_S))
        return None

    def tend(self, client: BrokerClient, listen: Callable[[], None]) -> bool:
        """Has `listen` read, writes what waits, and says whether the broker has just let us in."""
        if link := sockets.beneath(client):
            try:
                listen()
            except Exception as error:  # paho raises all kinds on a packet that it cannot parse
                log.debug("paho could not read a packet: %r", error)
                self.drop("unreadable answer: it may not be an MQTT broker")
                return False
            if client.want_write():
                client.loop_write()
            client.loop_misc()
        if not client.socket():
            refused = self._refusal and f"refused: {self._refusal}"
            said = refused or tls.alert(link) or self._ending
            cut_off = not said or self._hang_up in (_TAKEN_OVER, *_UNTELLING)
            self.drop(said or "connection lost", cut_off=cut_off)
        elif self.problem and client.is_connected():
            self._go_online()
            return True
        elif self.problem and time.monotonic() - self._opened_s > _CONNACK_TIMEOUT_S:
            self.drop('no answer (a broker that knows only MQTT 3.1.1 may need protocol = "3.1.1")')
        return False

    def proven(self) -> None:
        """Notes that the connection has carried a message, so that the next wait is short."""
        self._retry_s = _FIRST_RETRY_S

    def drop(self, problem: str, *, cut_off: bool = False) -> None:
        """Ends the connection. `cut_off` says that it looked like another client's doing."""
        now_s, url = time.monotonic(), self._settings.url
        if self.problem:
            news = problem != self.problem
        else:
            self.flaps = self.flaps + 1 if now_s - self.connected_s < _STEADY_S else 0
            if self.flaps == _FLAPS_LOGGED:
                log.warning("broker %s: the connection keeps dropping", url)
            news = self.flaps < _FLAPS_LOGGED or problem != self._last_loss
            self._last_loss = problem
        bargaining = self._is_bargaining()
        if news and not bargaining:
            log.warning("broker %s: %s; retrying", url, problem)
        if cut_off and not self.problem:
            self.takeovers.cut_off(now_s, confirmed=self._hang_up == _TAKEN_OVER)
        elif not bargaining:
            self.takeovers.explained()
        self.close()
        self.problem = problem
        self._dropped()
        if not bargaining:
            self._retry_at_s = now_s + max(self._retry_s, self.takeovers.wait_s)
            self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)

    def close(self) -> None:
        if self.client and (link := self.client.socket()):
            link.close()
        self.client = None

    def _is_bargaining(self) -> bool:
        """Whether the broker refused only something that the next attempt will do without."""
        if self._refused(_UNSUPPORTED_VERSION):
            return self._settings.protocol == "auto" and self._version == MQTTProtocolVersion.MQTTv5
        return self._refused(_RETAIN_UNSUPPORTED) and self.retains

    def _refused(self, code: int) -> bool:
        return self._refusal is not None and self._refusal.value == code

    def _start_connecting(self) -> Future[BrokerClient]:
        # MQTT 3.1.1 hides refused messages, so it is used only when asked for, by user or broker.
        protocol = self._settings.protocol
        old = protocol == "3.1.1" or (protocol == "auto" and self._refused(_UNSUPPORTED_VERSION))
        self._version = MQTTProtocolVersion.MQTTv311 if old else MQTTProtocolVersion.MQTTv5
        # Each new connection asks for all again, since the broker may have changed.
        self.retains = self._settings.retain and not self._refused(_RETAIN_UNSUPPORTED)
        self._refusal, self._ending, self._hang_up = None, None, None
        will = self._will()
        will = replace(will, retain=will.retain and self.retains)
        return connect_in_background(self._settings, self._client_id, self._version, will)

    def _adopt(self, client: BrokerClient) -> BrokerClient:
        self.client, self._opened_s = client, time.monotonic()
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        return client

    def _on_connect(self, _c: Client, _u: Any, _f: Any, reason: ReasonCode, offered: Any) -> None:
        if reason.is_failure:
            self._refusal = reason
        else:
            self.terms = Terms.of(offered)
            self.retains &= self.terms.retain_available

    def _on_disconnect(
        self, _c: Client, _u: Any, flags: DisconnectFlags, reason: ReasonCode, said: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            words = getattr(said, "ReasonString", "")[:200]
            self._ending = f"it hung up: {reason}" + (f" ({words!r})" if words else "")
            self._hang_up = reason.value
        elif reason == "Keep alive timeout":
            self._ending = "no answer to a keep-alive"

    def _go_online(self) -> None:
        if self.flaps <= _FLAPS_LOGGED:
            name = "5" if self._version == MQTTProtocolVersion.MQTTv5 else "3.1.1"
            lacking = "" if self.retains else ", retaining nothing"
            log.info("broker %s: connected with MQTT %s%s", self._settings.url, name, lacking)
        self.connected_s, self.problem = time.monotonic(), None
        self.takeovers.connected(self.connected_s)

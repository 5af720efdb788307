"""Opens one connection to the broker."""

import socket
import ssl
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from msgspec import Struct
from paho.mqtt.client import Client, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from meterd.outputs.mqtt import credentials, sockets, tls
from meterd.outputs.mqtt.settings import MqttSettings

_PUBLISH = 0x30


class Will(Struct, frozen=True):
    """What the broker publishes, at QoS 1, if the connection ends without a DISCONNECT."""

    topic: str
    payload: bytes
    retain: bool


class BrokerClient(Client):
    """Mends three of paho's ways, for which it has no public hook."""

    def offer(self, messages: Iterable[tuple[str, bytes]], retain: bool) -> None:
        """Publishes at QoS 0 in one write, for a fifth of what `publish` takes (MQTT 5, 3.3)."""
        packets, properties = bytearray(), b"\0" * (self.protocol == MQTTProtocolVersion.MQTTv5)
        for topic, payload in messages:
            name = topic.encode()
            body = b"".join((len(name).to_bytes(2), name, properties, payload))
            packets.append(_PUBLISH | retain)
            self._pack_remaining_length(packets, len(body)).extend(body)
        if packets:
            self._packet_queue(0, packets, 0, 0)

    def _sock_send(self, buf: bytes | bytearray) -> int:
        """Leaves a broken connection for a read to find, so that the broker's last word is read."""
        try:
            return super()._sock_send(buf)
        except (ConnectionError, ssl.SSLEOFError):
            raise BlockingIOError from None

    def _create_socket(self) -> Any:
        """Masks a WebSocket's pongs too, or the server must hang up (RFC 6455, 5.1)."""
        link: Any = super()._create_socket()
        if not isinstance(link, socket.socket):
            masked = link._create_frame
            link._create_frame = lambda opcode, data, *_: masked(opcode, data)
        return link


def connect(
    settings: MqttSettings, client_id: str, version: MQTTProtocolVersion, will: Will
) -> BrokerClient:
    """Makes a clean start, and blocks until CONNECT is sent. `tls.explain` words a failure.

    Every connection gets a new client, which rereads the password and certificates and has no
    queue of its own to resend.
    """
    path = settings.websocket_path
    client = BrokerClient(
        CallbackAPIVersion.VERSION2,
        client_id,
        protocol=version,
        transport="websockets" if path else "tcp",
        reconnect_on_failure=False,
    )
    client.max_inflight_messages = 0  # the caller keeps its own window
    client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
    if path:
        client.ws_set_options(path)
    if settings.username:
        client.username_pw_set(settings.username, credentials.password(settings))
    if settings.tls:
        context = tls.context(settings.ca_file, settings.cert_file, settings.key_file)
        if settings.alpn:
            context.set_alpn_protocols([settings.alpn])
        client.tls_set_context(context)
    try:
        client.connect(*settings.address, keepalive=settings.keepalive_s)
    except WebsocketConnectionError:
        raise ConnectionError(
            f"no WebSocket is offered at {path}: check the URL's scheme, port and path"
        ) from None
    if not (link := sockets.beneath(client)):
        raise ConnectionError("connection lost")
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def connect_in_background(
    settings: MqttSettings, client_id: str, version: MQTTProtocolVersion, will: Will
) -> Future[BrokerClient]:
    future: Future[BrokerClient] = Future()

    def run() -> None:
        try:
            future.set_result(connect(settings, client_id, version, will))
        except (OSError, ValueError) as error:
            future.set_exception(error)

    # A name lookup cannot be interrupted, and an executor's thread would hold up the exit.
    threading.Thread(target=run, name="mqtt-connect", daemon=True).start()
    return future

"""Opens one connection to the broker."""

import os
import socket
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from meterd.outputs.mqtt import tls
from meterd.outputs.mqtt.settings import MqttSettings


def connect(
    settings: MqttSettings, client_id: str, version: MQTTProtocolVersion, will: tuple[str, bytes]
) -> Client:
    """Connects, and blocks until CONNECT is sent. A failure raises `OSError` with its cause.

    Every connection gets a new client, which rereads the password and certificates and has no
    queue of its own to resend.
    """
    client = Client(
        CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False
    )
    client.max_inflight_messages = 0  # the caller keeps its own window
    client.will_set(*will, qos=1, retain=True)
    if settings.username:
        client.username_pw_set(settings.username, _password(settings))
    if settings.tls:
        client.tls_set_context(tls.context(settings.ca_file, settings.cert_file, settings.key_file))
    opened: list[object] = []  # paho forgets the socket if CONNECT cannot be written
    client.on_socket_open = lambda _client, _data, link: opened.append(link)
    client.connect(*settings.address, keepalive=settings.keepalive_s)
    if not isinstance(link := client.socket(), socket.socket):
        raise ConnectionError(tls.alert(opened[0]) or "connection lost")
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def _password(settings: MqttSettings) -> str | None:
    if settings.password:
        return settings.password.get_secret_value()
    file = settings.password_file
    if not file and (credentials := os.environ.get("CREDENTIALS_DIRECTORY")):
        file = next(Path(credentials).glob("mqtt-password"), None)
    return (file.read_text(encoding="utf-8-sig").rstrip("\n") or None) if file else None

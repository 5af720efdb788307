import socket
import threading
from contextlib import ExitStack, closing, suppress

import pytest

from meterd.field.modbus.bus import open_bus
from meterd.field.modbus.settings import BusSettings


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    return lambda url, **keys: stack.enter_context(closing(open_bus(BusSettings(url=url, **keys))))


@pytest.fixture
def scripted(stack):
    """Serves `script(connection, frame)` for each request on loopback, and returns HOST:PORT."""

    def serve(script):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

        def run():
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as connection, suppress(OSError):
                        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        while frame := connection.recv(256):
                            script(connection, frame)

        threading.Thread(target=run, daemon=True).start()
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        return f"127.0.0.1:{listener.getsockname()[1]}"

    return serve

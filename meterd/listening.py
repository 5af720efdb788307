"""What the servers share: a listening socket, and a thread for an event loop."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import TYPE_CHECKING

from meterd.errors import MeterdError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

LOOPBACK = "127.0.0.1"


def spell_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, backlog: int | None = None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=backlog)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise MeterdError(f"cannot listen on {spell_address(host, port)}: {cause}") from None


def free_port() -> int:
    with listen(LOOPBACK, 0) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def in_background(loop: "AbstractEventLoop", name: str) -> Iterator[None]:
    """Runs an event loop on a thread of this name, until the block ends."""
    thread = Thread(target=loop.run_forever, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()

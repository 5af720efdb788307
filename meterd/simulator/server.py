"""Serves a station over real Modbus, from a background thread."""

import os
import socket
import struct
import tty
from asyncio import AbstractEventLoop as Loop
from asyncio import new_event_loop
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from time import monotonic
from typing import NamedTuple

from pymodbus.constants import ExcCodes
from pymodbus.framer.base import FramerRTU, FramerSocket
from pymodbus.pdu import PDUexception

from meterd.errors import MeterdError
from meterd.field.drivers.read_plan import MAX_READ_REGISTERS
from meterd.field.modbus.request import ReadError, RefusedError
from meterd.simulator.faults import Faults, UnpluggedError
from meterd.simulator.station import Station

LOOPBACK = "127.0.0.1"
_RTU_SILENCE_S = 0.05  # ends a frame; generous, as neither a pty nor TCP keeps a line's timing
_IN_ORDER_S = 1e-6  # asyncio may run timers that are due at the same time in any order


class Server(NamedTuple):
    url: str


def answer(station: Station, message: bytes) -> bytes | None:
    """The reply to a unit id and PDU; None for silence. Anything but a read is refused."""
    unit, function = message[:2]
    try:
        if not station.is_online(unit):
            return None
        if function not in (3, 4):
            raise RefusedError(ExcCodes.ILLEGAL_FUNCTION.value)
        address, count = struct.unpack(">HH", message[2:]) if len(message) == 6 else (0, 0)
        if not 1 <= count <= MAX_READ_REGISTERS:
            raise RefusedError(ExcCodes.ILLEGAL_VALUE.value)
        request = station.request_for(unit, 3 if function == 3 else 4, address, count)
        return request.reply_header + station.read(request)
    except RefusedError as refusal:
        return PDUexception(unit, function, refusal.code).to_bytes()
    except ReadError:
        return None


class _Connection:
    """Answers the requests that arrive on one connection or terminal."""

    def __init__(
        self, station: Station, faults: Faults | None, loop: Loop, descriptor: int, *, rtu: bool
    ) -> None:
        os.set_blocking(descriptor, False)
        self._ended = False
        self._station = station
        self._faults = faults
        self._loop = loop
        self._descriptor = descriptor
        self._rtu = rtu
        self._framer = (FramerRTU if rtu else FramerSocket)(True, None)
        self._pending = b""
        self._heard_s = 0.0
        self._busy_until_s: dict[int, float] = {}

    def respond(self) -> None:
        """Answers the requests that have arrived. `OSError` means that the link must end."""
        if not (data := os.read(self._descriptor, 4096)):
            raise ConnectionResetError
        if self._rtu and monotonic() - self._heard_s > _RTU_SILENCE_S:
            self._pending = b""
        self._heard_s = monotonic()
        self._pending = self._pending[-self._framer.MAX_SIZE :] + data
        while self._pending:
            used, _, transaction, message = self._framer.intern_decode(self._pending)
            if not used:
                return
            self._pending = self._pending[used:]
            if message and (reply := answer(self._station, message)):
                self._reply(message, reply, transaction)

    def end(self) -> None:
        """Stops listening, and drops the replies that are still to be sent."""
        self._ended = True
        self._loop.remove_reader(self._descriptor)

    def _reply(self, message: bytes, reply: bytes, transaction: int) -> None:
        if self._faults is None:
            os.write(self._descriptor, self._framer.intern_encode(reply, transaction))
            return
        unit = message[0]
        for delay_s, data in self._faults.spoil(message, reply, self._framer, transaction):
            # A device sends in order, so its next reply waits behind a late one.
            due_s = max(self._loop.time(), self._busy_until_s.get(unit, 0.0)) + delay_s
            self._busy_until_s[unit] = due_s + _IN_ORDER_S
            self._loop.call_at(due_s, self._send, data)

    def _send(self, data: bytes) -> None:
        if not self._ended:
            with suppress(OSError):  # the next read finds out
                os.write(self._descriptor, data)


@contextmanager
def in_background(loop: Loop, name: str) -> Iterator[None]:
    """Runs an event loop on a thread of this name, until the block ends."""
    thread = Thread(target=loop.run_forever, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@contextmanager
def serve_tcp(
    station: Station,
    host: str = LOOPBACK,
    port: int = 0,
    *,
    rtu: bool = False,
    faults: Faults | None = None,
) -> Iterator[Server]:
    """Serves Modbus TCP, or RTU frames over TCP. Port 0 takes a free one."""
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise MeterdError(f"cannot listen on {shown}:{port}: {reason}") from None
    listener.setblocking(False)
    loop = new_event_loop()
    clients: set[socket.socket] = set()
    unplugged_until_s = 0.0

    def accept() -> None:
        with suppress(OSError):  # the client has left already
            client, _ = listener.accept()
            clients.add(client)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = _Connection(station, faults, loop, client.fileno(), rtu=rtu)
            loop.add_reader(client.fileno(), respond, client, connection)

    def respond(client: socket.socket, connection: _Connection) -> None:
        nonlocal unplugged_until_s
        try:
            if monotonic() >= unplugged_until_s:
                connection.respond()
                return
        except UnpluggedError as unplugged:
            unplugged_until_s = monotonic() + unplugged.for_s
        except OSError:
            pass
        connection.end()
        clients.remove(client)
        client.close()

    loop.add_reader(listener, accept)
    try:
        with listener, closing(loop), in_background(loop, "simulator"):
            yield Server(f"{'rtu+tcp' if rtu else 'tcp'}://{shown}:{listener.getsockname()[1]}")
    finally:
        for client in clients:
            client.close()


serve_rtu_tcp = partial(serve_tcp, rtu=True)


@contextmanager
def serve_rtu(station: Station, *, faults: Faults | None = None) -> Iterator[Server]:
    """Serves Modbus RTU on a new pseudo-terminal, which takes any baud rate but no parity.

    The terminal is behind a symbolic link, as a USB adapter is behind /dev/serial/by-id.
    """

    def plug_in() -> None:
        # Holding the client's end open too keeps the terminal alive between clients.
        ours, theirs = os.openpty()
        plugged.callback(os.close, ours)
        plugged.callback(os.close, theirs)
        tty.setraw(theirs)
        path.symlink_to(os.ttyname(theirs))
        plugged.callback(path.unlink)
        loop.add_reader(ours, respond, _Connection(station, faults, loop, ours, rtu=True))

    def respond(connection: _Connection) -> None:
        try:
            connection.respond()
        except UnpluggedError as unplugged:
            connection.end()
            plugged.close()
            loop.call_later(unplugged.for_s, plug_in)
        except OSError:  # a terminal outlives a client that has stopped reading
            pass

    with TemporaryDirectory(prefix="meterd-") as folder, ExitStack() as plugged:
        loop, path = new_event_loop(), Path(folder, "tty")
        plug_in()
        with closing(loop), in_background(loop, "simulator"):
            yield Server(f"rtu://{path}")

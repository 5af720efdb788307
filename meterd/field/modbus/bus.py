"""A bus answers requests for registers, one at a time. It has no way to write."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Protocol

from meterd.errors import InputError
from meterd.field.modbus.exchange import Answer, RtuExchange, TcpExchange
from meterd.field.modbus.request import BusClosedError, NoTimeError, ReadError, Request
from meterd.field.modbus.settings import BusSettings
from meterd.field.modbus.transport import Transport


class Bus(Protocol):
    waits: bool
    """Whether a read waits for I/O, so that the bus needs a thread of its own."""

    def read(self, request: Request) -> bytes:
        """Returns exactly the registers asked for, as sent, or raises `ReadError`."""

    def close(self) -> None:
        """Closes the bus at once, from any thread. A read in progress raises `BusClosedError`."""


class ModbusBus:
    waits = True

    def __init__(self, settings: BusSettings) -> None:
        self._transport = Transport(settings)
        exchange = TcpExchange if settings.scheme == "tcp" else RtuExchange
        self._exchange: TcpExchange | RtuExchange = exchange(self._transport, settings)
        self._busy = Lock()

    @property
    def echoes(self) -> bool:
        """Whether a request has been heard coming back. Echoes are discarded either way."""
        return self._exchange.echoes

    def read(self, request: Request) -> bytes:
        with self._in_use():
            return request.data_of(self._reply_to(request))

    def read_in_a_row(
        self, requests: Iterable[Request], boot_s: Callable[[], float]
    ) -> list[Answer]:
        """Reads the first few requests, or none. `read` makes the rest, and meets every fault."""
        transport, exchange = self._transport, self._exchange
        with self._in_use():
            if isinstance(exchange, TcpExchange) and transport.is_answering:
                return exchange.ask_in_a_row(requests, boot_s)
        return []

    def close(self) -> None:
        self._transport.stop()
        if self._busy.acquire(blocking=False):  # otherwise a read closes it on its way out
            self._transport.close()
            self._busy.release()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            with self._busy:
                yield
        finally:
            if self._transport.is_stopped:
                self.close()

    def _reply_to(self, request: Request) -> bytes:
        if self._transport.is_stopped:
            raise BusClosedError
        reused = self._transport.is_open
        if not reused and request.spare_s is not None:  # connecting has no bound on its time
            raise NoTimeError
        try:
            self._transport.open()
            return self._exchange.ask(request)
        except OSError:
            self._transport.close()
        # Gateways drop idle connections, which is no fault of the device.
        if reused and request.spare_s is None:
            return self._reply_to(request)
        raise ReadError("connection lost")


def open_bus(settings: BusSettings) -> Bus:
    """A Modbus bus that connects at the first read, and again whenever it has to."""
    if settings.scheme == "fake":
        raise InputError("a fake:// bus has no port to open; it is served by the simulator")
    return ModbusBus(settings)

"""A stream of bytes to a socket or a serial port, opened on demand."""

import errno
import fcntl
import os
import select
import socket
import struct
import termios
from contextlib import suppress
from threading import Event
from time import monotonic

import serial
from serial.rs485 import RS485Settings

from meterd.field.modbus.request import BusClosedError, GarbledError, ReadError
from meterd.field.modbus.settings import BusSettings, SerialSettings, parse_address

OPEN_ERRORS = OSError, ValueError, termios.error

_REOPEN_S = 0.5  # a failure to open answers for every device on the bus for this long
_MIN_CONNECT_S = 1.0  # a cellular link is slow to wake
_STOP_CHECK_S = 0.1
_SILENT_REQUESTS = 3
_CHUNK_BYTES = 4096
_TIMEVAL = struct.Struct("ll")  # seconds and microseconds


class Transport:
    """A socket or serial port. It raises `ReadError` if it cannot open, `OSError` if it breaks."""

    def __init__(self, settings: BusSettings) -> None:
        self.is_open = self.is_stopped = False
        self._stopping = Event()
        self._settings = settings
        self._port: socket.socket | serial.Serial | None = None
        self._descriptor = -1
        self._readable = select.poll()
        self._failure = ""
        self._retry_s = 0.0
        self._heard_s = 0.0
        self._unanswered = 0
        self._stalled_s = 0.0

    @property
    def is_answering(self) -> bool:
        return self.is_open and not (self._unanswered or self.is_stopped)

    def stop(self) -> None:
        """Ends every wait, from any thread."""
        self.is_stopped = True
        self._stopping.set()

    def pause(self, duration_s: float) -> None:
        self._stopping.wait(duration_s)

    def open(self) -> None:
        # A stalled USB adapter or a half-open connection gives no error, only silence.
        if (
            self._unanswered >= _SILENT_REQUESTS
            and monotonic() >= self._stalled_s
            and not self._readable.poll(0)
        ):
            self.close()
        if self.is_open:
            return
        if monotonic() < self._retry_s:
            raise ReadError(self._failure)
        try:
            self._port = self._connect()
        except OPEN_ERRORS as error:
            self._failure = f"cannot open {self._settings.url}: {why_not_opened(error)}"
            self._retry_s = monotonic() + _REOPEN_S
            raise ReadError(self._failure) from None
        self._descriptor, self.is_open = self._port.fileno(), True
        self._readable.register(self._descriptor, select.POLLIN)

    def close(self) -> None:
        port, self._port, self._unanswered, self.is_open = self._port, None, 0, False
        if port is not None:
            self._readable.unregister(self._descriptor)
            port.close()

    def send(self, frame: bytes, timeout_s: float) -> None:
        self._unanswered += 1
        if self._unanswered == _SILENT_REQUESTS:
            self._stalled_s = monotonic() + timeout_s
        if os.write(self._descriptor, frame) < len(frame):
            raise BlockingIOError

    def receive(self, deadline_s: float) -> bytes:
        """The next bytes to arrive; none if the deadline passes first."""
        while not self.is_stopped:
            left_s = deadline_s - monotonic()
            if self._readable.poll(1e3 * min(max(left_s, 0), _STOP_CHECK_S)):
                if not (data := os.read(self._descriptor, _CHUNK_BYTES)):
                    raise ConnectionResetError
                self._heard_s, self._unanswered = monotonic(), 0
                return data
            if left_s <= _STOP_CHECK_S:
                return b""
        raise BusClosedError

    def talk(self, frame: bytes) -> bytes:
        """Sends on a socket, and gives what comes within a moment, in only two system calls."""
        if os.write(self._descriptor, frame) < len(frame):
            raise BlockingIOError
        try:
            data = os.read(self._descriptor, _CHUNK_BYTES)
        except BlockingIOError:
            self._unanswered += 1
            return b""
        if not data:
            raise ConnectionResetError
        self._unanswered = 0
        return data

    def drain(self, quiet_s: float) -> bytes:
        """Takes input until there has been none for this long, and returns the last of it."""
        limit_s = monotonic() + quiet_s + max(quiet_s, self._settings.timeout_s)
        heard = b""
        while data := self.receive(self._heard_s + quiet_s):
            heard = heard[-_CHUNK_BYTES:] + data
            if monotonic() > limit_s:
                raise GarbledError("the line is never quiet")
        return heard

    def _connect(self) -> socket.socket | serial.Serial:
        if self._settings.scheme == "rtu":
            return open_port(self._settings.target, self._settings)
        timeout_s = max(self._settings.timeout_s, _MIN_CONNECT_S)
        connection = socket.create_connection(parse_address(self._settings.target), timeout_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setblocking(True)  # but the kernel ends a read soon, and a write at once
        for option, wait_s in (socket.SO_RCVTIMEO, _STOP_CHECK_S), (socket.SO_SNDTIMEO, 1e-6):
            connection.setsockopt(socket.SOL_SOCKET, option, _TIMEVAL.pack(0, round(1e6 * wait_s)))
        return connection


class _ExclusivePort(serial.Serial):
    """A port that only root can open again. pyserial's own lock binds only those who ask."""

    def open(self) -> None:
        super().open()
        fcntl.ioctl(self.fileno(), termios.TIOCEXCL)

    def close(self) -> None:
        if self.is_open:  # a pseudo-terminal would stay shut to all; an unplugged port is gone
            with suppress(OSError):
                fcntl.ioctl(self.fileno(), termios.TIOCNXCL)
        super().close()


def open_port(path: str, settings: SerialSettings) -> serial.Serial:
    parity, stop_bits = settings.parity[0].upper(), settings.stop_bits
    port = _ExclusivePort(path, settings.baud, parity=parity, stopbits=stop_bits, exclusive=True)
    if settings.rs485:
        high = settings.rs485 != "inverted"
        try:
            port.rs485_mode = RS485Settings(rts_level_for_tx=high, rts_level_for_rx=not high)
        except ValueError:
            port.close()
            raise OSError("its driver has no RS-485 mode; leave out rs485") from None
    return port


def why_not_opened(error: Exception) -> str:
    if not isinstance(error, OSError):
        return "the port does not take these serial settings"
    if error.errno in (errno.EWOULDBLOCK, errno.EBUSY):
        return "the port is in use"
    if isinstance(error, serial.SerialException) and error.errno:
        return os.strerror(error.errno)
    return error.strerror or str(error)

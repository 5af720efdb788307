"""One request and its own reply, by Modbus TCP or RTU.

pymodbus parses the frames. Its clients are not used, because they hand a late RTU reply to the
next request, check no length and keep no gap between frames.

A unit that has fallen silent gets only the request's `retry_wait_s`, so that it holds up no other.
In case it is alive but slow, both exchanges look out for the reply that they gave up on. If that
comes, the unit has its whole timeout again.
"""

import math
import struct
from collections.abc import Callable, Iterable
from time import monotonic
from typing import NamedTuple

from pymodbus.framer.base import FramerRTU, FramerSocket

from meterd.field.modbus.deafness import Deafness
from meterd.field.modbus.request import (
    NO_REPLY,
    GarbledError,
    HeldError,
    NoTimeError,
    ReadError,
    Request,
)
from meterd.field.modbus.settings import BusSettings
from meterd.field.modbus.transport import Transport

_MAX_FRAME_BYTES = 256
_CRC_BYTES = 2
_MBAP = struct.Struct(">H2xH")  # transaction id, protocol 0 and length, before the unit id
_MBAP_BYTES = _REQUEST_BYTES = 6
_LAST_TRANSACTION = 65_000
_IN_A_ROW_S = 0.02

Answer = tuple[Request, bytes, float]
"""A request, its registers, and the time since boot at which they came."""


class _Begun(NamedTuple):
    request: Request
    data: bytes
    sent_s: float


class TcpExchange:
    """Sends Modbus TCP requests, and matches each reply by its transaction id."""

    def __init__(self, transport: Transport, settings: BusSettings) -> None:
        self._transport = transport
        self._timeout_s, self._pause_s = settings.timeout_s, settings.pause_s
        self._framer = FramerSocket(False, None)
        self._transaction = 0
        self._silent: dict[int, int] = {}  # units, and the transaction that each left unanswered
        self._begun: _Begun | None = None
        self.echoes = False

    def ask(self, request: Request) -> bytes:
        wait_s = request.wait_s(self._timeout_s, self._pause_s)
        begun, self._begun = self._begun, None
        if begun and begun.request is request:
            timeout_at_s = begun.sent_s + wait_s
            return self._sift(request, begun.data, timeout_at_s, timeout_at_s)
        if begun and begun.data:  # only a new connection shows where the next frame starts
            raise ConnectionAbortedError
        if self._pause_s:
            self._transport.pause(self._pause_s)
        self._transaction = self._transaction % _LAST_TRANSACTION + 1
        frame = _MBAP.pack(self._transaction, len(request.message)) + request.message
        self._transport.send(frame, wait_s)
        deadline_s = timeout_at_s = monotonic() + wait_s
        if self._silent.pop(request.unit, None):
            deadline_s -= max(wait_s - request.retry_wait_s, 0)
        return self._sift(request, b"", deadline_s, timeout_at_s)

    def ask_in_a_row(
        self, requests: Iterable[Request], boot_s: Callable[[], float]
    ) -> list[Answer]:
        """Asks for a short while, as long as each reply comes promptly, whole and alone.

        `ask` takes up the request with which that ended, and sends it no second time.
        """
        answers: list[Answer] = []
        if self._begun or self._pause_s:
            return answers
        talk, pack, sent_s = self._transport.talk, _MBAP.pack, boot_s()
        until_s = sent_s + _IN_A_ROW_S
        for request in requests:
            if sent_s > until_s or request.unit in self._silent:
                break
            transaction = self._transaction = self._transaction % _LAST_TRANSACTION + 1
            try:
                data = talk(pack(transaction, _REQUEST_BYTES) + request.message)
            except OSError:
                self._transport.close()
                break
            size = request.reply_size
            header = pack(transaction, size) + request.reply_header
            if len(data) != _MBAP_BYTES + size or not data.startswith(header):
                self._begun = _Begun(request, data, monotonic() - (boot_s() - sent_s))
                break
            answers.append((request, data[len(header) :], sent_s := boot_s()))
        return answers

    def _sift(self, request: Request, data: bytes, deadline_s: float, timeout_at_s: float) -> bytes:
        """Finds the reply among whatever else comes. `data` has come already."""
        pending = found = b""
        try:
            while data := data or self._transport.receive(deadline_s):
                pending, data = pending + data, b""
                while pending:
                    used, _, transaction, reply = self._framer.intern_decode(pending)
                    if not used:
                        break
                    if not reply:
                        raise GarbledError
                    pending = pending[used:]
                    if reply == request.message:
                        self.echoes = True
                    elif transaction == self._transaction:
                        found = reply
                    elif reply[0] == request.unit:  # late, so slow rather than dead
                        deadline_s = max(deadline_s, timeout_at_s)
                    elif self._silent.get(reply[0]) == transaction:
                        del self._silent[reply[0]]
                # Bytes left over may mean that a short reply was filled up from the next frame.
                if found and not pending:
                    return found
                if monotonic() > deadline_s:
                    break
            self._silent[request.unit] = self._transaction
            raise GarbledError if pending else ReadError(NO_REPLY)
        finally:
            if pending:  # only a new connection shows where the next frame starts
                self._transport.close()


class RtuExchange:
    """Sends Modbus RTU requests, and guards against late and repeated replies.

    A reply names its unit, function and length, but not its request. So a unit that has missed a
    reply is left alone for `late_reply_s`. Against later replies, it must then answer a spare
    request and keep silent for a whole timeout. And a reply that repeats the unit's last, to
    another request, may be a copy: it is asked for again. The manual's page on buses says what can
    still get through.

    A read in spare time must not cost metering all that. So it is made only if its reply is unlike
    those of metering. Should it go unanswered, only a late refusal could be taken for another's.
    """

    def __init__(self, transport: Transport, settings: BusSettings) -> None:
        self._transport = transport
        self._framer = FramerRTU(False, None)
        self._timeout_s = settings.timeout_s
        self._character_s = settings.character_s if settings.has_baud else 0.0
        self._gap_s = settings.pause_s
        if settings.scheme == "rtu":
            self._gap_s = max(self._gap_s, settings.frame_gap_s)
        self._late_reply_s = settings.late_reply_s
        self._held_until_s: dict[int, float] = {}
        self._may_reply_late: set[int] = set()  # units that may yet answer an earlier request
        self._silent: dict[int, Request] = {}  # with the request that each left unanswered
        self._last: dict[int, tuple[bytes, bytes]] = {}  # each unit's last message and its reply
        self._headers: set[bytes] = set()  # of the replies that metering takes
        self._may_refuse_late: set[int] = set()  # units that left a spare read unanswered
        self._deafness = Deafness()
        self.echoes = False

    def ask(self, request: Request) -> bytes:
        if request.spare_s is not None:
            return self._ask_in_spare_time(request)
        unit = request.unit
        self._headers.add(request.reply_header)
        self._drain(self._gap_s)
        if (hold_s := self._held_until_s.get(unit, 0.0) - monotonic()) > 0:
            raise HeldError(hold_s)
        if deaf_s := self._deafness.left_s(unit, monotonic()):
            if request.retry_wait_s < math.inf:  # a retry can wait for the next round
                raise HeldError(deaf_s)
            self._transport.pause(deaf_s)
            self._drain(self._gap_s)
        if unit in self._may_reply_late:
            self._ask_once(request)
            self._settle(request)
        reply = self._ask_once(request)
        if self._may_be_copy(request, reply):
            self._drain(self._gap_s)
            first, reply = reply, self._ask_once(request)
            if reply != first:  # it was a copy, so one more reply is on its way
                self._last[unit] = request.message, reply
                self._settle(request)
        self._last[unit] = request.message, reply
        self._may_reply_late.discard(unit)
        return reply

    def _ask_in_spare_time(self, request: Request) -> bytes:
        if request.reply_header in self._headers:
            raise ReadError("on RTU their reply could be taken for another; raise max_registers")
        if self._deafness.left_s(request.unit, monotonic()):
            raise NoTimeError
        wire_s = self._on_wire_s(request)
        wait_s = request.wait_s(self._timeout_s, self._gap_s + wire_s)
        self._drain(self._gap_s)
        frame = self._framer.intern_encode(request.message, 0)
        self._transport.send(frame, wait_s)
        reply, heard = self._listen(request, frame, monotonic() + wire_s + wait_s)
        if reply:
            return reply
        self._may_refuse_late.add(request.unit)
        raise GarbledError if heard else ReadError(NO_REPLY)

    def _may_be_copy(self, request: Request, reply: bytes) -> bool:
        last_message, last_reply = self._last.get(request.unit, (b"", b""))
        return reply == last_reply and request.message != last_message

    def _settle(self, request: Request) -> None:
        """Lets a whole timeout pass, in which any reply that the unit still owes is discarded."""
        timeout_s = request.timeout_s or self._timeout_s
        quiet_s = timeout_s + self._on_wire_s(request)
        if timeout_s > request.retry_wait_s:  # too long to keep the other units waiting
            self._may_reply_late.discard(request.unit)
            self._held_until_s[request.unit] = monotonic() + quiet_s
            raise HeldError(quiet_s)
        self._drain(max(quiet_s, self._gap_s))

    def _ask_once(self, request: Request) -> bytes:
        unit, timeout_s = request.unit, request.timeout_s or self._timeout_s
        frame = self._framer.intern_encode(request.message, 0)
        self._may_reply_late.add(unit)  # stands if the link breaks
        self._transport.send(frame, timeout_s)
        sent_s = monotonic()
        deadline_s = timeout_at_s = sent_s + self._on_wire_s(request) + timeout_s
        if self._silent.pop(unit, None):
            deadline_s -= max(timeout_s - request.retry_wait_s, 0)
        reply, heard = self._listen(request, frame, deadline_s)
        if reply:
            self._deafness.answered(unit)
            return reply
        if not heard:
            self._deafness.missed(unit, sent_s + len(frame) * self._character_s)
        self._silent[unit] = request
        hold_s = max(timeout_at_s - monotonic(), 0) + self._late_reply_s
        self._held_until_s[unit] = monotonic() + hold_s
        raise GarbledError(hold_s=hold_s) if heard else ReadError(NO_REPLY, hold_s)

    def _listen(
        self, request: Request, frame: bytes, deadline_s: float
    ) -> tuple[bytes | None, bytes]:
        """Gives the reply, if one came, and what was heard."""
        reply, heard = None, b""
        while data := self._transport.receive(deadline_s):
            heard = heard[-_MAX_FRAME_BYTES:] + data
            if frame in heard:
                self.echoes, heard = True, heard.replace(frame, b"")
            self._note_late_replies(heard)
            reply = _find_reply(heard, request, frame)
            if reply and request.unit not in self._may_refuse_late:
                break
            if (reply and reply.startswith(request.reply_header)) or monotonic() > deadline_s:
                break
        if reply:  # a unit answers in order, so it owes nothing now
            self._may_refuse_late.discard(request.unit)
        return reply, heard

    def _drain(self, quiet_s: float) -> None:
        if heard := self._transport.drain(quiet_s):
            self._note_late_replies(heard)

    def _note_late_replies(self, heard: bytes) -> None:
        for unit, request in list(self._silent.items()):
            if _find_reply(heard, request):
                del self._silent[unit]

    def _on_wire_s(self, request: Request) -> float:
        return (len(request.message) + request.reply_size + 2 * _CRC_BYTES) * self._character_s


def _find_reply(heard: bytes, request: Request, echo: bytes = b"") -> bytes | None:
    """Finds the reply among noise, other frames and the start of an echo, whose CRC can fit."""
    for header, size in (request.reply_header, request.reply_size), (request.refusal_header, 3):
        start = -1
        while 0 <= (start := heard.find(header, start + 1)) <= len(heard) - size - _CRC_BYTES:
            reply, crc = heard[start : start + size], heard[start + size :][:_CRC_BYTES]
            if FramerRTU.check_CRC(reply, int.from_bytes(crc)) and not echo.startswith(reply + crc):
                return reply
    return None

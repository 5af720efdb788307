"""Reads all of one device's values, as its driver says."""

import math
from dataclasses import replace
from time import monotonic, sleep

from msgspec import Struct

from meterd.field.device_settings import DeviceSettings
from meterd.field.drivers.chromatograph import decode_analysis
from meterd.field.drivers.register import FAULT_VALUE, Codec, UnusableError
from meterd.field.drivers.register_map import AnalysisMap
from meterd.field.drivers.schema import COUNTERS, FaultRule
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import RefusedError, Request
from meterd.metering.inputs.readings import ChromatographResult, ReadingKey

IN_ERROR = "the meter is counting in error"
UNSETTLED = "the result changes from one read to the next"
MOST_BUSY_S = 1.0  # so that the values of one poll stay close in time
_REREADS = 3  # one change may give the old result, a mixture, and then the new one twice
_BUSY_PAUSE_S = 0.02  # doubled after each further refusal
_ILLEGAL_ADDRESS = 2
_NEAR = 16  # a counter is near an end of its range within this fraction of it
_MOST_NEAR = 2**16  # from further off, hardly a counter lands on the end by chance


class _Replies(Struct, frozen=True):
    """What one pass over a device's blocks gave, by register name."""

    numbers: dict[str, float]  # as sent
    refusals: dict[str, str]

    def problem(self, status: str, fault: FaultRule) -> str | None:
        if status in self.refusals:
            return f"status {status} cannot be read: {self.refusals[status]}"
        word = self.numbers.get(status)  # none if it is optional, and the device lacks it
        return fault.means if word is not None and fault.holds(int(word)) else None


class Reader:
    """Reads and decodes one device. It remembers the counters, so keep it between polls."""

    def __init__(self, settings: DeviceSettings) -> None:
        self._map = plan = settings.map
        codecs: dict[str, Codec] = {c.quantity: c.codec for c in plan.channels.values()}
        codecs |= {watch.name: watch.codec for watch in plan.watches}
        self._contents = [
            [(name, codecs[name].unpack_from, start) for start, name in block.contents]
            for block in plan.blocks
        ]
        self._channels = [
            (c.quantity, c.codec, c.quantity in COUNTERS) for c in plan.channels.values()
        ]
        self._is_watched = bool(plan.watches)
        unit, timeout_s = settings.unit, settings.timeout_s
        self.requests = [
            Request(unit, b.function, b.address, b.length, b.register_bytes, timeout_s=timeout_s)
            for b in plan.blocks
        ]
        self._optional = {word.name for word in plan.status_words if word.optional}
        self._patience_s = 0.0  # what is left of a read's time for a busy device
        self._counts: dict[str, float] = {}  # the last accepted value of each counter
        self.words: dict[str, int] = {}  # the status words of the last read
        self.analysis: ChromatographResult | str | None = None  # of the last read
        self._decoded: tuple[_Replies, ChromatographResult | str] | None = None

    def read(
        self, bus: Bus, retry_wait_s: float = math.inf, busy_s: float = 0.0
    ) -> tuple[dict[ReadingKey, float], dict[ReadingKey, str]]:
        """Returns each quantity's value in SI, or else its problem. Silence raises `ReadError`.

        A device that says that it is busy is asked again, for up to `busy_s` in all.
        """
        self._patience_s = busy_s if busy_s < MOST_BUSY_S else MOST_BUSY_S
        requests = self.requests
        if retry_wait_s < math.inf:
            requests = [replace(request, retry_wait_s=retry_wait_s) for request in requests]
        replies = self._fetch(bus, requests)
        numbers, refusals = replies.numbers, replies.refusals
        problems: dict[ReadingKey, str] = {}
        if self._is_watched:
            if plan := self._map.analysis:
                self.analysis = self._confirmed(self._result(plan, replies), plan, bus, requests)
            problems = self._by_error_counters(replies) | self._by_status(replies)
        values: dict[ReadingKey, float] = {}
        for quantity, codec, counts in self._channels:
            if quantity in refusals:
                problems[quantity] = refusals[quantity]
            elif quantity not in problems:
                try:
                    values[quantity] = (
                        self._volume(quantity, codec, numbers)
                        if counts
                        else codec.to_si(numbers[quantity])
                    )
                except UnusableError as error:
                    problems[quantity] = str(error)
        return values, problems

    def _fetch(self, bus: Bus, requests: list[Request]) -> _Replies:
        numbers: dict[str, float] = {}
        refusals: dict[str, str] = {}
        for index, contents in enumerate(self._contents):
            try:
                data = self._ask(bus, requests[index])
            except RefusedError as refusal:
                lacks = self._optional if refusal.code == _ILLEGAL_ADDRESS else ()
                refusals |= {name: str(refusal) for name, *_ in contents if name not in lacks}
            else:
                for name, unpack, start in contents:
                    (numbers[name],) = unpack(data, start)
        return _Replies(numbers, refusals)

    def _ask(self, bus: Bus, request: Request) -> bytes:
        pause_s = _BUSY_PAUSE_S
        while True:
            asked_s = monotonic()
            try:
                return bus.read(request)
            except RefusedError as refusal:
                again_s = pause_s + monotonic() - asked_s
                if not refusal.is_busy or again_s > self._patience_s:
                    raise
            self._patience_s -= again_s
            sleep(pause_s)
            pause_s *= 2

    def _confirmed(
        self, result: ChromatographResult | str, plan: AnalysisMap, bus: Bus, reads: list[Request]
    ) -> ChromatographResult | str:
        """Rereads a new result until it repeats, as one that came in mid-poll is a mixture."""
        if result == self.analysis:
            return result
        for _ in range(_REREADS):
            last, result = result, self._result(plan, self._fetch(bus, reads))
            if result == last:
                return result
        return UNSETTLED

    def _result(self, plan: AnalysisMap, replies: _Replies) -> ChromatographResult | str:
        if not self._decoded or replies != self._decoded[0]:  # a result stands for minutes
            self._decoded = replies, self._decode(plan, replies)
        return self._decoded[1]

    def _decode(self, plan: AnalysisMap, replies: _Replies) -> ChromatographResult | str:
        for word in self._map.status_words:
            for fault, _ in word.faults:
                if not fault.condemns and (problem := replies.problem(word.name, fault)):
                    return problem
        refused = (why for name, why in replies.refusals.items() if name in plan.watches)
        return next(refused, None) or decode_analysis(plan, replies.numbers)

    def _volume(self, quantity: ReadingKey, codec: Codec, numbers: dict[str, float]) -> float:
        raw = numbers[quantity]
        value = self._count(quantity, codec, raw)
        # The meter's own counter stands still while it is in error, but the gas does not.
        if self._map.adds_error_counters and (watch := self._map.error_counters.get(quantity)):
            return codec.to_si(raw, plus=numbers[watch.name])
        return value

    def _count(self, name: str, codec: Codec, raw: float) -> float:
        """A counter's value in SI. An end of its range is a fault, unless it has run up to it."""
        if codec.span and raw in codec.ends:
            last = self._counts.get(name)
            if last is None or codec.counted(last, raw) > min(codec.span / _NEAR, _MOST_NEAR):
                raise UnusableError(FAULT_VALUE)
        value = codec.to_si(raw)
        self._counts[name] = raw
        return value

    def _by_error_counters(self, replies: _Replies) -> dict[ReadingKey, str]:
        numbers, refusals = replies.numbers, replies.refusals
        problem = None
        for name, _, codec, *_ in self._map.error_counters.values():
            last = self._counts.get(name)
            try:
                if name in refusals:
                    raise UnusableError(refusals[name])
                self._count(name, codec, numbers[name])
            except UnusableError as error:
                problem = f"{name} cannot be read: {error}"
            else:
                if last is not None and last != numbers[name]:
                    problem = problem or IN_ERROR
        return dict.fromkeys(self._map.channels, problem) if problem else {}

    def _by_status(self, replies: _Replies) -> dict[ReadingKey, str]:
        words, numbers = self._map.status_words, replies.numbers
        self.words = {w.name: int(numbers[w.name]) for w in words if w.name in numbers}
        problems: dict[ReadingKey, str] = {}
        for word in words:
            for fault, condemned in word.faults:
                if (problem := replies.problem(word.name, fault)) is not None:
                    problems = dict.fromkeys(condemned, problem) | problems
        return problems

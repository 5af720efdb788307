"""Reads all of one device's values, as its driver says."""

from meterd.field.device_settings import DeviceSettings
from meterd.field.drivers.chromatograph import decode_analysis
from meterd.field.drivers.register import FAULT_VALUE, Codec, UnusableError
from meterd.field.drivers.register_map import AnalysisMap
from meterd.field.drivers.schema import FaultRule
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import RefusedError, Request
from meterd.metering.inputs.readings import ChromatographResult, Quantity

IN_ERROR = "the meter is counting in error"
UNSETTLED = "the result changes from one read to the next"
_REREADS = 3  # one change may give the old result, a mixture, and then the new one twice
_NEAR = 16  # a counter is near an end of its range within this fraction of it


class Reader:
    """It remembers the device's counters, so keep one for as long as the device is polled."""

    def __init__(self, settings: DeviceSettings) -> None:
        self._map = plan = settings.map
        codecs: dict[str, Codec] = {c.quantity: c.codec for c in plan.channels.values()}
        codecs |= {watch.name: watch.codec for watch in plan.watches}
        self._reads = [
            (
                Request(
                    settings.unit,
                    block.function,
                    block.address,
                    block.length,
                    block.register_bytes,
                    settings.timeout_s,
                ),
                [(name, start, codecs[name].unpack) for start, name in block.contents],
            )
            for block in plan.blocks
        ]
        self._counts: dict[str, float] = {}  # the last believed of each counter
        self.words: dict[str, int] = {}  # the status words of the last read
        self.analysis: ChromatographResult | str | None = None  # of the last read

    @property
    def requests(self) -> list[Request]:
        return [request for request, _ in self._reads]

    def read(self, bus: Bus) -> tuple[dict[Quantity, float], dict[Quantity, str]]:
        """Each quantity is among the values or among the problems. Silence raises `ReadError`."""
        numbers, refusals = self._fetch(bus)
        if plan := self._map.analysis:
            self.analysis = self._confirmed(self._result(plan, numbers, refusals), plan, bus)
        problems: dict[Quantity, str] = {}
        if self._map.error_counters:
            problems |= self._by_error_counters(numbers, refusals)
        if self._map.status_words:
            problems |= self._by_status(numbers, refusals)
        values: dict[Quantity, float] = {}
        for quantity, _, codec in self._map.channels.values():
            if quantity in refusals:
                problems[quantity] = refusals[quantity]
            elif quantity not in problems:
                try:
                    values[quantity] = self._value(quantity, codec, numbers)
                except UnusableError as error:
                    problems[quantity] = str(error)
        return values, problems

    def _fetch(self, bus: Bus) -> tuple[dict[str, float], dict[str, str]]:
        numbers: dict[str, float] = {}
        refusals: dict[str, str] = {}
        for request, contents in self._reads:
            try:
                data = bus.read(request)
            except RefusedError as refusal:
                refusals |= {name: str(refusal) for name, _, _ in contents}
            else:
                for name, start, unpack in contents:
                    numbers[name] = unpack(data, start)
        return numbers, refusals

    def _confirmed(
        self, result: ChromatographResult | str, plan: AnalysisMap, bus: Bus
    ) -> ChromatographResult | str:
        """A result that came in between two reads is a mixture, so a new one must repeat."""
        if result == self.analysis:
            return result
        for _ in range(_REREADS):
            last, result = result, self._result(plan, *self._fetch(bus))
            if result == last:
                return result
        return UNSETTLED

    def _result(
        self, plan: AnalysisMap, numbers: dict[str, float], refusals: dict[str, str]
    ) -> ChromatographResult | str:
        for name, _, _, faults in self._map.status_words:
            for fault, _ in faults:
                if not fault.condemns and (problem := _problem(name, fault, numbers, refusals)):
                    return problem
        refusal = next((refusals[name] for name in refusals if name in plan.watches), None)
        return refusal or decode_analysis(plan, numbers)

    def _value(self, quantity: Quantity, codec: Codec, numbers: dict[str, float]) -> float:
        raw = numbers[quantity]
        value = self._count(quantity, codec, raw) if codec.span else codec.to_si(raw)
        # The meter's own counter stands still while it is in error, but the gas does not.
        if self._map.adds_error_counters and (watch := self._map.error_counters.get(quantity)):
            return codec.to_si(raw, plus=numbers[watch.name])
        return value

    def _count(self, name: str, codec: Codec, raw: float) -> float:
        """An end of a counter's range is a fault value, unless the counter has run up to it."""
        if codec.span and raw in codec.ends:
            last = self._counts.get(name)
            if last is None or (raw - last) % codec.span > codec.span // _NEAR:
                raise UnusableError(FAULT_VALUE)
        value = codec.to_si(raw)
        self._counts[name] = raw
        return value

    def _by_error_counters(
        self, numbers: dict[str, float], refusals: dict[str, str]
    ) -> dict[Quantity, str]:
        problem = None
        for name, _, codec, _ in self._map.error_counters.values():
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

    def _by_status(
        self, numbers: dict[str, float], refusals: dict[str, str]
    ) -> dict[Quantity, str]:
        words = self._map.status_words
        self.words = {w.name: int(numbers[w.name]) for w in words if w.name in numbers}
        problems: dict[Quantity, str] = {}
        for name, _, _, faults in words:
            for fault, condemned in faults:
                if (problem := _problem(name, fault, numbers, refusals)) is not None:
                    problems = dict.fromkeys(condemned, problem) | problems
        return problems


def _problem(
    name: str, fault: FaultRule, numbers: dict[str, float], refusals: dict[str, str]
) -> str | None:
    if name in refusals:
        return f"status {name} cannot be read: {refusals[name]}"
    return fault.means if fault.holds(int(numbers[name])) else None

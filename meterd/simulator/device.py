"""One simulated instrument: the errors of its sensors, and the registers that it serves."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from pymodbus.constants import ExcCodes

from meterd.field.drivers.read_plan import Block, most_registers
from meterd.field.drivers.register import ReadFunction, Register
from meterd.field.drivers.register_map import WatchedWord
from meterd.field.drivers.schema import COUNTERS
from meterd.field.modbus.request import RefusedError, Request
from meterd.gas.units import ATMOSPHERE_PA, ZERO_CELSIUS_K
from meterd.metering.inputs.readings import ReadingKey
from meterd.simulator.chromatograph import Chromatograph
from meterd.simulator.lag import Signal, lagging
from meterd.simulator.noise import standard_normal
from meterd.simulator.paths import SimulatedPaths
from meterd.simulator.pipe import Pipe
from meterd.simulator.scenario import Instrument, Scenario, value_at

_Source = tuple[Register, Callable[[float], bytes]]
"""A register, and what gives the bytes that it holds after so many seconds."""


class _Sensor:
    """One quantity of one instrument."""

    def __init__(
        self,
        scenario: Scenario,
        instrument: Instrument,
        quantity: ReadingKey,
        true: Signal,
    ) -> None:
        _, self.register, self._codec = instrument.channels[quantity]
        self.override: float | None = None
        self._true = true
        self._drift_pct = instrument.drift_pct.get(quantity)
        self._resolution = instrument.resolution.get(quantity)
        # Steps of temperature are counted from 0 °C.
        self._zero = ZERO_CELSIUS_K if quantity == "temperature_k" else 0.0
        self._stuck_from_s = instrument.stuck_from_s.get(quantity, math.inf)
        self._air_pa = scenario.air_pa if instrument.feels_weather(quantity) else None
        self._fixed = instrument.fixed.get(quantity)
        self._gain = 1 + instrument.offset_pct.get(quantity, 0.0) / 100
        self._offset = instrument.offset.get(quantity, 0.0)
        self._noise = instrument.noise.get(quantity, 0.0)
        default_pct = (
            0 if quantity in COUNTERS or quantity in instrument.noise else scenario.noise_pct
        )
        self._relative_noise = instrument.noise_pct.get(quantity, default_pct) / 100
        self._seed = f"{scenario.seed} {instrument.unit} {quantity}"

    def sends(self, elapsed_s: float) -> bytes:
        return self._codec.encode(self._reading(elapsed_s))

    def _reading(self, elapsed_s: float) -> float:
        if self.override is not None:
            return self.override
        if self._fixed is not None:
            return self._fixed
        elapsed_s = min(elapsed_s, self._stuck_from_s)
        value = self._true(elapsed_s) * self._gain + self._offset
        if self._drift_pct:
            value *= 1 + value_at(self._drift_pct, elapsed_s) / 100
        if spread := self._noise + self._relative_noise * abs(value):
            value += spread * standard_normal(self._seed, elapsed_s)
        if self._air_pa:  # the codec takes off the standard atmosphere
            value -= self._air_pa(elapsed_s) - ATMOSPHERE_PA
        if self._resolution:
            value -= math.remainder(value - self._zero, self._resolution)
        return value


def _true_signal(
    scenario: Scenario, instrument: Instrument, pipe: Pipe | None, quantity: ReadingKey
) -> Signal:
    if pipe is None:
        return scenario.air_pa
    return (
        pipe.cell_signal(instrument.cell, quantity) if instrument.is_cell else pipe.signal(quantity)
    )


class SimulatedDevice:
    """One instrument's registers. One that is on no pipe reads the air."""

    def __init__(self, scenario: Scenario, instrument: Instrument, pipe: Pipe | None) -> None:
        self.instrument, self.map = instrument, instrument.map
        self.online = True
        signal_of: Callable[[ReadingKey], Signal] = partial(
            _true_signal, scenario, instrument, pipe
        )
        self._sources: list[_Source] = []
        self._reader = lru_cache(self._plan_read)
        blocks: list[Block[Any]] = [*self.map.blocks]
        if pipe and (layout := self.map.paths):
            paths = SimulatedPaths(scenario, instrument, layout, pipe)
            signal_of = paths.signal if instrument.fouling else signal_of
            self._sources += [(at, partial(paths.sends, v)) for v, at in layout.registers.items()]
            blocks += layout.blocks
        cuts_s = pipe.starts_s if pipe else sorted({0.0, *dict(scenario.atmospheric_pressure_pa)})
        self.sensors: dict[ReadingKey, _Sensor] = {}
        for quantity in self.map.channels:
            true = signal_of(quantity)
            if lag_s := instrument.lag_s.get(quantity):
                true = lagging(true, cuts_s, lag_s)
            self.sensors[quantity] = _Sensor(scenario, instrument, quantity, true)
        watches = *self.map.status_words, *self.map.error_counters.values()
        self.words = {watch.name: watch for watch in watches}
        self.shown: dict[str, float] = {watch.name: watch.healthy for watch in watches}  # until set
        self._sources += [(sensor.register, sensor.sends) for sensor in self.sensors.values()]
        self._sources += [(watch.register, partial(self._word, watch)) for watch in watches]
        self.chromatograph: Chromatograph | None = None
        if pipe and (plan := self.map.analysis):
            self.chromatograph = analyser = Chromatograph(instrument, plan, pipe, scenario.seed)
            for name, watch in plan.watches.items():
                self._sources.append((watch.register, partial(analyser.sends, name)))
        self.register_bytes = {  # at each function and address that it serves
            (block.function, address): block.register_bytes
            for block in blocks
            for address in range(block.address, block.address + block.length)
        }

    def read(self, request: Request, elapsed_s: float) -> bytes:
        asked = request.function, request.address, request.count, request.register_bytes
        return self._reader(*asked)(elapsed_s)

    def _plan_read(
        self, function: ReadFunction, first: int, count: int, width: int
    ) -> Callable[[float], bytes]:
        """Makes what gives these registers after so many seconds, or refuses them."""
        for address in range(first, first + count):
            if self.register_bytes.get((function, address)) != width:
                raise RefusedError(ExcCodes.ILLEGAL_ADDRESS.value)
        if count > most_registers(self.map.max_registers, width):
            raise RefusedError(ExcCodes.ILLEGAL_VALUE.value)
        size, pieces = width * count, []
        for register, sends in self._sources:
            start = width * (register.address - first)
            end = start + width * register.count
            if register.function == function and start < size and end > 0:
                place = slice(max(start, 0), min(end, size))  # a read may cut a value
                pieces.append((place, sends, slice(place.start - start, place.stop - start)))

        def read(elapsed_s: float) -> bytes:
            image = bytearray(size)  # a bridged gap reads as zeros
            for place, sends, part in pieces:
                image[place] = sends(elapsed_s)[part]
            return bytes(image)

        return read

    def _word(self, watch: WatchedWord, elapsed_s: float) -> bytes:
        return watch.codec.pack(self.shown[watch.name])

"""A simulated station: instruments that follow a scenario, and the truth behind them."""

from functools import lru_cache
from threading import Lock

from meterd.clock import Clock, DrivenClock
from meterd.errors import InputError, require_known
from meterd.field.drivers.read_plan import MAX_READ_REGISTERS, most_registers
from meterd.field.drivers.register import ReadFunction, can_hold
from meterd.field.modbus.request import NO_REPLY, ReadError, Request
from meterd.gas.reference import Reference, parse_reference
from meterd.metering.inputs.readings import ReadingKey
from meterd.simulator.chromatograph import Chromatograph
from meterd.simulator.device import SimulatedDevice
from meterd.simulator.in_series import pipes_of
from meterd.simulator.pipe import Pipe, Truth
from meterd.simulator.scenario import Scenario


class Station:
    """Plays a scenario, from the moment that it is made. Safe to use from several threads."""

    def __init__(self, scenario: Scenario, clock: Clock) -> None:
        self.scenario = scenario
        self._pipes = pipes_of(scenario)
        self._devices = {
            i.unit: SimulatedDevice(scenario, i, None if i.is_barometer else self._pipe(i.run))
            for i in scenario.instruments()
        }
        self._lock = Lock()
        self._clock = clock
        self._seen = clock.now()
        self._start_s = self._seen.boot_s
        self.request_for = lru_cache(maxsize=4096)(self._request_for)

    def elapsed_s(self) -> float:
        """The time since the start. It runs on through a reboot, and ignores clock steps."""
        if not isinstance(self._clock, DrivenClock):  # no process outlives a real reboot
            return self._clock.boot_s() - self._start_s
        with self._lock:
            last, now = self._seen, self._clock.now()
            if now.boot_id != last.boot_id:
                away_s = max(now.wall_ms - last.wall_ms, 0) / 1e3
                self._start_s = now.boot_s - (last.boot_s - self._start_s + away_s)
            self._seen = now
            return now.boot_s - self._start_s

    def truth(self, run: str | None = None, reference: Reference | str = "20/20") -> Truth:
        """The state now, and the totals since the start. A lone run need not be named."""
        if isinstance(reference, str):
            reference = parse_reference(reference)
        return self._pipe(run).truth(self.elapsed_s(), reference)

    def _request_for(self, unit: int, function: ReadFunction, address: int, count: int) -> Request:
        """A request as the device takes it: the wire does not say how wide a register is."""
        device = self._devices.get(unit)
        width = device.register_bytes.get((function, address)) if device else None
        if width and count > most_registers(MAX_READ_REGISTERS, width):
            width = None  # no reply could hold it, so `read` refuses it
        return Request(unit, function, address, count, width or 2)

    def read(self, request: Request) -> bytes:
        """Answers as a strict device does: only from addresses that its driver declares."""
        if not self.is_online(request.unit):
            raise ReadError(NO_REPLY)
        return self._devices[request.unit].read(request, self.elapsed_s())

    def is_online(self, unit: int) -> bool:
        return unit in self._devices and self._devices[unit].online

    def set_online(self, unit: int, online: bool) -> None:
        """Silences a device, or lets it answer again. Its counters keep counting."""
        self._device(unit).online = online

    def override(self, unit: int, quantity: ReadingKey, value: float | None) -> None:
        """Makes a device report this value, in SI, until it is given None. NaN is allowed."""
        self._device(unit).instrument.check_gives(quantity)
        self._devices[unit].sensors[quantity].override = value

    def set_status(self, unit: int, name: str, value: float) -> None:
        """Sets a status word, or an error counter such as `forward_volume_in_error`, as sent."""
        device = self._device(unit)
        require_known("status", name, device.words)
        if not can_hold(type := device.words[name].register.type, value):
            raise InputError(f"{name} is a {type}, which cannot hold {value}")
        device.shown[name] = value if "float" in type else int(value)

    def chromatograph(self, unit: int) -> Chromatograph:
        device = self._device(unit)
        if device.chromatograph is None:
            name = device.instrument.driver.name
            raise InputError(f"{name}, at unit {unit}, is no chromatograph")
        return device.chromatograph

    def set_updating(self, unit: int, updating: bool) -> None:
        """Freezes a chromatograph's result, or lets it update again. It answers either way."""
        self.chromatograph(unit).stopped_s = None if updating else self.elapsed_s()

    def _device(self, unit: int) -> SimulatedDevice:
        if unit not in self._devices:
            raise InputError(f"the scenario has no device at unit {unit}")
        return self._devices[unit]

    def _pipe(self, run: str | None) -> Pipe:
        if run is None:
            if len(self._pipes) > 1:
                raise InputError("name the run, as there are several")
            return next(iter(self._pipes.values()))
        require_known("run", run, self._pipes)
        return self._pipes[run]

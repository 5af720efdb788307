"""The usual mistakes of setting up, each as the readings that there would be without it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from meterd.commissioning.words import ORDERS
from meterd.daemon.config.file import Config
from meterd.field.device_settings import DeviceSettings
from meterd.field.drivers.read_plan import Channel
from meterd.field.drivers.register import ADDRESSES, Codec, UnusableError, size_of
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import ReadError, Request
from meterd.field.reader import Reader
from meterd.gas.units import ATMOSPHERE_PA, find_unit, split_gauge, unit
from meterd.inference.calibration import COMMONLY_CONFUSED_UNITS
from meterd.inference.setup_mistakes import Mistake
from meterd.metering.inputs.readings import Poll, ReadingKey
from meterd.metering.plan import Input

Kind = Literal["gauge", "unit", "order", "address"]
Values = dict[ReadingKey, float]


class Correction(NamedTuple):
    kind: Kind
    device: str
    values: Values
    cause: str

    def applied(self, polls: Mapping[str, Poll]) -> dict[str, Poll]:
        old = polls[self.device]
        problems = {name: why for name, why in old.problems.items() if name not in self.values}
        values = {**old.values, **self.values}
        return {**polls, self.device: Poll(old.boot_s, values, problems, old.analysis)}


class Suspect:
    """An input whose unit may be configured wrongly."""

    def __init__(self, config: Config, input: Input) -> None:
        device = config.devices[input.device]
        self._device, self._quantity = input.device, input.quantity
        self._written, self.is_gauge = split_gauge(device.channels[input.quantity].register.unit)
        stated_pa = device.atmospheric_pressure or config.site.atmospheric_pressure
        self._air_pa = stated_pa if isinstance(stated_pa, float) else ATMOSPHERE_PA

    def other_zero(self, pressure_pa: float) -> Correction:
        """The correction for gauge and absolute mixed up."""
        if self.is_gauge:
            return self._gives("gauge", pressure_pa - self._air_pa, "absolute pressure", "gauge")
        return self._gives("gauge", pressure_pa + self._air_pa, "gauge pressure", "absolute")

    def other_units(self, value: float) -> Iterator[Correction]:
        """A correction for each unit that may be meant."""
        zero = self._air_pa if self.is_gauge else 0.0
        for dimension, symbols in COMMONLY_CONFUSED_UNITS.items():
            if wrong := find_unit(dimension, self._written):
                for right in (unit(dimension, symbol) for symbol in symbols):
                    if right != wrong:
                        corrected = right.to_si(wrong.from_si(value - zero)) + zero
                        yield self._gives("unit", corrected, right.symbol, wrong.symbol)

    def cause_of(self, mistake: Mistake) -> str:
        """Words a mistake as one of the configuration, unless that names some other unit."""
        if mistake.mixed_up:
            right, wrong = mistake.mixed_up
            if wrong in ("gauge", "absolute") or any(
                (written := find_unit(dimension, self._written)) and written.symbol == wrong
                for dimension in COMMONLY_CONFUSED_UNITS
            ):
                return self._cause(right, wrong)
        return f"{self._device}: {mistake.cause}"

    def _cause(self, right: str, wrong: str) -> str:
        return f"{self._device} gives {right}, and is configured as {wrong}"

    def _gives(self, kind: Kind, value: float, right: str, wrong: str) -> Correction:
        return Correction(kind, self._device, {self._quantity: value}, self._cause(right, wrong))


def of_layout(name: str, device: DeviceSettings, bus: Bus) -> Iterator[Correction]:
    """Corrections for another byte order, or an address off by one. It rereads the device."""
    requests = Reader(device).requests
    channels = list(device.channels.values())
    raw = _read_raw(bus, requests, channels, 0)
    for order in ORDERS:
        misread = [c for c in channels if c.register.order != order and c.quantity in raw]
        if values := _decoded(misread, raw, order):
            cause = f"{name} sends its bytes in the order {order}, not {misread[0].register.order}"
            yield Correction("order", name, values, cause)
    for shift, word in (-1, "lower"), (1, "higher"):
        if values := _decoded(channels, _read_raw(bus, requests, channels, shift)):
            cause = f"{name} has its values one address {word} than configured"
            yield Correction("address", name, values, cause)


def _read_raw(
    bus: Bus, requests: list[Request], channels: list[Channel], shift: int
) -> dict[ReadingKey, bytes]:
    raw = {}
    for request in requests:
        if not 0 <= request.address + shift <= ADDRESSES - request.count:
            continue
        try:
            data = bus.read(replace(request, address=request.address + shift))
        except ReadError:
            continue
        for channel in channels:
            register = channel.register
            start = (register.address - request.address) * request.register_bytes
            if register.function == request.function and 0 <= start < len(data):
                raw[channel.quantity] = data[start : start + size_of(register.type)]
    return raw


def _decoded(channels: list[Channel], raw: Mapping[ReadingKey, bytes], order: str = "") -> Values:
    """The usable values in `raw`, read in this byte order or else in the configured one."""
    values: Values = {}
    for quantity, register, codec in channels:
        layout = Codec(register.model_copy(update={"order": order})) if order else codec
        with suppress(KeyError, UnusableError):
            values[quantity] = codec.to_si(layout.unpack(raw[quantity]))
    return values

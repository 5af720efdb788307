"""The usual mistakes of setting up, each as the readings that there would be without it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from meterd.commissioning.words import ORDERS
from meterd.field.device_settings import DeviceSettings
from meterd.field.drivers.read_plan import Channel
from meterd.field.drivers.register import ADDRESSES, Codec, UnusableError, size_of
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import ReadError, Request
from meterd.field.reader import Reader
from meterd.gas.units import find_unit, split_gauge, unit
from meterd.inference.calibration import COMMONLY_CONFUSED_UNITS
from meterd.metering.inputs.readings import Poll, ReadingKey

Values = dict[ReadingKey, float]


class Correction(NamedTuple):
    kind: Literal["gauge", "unit", "order", "address"]
    device: str
    values: Values
    cause: str

    def applied(self, polls: Mapping[str, Poll]) -> dict[str, Poll]:
        old = polls[self.device]
        problems = {name: why for name, why in old.problems.items() if name not in self.values}
        values = {**old.values, **self.values}
        return {**polls, self.device: Poll(old.boot_s, values, problems, old.analysis)}


def of_atmosphere(device: str, pressure_pa: float, atmosphere_pa: float, gauge: bool) -> Correction:
    """The correction for gauge and absolute mixed up. `gauge` is how the device is configured."""
    if gauge:
        cause = f"{device} gives absolute pressure, and is configured as gauge"
        return Correction("gauge", device, {"pressure_pa": pressure_pa - atmosphere_pa}, cause)
    cause = f"{device} gives gauge pressure, and is configured as absolute"
    return Correction("gauge", device, {"pressure_pa": pressure_pa + atmosphere_pa}, cause)


def of_units(device: str, channel: Channel, value: float, zero: float) -> Iterator[Correction]:
    """A correction for each unit that may be meant. `zero` is a gauge reading's atmosphere."""
    written = split_gauge(channel.register.unit)[0]
    for dimension, symbols in COMMONLY_CONFUSED_UNITS.items():
        if wrong := find_unit(dimension, written):
            for right in (unit(dimension, symbol) for symbol in symbols):
                if right != wrong:
                    corrected = right.to_si(wrong.from_si(value - zero)) + zero
                    cause = f"{device} gives {right.symbol}, and is configured as {wrong.symbol}"
                    yield Correction("unit", device, {channel.quantity: corrected}, cause)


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

"""The registers at an address and its neighbours, read in every way that a device might mean."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, get_args

from meterd.errors import InputError, unknown
from meterd.field.drivers.register import (
    ADDRESSES,
    Codec,
    NumberType,
    Order,
    Register,
    UnusableError,
    size_of,
)
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import ReadError, RefusedError, Request
from meterd.gas.units import Dimension, unit
from meterd.inference.calibration import COMMONLY_CONFUSED_UNITS
from meterd.reports.text import table

ORDERS: tuple[Order, ...] = get_args(Order)
_TYPES: tuple[NumberType, ...] = get_args(NumberType)
_ORDINARY = (1e-3, 1e8)  # in size. A float in the wrong order has a random exponent
# What gas lines usually see, in SI. Narrower than the daemon's limits, so as to tell orders apart.
_USUAL: dict[str, tuple[Dimension, float, float]] = {
    "pressure": ("pressure", 5e4, 2.5e7),
    "temperature": ("temperature", 233.0, 373.0),
    "density": ("density", 0.5, 300.0),
    "sound_speed": ("speed", 250.0, 700.0),
    "flow": ("flow", 1e-4, 300.0),
}


class Interpretation(NamedTuple):
    address: int
    type: str
    order: str
    text: str
    plausible: bool
    units: tuple[str, ...] = ()  # in which it is


def quantity_named(name: str) -> str:
    if (key := name.lower().replace("-", "_").replace(" ", "_")) not in _USUAL:
        raise InputError(unknown("quantity", name, _USUAL))
    return key


def read_around(bus: Bus, request: Request) -> dict[Request, bytes | ReadError]:
    """Reads an address and its neighbours, a width at a time, as many devices refuse others."""
    replies: dict[Request, bytes | ReadError] = {}
    for address in request.address, request.address - 1, request.address + 1:
        for count in (2, 1, 4) if request.register_bytes == 2 else (1,):
            if not 0 <= address <= ADDRESSES - count:
                continue
            asked = replace(request, address=address, count=count)
            try:
                replies[asked] = bus.read(asked)
            except RefusedError as refusal:
                replies[asked] = refusal
            except ReadError as error:
                if not replies:
                    raise
                return replies | {asked: error}  # a late reply could now pass for the next
    return replies


def interpret(address: int, data: bytes, quantity: str | None) -> Iterator[Interpretation]:
    for type in (type for type in _TYPES if size_of(type) == len(data)):
        for order in ORDERS if len(data) > 2 else ORDERS[::2]:  # one word has two orders
            try:
                value = Codec(Register(address=address, type=type, order=order)).decode(data)
            except UnusableError:
                yield Interpretation(address, type, order, "no number", plausible=False)
            else:
                yield Interpretation(address, type, order, *_judged(type, value, quantity))


def _judged(type: str, value: float, quantity: str | None) -> tuple[str, bool, tuple[str, ...]]:
    """The value as text, whether it is plausible, and the units in which it is."""
    is_float = type.startswith("float")
    text = f"{value:.7g}" if is_float or abs(value) > 1e12 else f"{value:.0f}"
    # An integer's scale is unknown, so only a small one in two words or more says anything.
    ordinary = _ORDINARY[0] <= abs(value) <= (_ORDINARY[1] if is_float or quantity else 1e6)
    if not quantity:
        return text, ordinary and "16" not in type, ()
    dimension, lowest, highest = _USUAL[quantity]
    size = abs(value) if quantity == "flow" else value
    units = tuple(
        symbol
        for symbol in COMMONLY_CONFUSED_UNITS.get(dimension, ("m³/h",))
        if ordinary and lowest <= unit(dimension, symbol).to_si(size) <= highest
    )
    return text, bool(units), units


def words_text(replies: Mapping[Request, bytes | ReadError], quantity: str | None) -> str:
    raw = [("Address", "Count", "Words")]
    cells: dict[tuple[int, str], dict[str, str]] = {}
    likely = []
    for request in sorted(replies, key=lambda request: (request.address, request.count)):
        reply = replies[request]
        said = reply.hex(" ", 2).upper() if isinstance(reply, bytes) else str(reply)
        raw.append((str(request.address), str(request.count), said))
        if not isinstance(reply, bytes):
            continue
        for found in interpret(request.address, reply, quantity):
            mark = "*" if found.plausible else " "
            cells.setdefault((found.address, found.type), {})[found.order] = found.text + mark
            if found.units:
                likely.append(found)
    parts = [table(raw, left={2})]
    if cells:
        rows = [
            (str(address), type, *(by_order.get(order, "") for order in ORDERS))
            for (address, type), by_order in cells.items()
        ]
        parts.append(table([("Address", "Type", *(f"{o} " for o in ORDERS)), *rows], left={1}))
        legend = f"* plausible as {quantity}, unscaled:" if quantity else "* of an ordinary size"
        lines = [
            f"  address {r.address}, {r.type} {r.order}: {r.text} {' or '.join(r.units)}"
            for r in sorted(likely, key=lambda reading: "int" in reading.type)  # floats say more
        ]
        if quantity and not lines:
            lines = ["  none"]
        parts.append("\n".join([legend, *lines]))
    return "\n\n".join(parts)

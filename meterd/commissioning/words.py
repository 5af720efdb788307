"""The registers at an address and its neighbours, read in every way that a device might mean."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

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


def _layouts(address: int, size: int) -> list[Register]:
    orders = ORDERS if size > 2 else ORDERS[::2]  # one word has two orders
    types = (type for type in _TYPES if size_of(type) == size)
    return [Register(address=address, type=type, order=order) for type in types for order in orders]


def _judged(layout: Register, data: bytes, quantity: str | None) -> tuple[str, bool, list[str]]:
    """The value as text, whether it is plausible, and the units in which it is."""
    try:
        value = Codec(layout).decode(data)
    except UnusableError:
        return "no number", False, []
    is_float = layout.type.startswith("float")
    text = f"{value:.7g}" if is_float or abs(value) > 1e12 else f"{value:.0f}"
    # An integer's scale is unknown, so only a small one in two words or more says anything.
    ordinary = _ORDINARY[0] <= abs(value) <= (_ORDINARY[1] if is_float or quantity else 1e6)
    if not quantity:
        return text, ordinary and "16" not in layout.type, []
    dimension, lowest, highest = _USUAL[quantity]
    size = abs(value) if quantity == "flow" else value
    units = [
        symbol
        for symbol in COMMONLY_CONFUSED_UNITS.get(dimension, ("m³/h",))
        if ordinary and lowest <= unit(dimension, symbol).to_si(size) <= highest
    ]
    return text, bool(units), units


def words_text(replies: Mapping[Request, bytes | ReadError], quantity: str | None) -> str:
    raw = [("Address", "Count", "Words")]
    cells: dict[tuple[int, str], dict[str, str]] = {}
    floats: list[str] = []
    integers: list[str] = []
    for request in sorted(replies, key=lambda request: (request.address, request.count)):
        reply = replies[request]
        said = reply.hex(" ", 2).upper() if isinstance(reply, bytes) else str(reply)
        raw.append((str(request.address), str(request.count), said))
        if not isinstance(reply, bytes):
            continue
        for layout in _layouts(request.address, len(reply)):
            address, type, order = layout.address, layout.type, layout.order
            text, plausible, units = _judged(layout, reply, quantity)
            cells.setdefault((address, type), {})[order] = text + ("*" if plausible else " ")
            if units:
                likely = integers if "int" in type else floats
                likely.append(f"  address {address}, {type} {order}: {text} {' or '.join(units)}")
    parts = [table(raw, left={2})]
    if cells:
        rows = [
            (str(address), kind, *(by_order.get(order, "") for order in ORDERS))
            for (address, kind), by_order in cells.items()
        ]
        parts.append(table([("Address", "Type", *(f"{o} " for o in ORDERS)), *rows], left={1}))
        legend = f"* plausible as {quantity}, unscaled:" if quantity else "* of an ordinary size"
        lines = (floats + integers or ["  none"]) if quantity else []  # floats say more
        parts.append("\n".join([legend, *lines]))
    return "\n\n".join(parts)

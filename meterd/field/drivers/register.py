"""One value in a device's register map, and its conversion between bytes and SI."""

import math
import struct
import sys
from array import array
from collections.abc import Callable
from typing import Literal

from pydantic import Field

from meterd.gas.units import Unit
from meterd.settings.base import Settings

ADDRESSES = 65_536

ReadFunction = Literal[3, 4]
"""Read holding registers, read input registers. No other request can be made."""
NumberType = Literal["int16", "int32", "int64", "uint16", "uint32", "uint64", "float32", "float64"]
Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]
FAULT_VALUE = "the device reports a fault value"
BEYOND_WRAP = "the counter is beyond its wraps_at"
AS_SENT = Unit("", 1.0)

# Each type's `struct` code, lowest value and highest value.
_FLOAT32_MAX = (2 - 2**-23) * 2.0**127
_TYPES: dict[str, tuple[str, float, float]] = {
    "int16": ("h", -(2**15), 2**15 - 1),
    "int32": ("i", -(2**31), 2**31 - 1),
    "int64": ("q", -(2**63), 2**63 - 1),
    "uint16": ("H", 0, 2**16 - 1),
    "uint32": ("I", 0, 2**32 - 1),
    "uint64": ("Q", 0, 2**64 - 1),
    "float32": ("f", -_FLOAT32_MAX, _FLOAT32_MAX),
    "float64": ("d", -sys.float_info.max, sys.float_info.max),
}
# Each order is big- or little-endian once the two bytes of every word are swapped, or not.
_ORDERS = {"ABCD": (">", False), "DCBA": ("<", False), "BADC": (">", True), "CDAB": ("<", True)}


class Register(Settings):
    """Where a value is and how it is sent: in `unit`, it is the number × `scale` + `offset`."""

    address: int = Field(ge=0, lt=ADDRESSES, description="the address on the wire, from 0")
    function: ReadFunction = 3
    register_bytes: Literal[2, 4, 8] = 2  # at each address
    type: NumberType
    order: Order = "ABCD"
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    sentinels: tuple[int | float, ...] = ()
    wraps_at: float | None = None  # the number, as sent, at which a counter shows zero again

    @property
    def count(self) -> int:
        """How many addresses it takes."""
        return size_of(self.type) // self.register_bytes


def size_of(type: NumberType) -> int:
    return struct.calcsize(">" + _TYPES[type][0])


def can_hold(type: NumberType, number: float) -> bool:
    _, lowest, highest = _TYPES[type]
    return lowest <= number <= highest and not ("int" in type and number % 1)


def check_wrap(name: str, type: NumberType, wraps_at: float) -> None:
    """Refuses a limit that a counter of this type cannot count up to."""
    if not can_hold(type, wraps_at - 1 if wraps_at % 1 else int(wraps_at) - 1):
        raise ValueError(f"{name} is a {type}, which cannot count up to a wrap at {wraps_at:.15g}")
    if set(f"{wraps_at:.0f}") == {"9"}:
        raise ValueError(
            f"{name} would never show {wraps_at:.0f}: if that is its last value, "
            f"it wraps at {wraps_at + 1:.0f}"
        )


class UnusableError(Exception):
    """The device sent something that is not a measurement."""


class Codec:
    """A register's conversions, prepared once."""

    def __init__(self, register: Register, unit: Unit = AS_SENT, *, counter: bool = False) -> None:
        code, self._lowest, self._highest = _TYPES[register.type]
        endian, self._swapped = _ORDERS[register.order]
        self._struct = struct.Struct(endian + code)
        self._integer = "int" in register.type
        self.unpack_from: Callable[[bytes, int], tuple[float]] = (
            self._unpack_swapped if self._swapped else self._struct.unpack_from
        )
        self._scale = register.scale * unit.scale
        self._offset = unit.to_si(register.offset)
        # How many counts a counter takes to come round, and from where; zero if it never does.
        self.span = self._highest - self._lowest + 1 if counter and self._integer else 0
        self._first = self._lowest
        self._limit = register.wraps_at or math.inf
        if register.wraps_at:
            self.span, self._first = int(self._limit) if self._integer else self._limit, 0
        # Devices report a fault or an overload with the ends of the type's range. An integer
        # counter also passes through them in good health, which only its history can tell.
        self.ends = {self._highest, self._lowest} - {0}
        passed = {e for e in self.ends if self._integer and 0 <= e - self._first < self.span}
        # A float32 sentinel such as -999.9 arrives rounded.
        self._sentinels = (self.ends - passed) | {
            sentinel if self._integer else self._struct.unpack(self._struct.pack(sentinel))[0]
            for sentinel in register.sentinels
        }

    @property
    def modulus(self) -> float | None:
        """Where a counter wraps, in SI."""
        return self.span * abs(self._scale) if self.span else None

    @property
    def resolution(self) -> float:
        """The size of an integer's count, in SI."""
        return abs(self._scale) if self._integer else 0.0

    def unpack(self, data: bytes, start: int = 0) -> float:
        """The number as sent."""
        return self.unpack_from(data, start)[0]

    def _unpack_swapped(self, data: bytes, start: int) -> tuple[float]:
        return self._struct.unpack_from(_swap(data), start)

    def pack(self, raw: float) -> bytes:
        data = self._struct.pack(raw)
        return _swap(data) if self._swapped else data

    def wrap(self, raw: float) -> float:
        """What a counter shows after so many counts."""
        if not self.span:
            return raw
        return ((math.floor(raw) if self._integer else raw) - self._first) % self.span + self._first

    def counted(self, earlier: float, later: float) -> float:
        """How many counts take a counter from one number to another, in its own direction."""
        return (later - earlier if self._scale > 0 else earlier - later) % self.span

    def decode(self, data: bytes, start: int = 0) -> float:
        return self.to_si(self.unpack(data, start))

    def to_si(self, raw: float, *, plus: float = 0) -> float:
        """The finite value, or `UnusableError`. `plus` is a second counter's share."""
        if raw in self._sentinels:
            raise UnusableError(FAULT_VALUE)
        # Rounding may take a float up to the limit itself.
        if (
            abs(raw) >= self._limit
            and math.isfinite(raw)
            and (abs(raw) > self._limit or (self._integer and raw > 0))
        ):
            raise UnusableError(BEYOND_WRAP)
        if plus:
            raw = self.wrap(raw + plus)
        value = raw * self._scale + self._offset
        if not math.isfinite(value):
            raise UnusableError("not a number" if math.isnan(value) else "infinite")
        return value

    def encode(self, value: float) -> bytes:
        """What a device would send: a counter wraps, and anything else saturates."""
        raw = (value - self._offset) / self._scale
        if not self._integer:
            raw = raw * math.inf if abs(raw) > self._highest else self.wrap(raw)
        elif not math.isfinite(raw):
            raw = self._highest
        elif self.span:
            raw = self.wrap(raw)
        else:
            raw = min(max(round(raw), self._lowest), self._highest)
        return self.pack(raw)


def _swap(data: bytes) -> bytes:
    words = array("H", data)
    words.byteswap()
    return words.tobytes()

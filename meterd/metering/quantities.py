"""How a quantity is described: its kind, which sets its units, and its entry in the catalogue."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.gas.units import BTU_J, FOOT_M, POUND_KG, PSIA, Dimension, Unit, unit
from meterd.metering.sample import Sample
from meterd.metering.totals.amounts import COUNTS_PER_UNIT, Counts


class Shown(Struct, frozen=True):
    """How people see a value."""

    unit: Unit
    decimals: int


class Kind(Struct, frozen=True):
    """What quantities of one kind share. Each `Unit` converts to and from plain SI."""

    suffix: str  # ends their keys
    unit: Unit  # of a value under such a key
    base_unit: str  # ends the names of their metrics
    metric: Shown
    us: Shown | None = None  # if it differs
    dimension: Dimension | None = None  # if a device can give it


def _si(suffix: str, dimension: Dimension, base_unit: str, *shown: tuple[str, int]) -> Kind:
    metric, *us = (Shown(unit(dimension, symbol), decimals) for symbol, decimals in shown)
    return Kind(
        suffix, Unit(_SI_SYMBOLS[suffix], 1), base_unit, metric, next(iter(us), None), dimension
    )


def _own(suffix: str, own: Unit, base_unit: str, decimals: int, us: Shown | None = None) -> Kind:
    return Kind(suffix, own, base_unit, Shown(own, decimals), us)


SI = Unit("", 1)
_SI_SYMBOLS = {"": "", "_pa": "Pa", "_k": "K", "_kg_m3": "kg/m³", "_m_s": "m/s", "_s": "s"}
_SI_SYMBOLS |= {"_w_m_k": "W/(m·K)", "_m3_s": "m³/s", "_m3": "m³"}
_MMBTU_J, _KPA = 1e6 * BTU_J, Shown(unit("pressure", "kPa"), 1)
_M3_H, _M3_PER_S = unit("flow", "m³/h"), "cubic_meters_per_second"

PRESSURE = Kind("_pa", Unit("Pa", 1), "pascals", _KPA, Shown(PSIA, 1), "pressure")
PRESSURE_DIFFERENCE = _si("_pa", "pressure", "pascals", ("kPa", 0), ("psi", 0))
TEMPERATURE = _si("_k", "temperature", "kelvin", ("°C", 2), ("°F", 2))
TEMPERATURE_DIFFERENCE = _own("_k", Unit("K", 1), "kelvin", 1, Shown(Unit("°F", 5 / 9), 1))
DENSITY = _si("_kg_m3", "density", "kilograms_per_cubic_meter", ("kg/m³", 4), ("lb/ft³", 4))
SPEED = _si("_m_s", "speed", "meters_per_second", ("m/s", 2), ("ft/s", 2))
CONDUCTIVITY = replace(
    _si("_w_m_k", "conductivity", "watts_per_meter_kelvin", ("mW/(m·K)", 3)),
    us=Shown(Unit("Btu/(h·ft·°F)", BTU_J / (3600 * FOOT_M * 5 / 9)), 6),
)
PERIOD = _si("_s", "duration", "seconds", ("µs", 3))
MOLE_FRACTION = _si("", "fraction", "ratio", ("mol%", 3))
TRACE = _si("", "fraction", "ratio", ("ppm", 1))
INDICATED_FLOW = _si("_m3_s", "flow", _M3_PER_S, ("m³/h", 1), ("ft³/h", 1))
INDICATED_VOLUME = _si("_m3", "volume", "cubic_meters", ("m³", 1), ("ft³", 1))
LINE_FLOW = _own("_m3_h", _M3_H, _M3_PER_S, 1, INDICATED_FLOW.us)
BASE_FLOW = _own("_m3_h", _M3_H, _M3_PER_S, 1, Shown(unit("flow", "Mcf/h"), 1))
MASS_FLOW = _own(
    "_kg_h",
    Unit("kg/h", 1 / 3600),
    "kilograms_per_second",
    1,
    Shown(Unit("lb/h", POUND_KG / 3600), 1),
)
POWER = _own("_mw", Unit("MW", 1e6), "watts", 3, Shown(Unit("MMBtu/h", _MMBTU_J / 3600), 3))
CALORIFIC_VALUE = _own(
    "_mj_m3",
    unit("calorific value", "MJ/m³"),
    "joules_per_cubic_meter",
    3,
    Shown(unit("calorific value", "Btu/ft³"), 1),
)
MOLAR_MASS = _own(
    "_g_mol", Unit("g/mol", 1e-3), "kilograms_per_mole", 3, Shown(Unit("lb/lbmol", 1e-3), 3)
)
NUMBER = _own("", SI, "", 5)
PERCENT = _own("_pct", Unit("%", 0.01), "ratio", 2)
DECIBELS = _own("_db", Unit("dB", 1), "decibels", 1)
# Whole scales, so that a total's integer is divided with one rounding.
ENERGY = _own("_mj", Unit("MJ", 10**6), "joules", 1, Shown(unit("energy", "MMBtu"), 3))
VOLUME = _own("_m3", Unit("m³", 1), "cubic_meters", 1, Shown(unit("volume", "Mcf"), 3))
MASS = _own("_kg", Unit("kg", 1), "kilograms", 1, Shown(unit("mass", "lb"), 1))


class Quantity(Struct, frozen=True):
    """An entry of the catalogue. A value under its key is in the unit that ends the key."""

    key: str
    label: str  # for people; empty if another entry shows the same value
    kind: Kind
    about: str = ""  # for its JSON Schema
    # Where a published value comes from: the run's inputs, its gas source's estimate, a monitor,
    # or else a function of the sample.
    origin: Literal["input", "estimate", "monitor"] | Callable[[Sample], float | None] | None = None
    weighting: Literal["line volume", "base volume"] | None = None  # of its average in records
    plausible: tuple[float, float] | None = None  # for a reading; outside it is a fault

    @property
    def name(self) -> str:
        """The key without its unit."""
        return self.key.removesuffix(self.kind.suffix)

    def value(self, sample: Sample) -> float | None:
        return sample.figures.get(self.key)


class Amount(Quantity, frozen=True, kw_only=True):
    """A quantity that is totalised, as one of the integers of `Counts`."""

    count: str
    counts_per_si: int = COUNTS_PER_UNIT

    def of(self, counts: Counts, shown_in: Unit | None = None) -> float:
        """Converts its count to the key's unit, or to another."""
        scale = float(shown_in.scale) if shown_in else self.kind.unit.scale
        return float(getattr(counts, self.count) / (self.counts_per_si * scale))

"""The units in which figures are shown. Topics keep their own fixed units."""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import InputError, unknown
from meterd.gas.units import ATMOSPHERE_PA, BTU_J, FOOT_M, POUND_KG, PSI_PA, Unit, unit
from meterd.metering.totals.amounts import Counts

_ENERGY_DECIMALS = {"MJ": 1, "kWh": 1}  # and 3 for the larger units


class Measure(NamedTuple):
    """How one of a tally's quantities is shown."""

    name: str
    unit: Unit
    counts_per_si: int
    decimals: int = 1

    @property
    def key(self) -> str:
        return key(self.name, self.unit)

    def value(self, count: int) -> float:
        return count / (self.counts_per_si * self.unit.scale)

    def text(self, count: int) -> str:
        return f"{self.value(count):,.{self.decimals}f}"


class DisplayUnits(Struct, frozen=True):
    """Each `Unit` converts from plain SI: m³/s, W and J/m³, not the topics' m³/h, MW and MJ/m³."""

    system: str
    pressure: Unit
    temperature: Unit
    temperature_difference: Unit
    density: Unit
    speed: Unit
    line_flow: Unit
    energy_rate: Unit
    calorific_value: Unit
    energy: Measure
    base_volume: Measure
    line_volume: Measure
    mass: Measure

    @staticmethod
    def named(system: str, energy: str | None = None) -> "DisplayUnits":
        """`metric` or `us`, with another unit of energy if one is given."""
        if system not in _SYSTEMS:
            raise InputError(unknown("system of units", system, _SYSTEMS))
        units = _SYSTEMS[system]
        return units if energy is None else replace(units, energy=_energy(energy))

    @property
    def basis(self) -> str:
        """Said with the figures, since many US contracts take a cubic foot at 14.73 psia."""
        pressure = f"{self.pressure.from_si(ATMOSPHERE_PA):.3f} {self.pressure.symbol}"
        return (
            f"A reference is combustion/volume temperature, in °C unless marked F, at {pressure}."
        )

    @property
    def calorific_decimals(self) -> int:
        return 3 if self.system == "metric" else 1

    @property
    def measures(self) -> tuple[Measure, Measure, Measure, Measure]:
        """In the order of the fields of `Counts`."""
        return self.energy, self.base_volume, self.line_volume, self.mass

    def values(self, counted: Counts) -> tuple[float, float, float, float]:
        return (
            self.energy.value(counted.energy_uj),
            self.base_volume.value(counted.base_volume_ul),
            self.line_volume.value(counted.line_volume_ul),
            self.mass.value(counted.mass_ug),
        )


def key(name: str, shown_in: Unit) -> str:
    """A name for a column, such as `base_volume_m3`."""
    symbol = shown_in.symbol.lower().replace("³", "3").replace("°", "")
    return re.sub(r"\W", "_", f"{name} {symbol}")


def _energy(spelling: str) -> Measure:
    energy = unit("energy", spelling)
    return Measure("energy", energy, 10**6, _ENERGY_DECIMALS.get(energy.symbol, 3))


_MCF = Unit("Mcf", 1e3 * FOOT_M**3)
_SYSTEMS = {
    "metric": DisplayUnits(
        system="metric",
        pressure=unit("pressure", "kPa"),
        temperature=unit("temperature", "°C"),
        temperature_difference=Unit("K", 1.0),
        density=unit("density", "kg/m³"),
        speed=unit("speed", "m/s"),
        line_flow=unit("flow", "m³/h"),
        energy_rate=Unit("MW", 1e6),
        calorific_value=Unit("MJ/m³", 1e6),
        energy=_energy("MJ"),
        base_volume=Measure("base volume", unit("volume", "m³"), 10**9),
        line_volume=Measure("line volume", unit("volume", "m³"), 10**9),
        mass=Measure("mass", Unit("kg", 1.0), 10**9),
    ),
    "us": DisplayUnits(
        system="us",
        pressure=Unit("psia", PSI_PA),
        temperature=unit("temperature", "°F"),
        temperature_difference=Unit("°F", 5 / 9),
        density=unit("density", "lb/ft³"),
        speed=unit("speed", "ft/s"),
        line_flow=unit("flow", "ft³/h"),
        energy_rate=Unit("MMBtu/h", 1e6 * BTU_J / 3600),
        calorific_value=Unit("Btu/ft³", BTU_J / FOOT_M**3),
        energy=_energy("MMBtu"),
        base_volume=Measure("base volume", _MCF, 10**9, 3),
        line_volume=Measure("line volume", _MCF, 10**9, 3),
        mass=Measure("mass", Unit("lb", POUND_KG), 10**9),
    ),
}

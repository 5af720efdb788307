"""The units in which people see figures. Topics keep their own fixed units."""

import re
from collections.abc import Iterable

from msgspec import Struct

from meterd.errors import InputError, require_known
from meterd.gas.arrays import Number
from meterd.gas.reference import parse_reference
from meterd.gas.units import ATMOSPHERE_PA, Dimension, Unit, find_unit
from meterd.metering import quantities as kinds
from meterd.metering.catalogue import PRESSURE
from meterd.metering.quantities import Amount, Kind, Quantity, Shown
from meterd.metering.totals.amounts import Counts

UNKNOWN = "-"
_CHOICES: dict[Dimension, Kind] = {
    "energy": kinds.ENERGY,
    "volume": kinds.VOLUME,
    "flow": kinds.BASE_FLOW,
    "calorific value": kinds.CALORIFIC_VALUE,
}
_DECIMALS = {  # and 3 for the others
    **dict.fromkeys(("MJ", "kWh", "m³", "ft³", "m³/h", "m³/d", "ft³/h", "Mcf/h", "Btu/ft³"), 1),
    "MMcf": 6,
}


class Display(Struct, frozen=True):
    """Shows values of one kind, which are given in the unit of their keys."""

    given_in: Unit
    unit: Unit
    decimals: int

    @property
    def symbol(self) -> str:
        return self.unit.symbol

    def number(self, value: Number) -> Number:
        return self.unit.from_si(self.given_in.to_si(value))

    def text(self, value: float | None, decimals: int | None = None) -> str:
        places = self.decimals if decimals is None else decimals
        return UNKNOWN if value is None else f"{self.number(value):,.{places}f}"

    def with_unit(self, value: float | None, decimals: int | None = None) -> str:
        return UNKNOWN if value is None else f"{self.text(value, decimals)} {self.symbol}".rstrip()


class DisplayUnits(Struct, frozen=True):
    system: str
    chosen: tuple[tuple[Kind, Shown], ...] = ()  # in place of the system's

    @staticmethod
    def named(system: str, others: Iterable[str] = ()) -> "DisplayUnits":
        """Chooses `metric` or `us`, with other units in it. Of two for one kind the last stands."""
        require_known("system of units", system, ("metric", "us"))
        return DisplayUnits(system, tuple(dict(map(choose_unit, others)).items()))

    def of(self, quantity: Quantity) -> Display:
        kind = quantity.kind
        usual = kind.us if self.system == "us" and kind.us else kind.metric
        shown = next((shown for of_kind, shown in self.chosen if of_kind is kind), usual)
        return Display(kind.unit, shown.unit, shown.decimals)

    def amount(self, amount: Amount, counts: Counts) -> str:
        return self.of(amount).text(amount.of(counts))

    def key(self, quantity: Quantity) -> str:
        """Names a quantity in these units, such as `base_volume_mcf`."""
        symbol = self.of(quantity).symbol.lower().replace("³", "3").replace("°", "")
        return re.sub(r"\W", "_", f"{quantity.name} {symbol}")

    def basis(self, references: Iterable[str]) -> str:
        """Explains references, with the base pressure of those whose names leave it out."""
        usual = [parse_reference(name).pressure_pa == ATMOSPHERE_PA for name in references]
        said = "A reference is combustion/volume temperature, in °C unless marked F"
        if usual and not any(usual):
            return f"{said}, at a base pressure."
        base = self.of(PRESSURE).with_unit(ATMOSPHERE_PA, 3)
        return f"{said}, at {base}{'' if all(usual) else ' unless it names another pressure'}."


def choose_unit(spelling: str) -> tuple[Kind, Shown]:
    """Finds the kind of quantity that a unit is for."""
    for dimension, kind in _CHOICES.items():
        if found := find_unit(dimension, spelling):
            return kind, Shown(found, _DECIMALS.get(found.symbol, 3))
    raise InputError(
        f"unknown unit {spelling!r}; choose one of energy (MJ, GJ, kWh, MWh, MMBtu, Dth, therm), "
        "volume (m³, ft³, Ccf, Mcf, MMcf), base flow (a volume per h or d) or calorific value "
        "(MJ/m³, kWh/m³, Btu/ft³)"
    )

"""The units in which people see figures. Topics keep their own fixed units."""

import re

from msgspec import Struct

from meterd.errors import require_known
from meterd.gas.arrays import Number
from meterd.gas.units import ATMOSPHERE_PA, Unit, unit
from meterd.metering.catalogue import ENERGY, PRESSURE
from meterd.metering.quantities import Amount, Quantity, Shown
from meterd.metering.totals.amounts import Counts

UNKNOWN = "-"
_ENERGY_DECIMALS = {"MJ": 1, "kWh": 1}  # and 3 for the larger units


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
    energy: Shown | None = None  # in place of the system's

    @staticmethod
    def named(system: str, energy: str | None = None) -> "DisplayUnits":
        """Chooses `metric` or `us`, with another unit of energy if one is given."""
        require_known("system of units", system, ("metric", "us"))
        if energy is None:
            return DisplayUnits(system)
        chosen = unit("energy", energy)
        return DisplayUnits(system, Shown(chosen, _ENERGY_DECIMALS.get(chosen.symbol, 3)))

    def of(self, quantity: Quantity) -> Display:
        kind = quantity.kind
        shown = kind.us if self.system == "us" and kind.us else kind.metric
        if quantity is ENERGY and self.energy:
            shown = self.energy
        return Display(kind.unit, shown.unit, shown.decimals)

    def amount(self, amount: Amount, counts: Counts) -> str:
        return self.of(amount).text(amount.of(counts))

    def key(self, quantity: Quantity) -> str:
        """Names a quantity in these units, such as `base_volume_mcf`."""
        symbol = self.of(quantity).symbol.lower().replace("³", "3").replace("°", "")
        return re.sub(r"\W", "_", f"{quantity.name} {symbol}")

    @property
    def basis(self) -> str:
        """States the base pressure, since many US contracts take a cubic foot at 14.73 psia."""
        base = self.of(PRESSURE).with_unit(ATMOSPHERE_PA, 3)
        return f"A reference is combustion/volume temperature, in °C unless marked F, at {base}."

"""The options of a solubility calculation."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from meterd.calc.hydrate.options import LinePressure
from meterd.errors import unknown
from meterd.gas.units import ATMOSPHERE_PA, POUND_KG, unit
from meterd.inference.solubility import PHYSICAL
from meterd.settings.base import Settings
from meterd.settings.measures import Pressure, Temperature, number_and_unit
from meterd.tables.brine import MOLAL
from meterd.tables.numbers import Mark

_MASSES_KG = {"kg": 1.0, "t": 1e3, "kt": 1e6, "Mt": 1e9, "lb": POUND_KG}


def _share(text: object) -> float:
    number, spelling = (0.0, "%") if text == "0" else number_and_unit(text, "20%, by mole")
    return unit("fraction", spelling).to_si(number)


def _molality(text: object) -> float:
    number, spelling = (0.0, "molal") if text == "0" else number_and_unit(text, "1.5mol/kg")
    if not MOLAL.fullmatch(spelling):
        raise ValueError(f"give mol per kg of water, as in 1.5mol/kg, not {spelling!r}")
    return number


def _mass(text: object) -> float:
    number, spelling = number_and_unit(text, "5000t")
    if spelling not in _MASSES_KG:
        raise ValueError(unknown("mass unit", spelling, _MASSES_KG))
    return number * _MASSES_KG[spelling]


class SolubilityOptions(Settings):
    """With a table, each value stands in for a column that is missing or a cell that is empty."""

    temperature: Temperature | None = None
    pressure: LinePressure | None = None
    hydrogen: Annotated[float, BeforeValidator(_share)] | None = None
    nacl: Annotated[float, BeforeValidator(_molality)] | None = None
    cacl2: Annotated[float, BeforeValidator(_molality)] | None = None
    brine: Annotated[float, Field(gt=0, le=1e15), BeforeValidator(_mass)] | None = None
    reference: str = "20/20"
    atmosphere: Pressure = Field(default=ATMOSPHERE_PA, ge=50e3, le=110e3)
    models: str = PHYSICAL
    decimal: Mark | None = None
    column: tuple[str, ...] = ()

    def given(self) -> dict[str, float]:
        """In SI, by the name of the column."""
        values = self.model_dump(include={"hydrogen", "nacl", "cacl2"}, exclude_none=True)
        if self.temperature:
            values["temperature"] = self.temperature
        if self.pressure:
            pascal, gauge = self.pressure
            values["pressure"] = pascal + gauge * self.atmosphere
        return values

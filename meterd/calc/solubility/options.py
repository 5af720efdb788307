"""The options of a solubility calculation."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from meterd.calc.options import StateOptions
from meterd.gas.units import find_unit, number_and_unit
from meterd.inference.solubility import PHYSICAL
from meterd.settings.measures import to_si
from meterd.tables.brine import CONDITIONS


def _share(text: object) -> float:
    return 0.0 if text == "0" else to_si(text, "fraction", "20%, by mole")


def _molality(text: object) -> float:
    number, spelling = (0.0, "molal") if text == "0" else number_and_unit(text, "1.5mol/kg")
    if not find_unit("molality", spelling):
        raise ValueError(f"give mol per kg of water, as in 1.5mol/kg, not {spelling!r}")
    return number


def _mass(text: object) -> float:
    return to_si(text, "mass", "5000t")


class SolubilityOptions(StateOptions):
    hydrogen: Annotated[float, BeforeValidator(_share)] | None = None
    nacl: Annotated[float, BeforeValidator(_molality)] | None = None
    cacl2: Annotated[float, BeforeValidator(_molality)] | None = None
    brine: Annotated[float, Field(gt=0, le=1e15), BeforeValidator(_mass)] | None = None
    reference: str = "20/20"
    models: str = PHYSICAL

    def given(self) -> dict[str, float]:
        """The parts of the state that were given, in SI, by the name of their column."""
        return {c.name: value for c in CONDITIONS if (value := getattr(self, c.name)) is not None}

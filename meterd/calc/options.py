"""The options that `meterd hydrate` and `meterd solubility` share."""

from typing import Annotated

from pydantic import PlainValidator, ValidationInfo

from meterd.gas.units import ATMOSPHERE_PA
from meterd.settings.base import Settings
from meterd.settings.measures import Atmosphere, Temperature, to_si
from meterd.tables.numbers import Mark


def absolute_pa(text: object, info: ValidationInfo) -> float:
    """Parses a pressure. One that is gauge becomes absolute by `--atmosphere`."""
    atmosphere_pa = info.data.get("atmosphere", ATMOSPHERE_PA)  # absent if it was refused
    return to_si(text, "pressure", "60bar or 59barg", lambda: atmosphere_pa)


PressureOption = Annotated[float, PlainValidator(absolute_pa)]


class StateOptions(Settings):
    """One state. With a table, each value stands in for a missing column or an empty cell."""

    atmosphere: Atmosphere = ATMOSPHERE_PA  # first, as the pressures need it
    pressure: PressureOption | None = None
    temperature: Temperature | None = None
    decimal: Mark | None = None
    column: tuple[str, ...] = ()

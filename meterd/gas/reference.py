"""Reference conditions: the temperatures of combustion and of volume, and the base pressure."""

import re
from functools import cache, cached_property

from msgspec import Struct

from meterd.errors import InputError
from meterd.gas.iso6976_table import AIR_MOLAR_MASS_G_MOL, AIR_Z, COMBUSTION_C, METERING_C
from meterd.gas.units import (
    ATMOSPHERE_PA,
    GAS_CONSTANT_J_MOL_K,
    PSIA,
    ZERO_CELSIUS_K,
    number_and_unit,
    split_gauge,
    unit,
)

_SIXTY_F_C = 15.55  # ISO 6976's label for exactly 60 °F
_LABELS = {"60F" if c == _SIXTY_F_C else f"{c:g}": c for c in COMBUSTION_C}
_LIMITS_PA = (90e3, 110e3)  # of ISO 6976:2016's compression factors
_EXAMPLE = "60F/60F at 14.73 psia"


class Reference(Struct, frozen=True, dict=True):
    name: str
    combustion_c: float
    metering_c: float
    ideal_mol_m3: float
    pressure_pa: float = ATMOSPHERE_PA  # as in all that format 1 stored

    @cached_property
    def atmospheres(self) -> float:
        return self.pressure_pa / ATMOSPHERE_PA

    @cached_property
    def air_z_mol_kg(self) -> float:
        """Dry air's Z over its molar mass. As for a gas, 1 - Z grows with the base pressure."""
        z = 1 - self.atmospheres * (1 - AIR_Z[METERING_C.index(self.metering_c)])
        return 1e3 * z / AIR_MOLAR_MASS_G_MOL


@cache
def parse_reference(text: str) -> Reference:
    """The conditions written as `combustion/volume`, such as `25/0` or `60F/60F at 14.73 psia`."""
    temperatures, *pressure = re.split(r"(?i)at|@", text, maxsplit=1)
    labels = re.sub(r"[\s°C]", "", temperatures.upper()).replace(f"{_SIXTY_F_C}", "60F").split("/")
    match [_LABELS.get(label) for label in labels]:
        case [float(combustion_c), float(metering_c)] if metering_c in METERING_C:
            metering_k = metering_c + ZERO_CELSIUS_K
            if metering_c == _SIXTY_F_C:
                metering_k = unit("temperature", "°F").to_si(60.0)
            pascal, suffix = _named(_read_pa(pressure[0]) if pressure else ATMOSPHERE_PA)
            mol_m3 = pascal / (GAS_CONSTANT_J_MOL_K * metering_k)
            return Reference("/".join(labels) + suffix, combustion_c, metering_c, mol_m3, pascal)
    raise InputError(
        f"unknown reference conditions {text!r}; write combustion/volume in °C, such as 15/15, "
        "with combustion at 0, 15, 20, 25 or 60F and volume at 0, 15, 20 or 60F. A base pressure "
        f"other than 101.325 kPa follows, as in {_EXAMPLE}"
    )


def _read_pa(text: str) -> float:
    written = text.strip()
    try:
        number, spelling = number_and_unit(written, "14.73 psia")
        bare, gauge = split_gauge(spelling)
        pascal = unit("pressure", bare).to_si(number)
    except InputError as error:
        raise InputError(f"base pressure: {error}") from None
    if gauge:
        raise InputError(f"base pressure {written!r} is gauge; give it absolute, as in {_EXAMPLE}")
    if not _LIMITS_PA[0] <= pascal <= _LIMITS_PA[1]:
        raise InputError(
            f"base pressure {written!r} is outside ISO 6976's range of 90 to 110 kPa absolute "
            "(13.06 to 15.95 psia)"
        )
    return pascal


def _named(pascal: float) -> tuple[float, str]:
    """Gives the pressure that stands for all that round to the same pascal, and its part of a name.

    It is the shorter to write of kPa and psia, so a contract's own figure is kept exactly.
    """
    whole_pa = round(pascal)
    if whole_pa == ATMOSPHERE_PA:
        return ATMOSPHERE_PA, ""
    figures = [(round(one.from_si(whole_pa), 3), one) for one in (unit("pressure", "kPa"), PSIA)]
    fitting = [(number, one) for number, one in figures if round(one.to_si(number)) == whole_pa]
    number, chosen = min(fitting, key=lambda figure: len(f"{figure[0]:g}"))
    return chosen.to_si(number), f" at {number:g} {chosen.symbol}"

"""Reference conditions: the temperatures of combustion and of volume, at 101.325 kPa."""

import re
from functools import cache

from msgspec import Struct

from meterd.errors import InputError
from meterd.gas.iso6976_table import COMBUSTION_C, METERING_C
from meterd.gas.units import ATMOSPHERE_PA, GAS_CONSTANT_J_MOL_K, ZERO_CELSIUS_K, unit

_SIXTY_F_C = 15.55  # ISO 6976's label for exactly 60 °F
_LABELS = {"60F" if c == _SIXTY_F_C else f"{c:g}": c for c in COMBUSTION_C}


class Reference(Struct, frozen=True):
    name: str
    combustion_c: float
    metering_c: float
    ideal_mol_m3: float


@cache
def parse_reference(text: str) -> Reference:
    """The reference conditions written as `combustion/volume`, such as `25/0` or `60F/60F`."""
    labels = re.sub(r"[\s°C]", "", text.upper()).replace(f"{_SIXTY_F_C}", "60F").split("/")
    match [_LABELS.get(label) for label in labels]:
        case [float(combustion_c), float(metering_c)] if metering_c in METERING_C:
            metering_k = metering_c + ZERO_CELSIUS_K
            if metering_c == _SIXTY_F_C:
                metering_k = unit("temperature", "°F").to_si(60.0)
            ideal_mol_m3 = ATMOSPHERE_PA / (GAS_CONSTANT_J_MOL_K * metering_k)
            return Reference("/".join(labels), combustion_c, metering_c, ideal_mol_m3)
    raise InputError(
        f"unknown reference conditions {text!r}; write combustion/volume in °C, such as 15/15, "
        "with combustion at 0, 15, 20, 25 or 60F and volume at 0, 15, 20 or 60F"
    )

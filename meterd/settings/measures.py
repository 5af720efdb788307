"""Values in the configuration that are written with their unit, or as an analysis."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
)

from meterd.gas.composition import COMPONENTS
from meterd.gas.names import parse_analysis
from meterd.gas.units import Dimension, unit
from meterd.settings.base import origin_of
from meterd.tables.analyses import read_analysis


def number_and_unit(text: object, example: str) -> tuple[float, str]:
    if not (found := re.fullmatch(r"\s*([-+]?\d+(?:\.\d*)?)\s*([^\d.,\s].*?)\s*", str(text))):
        raise ValueError(f"write a number and its unit, such as {example}")
    return float(found[1]), found[2]


def _with_unit(dimension: Dimension, example: str, *, or_device: bool = False) -> PlainValidator:
    def to_si(text: object, info: ValidationInfo) -> float | str:
        if or_device and isinstance(text, str) and text in origin_of(info).table("devices"):
            return text
        either = " (or the name of a device)" * or_device
        number, spelling = number_and_unit(text, f'"{example}"{either}')
        value = unit(dimension, spelling).to_si(number)
        if value <= 0 and dimension != "flow":
            raise ValueError(f"should be above {'absolute ' * (dimension == 'temperature')}zero")
        return value

    return PlainValidator(to_si)


def _fractions(given: object, info: ValidationInfo) -> list[float]:
    if isinstance(given, str):
        return [*read_analysis(origin_of(info).folder / given).tolist()]
    if isinstance(given, dict) and all(type(share) in (int, float) for share in given.values()):
        return [*parse_analysis(given).tolist()]
    raise ValueError("should be a file's name, or a table such as { CH4 = 95, C2H6 = 4, N2 = 1 }")


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("give the lowest value, then the highest")
    return limits


Pressure = Annotated[float, _with_unit("pressure", "40 bar")]
Temperature = Annotated[float, _with_unit("temperature", "15 °C")]
Flow = Annotated[float, _with_unit("flow", "500 m³/h")]
Density = Annotated[float, _with_unit("density", "35 kg/m³")]
Speed = Annotated[float, _with_unit("speed", "400 m/s")]
Analysis = Annotated[
    tuple[float, ...],
    BeforeValidator(_fractions),
    PlainSerializer(lambda shares: {n: x for n, x in zip(COMPONENTS, shares, strict=True) if x}),
]
PressureOrDevice = Annotated[float | str, _with_unit("pressure", "4 bar", or_device=True)]
TemperatureOrDevice = Annotated[float | str, _with_unit("temperature", "2 °C", or_device=True)]
FractionOrDevice = Annotated[float | str, _with_unit("fraction", "50 ppm", or_device=True)]
Rising = AfterValidator(_rising)

"""Values that are written with their unit, or as an analysis: the one parser, and its types."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from meterd.gas.composition import COMPONENTS
from meterd.gas.reference import parse_reference
from meterd.gas.units import (
    ATMOSPHERE_PA,
    MEASURE,
    Dimension,
    at_base,
    number_and_unit,
    split_gauge,
    unit,
)
from meterd.settings.base import origin_of

_NO_BARE_NUMBER = r"[^\d.\s]"
# From 5,500 m up to the bottom of a mine. The limits catch a value in the wrong unit.
AIR_LIMITS_PA = (50e3, 110e3)


def to_si(
    text: object,
    dimension: Dimension,
    example: str,
    atmosphere_pa: Callable[[], float] | None = None,
    base_pa: float = ATMOSPHERE_PA,
) -> float:
    """Parses a number with its unit. A gauge pressure becomes absolute by `atmosphere_pa`."""
    number, spelling = number_and_unit(text, example)
    bare, gauge = split_gauge(spelling) if dimension == "pressure" else (spelling, False)
    value = at_base(unit(dimension, bare), base_pa).to_si(number)
    if not gauge:
        return value
    if atmosphere_pa is None:
        raise ValueError(f"{text!r} is gauge; give an absolute pressure, such as {example}")
    return value + atmosphere_pa()


def _atmosphere_pa(text: object, example: str = '"98.5 kPa"') -> float:
    if not AIR_LIMITS_PA[0] <= (pascal := to_si(text, "pressure", example)) <= AIR_LIMITS_PA[1]:
        raise ValueError(f"should be no less than 50 kPa and no more than 110 kPa, not {text!r}")
    return pascal


def _atmosphere_or_device(text: object, info: ValidationInfo) -> float | str:
    try:
        return _atmosphere_pa(text, '"98.5 kPa" (or the name of a barometer in [devices])')
    except ValueError:
        if isinstance(text, str) and text in origin_of(info).table("devices"):
            return text
        raise


def _site_atmosphere_pa(info: ValidationInfo) -> float:
    try:
        air = _atmosphere_or_device(origin_of(info).table("site").get("atmospheric_pressure"), info)
    except ValueError:  # if it is there but wrong, that is reported under [site]
        raise ValueError(
            "this is gauge, so the air pressure is needed: write "
            'atmospheric_pressure = "98.5 kPa", with your own figure, in [site]'
        ) from None
    if isinstance(air, str):
        raise ValueError(
            f"this is gauge, but the air pressure is read from {air} and has no fixed value: "
            'write it as absolute, such as "60 bar"'
        )
    return air


def _base_pa(info: ValidationInfo) -> float:
    try:
        return parse_reference(str(origin_of(info).table("site").get("reference"))).pressure_pa
    except ValueError:  # reported under [site]
        return ATMOSPHERE_PA


def _written(example: str, *, or_device: bool = False) -> Any:
    """The type that the JSON Schema gives to a measure."""
    keys = {} if or_device else {"pattern": MEASURE}
    return Annotated[str, WithJsonSchema({"type": "string", **keys, "examples": [example]})]


def _with_unit(dimension: Dimension, example: str, *, or_device: bool = False) -> PlainValidator:
    """Validates a measure of the configuration into SI. A device's name stays as it is."""
    such_as = f'"{example}" (or the name of a device)' if or_device else f'"{example}"'
    zero = "absolute zero" if dimension == "temperature" else "zero"

    def parse(text: object, info: ValidationInfo) -> float | str:
        if or_device and isinstance(text, str) and text in origin_of(info).table("devices"):
            return text
        value = to_si(text, dimension, such_as, lambda: _site_atmosphere_pa(info), _base_pa(info))
        if value <= 0 and dimension != "flow":
            raise ValueError(f"should be above {zero}")
        return value

    return PlainValidator(parse, json_schema_input_type=_written(example, or_device=or_device))


def _fractions(given: object, info: ValidationInfo) -> list[float]:
    # Both build their vocabularies when they load, and few sites state an analysis.
    from meterd.gas.analysis import parse_analysis
    from meterd.tables.analyses import read_analysis

    if isinstance(given, str):
        return [*read_analysis(origin_of(info).folder / given).tolist()]
    if isinstance(given, dict) and all(type(share) in (int, float) for share in given.values()):
        return [*parse_analysis(given).tolist()]
    raise ValueError("should be a file's name, or a table such as { CH4 = 95, C2H6 = 4, N2 = 1 }")


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("give the lowest value, then the highest")
    return limits


Atmosphere = Annotated[
    float, PlainValidator(_atmosphere_pa, json_schema_input_type=_written("98.5 kPa"))
]
AtmosphereOrDevice = Annotated[
    float | str,
    PlainValidator(_atmosphere_or_device),
    WithJsonSchema({"type": "string", "pattern": _NO_BARE_NUMBER, "examples": ["98.5 kPa"]}),
]
Pressure = Annotated[float, _with_unit("pressure", "40 bar")]
Temperature = Annotated[float, _with_unit("temperature", "15 °C")]
Flow = Annotated[float, _with_unit("flow", "500 m³/h")]
Density = Annotated[float, _with_unit("density", "35 kg/m³")]
Speed = Annotated[float, _with_unit("speed", "400 m/s")]
Analysis = Annotated[
    tuple[float, ...],
    BeforeValidator(_fractions, json_schema_input_type=str | dict[str, float]),
    PlainSerializer(lambda shares: {n: x for n, x in zip(COMPONENTS, shares, strict=True) if x}),
]
PressureOrDevice = Annotated[float | str, _with_unit("pressure", "4 bar", or_device=True)]
TemperatureOrDevice = Annotated[float | str, _with_unit("temperature", "2 °C", or_device=True)]
WaterOrDevice = Annotated[float | str, _with_unit("water content", "50 ppm", or_device=True)]
_Measure = TypeVar("_Measure")
Range = Annotated[tuple[_Measure, _Measure], AfterValidator(_rising), Field(validate_default=True)]

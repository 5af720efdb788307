"""Reads the errors and amounts that an operator types."""

from meterd.errors import InputError, require_known
from meterd.gas.units import Dimension, number_and_unit, split_gauge, unit
from meterd.metering.catalogue import AMOUNTS
from meterd.metering.corrections.facts import InstrumentError
from meterd.metering.corrections.readings import correctable
from meterd.metering.corrections.stated import StatedAmount
from meterd.metering.plan import MeterRun

_LARGEST_PCT = 50.0
# By the end of a reading's key: its dimension, and the largest offset that is believed, in SI.
_OFFSETS: dict[str, tuple[Dimension, float]] = {
    "_pa": ("pressure", 2e6),
    "temperature_k": ("temperature", 30.0),
    "_kg_m3": ("density", 20.0),
    "_m_s": ("speed", 50.0),
    "_w_m_k": ("conductivity", 0.01),
    "carbon_dioxide": ("fraction", 0.1),
}
_DIMENSIONS: dict[str, Dimension] = {"_mj": "energy", "_m3": "volume", "_kg": "mass"}


def parse_error(
    run: MeterRun, text: str, start_ms: int, end_ms: int, grows: bool
) -> InstrumentError:
    """Reads `flow=2%` or `temperature=-0.3K`: by how much an instrument read high."""
    name, number, spelling = _split(text, "flow=2%")
    require_known("input", name, keys := correctable(run))
    offset = next((kind for end, kind in _OFFSETS.items() if keys[name].endswith(end)), None)
    if spelling == "%" and keys[name].endswith(("temperature_k", "carbon_dioxide")):
        example = "0.3K" if keys[name].endswith("_k") else "0.1mol%"
        raise InputError(f"{text!r} is ambiguous; give the difference, as in {name}={example}")
    if spelling == "%":
        size, largest = number / 100, _LARGEST_PCT / 100
    elif offset is None:
        raise InputError(f"{text!r}: give the error of {name} in percent, as in {name}=2%")
    else:
        dimension, largest = offset
        size = number * unit(dimension, split_gauge(spelling)[0]).scale
    if abs(size) > largest:
        raise InputError(f"{text!r} is too large for an instrument's error; give the error alone")
    return InstrumentError(name, start_ms, end_ms, size, spelling != "%", grows)


def parse_amount(text: str) -> StatedAmount:
    """Reads `energy=120GJ`, or `reverse_line_volume=40m3`."""
    name, number, spelling = _split(text, "energy=120GJ")
    known = {way + amount.name: amount for way in ("", "reverse_") for amount in AMOUNTS}
    require_known("amount", name, known)
    size_si = unit(_DIMENSIONS[known[name].kind.suffix], spelling).to_si(number)
    return StatedAmount(known[name], size_si, name.startswith("reverse_"))


def _split(text: str, example: str) -> tuple[str, float, str]:
    name, is_named, size = text.partition("=")
    if not is_named:
        raise InputError(f"write a name, = and a size, such as {example}, not {text!r}")
    try:
        number, spelling = number_and_unit(size, example.partition("=")[2])
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    return "_".join(name.lower().replace("-", " ").split()), number, spelling.strip()

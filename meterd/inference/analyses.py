"""What is known of a site: its analyses, and when its instruments changed."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec import Struct

from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats
from meterd.gas.composition import Composition, to_fractions
from meterd.inference.sensors import Sensors

# Assumed of a laboratory that states nothing: the 95 % uncertainty of its calorific value.
LABORATORY_U95_PCT = 0.1
_NUMBER = (float, int, np.floating, np.integer)
_FRACTION = "a mole fraction, not mol %"


class Analysis(Struct, frozen=True, kw_only=True):
    """A laboratory's result, with the readings at its sampling.

    `time_s` is Unix time, and `composition` is in mole fractions. The readings are the arguments
    of `estimate`, so for a sensor cell the temperature and pressure are the cell's. `u95_pct` is
    the uncertainty that the laboratory states for its calorific value.
    """

    time_s: float
    composition: Composition
    temperature_k: float
    pressure_pa: float
    sound_speed_m_s: float
    density_kg_m3: float | None = None
    hydrogen: float | None = None
    carbon_dioxide: float | None = None
    thermal_conductivity_w_m_k: float | None = None
    hot_thermal_conductivity_w_m_k: float | None = None
    u95_pct: float = LABORATORY_U95_PCT

    @property
    def name(self) -> str:
        return f"the analysis with time_s {self.time_s}"

    def reading(self, name: str) -> float:
        """Gives one of its readings, or NaN if it has none of that name."""
        return math.nan if (value := getattr(self, name)) is None else float(value)


class InstrumentChange(Struct, frozen=True):
    """A moment after which an instrument's error no longer follows from what it was before."""

    time_s: float
    reading: str  # as in `Analysis`
    stepped: bool = False  # the same instrument went wrong; otherwise a sound one took its place


def checked_fractions(analyses: Sequence[Analysis], sensors: Sensors) -> Floats:
    """Gives the mole fractions, a row an analysis, or raises at one that is unusable."""
    for analysis in analyses:
        with naming(analysis):
            _check_numbers(analysis, sensors)
    names = dict.fromkeys(name for one in analyses for name in one.composition)
    shares = {name: np.array([one.composition.get(name, 0) for one in analyses]) for name in names}
    try:  # all at once, which is many times as fast
        return to_fractions(shares)
    except InputError:
        for analysis in analyses:
            with naming(analysis):
                to_fractions(analysis.composition)
        raise


@contextmanager
def naming(analysis: Analysis) -> Iterator[None]:
    """Says in any `InputError` which analysis is meant."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{analysis.name}: {error}") from None


def _check_numbers(analysis: Analysis, sensors: Sensors) -> None:
    _require(analysis.time_s, "time_s", "Unix time, in seconds")
    _require(analysis.u95_pct, "u95_pct", "a percentage above zero", 0, 100)
    if not _absent(analysis.hydrogen):
        _require(analysis.hydrogen, "hydrogen", _FRACTION, -1e-9, 1)
    for sensor in sensors.each:
        if _absent(value := getattr(analysis, sensor.reading)) and sensor.optional:
            continue
        if sensor.is_fraction:  # a sensor's offset can take it just below zero
            _require(value, sensor.reading, _FRACTION, -0.1, 1)
        else:
            _require(value, sensor.reading, "one number above zero", 0)
    shares = [_plain(share) for share in analysis.composition.values()]
    if not shares or not all(isinstance(share, _NUMBER) for share in shares):
        raise InputError("its composition must have one mole fraction for each component")


def _plain(value: object) -> object:
    """Takes the number out of an array that has no axes."""
    return value[()] if isinstance(value, np.ndarray) else value


def check_change(change: InstrumentChange, sensors: Sensors) -> None:
    require_known("reading", change.reading, [sensor.reading for sensor in sensors.each])
    _require(change.time_s, "the time_s of a change of instrument", "Unix time, in seconds")


def _absent(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _require(
    value: object, name: str, wanted: str, above: float = -math.inf, below: float = math.inf
) -> None:
    if not (isinstance(number := _plain(value), _NUMBER) and above < float(number) < below):
        raise InputError(f"{name} is {'missing' if value is None else value}; it must be {wanted}")

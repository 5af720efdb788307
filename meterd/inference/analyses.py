"""What is known of a site: its analyses, and when its instruments changed."""

import math
from numbers import Real

from msgspec import Struct

from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats
from meterd.gas.composition import Composition, to_fractions
from meterd.inference.sensors import Sensors

# Assumed of a laboratory that states nothing: the 95 % uncertainty of its calorific value.
LABORATORY_U95_PCT = 0.1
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


def checked_fractions(analysis: Analysis, sensors: Sensors) -> Floats:
    """Gives an analysis's mole fractions, or raises if it is no use to these sensors."""
    try:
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
        if (fractions := to_fractions(analysis.composition)).ndim != 1:
            raise InputError("its composition must have one mole fraction for each component")
    except InputError as error:
        raise InputError(f"{analysis.name}: {error}") from None
    return fractions


def check_change(change: InstrumentChange, sensors: Sensors) -> None:
    require_known("reading", change.reading, [sensor.reading for sensor in sensors.each])
    _require(change.time_s, "the time_s of a change of instrument", "Unix time, in seconds")


def _absent(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _require(
    value: object, name: str, wanted: str, above: float = -math.inf, below: float = math.inf
) -> None:
    if not (isinstance(value, Real) and above < float(value) < below):
        raise InputError(f"{name} is {'missing' if value is None else value}; it must be {wanted}")

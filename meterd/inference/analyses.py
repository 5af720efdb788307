"""What is known of a site: its analyses, and when its instruments changed."""

import math

from msgspec import Struct

from meterd.gas.composition import Composition

# Assumed of a laboratory that states nothing: the 95 % uncertainty of its calorific value.
LABORATORY_U95_PCT = 0.1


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

    def reading(self, name: str) -> float:
        """Gives one of its readings, or NaN if it has none of that name."""
        return math.nan if (value := getattr(self, name)) is None else float(value)


class InstrumentChange(Struct, frozen=True):
    """A moment after which an instrument's error no longer follows from what it was before."""

    time_s: float
    reading: str  # as in `Analysis`
    stepped: bool = False  # the same instrument went wrong; otherwise a sound one took its place

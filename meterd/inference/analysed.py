"""Gas quality from a known composition, by GERG-2008 and ISO 6976."""

from hashlib import sha256

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.gerg2008 import line_state
from meterd.gas.gerg2008_grid import z_and_sound_speed
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.inference.estimate import ANALYSIS, GasEstimate, Readings, Sites, at_line
from meterd.inference.instruments import Instruments

# GERG-2008's normal range of validity (Kunz and Wagner, J. Chem. Eng. Data 57, 2012).
_HOTTEST_K, _HIGHEST_PA = 450.0, 35e6


class AnalysedGas:
    """A gas source whose input is an analysis. `u95_pct` is how far the gas may be from it."""

    inputs: tuple[str, ...] = ("temperature_k", "pressure_pa", ANALYSIS)
    optional_inputs: tuple[str, ...] = ()
    gives_equivalent_gas = False
    digest = sha256(b"GERG-2008, ISO 6976:2016").hexdigest()

    def __init__(
        self, reference: str, u95_pct: float, instruments: Instruments | None = None
    ) -> None:
        self.instruments = instruments or Instruments()
        self._reference, self._u95_pct = parse_reference(reference), u95_pct

    def estimate_named(self, readings: Readings, sites: Sites = ()) -> GasEstimate:
        temperature_k, pressure_pa = readings["temperature_k"], readings["pressure_pa"]
        fractions = readings[ANALYSIS]
        z = self._z(fractions, temperature_k, pressure_pa)
        in_range = np.isfinite(z) & (temperature_k <= _HOTTEST_K) & (pressure_pa <= _HIGHEST_PA)
        gas, u95_pct = properties(fractions, self._reference), np.full(len(z), self._u95_pct)
        return at_line(gas, z, u95_pct, in_range, fractions, readings, self.instruments)

    def _z(self, fractions: Floats, temperature_k: Floats, pressure_pa: Floats) -> Floats:
        return line_state(fractions, temperature_k, pressure_pa).z


class SteadyAnalysedGas(AnalysedGas):
    """The same, for a line whose gas and state are much as they were a second ago."""

    def _z(self, fractions: Floats, temperature_k: Floats, pressure_pa: Floats) -> Floats:
        return z_and_sound_speed(fractions, temperature_k, pressure_pa)[0]

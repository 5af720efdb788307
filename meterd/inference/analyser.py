"""Gas quality from temperature, pressure, density and sound speed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, Composition
from meterd.inference.calibration import Calibration, SourceInput
from meterd.inference.correction import Corrector, Outputs
from meterd.inference.estimate import GasEstimate
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import load_model_set
from meterd.inference.model_source import ModelSource, check_rows

KIND = "density and sound speed"
GRAPH_FILE = "gas.onnx"
# The rows of the graph's input `readings`: these, and then the standard uncertainties.
READINGS = (
    "temperature_k",
    "pressure_pa",
    "density_kg_m3",
    "sound_speed_m_s",
    "hydrogen",
    "carbon_dioxide",
)
UNCERTAINTIES = (
    "temperature_k",
    "pressure_pct",
    "density_pct",
    "sound_speed_pct",
    "carbon_dioxide",
)
# `figures` has a row for each number of `GasEstimate`, in order.
OUTPUTS = ("figures", "in_range", "fractions")
_FROM_Z = (0, 4)  # molar mass is ρZRT/P, so it shares the error of Z
# Standard uncertainties of what an analysis predicts, all assumed. GERG-2008 claims 0.1 % in
# density and sound speed, taken as expanded; the laboratory adds 0.05 % in molar mass.
_EXPECTED_DENSITY, EXPECTED_SOUND_SPEED, EXPECTED_CARBON_DIOXIDE = 7e-4, 5.6e-4, 2e-4


class Analyser(ModelSource):
    """Infers Z, calorific value and an equivalent gas with a set of range-switched models.

    `models` is the name of a shipped set, or a folder written by `meterd train`.
    """

    def __init__(
        self,
        models: str | Path = "default",
        reference: str = "20/20",
        instruments: Instruments | None = None,
    ) -> None:
        super().__init__(load_model_set(models, KIND), reference, instruments)
        self._session = self.models.session(GRAPH_FILE)
        uncertainties = [getattr(self.instruments, name) for name in UNCERTAINTIES]
        self._unmeasured = np.array([np.nan] * len(READINGS) + uncertainties)[:, None]
        _, _, density, sound_speed, carbon_dioxide = uncertainties
        highest = {valid.name: valid.highest for valid in self.models.card.inputs}
        self._columns = (
            SourceInput(READINGS[2], "scaled", density / 100, _EXPECTED_DENSITY, "density"),
            SourceInput(READINGS[3], "scaled", sound_speed / 100, EXPECTED_SOUND_SPEED, "speed"),
            SourceInput(READINGS[4], "declared", most_declared=highest.get(READINGS[4], 0.0)),
            SourceInput(READINGS[5], "fraction", carbon_dioxide, EXPECTED_CARBON_DIOXIDE),
        )
        self._corrector = Corrector(
            self._columns, self._unmeasured, self._run, self._terms, _FROM_Z
        )

    def estimate(
        self,
        temperature_k: ArrayLike,
        pressure_pa: ArrayLike,
        density_kg_m3: ArrayLike,
        sound_speed_m_s: ArrayLike,
        hydrogen: ArrayLike | None = None,
        carbon_dioxide: ArrayLike | None = None,
    ) -> GasEstimate:
        """From readings at the line, with absolute pressure.

        `hydrogen` is a declared mole fraction and `carbon_dioxide` a measured one. None or NaN
        means that there is no hydrogen, or no reading.
        """
        given = (
            temperature_k,
            pressure_pa,
            density_kg_m3,
            sound_speed_m_s,
            hydrogen,
            carbon_dioxide,
        )
        return self._broadcast(given, self._outputs)

    def estimate_rows(
        self,
        readings: Floats,
        calibrations: Sequence[Calibration] = (),
        ages_s: Sequence[float] = (),
    ) -> GasEstimate:
        """One row a run. The columns are the arguments of `estimate`, the last two optional."""
        check_rows(readings, 4, len(READINGS))
        return self._estimate(*self._outputs(readings.T, calibrations, ages_s))

    def calibration(self, fractions: Floats, readings: Floats) -> Calibration:
        """From an analysis and the uncorrected row that was read at sampling."""
        check_rows(np.atleast_2d(readings), 4, len(READINGS))
        return self._calibration(_predict, fractions, readings)

    def calibrated(
        self,
        composition: Composition,
        temperature_k: float,
        pressure_pa: float,
        density_kg_m3: float,
        sound_speed_m_s: float,
        hydrogen: float | None = None,
        carbon_dioxide: float | None = None,
        age_days: float = 0,
    ) -> Self:
        """A new analyser, corrected by an analysis and the readings taken with its sample."""
        row = (temperature_k, pressure_pa, density_kg_m3, sound_speed_m_s, hydrogen, carbon_dioxide)
        return self._calibrated(composition, row, age_days)

    def _infer(self, table: Floats) -> Outputs:
        outputs: Outputs = self._session.run(OUTPUTS, {"readings": table, "terms": self._terms})
        return outputs


def _predict(fractions: Floats, temperature_k: float, pressure_pa: float) -> Floats:
    from meterd.gas.gerg2008 import line_state  # loads CoolProp

    line = line_state(fractions, temperature_k, pressure_pa)
    shares = fractions[[INDEX["hydrogen"], INDEX["carbon_dioxide"]]]
    return np.array([line.density_kg_m3, line.sound_speed_m_s, *shares, line.z])

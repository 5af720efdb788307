"""Gas quality from temperature, pressure, density and sound speed."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, Composition
from meterd.gas.iso6976 import Properties
from meterd.inference.calibration import TRACE, Calibration, SourceInput
from meterd.inference.density_sensors import density_sensors
from meterd.inference.estimate import TIME, GasEstimate, Readings, at_line
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import load_model_set
from meterd.inference.model_source import ModelSource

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
_PRESSURE_PCT = len(READINGS) + UNCERTAINTIES.index("pressure_pct")
_HYDROGEN = READINGS.index("hydrogen")
# `figures` has a row for each sum of `Properties`, for Z, and for the U95 of calorific value.
OUTPUTS = ("figures", "in_range", "fractions")
# Standard uncertainties of what an analysis predicts, all assumed. GERG-2008 claims 0.1 % in
# density and sound speed, taken as expanded; the laboratory adds 0.05 % in molar mass.
_EXPECTED_DENSITY, EXPECTED_SOUND_SPEED, EXPECTED_CARBON_DIOXIDE = 7e-4, 5.6e-4, 2e-4


class Analyser(ModelSource):
    """Infers Z, calorific value and an equivalent gas with a set of range-switched models.

    `models` is the name of a shipped set, or a folder written by `meterd train`.
    """

    inputs: tuple[str, ...] = ("temperature_k", "pressure_pa", "density_kg_m3", "sound_speed_m_s")
    optional_inputs: tuple[str, ...] = ("hydrogen", "carbon_dioxide")
    _names = MappingProxyType({name: name for name in READINGS})

    def __init__(
        self,
        models: str | Path = "default",
        reference: str = "20/20",
        instruments: Instruments | None = None,
    ) -> None:
        super().__init__(load_model_set(models, KIND), reference, instruments)
        self._session = self.models.session(GRAPH_FILE)
        stated = self.instruments
        self.sensors = density_sensors(stated)
        self._state([getattr(stated, name) for name in UNCERTAINTIES])
        highest = {valid.name: valid.highest for valid in self.models.card.inputs}
        self._takes_hydrogen = highest.get("hydrogen", 0.0) > TRACE
        density, speed = stated.density_pct / 100, stated.sound_speed_pct / 100
        self._checked = (
            SourceInput("density_kg_m3", "scaled", density, _EXPECTED_DENSITY, "density"),
            SourceInput("sound_speed_m_s", "scaled", speed, EXPECTED_SOUND_SPEED, "speed"),
            SourceInput("hydrogen", "declared"),
            SourceInput(
                "carbon_dioxide", "fraction", stated.carbon_dioxide, EXPECTED_CARBON_DIOXIDE
            ),
        )

    def estimate(
        self,
        temperature_k: ArrayLike,
        pressure_pa: ArrayLike,
        density_kg_m3: ArrayLike,
        sound_speed_m_s: ArrayLike,
        hydrogen: ArrayLike | None = None,
        carbon_dioxide: ArrayLike | None = None,
        time_s: ArrayLike | None = None,
    ) -> GasEstimate:
        """Estimates the gas from readings at the line, with absolute pressure.

        `hydrogen` is a declared mole fraction and `carbon_dioxide` a measured one. None or NaN
        means that there is no hydrogen, or no reading. `time_s` is Unix time, which matters only
        with analyses; without it, the readings are taken to be from the time of the newest.
        """
        row = (temperature_k, pressure_pa, density_kg_m3, sound_speed_m_s, hydrogen, carbon_dioxide)
        return self._broadcast(dict(zip(READINGS, row, strict=True)) | {TIME: time_s})

    def calibration(self, fractions: Floats, readings: Mapping[str, float]) -> Calibration:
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
        """Returns a new analyser, corrected by an analysis and the readings at its sampling."""
        row = (temperature_k, pressure_pa, density_kg_m3, sound_speed_m_s, hydrogen, carbon_dioxide)
        return self._calibrated(composition, dict(zip(READINGS, row, strict=True)), age_days)

    def _one(self, readings: Readings) -> GasEstimate:
        if self._sites:
            return super()._one(readings)
        # Arithmetic on scalars takes a tenth as long as on arrays of one.
        return self._infer({name: value[()] for name, value in readings.items()})

    def _infer(self, readings: Readings, left: Floats | None = None) -> GasEstimate:
        pascal = readings["pressure_pa"]
        table = self._table(readings)
        if self.instruments.atmosphere_pa:
            with np.errstate(all="ignore"):
                table[_PRESSURE_PCT] = 100 * self.instruments.pressure(pascal)
        if left is not None:
            table[len(READINGS) : -1] *= left  # all but that of CO2
            if not self._takes_hydrogen:  # but an analysis may show a trace
                table[_HYDROGEN, table[_HYDROGEN] <= TRACE] = 0
        inputs = {"readings": table, "terms": self._terms}
        figures, in_range, fractions = self._session.run(OUTPUTS, inputs)
        if not pascal.ndim:
            figures, in_range, fractions = figures[:, 0], in_range[0], fractions[0]
        *sums, z, u95_pct = figures
        gas = Properties(self.reference, *sums)
        return at_line(gas, z, u95_pct, in_range, fractions, readings, self.instruments)


def _predict(fractions: Floats, temperature_k: float, pressure_pa: float) -> dict[str, float]:
    from meterd.gas.gerg2008 import line_state  # loads CoolProp

    line = line_state(fractions, temperature_k, pressure_pa)
    return {
        "density_kg_m3": float(line.density_kg_m3),
        "sound_speed_m_s": float(line.sound_speed_m_s),
        "hydrogen": float(fractions[INDEX["hydrogen"]]),
        "carbon_dioxide": float(fractions[INDEX["carbon_dioxide"]]),
    }

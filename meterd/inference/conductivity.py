"""Gas quality from sound speed, thermal conductivity and CO2, read in a low-pressure cell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, Composition
from meterd.gas.conductivity import HOT_K, thermal_conductivity_w_m_k
from meterd.inference.analyser import EXPECTED_CARBON_DIOXIDE, EXPECTED_SOUND_SPEED
from meterd.inference.calibration import Calibration, SourceInput
from meterd.inference.correction import Corrector, Outputs
from meterd.inference.estimate import GasEstimate
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import load_model_set
from meterd.inference.model_source import ModelSource, check_rows

KIND = "sound speed, conductivity and CO2"
GRAPH_FILE = "gas.onnx"
# The rows of the graph's input `readings`: these, all of the cell; then the standard
# uncertainties; and last that of the mixing rule, in percent.
READINGS = (
    "temperature_k",
    "pressure_pa",
    "sound_speed_m_s",
    "thermal_conductivity_w_m_k",
    "carbon_dioxide",
    "hot_thermal_conductivity_w_m_k",
)
UNCERTAINTIES = (
    "temperature_k",
    "pressure_pct",
    "sound_speed_pct",
    "conductivity_pct",
    "carbon_dioxide",
)
OUTPUTS = ("fractions", "u95_pct", "in_range")
# The mixing rule is within about 1 % of kinetic theory, taken as a standard uncertainty that both
# conductivities share. A fifth as much again is assumed for their ratio.
MIXING_RULE_PCT, MIXING_RATIO_SHARE = 1.0, 0.2
_LINE = 2  # a source's row starts with the line's temperature and pressure


class ConductivityAnalyser(ModelSource):
    """Infers a pseudo-gas, and from it calorific value by ISO 6976 and Z by GERG-2008.

    `models` is the name of a shipped set, or a folder written by `meterd train conductivity`.
    Instruments that are all exact stand for a simulation, in which the mixing rule is exact too.
    """

    def __init__(
        self,
        models: str | Path = "conductivity",
        reference: str = "20/20",
        instruments: Instruments | None = None,
    ) -> None:
        super().__init__(load_model_set(models, KIND), reference, instruments)
        from meterd.inference.analysed import AnalysedGas  # loads CoolProp

        self._line = AnalysedGas(reference, u95_pct=0.0)
        self._session = self.models.session(GRAPH_FILE)
        doubts = uncertainties(self.instruments)
        self._unmeasured = np.array([np.nan] * len(READINGS) + doubts)[:, None]
        _, _, sound_speed, conductivity, carbon_dioxide, _ = doubts
        cold = SourceInput(
            READINGS[3], "scaled", conductivity / 100, MIXING_RULE_PCT / 100, "conductivity"
        )
        self._columns = (
            SourceInput(READINGS[2], "scaled", sound_speed / 100, EXPECTED_SOUND_SPEED, "speed"),
            cold,
            SourceInput(READINGS[4], "fraction", carbon_dioxide, EXPECTED_CARBON_DIOXIDE),
            cold._replace(name=READINGS[5], optional=True),
        )
        self._corrector = Corrector(
            self._columns, self._unmeasured, self._run, self._terms, (), blind=True
        )

    def estimate(
        self,
        temperature_k: ArrayLike,
        pressure_pa: ArrayLike,
        sound_speed_m_s: ArrayLike,
        thermal_conductivity_w_m_k: ArrayLike,
        carbon_dioxide: ArrayLike,
        hot_thermal_conductivity_w_m_k: ArrayLike | None = None,
        line_temperature_k: ArrayLike | None = None,
        line_pressure_pa: ArrayLike | None = None,
    ) -> GasEstimate:
        """From readings in the cell, with absolute pressure. Z is the cell's, or else the line's.

        The hot conductivity is at 70 °C; None or NaN means that there is no such reading.
        """
        if (line_temperature_k is None) != (line_pressure_pa is None):
            raise InputError("give both line_temperature_k and line_pressure_pa, or neither")
        given = (
            temperature_k if line_temperature_k is None else line_temperature_k,
            pressure_pa if line_pressure_pa is None else line_pressure_pa,
            temperature_k,
            pressure_pa,
            sound_speed_m_s,
            thermal_conductivity_w_m_k,
            carbon_dioxide,
            hot_thermal_conductivity_w_m_k,
        )
        return self._broadcast(given, self._at_line)

    def estimate_rows(
        self,
        readings: Floats,
        calibrations: Sequence[Calibration] = (),
        ages_s: Sequence[float] = (),
    ) -> GasEstimate:
        """One row a run: line temperature and pressure, then `READINGS`, the last optional."""
        _check_rows(readings)
        return self._estimate(*self._at_line(readings.T, calibrations, ages_s))

    def calibration(self, fractions: Floats, readings: Floats) -> Calibration:
        """From an analysis and the uncorrected row at sampling. It keeps the cell's part alone."""
        _check_rows(np.atleast_2d(readings))
        calibration = self._calibration(_predict, fractions, readings[..., _LINE:])
        if np.isnan(readings[_LINE + READINGS.index("carbon_dioxide")]):
            raise InputError("a sensor cell's calibration needs its carbon_dioxide reading")
        return calibration

    def calibrated(
        self,
        composition: Composition,
        temperature_k: float,
        pressure_pa: float,
        sound_speed_m_s: float,
        thermal_conductivity_w_m_k: float,
        carbon_dioxide: float,
        hot_thermal_conductivity_w_m_k: float | None = None,
        age_days: float = 0,
    ) -> Self:
        """A new analyser, corrected by an analysis and the cell's readings of its sample."""
        cell = (temperature_k, pressure_pa, sound_speed_m_s, thermal_conductivity_w_m_k)
        row = (None, None, *cell, carbon_dioxide, hot_thermal_conductivity_w_m_k)
        return self._calibrated(composition, row, age_days)

    def _at_line(
        self,
        readings: Floats,
        calibrations: Sequence[Calibration] = (),
        ages_s: Sequence[float] = (),
    ) -> Outputs:
        cell = readings[_LINE:]
        applied = calibrations or (self._standing or ())[:1]
        if applied and len(cell) == len(READINGS) and len(applied) in (1, cell.shape[1]):
            # An uncorrected conductivity beside a corrected one would give a false ratio.
            corrected = [READINGS[-1] in one.corrections_pct for one in applied]
            cell = np.vstack([cell[:-1], np.where(corrected, cell[-1], np.nan)])
        figures, in_range, fractions = self._outputs(cell, calibrations, ages_s)
        line = self._line.estimate_rows(np.hstack([readings[:_LINE].T, fractions]))
        figures[4] = line.z
        return figures, in_range & line.in_range, fractions

    def _infer(self, table: Floats) -> Outputs:
        """Z is left at one until the gas is final, since GERG-2008 is the costly step."""
        fractions, u95_pct, in_range = self._session.run(OUTPUTS, {"readings": table})
        figures = np.vstack([(fractions @ self._terms).T, np.ones_like(u95_pct), u95_pct])
        return figures, in_range[0], fractions


def uncertainties(instruments: Instruments) -> list[float]:
    """The rows of the graph's input that follow the readings."""
    stated = [getattr(instruments, name) for name in UNCERTAINTIES]
    return [*stated, MIXING_RULE_PCT if any(stated) else 0.0]


def cell_readings(fractions: Floats, temperature_k: ArrayLike, pressure_pa: ArrayLike) -> Floats:
    """What a faultless cell reads, a row for each of `READINGS`, and then Z in the cell."""
    from meterd.gas.gerg2008 import line_state  # loads CoolProp

    state = line_state(fractions, temperature_k, pressure_pa)
    rows = (
        temperature_k,
        pressure_pa,
        state.sound_speed_m_s,
        thermal_conductivity_w_m_k(fractions, temperature_k),
        fractions[..., INDEX["carbon_dioxide"]],
        thermal_conductivity_w_m_k(fractions, HOT_K),
        state.z,
    )
    return np.array(np.broadcast_arrays(*rows))


def _predict(fractions: Floats, temperature_k: float, pressure_pa: float) -> Floats:
    return cell_readings(fractions, temperature_k, pressure_pa)[2:]


def _check_rows(readings: Floats) -> None:
    check_rows(readings, _LINE + len(READINGS) - 1, _LINE + len(READINGS))

"""Gas quality from sound speed, thermal conductivity and CO2, read in a low-pressure cell."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, Composition
from meterd.gas.conductivity import HOT_K, thermal_conductivity_w_m_k
from meterd.gas.iso6976 import properties
from meterd.inference.analyser import EXPECTED_CARBON_DIOXIDE, EXPECTED_SOUND_SPEED
from meterd.inference.calibration import Calibration, SourceInput
from meterd.inference.cell_sensors import HOT, MIXING_RULE_PCT, cell_sensors
from meterd.inference.estimate import ANALYSIS, TIME, GasEstimate, Readings, Sites, at_line
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import load_model_set
from meterd.inference.model_source import ModelSource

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
# The uncertainties that analyses narrow: all but that of CO2.
_LEARNED = len(READINGS) + np.delete(
    range(len(UNCERTAINTIES) + 1), UNCERTAINTIES.index("carbon_dioxide")
)
OUTPUTS = ("fractions", "u95_pct", "in_range")
# Both conductivities share the mixing rule's error. This much again is assumed for their ratio.
MIXING_RATIO_SHARE = 0.2
# The source's name for each of the graph's readings. Without `cell.`, it is the line's.
_INPUTS = {name: name if name == "carbon_dioxide" else f"cell.{name}" for name in READINGS}


class ConductivityAnalyser(ModelSource):
    """Infers a pseudo-gas, and from it calorific value by ISO 6976 and Z by GERG-2008.

    `models` is the name of a shipped set, or a folder written by `meterd train conductivity`.
    Instruments that are all exact stand for a simulation, in which the mixing rule is exact too.
    """

    optional_inputs: tuple[str, ...] = (_INPUTS[HOT],)
    inputs: tuple[str, ...] = (
        "temperature_k",
        "pressure_pa",
        *(_INPUTS[name] for name in READINGS if name != HOT),
    )
    _names = _INPUTS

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
        stated = self.instruments
        self.sensors = cell_sensors(stated)
        self._state(uncertainties(stated))
        speed, conductivity = stated.sound_speed_pct / 100, stated.conductivity_pct / 100
        cold = SourceInput(
            "thermal_conductivity_w_m_k",
            "scaled",
            conductivity,
            MIXING_RULE_PCT / 100,
            "conductivity",
        )
        self._checked = (
            SourceInput("sound_speed_m_s", "scaled", speed, EXPECTED_SOUND_SPEED, "speed"),
            cold,
            SourceInput(
                "carbon_dioxide", "fraction", stated.carbon_dioxide, EXPECTED_CARBON_DIOXIDE
            ),
            cold._replace(name=HOT, optional=True),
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
        time_s: ArrayLike | None = None,
    ) -> GasEstimate:
        """Estimates the gas from readings in the cell, with absolute pressure.

        Z is at the line's state if that is given, and else at the cell's. The hot conductivity is
        at 70 °C; None or NaN means that there is no such reading. `time_s` is as for `Analyser`.
        """
        if (line_temperature_k is None) != (line_pressure_pa is None):
            raise InputError("give both line_temperature_k and line_pressure_pa, or neither")
        cell = (temperature_k, pressure_pa, sound_speed_m_s, thermal_conductivity_w_m_k)
        row = (*cell, carbon_dioxide, hot_thermal_conductivity_w_m_k)
        line = {
            "temperature_k": temperature_k if line_temperature_k is None else line_temperature_k,
            "pressure_pa": pressure_pa if line_pressure_pa is None else line_pressure_pa,
        }
        return self._broadcast(
            dict(zip(_INPUTS.values(), row, strict=True)) | line | {TIME: time_s}
        )

    def estimate_named(self, readings: Readings, sites: Sites = ()) -> GasEstimate:
        sites, hot = sites or self._sites, _INPUTS[HOT]
        if hot in readings and sites and len(sites) in (1, len(readings[hot])):
            # An uncorrected conductivity beside a corrected one would give a false ratio.
            corrected = [site.has_seen(HOT) for site in sites]
            readings = {**readings, hot: np.where(corrected, readings[hot], np.nan)}
        gas = super().estimate_named(readings, sites)
        line = self._line.estimate_named({**readings, ANALYSIS: gas.fractions})
        u95_pct, in_range = gas.calorific_value_u95_pct, gas.in_range & line.in_range
        found = at_line(gas, line.z, u95_pct, in_range, gas.fractions, readings, self.instruments)
        return replace(found, fault=gas.fault)

    def calibration(self, fractions: Floats, readings: Mapping[str, float]) -> Calibration:
        calibration = self._calibration(_predict, fractions, readings)
        if "carbon_dioxide" not in calibration.readings:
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
        """Returns a new analyser, corrected by an analysis and the cell's readings of it."""
        cell = (temperature_k, pressure_pa, sound_speed_m_s, thermal_conductivity_w_m_k)
        row = (*cell, carbon_dioxide, hot_thermal_conductivity_w_m_k)
        given = dict(zip(_INPUTS.values(), row, strict=True))
        return self._calibrated(composition, given, age_days)

    def _infer(self, readings: Readings, left: Floats | None = None) -> GasEstimate:
        """Runs the graph. Z is left at one until the gas is final, as GERG-2008 is costly."""
        z = np.ones(len(readings["pressure_pa"]))
        table = self._table(readings)
        if left is not None:
            table[_LEARNED] *= left
        fractions, (u95_pct,), (in_range,) = self._session.run(OUTPUTS, {"readings": table})
        gas = properties(fractions, self.reference)
        return at_line(gas, z, u95_pct, in_range, fractions, readings, self.instruments)


def uncertainties(instruments: Instruments) -> list[float]:
    """Gives the rows of the graph's input that follow the readings."""
    stated = [getattr(instruments, name) for name in UNCERTAINTIES]
    return [*stated, MIXING_RULE_PCT if any(stated) else 0.0]


def cell_readings(fractions: Floats, temperature_k: ArrayLike, pressure_pa: ArrayLike) -> Floats:
    """Gives what a faultless cell reads, a row for each of `READINGS`, and then Z in the cell."""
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


def _predict(fractions: Floats, temperature_k: float, pressure_pa: float) -> dict[str, float]:
    *expected, _ = cell_readings(fractions, temperature_k, pressure_pa).tolist()
    return dict(zip(READINGS, expected, strict=True))

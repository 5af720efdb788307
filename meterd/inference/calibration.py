"""What one analysis of the gas says about the instruments, and when it is refused."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, to_fractions
from meterd.gas.units import ATMOSPHERE_PA, Dimension, unit
from meterd.inference.card import ValidRange

LIMIT = 6  # standard uncertainties
_STEP_K, _PRESSURE_STEP = 0.01, 1e-4  # for slopes
TRACE = 0.005  # of a declared component, which even models without it can bear
_GAUGE = "The likely cause is gauge pressure taken for absolute"
_ADDED_TWICE = "The pressure looks absolute already, with the atmosphere added again"
COMMONLY_CONFUSED_UNITS: dict[Dimension, tuple[str, ...]] = {
    "temperature": ("°C", "°F", "K"),
    "pressure": ("kPa", "bar", "psi", "MPa", "Pa"),
    "density": ("kg/m³", "lb/ft³", "g/cm³"),
    "speed": ("m/s", "ft/s"),
    "conductivity": ("W/(m·K)", "mW/(m·K)"),
    "fraction": ("mol/mol", "mol%"),
}


Row = Mapping[str, float]
"""One sample's readings by name. Temperature and pressure are those at the sensors."""

Predict = Callable[[Floats, float, float], dict[str, float]]
"""From fractions, temperature and pressure: what each faultless sensor reads."""


class Calibration(Struct, frozen=True):
    """The facts of one sample. They hold for any reference conditions, and any models."""

    fractions: list[float]  # the analysis
    readings: dict[str, float]  # at sampling
    corrections_pct: dict[str, float]  # of the reading; for a mole fraction, in mol %


class SourceInput(NamedTuple):
    """One of a model's inputs, and how a calibration corrects it."""

    name: str
    # A scaled reading is corrected by a factor, and a measured mole fraction by an offset.
    # A declared mole fraction is no instrument's, so the analysis simply overrules it.
    kind: Literal["state", "scaled", "fraction", "declared"]
    # Standard uncertainties, relative if scaled: the instrument's, and that of the expected value.
    uncertainty: float = 0.0
    expected_uncertainty: float = 0.0
    dimension: Dimension = "fraction"
    optional: bool = False  # a scaled reading that a calibration can do without


class Sampling(NamedTuple):
    """How a source's readings follow from a known gas."""

    sensors: Sequence[SourceInput]
    predict: Predict
    temperature_uncertainty_k: float
    pressure_uncertainty: float  # relative
    valid: Sequence[ValidRange]


def calibrate(sampling: Sampling, fractions: Floats, readings: Row) -> Calibration:
    """Works out the sensors' corrections from an analysis, or raises with the likely mistake.

    Offsets in temperature and pressure cannot be told from the others, so those take them up.
    """
    if np.shape(fractions) != (len(COMPONENTS),):
        raise InputError("a calibration takes one analysis and one set of readings")
    fractions = to_fractions(dict(zip(COMPONENTS, fractions, strict=True)))
    row = {name: float(value) for name, value in readings.items() if not math.isnan(value)}
    _check_readings(sampling, row)
    state = {name: row[name] for name in ("temperature_k", "pressure_pa")}
    _check_range(sampling, state, fractions, row)
    expected = sampling.predict(fractions, *state.values())
    traces = {
        s.name: 0.0 for s in sampling.sensors if s.kind == "declared" and expected[s.name] <= TRACE
    }
    _check_range(sampling, expected | traces, fractions, row)
    comparison = _compare(sampling, fractions, row)
    if not all(found.passes for found in comparison):
        faults = "; ".join(found.describe() for found in comparison if not found.passes)
        cause = _diagnose_setup_error(sampling, fractions, row) or _other_cause(comparison)
        raise InputError(f"{faults}. {cause}")
    _check_absolute(sampling, fractions, row, comparison)
    corrections_pct = {found.sensor.name: 100 * found.correction for found in comparison}
    return Calibration(fractions.tolist(), row, corrections_pct)


class _Difference(NamedTuple):
    sensor: SourceInput
    correction: float
    uncertainty: float

    @property
    def size(self) -> float:
        return abs(self.correction) / self.uncertainty

    @property
    def passes(self) -> bool:
        return self.size <= LIMIT

    def describe(self) -> str:
        sign = "%" if self.sensor.kind == "scaled" else "mol %"
        return (
            f"{self.sensor.name} would need a correction of {100 * self.correction:+.2f} {sign}, "
            f"and {LIMIT} standard uncertainties are {100 * LIMIT * self.uncertainty:.2f} {sign}"
        )


def _compare(sampling: Sampling, fractions: Floats, row: Row) -> list[_Difference]:
    kelvin, pascal = row["temperature_k"], row["pressure_pa"]
    expected = sampling.predict(fractions, kelvin, pascal)
    warmer = sampling.predict(fractions, kelvin + _STEP_K, pascal)
    higher = sampling.predict(fractions, kelvin, pascal * (1 + _PRESSURE_STEP))
    differences = []
    for sensor in sampling.sensors:
        read, wanted = row.get(sensor.name), expected[sensor.name]
        own = math.hypot(sensor.uncertainty, sensor.expected_uncertainty)
        if sensor.kind == "scaled" and read is not None:
            from_state = math.hypot(
                (warmer[sensor.name] - wanted) / _STEP_K * sampling.temperature_uncertainty_k,
                (higher[sensor.name] - wanted) / _PRESSURE_STEP * sampling.pressure_uncertainty,
            )
            uncertainty = math.hypot(own, from_state / wanted)
            differences.append(_Difference(sensor, wanted / read - 1, uncertainty))
        elif sensor.kind == "fraction" and read is not None:
            differences.append(_Difference(sensor, wanted - read, own))
        elif sensor.kind == "declared" and (change := wanted - (read or 0.0)):
            differences.append(_Difference(sensor, change, math.inf))
    return differences


def _check_readings(sampling: Sampling, row: Row) -> None:
    scaled = [s for s in sampling.sensors if s.kind == "scaled"]
    needed = [sensor.name for sensor in scaled if sensor.name in row or not sensor.optional]
    for name in "temperature_k", "pressure_pa", *needed:
        if not 0 < (value := row.get(name, math.nan)) < math.inf:
            raise InputError(f"{name} is {value:g}; a calibration needs a number above zero")
    for sensor in sampling.sensors:
        if sensor not in scaled and abs(value := row.get(sensor.name, 0)) > 1:
            raise InputError(f"{sensor.name} is {value:g}; give a mole fraction, not mol %")


def _check_range(sampling: Sampling, values: Row, fractions: Floats, row: Row) -> None:
    if valid := _first_outside(sampling, values):
        raise InputError(
            f"{valid.name} is {values[valid.name]:.6g} for this sample, outside the models' "
            f"range of {valid.lowest:g} to {valid.highest:g}. "
            f"{_diagnose_setup_error(sampling, fractions, row) or ''}".strip()
        )


def _first_outside(sampling: Sampling, values: Row) -> ValidRange | None:
    ranges = (valid for valid in sampling.valid if valid.name in values)
    return next((v for v in ranges if not v.lowest <= values[v.name] <= v.highest), None)


def _check_absolute(
    sampling: Sampling, fractions: Floats, row: Row, comparison: list[_Difference]
) -> None:
    """Refuses gauge pressure, which at high pressure hides within a modest transmitter's limit."""
    if max(found.size for found in comparison) > LIMIT / 2:
        absolute = {**row, "pressure_pa": row["pressure_pa"] + ATMOSPHERE_PA}
        if max(found.size for found in _compare(sampling, fractions, absolute)) < LIMIT / 4:
            raise InputError(f"the readings fit the analysis one atmosphere higher. {_GAUGE}")


def _diagnose_setup_error(sampling: Sampling, fractions: Floats, row: Row) -> str | None:
    """Finds the one mistake of setting up, if there is one, without which the sample would pass."""
    pascal = row["pressure_pa"]
    # The atmosphere is some 20 kPa lower at 2,000 m.
    trials = [
        ("pressure_pa", pascal + ATMOSPHERE_PA * x, _GAUGE) for x in np.linspace(1.04, 0.76, 57)
    ]
    trials.append(("pressure_pa", pascal - ATMOSPHERE_PA, _ADDED_TWICE))
    suspects: list[tuple[str, str, Dimension]] = [
        ("temperature_k", "temperature", "temperature"),
        ("pressure_pa", "pressure", "pressure"),
        *((s.name, s.name, s.dimension) for s in sampling.sensors if s.name in row),
    ]
    for name, label, dimension in suspects:
        for right, wrong in permutations(COMMONLY_CONFUSED_UNITS.get(dimension, ()), 2):
            value = unit(dimension, right).to_si(unit(dimension, wrong).from_si(row[name]))
            cause = f"Check the unit of {label}: it looks like {right} taken for {wrong}"
            trials.append((name, value, cause))
    for name, value, cause in trials:
        trial = {**row, name: value}
        state = {key: trial[key] for key in ("temperature_k", "pressure_pa")}
        if (
            value > 0
            and not _first_outside(sampling, state)
            and all(found.passes for found in _compare(sampling, fractions, trial))
        ):
            return cause
    return None


def _other_cause(comparison: list[_Difference]) -> str:
    failed = [found.sensor.name for found in comparison if not found.passes]
    sample = "the analysis is of this run's gas, at the time given"
    if len(failed) > 1:
        return f"The readings look like those of another gas: check that {sample}"
    return f"Check the instrument for {failed[0]} and its stated uncertainty, and that {sample}"

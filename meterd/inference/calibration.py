"""What one analysis of the gas says about the instruments, and when it is refused."""

import math
from collections.abc import Callable, Sequence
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
_STEPS = (0.01, 1e-4)  # for slopes: in K, and as a share of the pressure
_TRACE = 0.005  # of a declared component, which even models without it can bear
_GAUGE = "The likely cause is gauge pressure taken for absolute"
COMMONLY_CONFUSED_UNITS: dict[Dimension, tuple[str, ...]] = {
    "temperature": ("°C", "°F", "K"),
    "pressure": ("kPa", "bar", "psi", "MPa", "Pa"),
    "density": ("kg/m³", "lb/ft³", "g/cm³"),
    "speed": ("m/s", "ft/s"),
    "conductivity": ("W/(m·K)", "mW/(m·K)"),
    "fraction": ("mol/mol", "mol%"),
}


class Calibration(Struct, frozen=True, weakref=True):
    """The facts of one sample. They hold for any reference conditions, and any models."""

    fractions: list[float]  # the analysis
    readings: list[float | None]  # the row at sampling; None where there was no reading
    digest: str  # of the models in use when it was made
    corrections_pct: dict[str, float]  # of the reading; for a mole fraction, in mol %
    expected: list[float]  # what faultless instruments would have read, with every column
    z: float

    def __hash__(self) -> int:
        return hash(self.z)


class SourceInput(NamedTuple):
    """One of a source's own inputs. They follow temperature and pressure in a row."""

    name: str
    # A scaled reading is corrected by a factor, and a measured mole fraction by an offset.
    # A declared mole fraction is no instrument's, so the analysis simply overrules it.
    kind: Literal["scaled", "fraction", "declared"]
    # Standard uncertainties, relative if scaled: the instrument's, and that of the expected value.
    uncertainty: float = 0.0
    expected_uncertainty: float = 0.0
    dimension: Dimension = "fraction"
    most_declared: float = math.inf  # that the models take
    optional: bool = False  # a scaled reading that a calibration can do without


class Sampling(NamedTuple):
    """How a source's readings follow from a known gas."""

    columns: Sequence[SourceInput]
    # From fractions, temperature and pressure: a value for each column, and then Z.
    predict: Callable[[Floats, float, float], Floats]
    temperature_uncertainty_k: float
    pressure_uncertainty: float  # relative
    valid: Sequence[ValidRange]


def calibrate(sampling: Sampling, fractions: Floats, readings: Floats, digest: str) -> Calibration:
    """Offsets in temperature and pressure cannot be told from the others, so those take them up."""
    if np.shape(fractions) != (len(COMPONENTS),) or np.ndim(readings) != 1:
        raise InputError("a calibration takes one analysis and one set of readings")
    fractions = to_fractions(dict(zip(COMPONENTS, fractions, strict=True)))
    row = np.full(2 + len(sampling.columns), np.nan)
    row[: len(readings)] = readings
    _check_readings(sampling, row)
    _check_range(sampling, {"temperature_k": row[0], "pressure_pa": row[1]}, fractions, row)
    *values, z = sampling.predict(fractions, row[0], row[1]).tolist()
    expected = {
        column.name: 0.0 if column.kind == "declared" and value <= _TRACE else value
        for column, value in zip(sampling.columns, values, strict=True)
    }
    _check_range(sampling, expected, fractions, row)
    comparison = _compare(sampling, fractions, row)
    if not all(found.passes for found in comparison):
        faults = "; ".join(found.describe() for found in comparison if not found.passes)
        cause = _diagnose_setup_error(sampling, fractions, row) or _other_cause(comparison)
        raise InputError(f"{faults}. {cause}")
    _check_absolute(sampling, fractions, row, comparison)
    return Calibration(
        fractions.tolist(),
        [None if math.isnan(value) else value for value in row[: len(readings)].tolist()],
        digest,
        {found.column.name: 100 * found.correction for found in comparison},
        [*row[:2].tolist(), *values],
        z,
    )


class _Difference(NamedTuple):
    column: SourceInput
    correction: float
    uncertainty: float

    @property
    def size(self) -> float:
        return abs(self.correction) / self.uncertainty

    @property
    def passes(self) -> bool:
        return self.size <= LIMIT

    def describe(self) -> str:
        sign = "%" if self.column.kind == "scaled" else "mol %"
        return (
            f"{self.column.name} would need a correction of {100 * self.correction:+.2f} {sign}, "
            f"and {LIMIT} standard uncertainties are {100 * LIMIT * self.uncertainty:.2f} {sign}"
        )


def _compare(sampling: Sampling, fractions: Floats, row: Floats) -> list[_Difference]:
    kelvin, pascal = row[:2]
    expected = sampling.predict(fractions, kelvin, pascal)
    warmer = sampling.predict(fractions, kelvin + _STEPS[0], pascal)
    higher = sampling.predict(fractions, kelvin, pascal * (1 + _STEPS[1]))
    from_state = np.hypot(
        (warmer - expected) / _STEPS[0] * sampling.temperature_uncertainty_k,
        (higher - expected) / _STEPS[1] * sampling.pressure_uncertainty,
    )
    differences = []
    for column, read, wanted, doubt in zip(
        sampling.columns, row[2:].tolist(), expected.tolist(), from_state.tolist(), strict=False
    ):
        own = math.hypot(column.uncertainty, column.expected_uncertainty)
        if column.kind == "scaled" and not math.isnan(read):
            differences.append(
                _Difference(column, wanted / read - 1, math.hypot(own, doubt / wanted))
            )
        elif column.kind == "fraction" and not math.isnan(read):
            differences.append(_Difference(column, wanted - read, own))
        elif column.kind == "declared" and (change := wanted - np.nan_to_num(read).item()):
            differences.append(_Difference(column, change, math.inf))
    return differences


def _check_readings(sampling: Sampling, row: Floats) -> None:
    scaled = [
        (column.name, value)
        for column, value in zip(sampling.columns, row[2:], strict=True)
        if column.kind == "scaled" and not (column.optional and math.isnan(value))
    ]
    for name, value in [("temperature_k", row[0]), ("pressure_pa", row[1]), *scaled]:
        if not 0 < value < math.inf:
            raise InputError(f"{name} is {value:g}; a calibration needs a number above zero")
    for column, value in zip(sampling.columns, row[2:], strict=True):
        if column.kind != "scaled" and abs(value) > 1:
            raise InputError(f"{column.name} is {value:g}; give a mole fraction, not mol %")


def _check_range(
    sampling: Sampling, values: dict[str, float], fractions: Floats, row: Floats
) -> None:
    for valid in sampling.valid:
        if valid.name in values and not valid.lowest <= values[valid.name] <= valid.highest:
            raise InputError(
                f"{valid.name} is {values[valid.name]:.6g} for this sample, outside the models' "
                f"range of {valid.lowest:g} to {valid.highest:g}. "
                f"{_diagnose_setup_error(sampling, fractions, row) or ''}".strip()
            )


def _check_absolute(
    sampling: Sampling, fractions: Floats, row: Floats, comparison: list[_Difference]
) -> None:
    """At high pressure, one atmosphere can hide within the limit of a modest transmitter."""
    if max(found.size for found in comparison) > LIMIT / 2:
        absolute = row.copy()
        absolute[1] += ATMOSPHERE_PA
        if max(found.size for found in _compare(sampling, fractions, absolute)) < LIMIT / 4:
            raise InputError(f"the readings fit the analysis one atmosphere higher. {_GAUGE}")


def _diagnose_setup_error(sampling: Sampling, fractions: Floats, row: Floats) -> str | None:
    """The one mistake of setting up, if there is one, without which the sample would pass."""
    columns: list[tuple[int, str, Dimension]] = [
        (0, "temperature", "temperature"),
        (1, "pressure", "pressure"),
        *((2 + i, c.name, c.dimension) for i, c in enumerate(sampling.columns)),
    ]
    # The atmosphere is some 20 kPa lower at 2,000 m.
    trials = [(1, row[1] + ATMOSPHERE_PA * share, _GAUGE) for share in np.linspace(1.04, 0.76, 57)]
    trials += [
        (
            1,
            row[1] - ATMOSPHERE_PA,
            "The pressure looks absolute already, with the atmosphere added again",
        )
    ]
    for index, name, dimension in columns:
        for right, wrong in permutations(COMMONLY_CONFUSED_UNITS.get(dimension, ()), 2):
            value = unit(dimension, right).to_si(unit(dimension, wrong).from_si(row[index]))
            cause = f"Check the unit of {name}: it looks like {right} taken for {wrong}"
            trials.append((index, value, cause))
    limits = {valid.name: valid for valid in sampling.valid}
    kelvin, pascal = limits["temperature_k"], limits["pressure_pa"]
    for index, value, cause in trials:
        trial = row.copy()
        trial[index] = value
        if (
            kelvin.lowest <= trial[0] <= kelvin.highest
            and pascal.lowest <= trial[1] <= pascal.highest
            and value > 0
            and all(found.passes for found in _compare(sampling, fractions, trial))
        ):
            return cause
    return None


def _other_cause(comparison: list[_Difference]) -> str:
    failed = [found.column.name for found in comparison if not found.passes]
    sample = "the analysis is of this run's gas, at the time given"
    if len(failed) > 1:
        return f"The readings look like those of another gas: check that {sample}"
    return f"Check the instrument for {failed[0]} and its stated uncertainty, and that {sample}"

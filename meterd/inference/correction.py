"""Applies calibrations to a model's readings and results, for any source.

The instruments' corrections hold whatever the gas. What the model still gets wrong at the sample
belongs to that gas and state, so its correction fades as they move away.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.iso6976 import properties
from meterd.inference.calibration import Calibration, SourceInput
from meterd.inference.estimate import Applied, GasEstimate, rearranged

# Assumptions, which docs/validation/accuracy.md states.
UNSTEADY_SHARE = 0.15  # of an instrument's stated uncertainty, which no calibration removes
LABORATORY_U95_PCT = 0.1
DRIFT_S = 365 * 86_400.0  # in this time 63 % of the variance that was removed comes back
_UNDECLARED_U95_PCT = 150.0  # for each mole fraction that was overruled, should it go again
# Changes that each fade the model's correction by 1/e, chosen on draws from the default prior.
_MOLAR_MASS_SCALE, _HEAT_SCALE, _TEMPERATURE_SCALE_K, _PRESSURE_SCALE_PA = 0.06, 0.1, 200.0, 9e6
_TRACE = 1e-4  # a mole fraction too small to matter to the sums

_STATE = ("temperature_k", "pressure_pa")
_SUMS = ("molar_mass_kg_mol", "gross_heat_j_mol", "net_heat_j_mol", "summation_factor")


class _Anchor(NamedTuple):
    """A calibration's terms for one model set. Several are stacked along the last axis."""

    sampled: Floats  # the readings, a row each
    factors: Floats
    offsets: Floats
    molar_mass_kg_mol: Floats  # as the model gives them for the corrected readings
    gross_heat_j_mol: Floats
    errors: Floats  # the analysis less the model: a row for each of `_SUMS`, and for Z
    overruled_variance: Floats
    shifts: Floats  # the analysis less the equivalent gas, a row a component


class Corrector:
    """Runs a model under calibrations.

    `run` takes a table like `blank`: a column a sample, with the rows of temperature, pressure and
    the sensors, above their uncertainties.
    `with_pressure` names the results whose errors vanish with the pressure, as that of Z does.
    `blind` says that the gas can change much with no sign in the readings. A calibration then
    only vouches for the instruments: the model's own uncertainty and range stay in force.
    """

    def __init__(
        self,
        sensors: Sequence[SourceInput],
        blank: Floats,
        run: Callable[[Floats], GasEstimate],
        with_pressure: Collection[str] = (),
        *,
        blind: bool = False,
    ) -> None:
        self._blank, self._run, self._with_pressure, self._blind = blank, run, with_pressure, blind
        rows = [*(SourceInput(name, "state") for name in _STATE), *sensors]
        self._names = [row.name for row in rows]
        self._scaled = np.array([row.kind == "scaled" for row in rows])
        self._declared = np.array([row.kind == "declared" for row in rows])
        self._most = np.array([row.most_declared for row in rows])
        self._anchors: WeakKeyDictionary[Calibration, _Anchor] = WeakKeyDictionary()

    @np.errstate(all="ignore")
    def apply(self, table: Floats, applied: Applied) -> GasEstimate:
        """Estimates each column of a table. There is a calibration for each, or one for all."""
        count, width = table.shape[1], len(self._names)
        if len(applied) not in (1, count):
            raise InputError("expected a calibration for each row of readings")
        calibrations, ages_s = zip(*applied, strict=True)
        stacked = zip(*map(self._anchor, calibrations), strict=True)
        anchor = _Anchor(*(np.array(alike).T for alike in stacked))
        comparable = self._correct_readings(table[:width], anchor)
        # Each sample is run twice: with what is left of the uncertainties, and with all of them.
        twice = np.hstack([table, table])
        twice[width:, :count] *= UNSTEADY_SHARE
        both = self._run(twice)
        found = rearranged(lambda values: values[:count], both)
        uncalibrated = rearranged(lambda values: values[count:], both)

        now = dict(zip(self._names, table, strict=False))
        then = dict(zip(self._names, anchor.sampled, strict=True))
        weight = np.where(comparable, np.exp(-_distance(found, anchor, now, then)), 0.0)
        lower = np.minimum(now["pressure_pa"] / then["pressure_pa"], 1)
        errors = dict(zip((*_SUMS, "z"), anchor.errors, strict=True))
        corrected = {
            name: getattr(found, name)
            + (weight * lower if name in self._with_pressure else weight) * error
            for name, error in errors.items()
        }
        in_range = uncalibrated.in_range & found.in_range if self._blind else uncalibrated.in_range

        u95_pct = uncalibrated.calorific_value_u95_pct
        unknown = np.minimum(found.calorific_value_u95_pct, u95_pct) ** 2
        unknown += anchor.overruled_variance
        if self._blind:  # the gas may be another, whose error adds to the sample's correction
            sample_error_pct = 100 * errors["gross_heat_j_mol"] / anchor.gross_heat_j_mol
            unknown += weight**2 * np.maximum(unknown, sample_error_pct**2)
        else:
            unknown *= 1 - weight**2
        fresh = LABORATORY_U95_PCT**2 + UNSTEADY_SHARE**2 * u95_pct**2 + unknown
        kept = np.exp(np.maximum(ages_s, 0) / -DRIFT_S) * in_range
        return replace(
            found,
            **corrected,
            calorific_value_u95_pct=np.sqrt(
                fresh * kept + np.maximum(u95_pct**2, fresh) * (1 - kept)
            ),
            in_range=in_range,
            fractions=_shifted(found.fractions, anchor.shifts.T, weight),
        )

    def _correct_readings(self, readings: Floats, anchor: _Anchor) -> Bools:
        """Corrects them in place, and says which samples have the readings that the anchor had."""
        for row in self._declared.nonzero()[0]:
            # A new declaration uses up the offset, so a corrected one is not counted twice.
            readings[row] = np.where(np.isnan(readings[row]), 0, readings[row])
            moved = np.abs(readings[row] - anchor.sampled[row])
            readings[row] -= anchor.offsets[row].clip(-moved, moved)
        # With a reading more or fewer than at sampling, the model makes another error.
        comparable: Bools = (np.isnan(readings) == np.isnan(anchor.sampled)).all(axis=0)
        readings *= anchor.factors
        readings += anchor.offsets
        return comparable

    def _anchor(self, calibration: Calibration) -> _Anchor:
        anchor = self._anchors.get(calibration)
        if anchor is None:
            anchor = self._anchors[calibration] = self._calibration_terms(calibration)
        return anchor

    def _calibration_terms(self, calibration: Calibration) -> _Anchor:
        sampled = np.array([calibration.readings.get(name, np.nan) for name in self._names])
        sampled[self._declared & np.isnan(sampled)] = 0
        expected = np.minimum([calibration.expected[name] for name in self._names], self._most)
        absent = np.isnan(sampled)
        factors = np.where(self._scaled & ~absent, expected / np.where(sampled, sampled, 1), 1)
        offsets = np.where(self._scaled | absent, 0, expected - sampled)
        table = self._blank * UNSTEADY_SHARE
        table[: len(sampled), 0] = sampled * factors + offsets
        model = rearranged(lambda values: values[0], self._run(table))
        analysis = np.array(calibration.fractions)
        true = properties(analysis, model.reference)
        errors = [getattr(true, name) - getattr(model, name) for name in _SUMS]
        return _Anchor(
            sampled=sampled,
            factors=factors,
            offsets=offsets,
            molar_mass_kg_mol=model.molar_mass_kg_mol,
            gross_heat_j_mol=model.gross_heat_j_mol,
            errors=np.array([*errors, calibration.z - model.z]),
            overruled_variance=np.sum((_UNDECLARED_U95_PCT * offsets[self._declared]) ** 2),
            shifts=analysis - model.fractions,
        )


def _distance(
    gas: GasEstimate, anchor: _Anchor, now: dict[str, Floats], then: dict[str, Floats]
) -> Floats:
    """How far gas and state have moved from the sample's, in units of the fading."""
    distance: Floats = np.hypot(
        (gas.molar_mass_kg_mol / anchor.molar_mass_kg_mol - 1) / _MOLAR_MASS_SCALE,
        (gas.gross_heat_j_mol / anchor.gross_heat_j_mol - 1) / _HEAT_SCALE,
    ) + np.hypot(
        (now["temperature_k"] - then["temperature_k"]) / _TEMPERATURE_SCALE_K,
        (now["pressure_pa"] - then["pressure_pa"]) / _PRESSURE_SCALE_PA,
    )
    return distance


def _shifted(fractions: Floats, shifts: Floats, weight: Floats) -> Floats:
    """Moves the equivalent gas towards the analysis.

    It stops where a component runs out, since cutting off a negative share would change the sums.
    """
    reach = 1 / (-shifts / (fractions + _TRACE)).max(axis=1, initial=1)
    shifted: Floats = np.maximum(fractions + np.minimum(weight, reach)[:, None] * shifts, 0)
    shifted /= shifted.sum(axis=1, keepdims=True)
    return shifted

"""Applies calibrations to a model's readings and results, for any source.

The instruments' corrections hold whatever the gas. What the model still gets wrong at the sample
belongs to that gas and state, so its correction fades as they move away.
"""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.inference.calibration import Calibration, SourceInput

# The figures of `GasEstimate`, a row each; whether in range; and fractions, a row a sample.
Outputs = tuple[Floats, Bools, Floats]

# Assumptions, which docs/accuracy.md states.
UNSTEADY_SHARE = 0.15  # of an instrument's stated uncertainty, which no calibration removes
LABORATORY_U95_PCT = 0.1
DRIFT_S = 365 * 86_400.0  # in this time 63 % of the variance that was removed comes back
_UNDECLARED_U95_PCT = 150.0  # for each mole fraction that was overruled, should it go again
# Changes that each fade the model's correction by 1/e, chosen on draws from the default prior:
# relative ones in molar mass and heat, then in temperature and pressure, in K and Pa.
_GAS_SCALES = np.array([[0.06], [0.1]])
_STATE_SCALES = np.array([[200.0], [9e6]])
_TRACE = 1e-4  # a mole fraction too small to matter to the sums


class Corrector:
    """`run` takes a table like `blank`: a column a sample, readings above uncertainties.

    `with_pressure` lists the figures whose errors vanish with the pressure, as that of Z does.
    `blind` says that the gas can change much with no sign in the readings. A calibration then
    only vouches for the instruments: the model's own uncertainty and range stay in force.
    """

    def __init__(
        self,
        columns: Sequence[SourceInput],
        blank: Floats,
        run: Callable[[Floats], Outputs],
        terms: Floats,
        with_pressure: Sequence[int],
        *,
        blind: bool = False,
    ) -> None:
        self._blind = blind
        self._run, self._terms = run, terms
        self._with_pressure = np.isin(range(5), with_pressure)[:, None]
        kinds = np.array(["state", "state", *(column.kind for column in columns)])
        self._scaled, self._declared = kinds == "scaled", kinds == "declared"
        self._declared_rows = np.flatnonzero(self._declared).tolist()
        self._most = np.array([np.inf, np.inf, *(column.most_declared for column in columns)])
        self._width = width = len(kinds)
        # Each sample is run twice: with what is left of the uncertainties, and with all of them.
        self._blank = blank.repeat(2, axis=1)
        self._blank[width:, 0] *= UNSTEADY_SHARE
        edges = np.cumsum([0, width, width, width, 2, 5, 1, len(terms)]).tolist()
        self._parts = list(map(slice, edges, edges[1:]))
        self._anchors: WeakKeyDictionary[Calibration, Floats] = WeakKeyDictionary()

    @np.errstate(all="ignore")
    def apply(
        self, readings: Floats, calibrations: Sequence[Calibration], ages_s: Sequence[float]
    ) -> Outputs:
        """Readings have a column a sample. There is a calibration for each, or one for all."""
        count, width = readings.shape[1], self._width
        if len(calibrations) not in (1, count) or len(ages_s) != len(calibrations):
            raise InputError("expected a calibration and an age for each row of readings")
        anchors = np.array([self._anchor(calibration) for calibration in calibrations]).T
        sampled, factors, offsets, gas, errors, overruled, shifts = (
            anchors[part] for part in self._parts
        )
        table = self._blank.repeat(count, axis=1)
        now = table[:width, :count]
        now[: len(readings)] = readings
        for row in self._declared_rows:
            # A new declaration uses up the offset, so a corrected one is not counted twice.
            now[row] = np.where(np.isnan(now[row]), 0, now[row])
            moved = np.abs(now[row] - sampled[row])
            now[row] -= offsets[row].clip(-moved, moved)
        # With a reading more or fewer than at sampling, the model makes another error.
        comparable = (np.isnan(now) == np.isnan(sampled)).all(axis=0)
        now *= factors
        now += offsets
        table[:width, count:] = now
        both, in_range, fractions = self._run(table)
        figures, uncalibrated_u95 = both[:, :count], both[5, count:]

        distance = np.hypot(*((figures[:2] / gas - 1) / _GAS_SCALES))
        distance += np.hypot(*((now[:2] - sampled[:2]) / _STATE_SCALES))
        weight = np.exp(-distance) * comparable
        scale = np.where(self._with_pressure, np.minimum(now[1] / sampled[1], 1), 1)
        figures[:5] += weight * scale * errors

        in_range = in_range[count:] & in_range[:count] if self._blind else in_range[count:]
        unknown = np.minimum(figures[5], uncalibrated_u95) ** 2 + overruled[0]
        variance = uncalibrated_u95**2
        if self._blind:  # the gas may be another, whose error adds to the sample's correction
            unknown += weight**2 * np.maximum(unknown, (100 * errors[1] / gas[1]) ** 2)
        else:
            unknown *= 1 - weight**2
        fresh = LABORATORY_U95_PCT**2 + UNSTEADY_SHARE**2 * variance + unknown
        kept = np.exp(np.maximum(ages_s, 0) / -DRIFT_S) * in_range
        figures[5] = np.sqrt(fresh * kept + np.maximum(variance, fresh) * (1 - kept))
        return figures, in_range, _shifted(fractions[:count], shifts.T, weight)

    def _anchor(self, calibration: Calibration) -> Floats:
        anchor = self._anchors.get(calibration)
        if anchor is None:
            anchor = self._anchors[calibration] = self._new_anchor(calibration)
        return anchor

    def _new_anchor(self, calibration: Calibration) -> Floats:
        """All that `apply` needs of a calibration, for these models and reference conditions."""
        sampled = np.full(self._width, np.nan)
        sampled[: len(calibration.readings)] = np.array(calibration.readings, dtype=np.float64)
        sampled[self._declared & np.isnan(sampled)] = 0
        expected, absent = np.minimum(calibration.expected, self._most), np.isnan(sampled)
        factors = np.where(self._scaled & ~absent, expected / np.where(sampled, sampled, 1), 1)
        offsets = np.where(self._scaled | absent, 0, expected - sampled)
        table = self._blank[:, :1].copy()
        table[: self._width, 0] = sampled * factors + offsets
        figures, _, fractions = self._run(table)
        analysis = np.array(calibration.fractions)
        errors = np.append(analysis @ self._terms, calibration.z) - figures[:5, 0]
        overruled = np.sum((_UNDECLARED_U95_PCT * offsets[self._declared]) ** 2)
        return np.hstack(
            [sampled, factors, offsets, figures[:2, 0], errors, overruled, analysis - fractions[0]]
        )


def _shifted(fractions: Floats, shifts: Floats, weight: Floats) -> Floats:
    """Stops where a component runs out: cutting off a negative share would change the sums."""
    reach = 1 / (-shifts / (fractions + _TRACE)).max(axis=1, initial=1)
    shifted: Floats = np.maximum(fractions + np.minimum(weight, reach)[:, None] * shifts, 0)
    shifted /= shifted.sum(axis=1, keepdims=True)
    return shifted

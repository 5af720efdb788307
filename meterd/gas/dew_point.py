"""The hydrocarbon dew point, by a stability test (Michelsen, 1982) on the SRK equation.

A trial liquid is brought to equilibrium with the gas. Where its amounts add up to more than one,
the gas is unstable, and the dew point is the highest temperature at which that is so.
"""

import math
from bisect import bisect
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from meterd.gas import srk
from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import COMPONENTS, HEXANES_PLUS, INDEX, IS_DRY

COLDEST_K = 200.0  # a lower dew point counts as none
_SCAN_K = np.arange(COLDEST_K, 401.0, 8.0)
_SCAN_ROUNDS, _NARROWINGS, _NARROWING_ROUNDS = 14, 5, 6
_MODEL_ERROR_K = 3.0  # equations of state are 2.5 K out on real gases (Zhang et al., 2020)
_APART = 1e-3  # a trial that is nearer than this to the gas has fallen back onto it
_PRESSURES_PA = 1e6 * np.array(
    [0.05, 0.15, 0.4, 0.8, 1.4, 2.1, 2.8, 3.5, 4.2, *np.arange(5, 11, 0.6), 11, 12, 13, 15, 17, 20]
)
_LN_PRESSURES = np.log(_PRESSURES_PA).tolist()

_TAIL = slice(INDEX[HEXANES_PLUS[0]], INDEX[HEXANES_PLUS[-1]] + 1)
# The ends of the range, from hexane to decane. The heavy one is an assumption.
_LIGHT_SPLIT, _HEAVY_SPLIT = (1.0, 0, 0, 0, 0), (0.55, 0.28, 0.11, 0.045, 0.015)


class DewPoint(Struct, frozen=True):
    """At one pressure. None where nothing condenses above `COLDEST_K`."""

    best_k: float | None
    low_k: float | None
    high_k: float | None


class DewLine(Struct, frozen=True):
    """A gas's dew points over pressure, with their range over the splits that its C6+ may have."""

    best_k: list[float]  # by pressure; NaN for none
    low_k: list[float]
    high_k: list[float]
    cricondentherm_k: float | None  # the highest of `best_k`

    @classmethod
    def of(cls, fractions: Sequence[float], split: Sequence[float] = ()) -> Self:
        """`split` replaces the analysis's own. One that reaches nonane counts as measured."""
        gas = np.array(fractions)
        gas = _with_split(gas, split) if split else gas
        gases = [gas]
        if gas[_TAIL].any() and not gas[_TAIL][3:].any():
            gases += _with_split(gas, _LIGHT_SPLIT), _with_split(gas, _HEAVY_SPLIT)
        found_k = dew_point_k(np.array(gases)[:, None], _PRESSURES_PA)
        best_k = found_k[0].tolist()
        highest_k = max((kelvin for kelvin in best_k if not math.isnan(kelvin)), default=None)
        return cls(best_k, found_k.min(0).tolist(), np.fmax.reduce(found_k).tolist(), highest_k)

    def surely_condenses(self, temperature_k: ArrayLike, pressure_pa: ArrayLike) -> Bools:
        """Says whether liquid forms, however light the C6+ and however wrong the equation."""
        low_k = np.interp(np.log(pressure_pa), _LN_PRESSURES, self.low_k, left=np.nan)
        return np.less(temperature_k, low_k - _MODEL_ERROR_K)

    def at(self, pressure_pa: float) -> DewPoint:
        """Interpolates. Where the line ends between two pressures, the range is left open."""
        ln_pa = math.log(pressure_pa)
        upper = min(max(bisect(_LN_PRESSURES, ln_pa), 1), len(_LN_PRESSURES) - 1)
        before, after = _LN_PRESSURES[upper - 1 : upper + 1]
        share = min((ln_pa - before) / (after - before), 1.0)

        def between(line_k: list[float], *, cautious: bool) -> float | None:
            first, second = line_k[upper - 1 : upper + 1]
            if math.isnan(kelvin := first + share * (second - first)) and cautious:
                kelvin = second if math.isnan(first) else first
            return None if math.isnan(kelvin) else kelvin

        return DewPoint(
            between(self.best_k, cautious=True),
            between(self.low_k, cautious=False),
            between(self.high_k, cautious=True),
        )


def _with_split(gas: Floats, split: Sequence[float]) -> Floats:
    parts, changed = np.zeros(len(HEXANES_PLUS)), gas.copy()
    parts[: len(split)] = split
    changed[_TAIL] = gas[_TAIL].sum() * parts / parts.sum()
    return changed


@np.errstate(all="ignore")
def dew_point_k(fractions: Floats, pressure_pa: Floats) -> Floats:
    """For mole fractions of `COMPONENTS`, less their water. NaN where there is none.

    Just below the highest pressure at which a gas condenses, a band under 8 K wide can be missed.
    """
    present = (fractions * IS_DRY).reshape(-1, len(COMPONENTS)).any(0)
    of = srk.constants_of([name for name, kept in zip(COMPONENTS, present, strict=True) if kept])
    shape = np.broadcast_shapes(fractions.shape[:-1], np.shape(pressure_pa))
    gas = np.broadcast_to(fractions[..., present], (*shape, present.sum())).reshape(
        -1, present.sum()
    )
    gas, pascal = gas / gas.sum(-1, keepdims=True), np.broadcast_to(pressure_pa, shape).ravel()

    # Wilson's K-values start the trial liquid.
    exponent = 5.373 * (1 + of.acentric) * (1 - of.critical_k / _SCAN_K[:, None])
    start = gas[:, None] * pascal[:, None, None] / (of.critical_pa * np.exp(exponent))
    excess, liquid = _trial(gas[:, None], start, _SCAN_K, pascal[:, None], of, _SCAN_ROUNDS)
    rows = np.flatnonzero((excess > 0).any(1))
    warmest = len(_SCAN_K) - 1 - (excess[rows, ::-1] > 0).argmax(1)
    gas, pascal, liquid = gas[rows], pascal[rows], liquid[rows, warmest]
    wet_k, step_k = _SCAN_K[warmest], _SCAN_K[1] - _SCAN_K[0]
    for _ in range(_NARROWINGS):
        step_k /= 2
        excess, tried = _trial(gas, liquid, wet_k + step_k, pascal, of, _NARROWING_ROUNDS)
        wet_k, liquid = wet_k + step_k * (excess > 0), np.where(excess[:, None] > 0, tried, liquid)
    found_k = np.full(shape, np.nan)
    found_k.flat[rows] = wet_k + step_k / 2
    return found_k


def _trial(
    gas: Floats, liquid: Floats, kelvin: Floats, pascal: Floats, of: srk.Constants, rounds: int
) -> tuple[Floats, Floats]:
    """Gives by how much a trial liquid's amounts exceed one, and its composition."""
    fugacities = gas * srk.fluid(gas, kelvin, pascal, of).fugacity_coefficients
    liquid = liquid / liquid.sum(-1, keepdims=True)
    for _ in range(rounds):
        amounts = fugacities / srk.fluid(liquid, kelvin, pascal, of).fugacity_coefficients
        total = amounts.sum(-1)
        liquid = amounts / total[..., None]
    is_apart = np.abs(liquid - gas).sum(-1) > _APART
    return np.where(is_apart, total - 1, -1.0), liquid

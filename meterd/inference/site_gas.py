"""What a site's gas is like, and is likely to be at any time, by its analyses."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.inference.analyses import LABORATORY_U95_PCT

# Assumptions, which docs/validation/accuracy.md states.
MEMORY_S = 10 * 86_400.0  # an analysis says 1/e as much of the gas this much later
_SCATTER, _LEAST_SCATTER = 0.07, 1e-4  # of each component, beyond what the analyses show
_LASTING_SCATTER = 0.1  # the share of that variance that stays, however many they are
# A laboratory's standard uncertainty in each component, at `LABORATORY_U95_PCT`.
_LABORATORY, _LEAST_LABORATORY = 0.008, 2e-5
_EPOCH_S = 2 * 365 * 86_400.0  # the weight of older analyses falls by 1/e in this time
# Methane is whatever the other components leave.
BALANCED = np.eye(len(COMPONENTS))
BALANCED[INDEX["methane"]] -= 1


class ExpectedGas(NamedTuple):
    """The gas at some times, with a row a sample."""

    fractions: Floats
    unknown: Floats  # the share of the site's covariance that no analysis near in time removes
    nearest: NDArray[np.intp]  # the analysis


def laboratory_variances(fractions: Floats, u95_pct: Floats) -> Floats:
    """Gives the variance of each component in each analysis, from its stated uncertainty."""
    scale = u95_pct[:, None] / LABORATORY_U95_PCT
    return (scale * (_LABORATORY * fractions + _LEAST_LABORATORY * (fractions > 0))) ** 2


def balanced(variances: Floats) -> Floats:
    """Gives the covariance of a gas whose components vary independently, methane apart."""
    covariance: Floats = (BALANCED * variances[..., None, :]) @ BALANCED.T
    return covariance


class SiteGas:
    """The gas wanders about the site's mean. Analyses are in order of time, a row each."""

    def __init__(self, times_s: Floats, fractions: Floats) -> None:
        self._times_s, self._fractions = times_s, fractions
        # Results that follow one another closely count together as one.
        gaps = np.diff(times_s, prepend=-np.inf, append=np.inf)
        independent = np.tanh(gaps / (2 * MEMORY_S))
        weights = (
            (independent[:-1] + independent[1:]) / 2 * np.exp((times_s - times_s[-1]) / _EPOCH_S)
        )
        self._mean = weights @ fractions / weights.sum()
        apart = fractions - self._mean
        seen = (weights * apart.T) @ apart / max(weights.sum() - 1, 1)
        self.sparsity = min(1 / weights.sum(), 1)
        assumed = _LASTING_SCATTER + (1 - _LASTING_SCATTER) * self.sparsity
        scatter = _SCATTER * self._mean + _LEAST_SCATTER * (self._mean > 0)
        self.covariance = seen + balanced(assumed * scatter**2)

    def at(self, times_s: Floats) -> ExpectedGas:
        following = np.searchsorted(self._times_s, times_s)
        padded_s = np.r_[-np.inf, self._times_s, np.inf]
        # Correlations with the analyses on either side, which hide those beyond.
        back = np.exp((padded_s[following] - times_s) / MEMORY_S)
        ahead = np.exp((times_s - padded_s[following + 1]) / MEMORY_S)
        apart = np.maximum(1 - (back * ahead) ** 2, 1e-300)
        earlier, later = back * (1 - ahead**2) / apart, ahead * (1 - back**2) / apart
        before, after = np.maximum(following - 1, 0), np.minimum(following, len(self._times_s) - 1)
        rest = 1 - earlier - later
        fractions = rest[:, None] * self._mean
        fractions += (
            earlier[:, None] * self._fractions[before] + later[:, None] * self._fractions[after]
        )
        unknown = (1 - back**2) * (1 - ahead**2) / apart + rest**2 * self.sparsity
        return ExpectedGas(fractions, unknown, np.where(back > ahead, before, after))

"""Bayes' rule for linear equations under a mixture of Gaussians, for many samples at once.

The last two axes of every array are the samples and the hypotheses.
"""

from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats

# Half-widths to try, in standard deviations of the mixture. By Chebyshev, the last is enough.
_WIDTHS = np.geomspace(0.4, 4.5, 8, dtype=np.float32)
_STEPS, _DEPTH_95 = np.diff(_WIDTHS), np.sqrt(-np.log(0.05))


class Posterior(NamedTuple):
    """What each hypothesis makes of each sample."""

    log_likelihoods: Floats
    means: Floats  # of the results, along a first axis
    variances: Floats
    pulls: Floats  # the misfits over their covariance, along a first axis


def weigh(misfits: Floats, covariances: Floats) -> Posterior:
    """Conditions each hypothesis on the misfits, by Gaussian elimination.

    The first two axes of `covariances`, which is overwritten, are the misfits and then the results.
    """
    count = len(misfits)
    left = np.zeros(covariances.shape[1:])
    left[:count] = misfits
    determinants, factors = np.ones(left.shape[1:]), []
    for index in range(count):
        rest = slice(index + 1, None)
        factors.append(covariances[index, rest] / covariances[index, index])
        determinants *= covariances[index, index]
        covariances[rest, rest] -= factors[-1][:, None] * covariances[index, rest]
        left[rest] -= factors[-1] * left[index]
    diagonal = np.einsum("ii...->i...", covariances)
    pulls = left[:count] / diagonal[:count]
    log_likelihoods = ((pulls * left[:count]).sum(axis=0) + np.log(determinants)) / -2
    for index in reversed(range(count - 1)):
        pulls[index] -= (factors[index][: count - index - 1] * pulls[index + 1 :]).sum(axis=0)
    return Posterior(log_likelihoods, -left[count:], np.maximum(diagonal[count:], 1e-16), pulls)


def probabilities(priors: Floats, log_likelihoods: Floats) -> Floats:
    highest = log_likelihoods.max(axis=-1, keepdims=True)
    return normalised(priors * np.exp(log_likelihoods - highest))


def normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def half_width_95(means: Floats, variances: Floats, shares: Floats) -> Floats:
    """Gives the distance from zero within which 95 % of the mixture lies.

    Its variance would not do: a remote chance of a fault swells that, and a fair one too little.
    """
    deviation = np.sqrt(np.vecdot(variances + means * means, shares))
    inverse = 1 / np.sqrt(variances)
    reach = np.multiply.outer(_WIDTHS, (deviation[..., None] * inverse).astype(np.float32))
    offset = (means * inverse).astype(np.float32)
    inside = np.vecdot(_erf(reach + offset) + _erf(reach - offset), shares.astype(np.float32))
    # The root of the tail's logarithm is nearly linear in the width, so it interpolates well.
    depth = np.sqrt(-np.log((1 - inside / 2).clip(1e-6, 1)))
    passed = (_DEPTH_95 - depth[:-1]) / np.maximum(depth[1:] - depth[:-1], 1e-6)
    widths: Floats = deviation * (_WIDTHS[0] + passed.clip(0, 1).T @ _STEPS).T
    return widths


def _erf(deviations: Floats) -> Floats:
    """Gives the chance that a normal variable is within so many deviations, to 0.0004."""
    inner = deviations * deviations
    inner *= 0.0356
    inner += 0.7979
    inner *= deviations
    return np.tanh(inner, out=inner)

"""Bayes' rule for linear equations under a mixture of Gaussians, for many samples at once."""

from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats


class Posterior(NamedTuple):
    """What each hypothesis makes of a sample. Arrays have a sample, then a hypothesis, an axis."""

    log_likelihoods: Floats
    means: Floats  # of the results, along a last axis
    variances: Floats
    pulls: Floats  # the misfits over their covariance, along a last axis


def weigh(misfits: Floats, covariances: Floats) -> Posterior:
    """Conditions each hypothesis on the misfits, by the sweep operator (Goodnight, 1979).

    `covariances` has a matrix for each sample and hypothesis: of the misfits, then of the results.
    """
    count, size = misfits.shape[1], covariances.shape[-1]
    table = np.zeros((size + 1, size + 1, *covariances.shape[:2]))
    table[:size, :size] = covariances.transpose(2, 3, 0, 1)
    table[size, :count] = table[:count, size] = misfits.T[..., None]
    determinants = np.ones(covariances.shape[:2])
    for index in range(count):
        determinants *= table[index, index]
        row = table[index] / table[index, index]
        table -= table[:, index, None] * row
        table[index] = row
    return Posterior(
        (table[size, size] - np.log(determinants)) / 2,
        -table[size, count:size].transpose(1, 2, 0),
        np.maximum(table.diagonal()[..., count:size], 0),
        table[:count, size].transpose(1, 2, 0),
    )


def probabilities(log_weights: Floats) -> Floats:
    """Normalises the weights of each sample's hypotheses."""
    weights: Floats = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def spread(found: Posterior, shares: Floats) -> Floats:
    """Gives each result's standard deviation over all the hypotheses."""
    apart = found.means - np.einsum("nh,nhr->nr", shares, found.means)[:, None]
    deviations: Floats = np.sqrt(np.einsum("nh,nhr->nr", shares, found.variances + apart**2))
    return deviations

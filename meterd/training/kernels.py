"""Radial basis function models, such as SVR, written into a graph."""

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats
from meterd.training.graph import Value, linear, op


def radial_basis(
    inputs: Value, centres: Floats, weights: Floats, gamma: float, offset: ArrayLike
) -> Value:
    """Σ weight exp(-gamma |x - centre|²) + offset, with one centre a row.

    In double precision, since the weights are large and all but cancel.
    """
    x = inputs.astype(np.float64)
    near = linear(2 * gamma * centres, x, -gamma * np.square(centres).sum(axis=1))
    exponents = near - linear(np.full(centres.shape[1], gamma), x * x)
    return linear(weights, op("Exp", exponents), offset).astype(inputs.dtype)

"""Sextic polynomials, as a quadratic form in the cubic monomials: a few operators in a graph."""

from itertools import combinations_with_replacement

import numpy as np

from meterd.gas.arrays import Floats
from meterd.training.graph import Value, linear, op

_RIDGE = 1e-7  # keeps the coefficients small, or single precision would lose the result
_REWEIGHTINGS = 3


def cubic_monomials(variables: Value, count: int) -> Value:
    """Every product of up to three of the `count` rows, each of which should be of order one."""
    factors = np.array(list(combinations_with_replacement(range(count + 1), 3))).T
    # Factor 0 is the constant, and factor n is row n - 1.
    first, second, third = (
        linear(np.eye(count + 1)[factor, 1:], variables, factor == 0) for factor in factors
    )
    return first * second * third


def polynomial(monomials: Value, coefficients: Floats) -> Value:
    return linear(np.ones(len(coefficients)), op("Mul", linear(coefficients, monomials), monomials))


def fit_polynomial(monomials: np.ndarray, target: Floats) -> Floats:
    """Fits coefficients toward least absolute error, lest near-critical states bend the fit."""
    left, right = np.triu_indices(len(monomials))
    terms = monomials[left].astype(np.float64) * monomials[right]
    weights = np.ones_like(target)
    for _ in range(_REWEIGHTINGS):
        weighted = terms * (weights / weights.sum())
        fitted = np.linalg.solve(
            weighted @ terms.T + _RIDGE * np.eye(len(terms)), weighted @ target
        )
        errors = np.abs(target - fitted @ terms)
        weights = 1 / np.hypot(errors, np.median(errors))
    coefficients = np.zeros((len(monomials), len(monomials)))
    coefficients[left, right] = fitted
    return coefficients

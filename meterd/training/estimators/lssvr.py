"""Least-squares support vector regression (LSSVR, or LSSVM) with a Gaussian kernel."""

from collections.abc import Iterable
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve, cholesky, lapack
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from meterd.gas.arrays import Floats
from meterd.training.estimators.tuners import Optimum, Tuner
from meterd.training.graph import Value, stack
from meterd.training.kernels import radial_basis

Split = tuple[NDArray[np.intp], NDArray[np.intp]]  # the rows to train on, and those to test on
_BOUNDS = ((1e-3, 1e6), (1e-3, 100.0))  # of the regularisation and the width
_LEAST_EXPONENT = -50.0  # below this a term is nothing, and subnormal numbers are slow


class LSSVR(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor with the kernel exp(-|x - x'|² / 2σ²), where `width` is σ². It scales no input.

    Every training input is a support vector, so a fitted model and its graph contain them all.
    """

    def __init__(self, regularisation: float = 100.0, width: float = 1.0) -> None:
        self.regularisation = regularisation
        self.width = width

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, targets = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=float)
        factor = cho_factor(_system(_distances(x, x), self.regularisation, self.width))
        unit = cho_solve(factor, np.ones(len(x)))
        self.intercept_ = unit @ targets / unit.sum()  # so that the weights add up to zero
        self.dual_coef_ = cho_solve(factor, targets - self.intercept_)
        self.support_vectors_ = x
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False)
        kernel = _kernel(_distances(x, self.support_vectors_), self.width)
        return np.asarray(kernel @ self.dual_coef_ + self.intercept_)

    def graph(self, inputs: Value) -> Value:
        centres, weights = self.support_vectors_, self.dual_coef_.T
        # The stack of one value does nothing, but is part of the shipped graphs.
        return stack(radial_basis(inputs, centres, weights, 0.5 / self.width, self.intercept_))


def tune_lssvr(
    x: Floats,
    y: Floats,
    splits: Iterable[Split],
    tuner: Tuner,
    seed: int,
    linear_bounds: ArrayLike | None = None,
) -> tuple[LSSVR, Optimum]:
    """Fits the LSSVR whose two settings minimise the mean RMSE over the splits.

    The tuner moves through the settings' logarithms or, given `linear_bounds`, through themselves.
    """
    trainings, folds = zip(*splits, strict=True)
    if any(len(rows) + len(fold) != len(x) for rows, fold in zip(trainings, folds, strict=True)):
        raise ValueError("each split must train on all the rows that it does not test on")
    distances = _distances(x, x)

    @cache  # tuners come back to the bounds, and to their elite
    def rmse(regularisation: float, width: float) -> float:
        errors = _held_out_errors(_system(distances, regularisation, width), y, folds)
        return float(np.mean([np.sqrt(np.square(fold).mean()) for fold in errors]))

    def settings(point: Floats) -> list[float]:
        return list(map(float, np.exp(point) if linear_bounds is None else point))

    bounds = np.log(_BOUNDS) if linear_bounds is None else linear_bounds
    best = tuner.minimise(lambda point: rmse(*settings(point)), bounds, np.random.default_rng(seed))
    return LSSVR(*settings(best.point)).fit(x, y), best


def _held_out_errors(system: Floats, targets: Floats, folds: Iterable[np.ndarray]) -> list[Floats]:
    """Each fold's errors, exactly as after a refit without it, but from one inverse."""
    lower, _ = lapack.dpotri(cholesky(system, lower=True, check_finite=False), lower=True)
    inverse = lower + np.tril(lower, -1).T
    unit = inverse.sum(axis=0)
    inverse -= np.outer(unit, unit / unit.sum())  # allows for the intercept
    weights = inverse @ targets
    return [np.linalg.solve(inverse[np.ix_(fold, fold)], weights[fold]) for fold in folds]


def _distances(left: Floats, right: Floats) -> Floats:
    return np.asarray(cdist(left, right, "sqeuclidean"), dtype=float)


def _kernel(distances: Floats, width: float) -> Floats:
    return np.exp(np.maximum(distances * (-0.5 / width), _LEAST_EXPONENT))


def _system(distances: Floats, regularisation: float, width: float) -> Floats:
    if not (regularisation > 0 and width > 0):
        raise ValueError("the regularisation and the width must be above zero")
    system = _kernel(distances, width)
    system[np.diag_indices_from(system)] += 1 / regularisation
    return system

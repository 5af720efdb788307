"""Least-squares support vector regression (LSSVR, or LSSVM) with a Gaussian kernel."""

from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve, cholesky, lapack
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.validation import check_is_fitted, validate_data

from meterd.gas.arrays import Floats
from meterd.training.estimators.tuners import ImprovedSwarm, Tuner
from meterd.training.graph import Value, stack
from meterd.training.kernels import radial_basis

Bounds = tuple[float, float]
_LEAST_EXPONENT = -50.0  # below this a term is nothing, and subnormal numbers are slow


class LSSVR(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The kernel is exp(-|x - x'|² / 2σ²), and `width` is σ². Inputs are not scaled.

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
        weights, offsets = np.atleast_2d(self.dual_coef_.T), np.atleast_1d(self.intercept_)
        return stack(
            *(
                radial_basis(inputs, self.support_vectors_, row, 0.5 / self.width, offset)
                for row, offset in zip(weights, offsets, strict=True)
            )
        )


class TunedLSSVR(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An LSSVR whose two settings minimise the mean RMSE over one fixed set of folds.

    `cv` is a number of shuffled folds, or a splitter that trains on all that it does not test on.
    With `logarithmic`, the tuner moves through the settings' logarithms.
    """

    def __init__(
        self,
        tuner: Tuner | None = None,
        regularisation: Bounds = (1e-3, 1e6),
        width: Bounds = (1e-3, 100.0),
        logarithmic: bool = True,
        cv: Any = 5,
        random_state: int | None = None,
    ) -> None:
        self.tuner = tuner
        self.regularisation = regularisation
        self.width = width
        self.logarithmic = logarithmic
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        x, targets = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=float)
        folds = self._folds(x, groups)
        distances = _distances(x, x)

        @cache  # tuners come back to the bounds, and to their elite
        def rmse(regularisation: float, width: float) -> float:
            errors = _held_out_errors(_system(distances, regularisation, width), targets, folds)
            return float(np.mean([np.sqrt(np.square(fold).mean()) for fold in errors]))

        def settings(point: Floats) -> list[float]:
            return list(map(float, np.exp(point) if self.logarithmic else point))

        bounds = np.array([self.regularisation, self.width])
        self.optimum_ = (self.tuner or ImprovedSwarm()).minimise(
            lambda point: rmse(*settings(point)),
            np.log(bounds) if self.logarithmic else bounds,
            np.random.default_rng(self.random_state),
        )
        self.best_estimator_ = LSSVR(*settings(self.optimum_.point)).fit(x, targets)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.best_estimator_.predict(validate_data(self, X, reset=False))

    def _folds(self, x: Floats, groups: ArrayLike | None) -> list[np.ndarray]:
        cv = self.cv
        if isinstance(cv, int):
            cv = KFold(cv, shuffle=True, random_state=self.random_state)
        splits = list(check_cv(cv).split(x, groups=groups))
        if any(len(training) + len(testing) != len(x) for training, testing in splits):
            raise ValueError("each split must train on all the rows that it does not test on")
        return [testing for _, testing in splits]


def _held_out_errors(system: Floats, targets: Floats, folds: list[np.ndarray]) -> list[Floats]:
    """Exactly those of a refit without each fold, from one inverse."""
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

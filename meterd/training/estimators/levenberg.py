"""Networks with one hidden tanh layer and linear outputs, fitted by Levenberg-Marquardt."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from meterd.gas.arrays import Floats
from meterd.training.networks import Layer, Network

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e-9, 1e10


@dataclass(eq=False)
class LevenbergNetwork(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor that scales its own data. Once fitted, `network_` writes it into a graph.

    `alpha` weighs the squared weights against the mean squared error, in scaled units.
    """

    hidden: int = 9
    max_iter: int = 300
    alpha: float = 0.0
    random_state: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, targets = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=float)
        self._output_shape = targets.shape[1:]
        input_scaler, target_scaler = StandardScaler(), StandardScaler()
        own = x.shape[1]
        x = _with_ones(input_scaler.fit_transform(x))
        inner, outer = self._descend(x, target_scaler.fit_transform(targets.reshape(len(x), -1)))
        self.feedback_ = inner[own + 1 :]
        scaled = Network((Layer(inner[:own], inner[own]), Layer(outer[:-1], outer[-1])))
        self.network_ = scaled.unscaled(input_scaler, target_scaler.mean_, target_scaler.scale_)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        first, last = self.network_.layers
        inner = np.vstack([*first, self.feedback_])
        hidden = self._hidden(_with_ones(validate_data(self, X, reset=False)), inner)
        return np.reshape(hidden @ last.weights + last.offsets, (-1, *self._output_shape))

    def _descend(self, x: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Each layer's weights, with its offsets below them, and then any feedback."""
        split, penalty = (x.shape[1] + self._fed_back()) * self.hidden, self.alpha * targets.size
        count = split + (self.hidden + 1) * targets.shape[1]

        def layers(weights: Floats) -> tuple[Floats, Floats]:
            inner, outer = np.split(weights, [split])
            return inner.reshape(-1, self.hidden), outer.reshape(self.hidden + 1, -1)

        def loss(weights: Floats) -> float:
            inner, outer = layers(weights)
            errors = _with_ones(self._hidden(x, inner)) @ outer - targets
            return float(np.square(errors).sum() + penalty * weights @ weights)

        weights = np.random.default_rng(self.random_state).normal(0, x.shape[1] ** -0.5, count)
        weights[x.shape[1] * self.hidden : split] = 0  # random feedback would be chaotic
        damping, self.n_iter_ = _FIRST_DAMPING, 0
        while self.n_iter_ < self.max_iter and damping < _MOST_DAMPING:
            self.n_iter_ += 1
            outputs, jacobian = self._linearise(x, *layers(weights))
            gradient = jacobian.T @ (outputs - targets).ravel() + penalty * weights
            curvature, present = jacobian.T @ jacobian, loss(weights)
            while damping < _MOST_DAMPING:
                step = np.linalg.solve(curvature + (damping + penalty) * np.eye(count), gradient)
                if loss(weights - step) < present:
                    weights, damping = weights - step, max(damping / 10, _LEAST_DAMPING)
                    break
                damping *= 10
        return layers(weights)

    def _linearise(self, x: Floats, inner: Floats, outer: Floats) -> tuple[Floats, Floats]:
        """The outputs, and their derivatives: a row for each sample's each output."""
        hidden = _with_ones(self._hidden(x, inner))
        by_inner = self._by_inner(x, hidden[:, :-1], inner, outer[:-1])
        by_outer = np.einsum("sh,op->sohp", hidden, np.eye(outer.shape[1]))
        jacobian = np.hstack([by_inner.reshape(-1, inner.size), by_outer.reshape(-1, outer.size)])
        return hidden @ outer, jacobian

    def _fed_back(self) -> int:
        return 0

    def _hidden(self, x: Floats, inner: Floats) -> Floats:
        return np.tanh(x @ inner)

    def _by_inner(self, x: Floats, hidden: Floats, inner: Floats, outer: Floats) -> Floats:
        return np.asarray(np.einsum("si,sh,ho->soih", x, 1 - hidden**2, outer))


class RecurrentNetwork(LevenbergNetwork):
    """Elman's simple recurrent form: the hidden layer also sees its values for the row before.

    So the order of rows matters, and `network_` alone, without `feedback_`, is not the model.
    """

    def _fed_back(self) -> int:
        return self.hidden

    def _hidden(self, x: Floats, inner: Floats) -> Floats:
        hidden, feedback = x @ inner[: -self.hidden], inner[-self.hidden :]
        before = np.zeros(self.hidden)
        for row in hidden:
            before = np.tanh(row + before @ feedback, out=row)
        return hidden

    def _by_inner(self, x: Floats, hidden: Floats, inner: Floats, outer: Floats) -> Floats:
        """The outputs' exact derivatives by the inner weights, carried from row to row."""
        seen = np.hstack([x, np.vstack([np.zeros(self.hidden), hidden[:-1]])])
        slopes = np.einsum("si,hk->shik", seen, np.eye(self.hidden)).reshape(*hidden.shape, -1)
        before = np.zeros_like(slopes[0])
        for row, gain in zip(slopes, 1 - hidden**2, strict=True):
            row += inner[-self.hidden :].T @ before
            row *= gain[:, None]
            before = row
        return np.asarray(outer.T @ slopes)


def _with_ones(rows: Floats) -> Floats:
    return np.column_stack([rows, np.ones(len(rows))])

"""The regressors of tables 3 and 5, and the switch of table 7."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVR

from meterd.gas.arrays import Floats
from meterd.training.density.graph import CALORIFIC_VALUE_SWITCHES, Z_SWITCHES, DensityInputs
from meterd.training.graph import Value, linear, stack
from meterd.training.kernels import radial_basis
from meterd.training.networks import network_of

# Every epoch is run: the paper has no early stop.
_MLP = {"activation": "tanh", "batch_size": 64, "max_iter": 50, "n_iter_no_change": 50, "alpha": 0}
Z_MODELS = {
    "SVR": SVR(gamma="auto", C=10, epsilon=0.01),
    "GBR": GradientBoostingRegressor(
        n_estimators=235, max_depth=5, min_samples_split=12, max_features=4, learning_rate=0.01
    ),
    "MLP": MLPRegressor(hidden_layer_sizes=(64, 32, 16), learning_rate_init=0.025, **_MLP),
}
CALORIFIC_VALUE_MODELS = {
    "SVR": SVR(gamma="scale", C=20, epsilon=0.06),
    "GBR": GradientBoostingRegressor(
        n_estimators=250, max_depth=10, min_samples_split=3, max_features=4, learning_rate=0.04
    ),
    "MLP": MLPRegressor(hidden_layer_sizes=(256, 128, 64, 16), learning_rate_init=0.001, **_MLP),
}
_SCALED_LIMITS = (-2, 3)  # far outside the data; keeps absurd readings from overflowing

DENSITY, SOUND_SPEED = Z_SWITCHES
(COMPRESSION,) = CALORIFIC_VALUE_SWITCHES


class Task(NamedTuple):
    estimator: Any
    features: Floats  # one column a sample
    targets: Floats


@dataclass(frozen=True)
class Model:
    """A fitted regressor, between the min-max scalings (equation 9) of its features and target."""

    estimator: Any
    features: MinMaxScaler
    target: MinMaxScaler

    def predict(self, features: Floats) -> Floats:
        scaled = self.estimator.predict(self.features.transform(features.T))
        found: Floats = self.target.inverse_transform(scaled[:, None])[:, 0]
        return found

    def __call__(self, features: Value) -> Value:
        """The same in a graph, for an SVR or an MLP."""
        x = linear(np.diag(self.features.scale_), features, self.features.min_)
        x, fitted = x.clip(*_SCALED_LIMITS), self.estimator
        if isinstance(fitted, SVR):
            centres, weights = fitted.support_vectors_, fitted.dual_coef_
            scaled = radial_basis(x, centres, weights, fitted._gamma, fitted.intercept_[0])
        else:
            scaled = network_of(fitted)(x)
        return linear(self.target.data_range_, scaled, self.target.data_min_)


def fit_model(task: Task, seed: int) -> Model:
    estimator, features, target = clone(task.estimator), MinMaxScaler(), MinMaxScaler()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(
            features.fit_transform(task.features.T),
            target.fit_transform(task.targets[:, None])[:, 0],
        )
    return Model(estimator, features, target)


def z_features(readings: DensityInputs) -> Value:
    density, speed = readings.density, readings.sound_speed
    kappa = density / readings.pressure * speed * speed
    return stack(readings.temperature, readings.pressure, speed, density, kappa)


def calorific_value_features(readings: DensityInputs, z: Value) -> Value:
    return stack(z_features(readings), z, readings.mass_over_z * z)


def conventional_z(readings: DensityInputs) -> Value:
    """Where SVR-Z1 answers."""
    thin = readings.density <= DENSITY.threshold
    return thin | (readings.sound_speed >= SOUND_SPEED.threshold)


def conventional_calorific_value(z: Value) -> Value:
    """Where MLP-H answers."""
    return z >= COMPRESSION.threshold

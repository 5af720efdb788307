"""The regressors of tables 3 and 5."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVR

from meterd.gas.arrays import Floats
from meterd.training.graph import Value, linear
from meterd.training.kernels import radial_basis
from meterd.training.networks import fit_quietly, network_of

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


def fit_model(estimator: Any, features: Floats, targets: Floats, seed: int) -> Model:
    """Fits a copy of the estimator. `features` has one column a sample."""
    model = Model(clone(estimator), MinMaxScaler(), MinMaxScaler())
    if "random_state" in estimator.get_params():
        model.estimator.set_params(random_state=seed)
    scaled = model.target.fit_transform(targets[:, None])[:, 0]
    fit_quietly(model.estimator, model.features.fit_transform(features.T), scaled)
    return model

"""The regressors of tables 3 and 5, alone and switched as in table 7 (sections 3.2 and 3.3)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVR

from meterd.gas.arrays import Floats
from meterd.inference.analyser import UNCERTAINTIES
from meterd.training.density.graph import COMPRESSION, DENSITY, SOUND_SPEED, DensityInputs
from meterd.training.density.paper.data import calorific_value_mj_m3
from meterd.training.gases.samples import Samples
from meterd.training.graph import Value, evaluate, linear, stack, where
from meterd.training.job import Job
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
        """Writes the prediction into a graph. The regressor must be an SVR or an MLP."""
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


class Study:
    """The models of one quantity. The first expert answers where `conventional` is true."""

    def __init__(self, features: Value, conventional: Value, experts: dict[str, str]) -> None:
        self.features, self.conventional = features, conventional
        self.experts = experts  # for each, the single model whose settings it takes

    def fit(self, job: Job, estimators: dict[str, Any], samples: Samples, truth: Floats) -> Self:
        features, (first,) = run(samples, self.features, self.conventional)
        features = features.astype(np.float64)
        tasks = {name: (estimator, features, truth) for name, estimator in estimators.items()}
        for (name, like), rows in zip(self.experts.items(), (first, ~first), strict=True):
            tasks[name] = (estimators[like], features[:, rows], truth[rows])
        fits = job.starmap(" and ".join(self.experts), fit_model, list(tasks.values()))
        self.models = dict(zip(tasks, fits, strict=True))
        return self

    @property
    def switched(self) -> Value:
        first, second = (self.models[name](self.features) for name in self.experts)
        return where(self.conventional, first, second)

    def predictions(self, samples: Samples, truth: Floats) -> dict[str, tuple[Floats, Floats]]:
        """Pairs each model's values with the truth. An expert is judged on its own range."""
        values = self.features, self.conventional, self.switched
        features, (first,), (switched,) = run(samples, *values)
        own_rows = dict(zip(self.experts, (first, ~first), strict=True))
        found = {}
        for name, model in self.models.items():
            rows = own_rows.get(name, slice(None))
            found[name] = (model.predict(features[:, rows]), truth[rows])
        return found | {"Switched": (switched, truth)}


def run(samples: Samples, *values: Value) -> list[np.ndarray]:
    """Evaluates parts of the graph on the samples' exact readings."""
    table = np.vstack([samples.readings, np.zeros((len(UNCERTAINTIES), len(samples.z)))])
    return evaluate(values, readings=table)


def study_z(job: Job, readings: DensityInputs, training: Samples) -> Study:
    thin = readings.density <= DENSITY.threshold
    conventional = thin | (readings.sound_speed >= SOUND_SPEED.threshold)
    study = Study(_z_features(readings), conventional, {"SVR-Z1": "SVR", "SVR-Z2": "SVR"})
    return study.fit(job, Z_MODELS, training, training.z)


def study_calorific_value(job: Job, readings: DensityInputs, z: Value, training: Samples) -> Study:
    """Fits to the Z that the switched model gives, as in use, and not to the true one."""
    features = stack(_z_features(readings), z, readings.mass_over_z * z)
    study = Study(features, z >= COMPRESSION.threshold, {"MLP-H": "MLP", "SVR-H": "SVR"})
    return study.fit(job, CALORIFIC_VALUE_MODELS, training, calorific_value_mj_m3(training))


def _z_features(readings: DensityInputs) -> Value:
    density, speed = readings.density, readings.sound_speed
    kappa = density / readings.pressure * speed * speed
    return stack(readings.temperature, readings.pressure, speed, density, kappa)

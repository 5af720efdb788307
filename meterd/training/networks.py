"""Small tanh networks: fitted with scikit-learn, and written into a graph."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from meterd.gas.arrays import Number
from meterd.training.graph import Value, op

_ROWS_A_ROUND = 250_000
_BATCH = 500
_PEAK_RATE = 4e-3
# Makes each call of an MLP's `fit` one more pass over the rows as given, with no weight decay.
ONE_PASS = {"alpha": 0, "max_iter": 1, "shuffle": False, "warm_start": True}


class Layer(NamedTuple):
    weights: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Network:
    """A tanh network, with the scaling of inputs and outputs folded into its outer layers."""

    layers: tuple[Layer, ...]

    def __call__(self, inputs: Value) -> Value:
        *hidden, last = self.layers
        # Inside, samples are rows: ONNX Runtime packs the weights of that product in advance.
        for index, layer in enumerate(hidden):
            inputs = op("Tanh", op("Gemm", inputs, *layer, transA=int(index == 0)))
        return op("Gemm", last.weights.T, inputs, last.offsets[:, None], transB=1)

    def unscaled(self, inputs: StandardScaler, mean: Number, scale: Number) -> "Network":
        """Folds in the scaling of the inputs, and the `mean` and `scale` of the targets."""
        first, *middle, last = self.layers
        weights = first.weights / inputs.scale_[:, None]
        first = Layer(weights, first.offsets - inputs.mean_ @ weights)
        return Network((first, *middle, Layer(last.weights * scale, last.offsets * scale + mean)))


@dataclass(frozen=True)
class TrainingTask:
    """What one network has to learn. Arrays have one column a sample, as in a graph."""

    inputs: np.ndarray
    targets: np.ndarray
    hidden: tuple[int, ...]
    rows_shown: int
    # A quantile loss turns quadratic for errors below `tolerance`. "classes" gives log odds.
    loss: Literal["squares", "quantile", "classes"] = "squares"
    quantile: float = 0.5
    tolerance: float = 0.0
    weights: np.ndarray | None = None


def fit_network(task: TrainingTask, seed: int) -> Network:
    """Fits by Adam, in rounds on random rows, with a learning rate that falls along a cosine."""
    rng = np.random.default_rng(seed)
    classes = task.loss == "classes"
    input_scaler = StandardScaler()
    target_scaler = StandardScaler().fit(task.targets.T)
    inputs = np.ascontiguousarray(input_scaler.fit_transform(task.inputs.T), np.float32)
    mean, scale = (0.0, 1.0) if classes else (target_scaler.mean_, target_scaler.scale_)
    targets = ((task.targets.T - mean) / scale).astype(np.float32).squeeze()
    weights = np.ones(len(inputs)) if task.weights is None else task.weights.ravel()
    model = (MLPClassifier if classes else MLPRegressor)(activation="tanh", **ONE_PASS)
    model.set_params(hidden_layer_sizes=task.hidden, batch_size=_BATCH, random_state=seed)
    rounds = max(20, task.rows_shown // _ROWS_A_ROUND)
    for done in range(rounds):
        rows = rng.integers(len(inputs), size=task.rows_shown // rounds)
        x, y, weight = inputs[rows], targets[rows], weights[rows]
        if task.loss == "quantile" and done:
            weight = weight * _quantile_weights(task, (y - model.predict(x)) * scale)
        model.set_params(learning_rate_init=_PEAK_RATE * np.cos(np.pi / 2 * done / rounds) ** 2)
        fit_quietly(model, x, y, sample_weight=(weight / weight.mean()).astype(np.float32))
    return network_of(model).unscaled(input_scaler, mean, scale)


def fit_quietly(model: Any, x: np.ndarray, y: np.ndarray, **options: Any) -> None:
    """Fits a scikit-learn model that is meant to stop before it converges, without the warning."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, y, **options)


def network_of(model: MLPRegressor | MLPClassifier) -> Network:
    """Takes the layers of a fitted scikit-learn network with tanh activation."""
    return Network(tuple(map(Layer, model.coefs_, model.intercepts_)))


def _quantile_weights(task: TrainingTask, errors: np.ndarray) -> np.ndarray:
    """Weights that turn squared errors, which are all the MLPs minimise, into the pinball loss."""
    side = np.where(errors > 0, task.quantile, 1 - task.quantile)
    weights: np.ndarray = side / np.hypot(errors, task.tolerance)
    return weights

"""The deep-learning paper's network: nine inputs, and three ReLU layers of 352."""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from meterd.gas.arrays import Floats
from meterd.gas.hydrate.parameters import Parameters
from meterd.gas.hydrate.roots import first_crossing
from meterd.training.graph import Value, constant, linear, op, stack
from meterd.training.hydrate.deep.points import KELVIN, Points, draw_points
from meterd.training.networks import ONE_PASS, fit_quietly

HIDDEN = (352, 352, 352)
_SIMULATED, _PRETRAINING_STEPS = 40_000, 4000
_BATCH, _ROUNDS = 256, 10
_RATE, _TUNING_RATE = 1e-3, 3e-4
_OFFSET = 0.003  # added to each share, whose logarithm is taken at zero too
_SEARCHED_K = np.linspace(KELVIN[0] - 15, KELVIN[1] + 15, 13)


@dataclass(frozen=True)
class DeepNetwork:
    logarithms: bool  # of the pressure and of the shares
    input_scaler: StandardScaler
    target_scaler: StandardScaler
    mlp: MLPRegressor

    def pressure_pa(self, shares: Floats, kelvin: Floats) -> Floats:
        x = self.input_scaler.transform(_features(shares, kelvin, self.logarithms))
        found: Floats = self.mlp.predict(x.astype(np.float32)) * self.target_scaler.scale_
        found += self.target_scaler.mean_
        return np.exp(found) if self.logarithms else found

    def temperature_k(self, points: Points) -> Floats:
        """Finds the temperature at each pressure, or an end of the search if there is none."""

        def residual(trial: Floats) -> Floats:
            kelvin = np.nan_to_num(trial, posinf=0, neginf=0) + np.zeros(points.size)
            shares = np.tile(points.shares, (kelvin.size // points.size, 1))
            found = self.pressure_pa(shares, kelvin.ravel()).reshape(kelvin.shape)
            return np.round(found / points.pressure_pa - 1, 4)  # single precision gets no nearer

        found = first_crossing(residual, _SEARCHED_K)
        return np.nan_to_num(found, nan=_SEARCHED_K[0], posinf=_SEARCHED_K[-1])

    def graph(self, kelvin: Value, shares: Value) -> Value:
        assert self.logarithms
        x = stack(kelvin, op("Log", shares + _OFFSET)) - self.input_scaler.mean_[:, None]
        x = op("Transpose", (x / self.input_scaler.scale_[:, None]).astype(np.float32))
        for weights, offsets in zip(self.mlp.coefs_[:-1], self.mlp.intercepts_, strict=False):
            # Half precision halves the file; ONNX Runtime widens it once, on loading.
            x = op("Relu", op("Gemm", x, constant(weights, np.float16).astype(np.float32), offsets))
        y = linear(self.mlp.coefs_[-1].T, op("Transpose", x), self.mlp.intercepts_[-1])
        return op(
            "Exp", y.astype(np.float64) * self.target_scaler.scale_ + self.target_scaler.mean_
        )


class Pretrained(NamedTuple):
    network: DeepNetwork
    simulated: Points


class Method(NamedTuple):
    steps: int
    logarithms: bool = True
    start: Pretrained | None = None


def fit_deep(method: Method, points: Points, seed: int) -> DeepNetwork:
    """Fits the network by Adam on the squared error, at a rate that falls along a cosine.

    After pretraining, half of each batch is still simulated, lest the network forget the gases
    and states that were not measured.
    """
    steps, logarithms, start = method
    rng = np.random.default_rng(seed)
    sources = [points, start.simulated] if start else [points]
    xs = [_features(one.shares, one.temperature_k, logarithms) for one in sources]
    ys = [(np.log(one.pressure_pa) if logarithms else one.pressure_pa)[:, None] for one in sources]
    each = min(_BATCH // len(sources), points.size)
    network = deepcopy(start.network) if start else _untrained(xs[0], ys[0], logarithms, seed)
    x = network.input_scaler.transform(np.vstack(xs)).astype(np.float32)
    y = network.target_scaler.transform(np.vstack(ys)).astype(np.float32).ravel()
    for done in range(_ROUNDS):
        orders = [np.resize(rng.permutation(one.size), (steps // _ROUNDS, each)) for one in sources]
        rows = np.hstack([order + index * points.size for index, order in enumerate(orders)])
        rate = (_TUNING_RATE if start else _RATE) * np.cos(np.pi / 2 * done / _ROUNDS) ** 2
        network.mlp.set_params(learning_rate_init=rate, batch_size=rows.shape[1])
        fit_quietly(network.mlp, x[rows.ravel()], y[rows.ravel()])
    return network


def _untrained(x: Floats, y: Floats, logarithms: bool, seed: int) -> DeepNetwork:
    mlp = MLPRegressor(hidden_layer_sizes=HIDDEN, random_state=seed, **ONE_PASS)
    return DeepNetwork(logarithms, StandardScaler().fit(x), StandardScaler().fit(y), mlp)


def _features(shares: Floats, kelvin: Floats, logarithms: bool) -> Floats:
    return np.column_stack([kelvin, np.log(shares + _OFFSET) if logarithms else shares])


def pretrain(quick: bool, parameters: Parameters, seed: int) -> Pretrained:
    count, steps = (1500, 100) if quick else (_SIMULATED, _PRETRAINING_STEPS)
    simulated = draw_points(count, np.random.default_rng(seed), parameters)
    return Pretrained(fit_deep(Method(steps), simulated, seed), simulated)

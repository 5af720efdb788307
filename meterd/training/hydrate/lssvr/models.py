"""The LSSVR paper's models: each a way to scale the grid, and a way to choose the two settings."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold, LeaveOneGroupOut
from sklearn.preprocessing import MinMaxScaler

from meterd.gas.arrays import Floats
from meterd.training.estimators.levenberg import LevenbergNetwork
from meterd.training.estimators.lssvr import LSSVR, tune_lssvr
from meterd.training.estimators.tuners import Tuner
from meterd.training.graph import Value, linear, op, stack
from meterd.training.hydrate.lssvr.grids import Grid

_PUBLISHED_SETTINGS = (344.61, 0.2015)
_PUBLISHED_BOUNDS = ((1e-3, 500.0), (1e-3, 100.0))
# Added to ethane and propane, whose logarithms are taken at zero too.
_OFFSETS = np.array([0.01, 0.003])
# The curve has a corner at the ice point, so temperature needs a narrower kernel than the gas.
_STRETCH = 8.0


class Scaling(NamedTuple):
    logarithms: bool = False
    # Random folds test on gases that are in training too, and so favour a kernel too narrow to
    # bridge the grid's gases. This leaves out whole gases, and searches more widely.
    by_gas: bool = False

    def features(self, inputs: Floats) -> Floats:
        if not self.logarithms:
            return inputs
        return np.hstack([inputs[:, :2], np.log(inputs[:, 2:] + _OFFSETS)])


@dataclass(frozen=True)
class PressureModel:
    scaling: Scaling
    gains: Floats
    offsets: Floats
    estimator: LSSVR | LevenbergNetwork
    history: Floats | None = None  # of the tuner

    def __call__(self, inputs: Floats) -> Floats:
        found = self.estimator.predict(self.scaling.features(inputs) * self.gains + self.offsets)
        logarithmic = self.scaling.logarithms or isinstance(self.estimator, LevenbergNetwork)
        return np.exp(found) if logarithmic else found

    def graph(self, kelvin: Value, shares: Value) -> Value:
        assert isinstance(self.estimator, LSSVR)
        assert self.scaling.logarithms
        x = stack(kelvin, shares.row(0), op("Log", shares.rows([1, 2]) + _OFFSETS[:, None]))
        return op("Exp", self.estimator.graph(linear(np.diag(self.gains), x, self.offsets)))


def fit_lssvr(grid: Grid, scaling: Scaling, tuner: Tuner | None, seed: int) -> PressureModel:
    """Fits an LSSVR, with the paper's settings if there is no tuner."""
    features = scaling.features(grid.inputs)
    scaler = MinMaxScaler().fit(features)
    stretch = np.array([_STRETCH if scaling.by_gas else 1, 1, 1, 1])
    x = scaler.transform(features) * stretch
    # LSSVR is linear in its target, so the paper's scaling of pressure would change nothing.
    y = np.log(grid.pressure_pa) if scaling.logarithms else grid.pressure_pa
    model = partial(PressureModel, scaling, scaler.scale_ * stretch, scaler.min_ * stretch)
    if tuner is None:
        return model(LSSVR(*_PUBLISHED_SETTINGS).fit(x, y))
    if scaling.by_gas:
        gases = np.unique(grid.inputs[:, 1:], axis=0, return_inverse=True)[1]
        best, optimum = tune_lssvr(x, y, LeaveOneGroupOut().split(x, groups=gases), tuner, seed)
    else:
        splits = KFold(5, shuffle=True, random_state=seed).split(x)
        best, optimum = tune_lssvr(x, y, splits, tuner, seed, _PUBLISHED_BOUNDS)
    return model(best, optimum.history)


def fit_shallow(grid: Grid, scaling: Scaling, seed: int) -> PressureModel:
    """Fits the 4-9-1 network to the logarithm of pressure, as the paper does."""
    network = LevenbergNetwork(9, random_state=seed)
    network.fit(scaling.features(grid.inputs), np.log(grid.pressure_pa))
    return PressureModel(scaling, np.ones(4), np.zeros(4), network)

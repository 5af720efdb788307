"""The solubility paper's five models, and its checks of the data and of the models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold

from meterd.gas.arrays import Bools, Floats
from meterd.gas.solubility import Conditions, equilibrium
from meterd.training.estimators.anfis import Anfis, fit_anfis
from meterd.training.estimators.lssvr import LSSVR, tune_lssvr
from meterd.training.estimators.tuners import CoupledAnnealing, Genetic, Swarm
from meterd.training.graph import Value
from meterd.training.measurements import Solubilities

METHODS = ("LSSVM-GA", "LSSVM-PSO", "LSSVM-CSA", "ANFIS-GA", "ANFIS-PSO")
TRENDS = ("temperature_k", "pressure_pa", "hydrogen_fraction")
MAX_RESIDUAL = 3.0
TREND_TOLERANCE = 0.01

_TUNERS = {"GA": Genetic, "PSO": Swarm, "CSA": CoupledAnnealing}
_ROUNDS = {"LSSVM": 50, "ANFIS": 200}  # for two settings, and for 45
_RULES, _FOLDS = 3, 5
_SWEEP_POINTS = 41

Predict = Callable[[Floats], Floats]


class Scale(NamedTuple):
    """Min-max scaling (equation 22). What never varies becomes zero."""

    lowest: Floats
    span: Floats

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        span = np.ptp(values, axis=0)
        return cls(values.min(axis=0), np.where(span > 0, span, 1.0))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.lowest) / self.span


class Fitted(NamedTuple):
    inputs: Scale
    output: Scale
    core: LSSVR | Anfis

    def predict(self, inputs: Floats) -> Floats:
        return self.core.predict(self.inputs(inputs)) * self.output.span + self.output.lowest

    def graph(self, rows: Value) -> Value:
        scaled = (rows - self.inputs.lowest[:, None]) / self.inputs.span[:, None]
        return self.core.graph(scaled) * self.output.span + self.output.lowest


def fit(method: str, training: Solubilities, quick: bool, seed: int) -> Fitted:
    family, search = method.split("-")
    inputs, output = Scale.of(training.inputs), Scale.of(training.total_mol_kg)
    x, y = inputs(training.inputs), output(training.total_mol_kg)
    tuner = _TUNERS[search](8, 4) if quick else _TUNERS[search](rounds=_ROUNDS[family])
    if family == "ANFIS":
        return Fitted(inputs, output, fit_anfis(x, y, _RULES, tuner, np.random.default_rng(seed)))
    folds = KFold(_FOLDS, shuffle=True, random_state=0)  # so that the tuners face the same cost
    return Fitted(inputs, output, tune_lssvr(x, y, folds.split(x), tuner, seed)[0])


def physical(inputs: Floats) -> Floats:
    return equilibrium(Conditions(*inputs.T)).total_mol_kg


def relevancy(points: Solubilities) -> Floats:
    """Each input's relevancy factor (equation 23): Pearson's r, or NaN if it never varies."""
    with np.errstate(invalid="ignore"):
        scaled = Scale.of(points.inputs)(points.inputs)
        return np.corrcoef(scaled.T, points.total_mol_kg)[-1, :-1]


class Williams(NamedTuple):
    leverage: Floats
    warning_leverage: float
    residuals: Floats  # standardised

    @property
    def outliers(self) -> Bools:
        return (self.leverage > self.warning_leverage) | (np.abs(self.residuals) > MAX_RESIDUAL)


def williams(inputs: Floats, errors: Floats) -> Williams:
    """Leverages and residuals (equations 15 and 16), with the column of ones that n + 1 implies."""
    design = np.column_stack([Scale.of(inputs)(inputs), np.ones(len(inputs))])
    # Two brines make the salts' columns dependent, so there is no plain inverse.
    leverage = np.vecdot(design, np.linalg.pinv(design, rtol=1e-9).T)
    spread = np.sqrt(np.square(errors).mean() * np.maximum(1 - leverage, 1e-9))
    return Williams(leverage, 3 * design.shape[1] / len(design), errors / spread)


def sweep(inputs: Floats, name: str) -> Floats:
    """States with one input over its range, and the others at their means."""
    column = Conditions._fields.index(name)
    states: Floats = np.tile(inputs.mean(axis=0), (_SWEEP_POINTS, 1))
    states[:, column] = np.linspace(inputs[:, column].min(), inputs[:, column].max(), len(states))
    return states


def wrong_trends(predict: Predict, inputs: Floats) -> list[str]:
    """The inputs along which a model moves against the physical one, by over the tolerance in all.

    The paper wants a fall with temperature, which holds only below the solubility's minimum. So a
    step may follow the physical model's slope there, or its direction over the whole sweep.
    """
    wrong = []
    for name in TRENDS:
        states = sweep(inputs, name)
        found, expected = predict(states), physical(states)
        steps = np.diff(found)
        against = (steps * np.diff(expected) < 0) & (steps * (expected[-1] - expected[0]) < 0)
        if np.abs(steps[against]).sum() > TREND_TOLERANCE * found.mean():
            wrong.append(name)
    return wrong

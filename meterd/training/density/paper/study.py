"""Sections 3.2 and 3.3: single models, the switched one, and the rule for the thresholds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from meterd.gas.arrays import Bools, Floats
from meterd.inference.analyser import UNCERTAINTIES
from meterd.training.density.graph import DensityInputs
from meterd.training.density.paper import models
from meterd.training.density.paper.data import calorific_value_mj_m3
from meterd.training.density.paper.models import (
    CALORIFIC_VALUE_MODELS,
    Z_MODELS,
    Model,
    Task,
    fit_model,
)
from meterd.training.evaluation import accuracy
from meterd.training.gases.samples import Samples
from meterd.training.graph import Value, evaluate, where
from meterd.training.job import Job

SWITCHED = "Switched"
_RUN = 5  # errors in a row that mark the switch


class Predictions(NamedTuple):
    found: Floats
    truth: Floats


@dataclass(frozen=True)
class Study:
    """The models of one quantity, fitted to the training rows."""

    features: Value
    conventional: Value
    singles: dict[str, Model]
    experts: dict[str, Model]  # for conventional states, then for the rest

    @property
    def switched(self) -> Value:
        first, second = (expert(self.features) for expert in self.experts.values())
        return where(self.conventional, first, second)

    def predictions(self, samples: Samples, truth: Floats) -> dict[str, Predictions]:
        """By model. An expert is judged on its own range, and the switched model by its graph."""
        features, (first,), (switched,) = run(
            samples, self.features, self.conventional, self.switched
        )
        return {
            **{name: Predictions(m.predict(features), truth) for name, m in self.singles.items()},
            **{
                name: Predictions(expert.predict(features[:, rows]), truth[rows])
                for (name, expert), rows in zip(self.experts.items(), (first, ~first), strict=True)
            },
            SWITCHED: Predictions(switched, truth),
        }


def run(samples: Samples, *values: Value) -> list[np.ndarray]:
    """With exact readings."""
    table = np.vstack([samples.readings, np.zeros((len(UNCERTAINTIES), len(samples.z)))])
    return evaluate(values, readings=table)


def study_z(job: Job, readings: DensityInputs, training: Samples) -> Study:
    experts = {"SVR-Z1": Z_MODELS["SVR"], "SVR-Z2": Z_MODELS["SVR"]}
    values = models.z_features(readings), models.conventional_z(readings)
    return _fit(job, "Z", values, Z_MODELS, experts, training, training.z)


def study_calorific_value(job: Job, readings: DensityInputs, z: Value, training: Samples) -> Study:
    """On the Z that the switched model gives, as in use, and not on the true one."""
    experts = {"MLP-H": CALORIFIC_VALUE_MODELS["MLP"], "SVR-H": CALORIFIC_VALUE_MODELS["SVR"]}
    values = models.calorific_value_features(readings, z), models.conventional_calorific_value(z)
    truth = calorific_value_mj_m3(training)
    return _fit(job, "Calorific value", values, CALORIFIC_VALUE_MODELS, experts, training, truth)


def beyond_rmse(training: Predictions, testing: Predictions) -> Bools:
    """Which test rows are off by more than the training rows' RMSE."""
    return np.abs(testing.found - testing.truth) > accuracy(*training).rmse


def switch_row(pressure_pa: Floats, wrong: Bools, rng: np.random.Generator) -> int | None:
    """By rising pressure, the first of five rows running that are `wrong`.

    The paper does not say how rows of one pressure are ordered, so they are shuffled.
    """
    order = np.lexsort((rng.random(len(wrong)), pressure_pa))
    starts = np.flatnonzero(sliding_window_view(wrong[order], _RUN).all(axis=1))
    return int(order[starts[0]]) if starts.size else None


def _fit(
    job: Job,
    quantity: str,
    values: tuple[Value, Value],
    singles: dict[str, object],
    experts: dict[str, object],
    training: Samples,
    truth: Floats,
) -> Study:
    features, (first,) = run(training, *values)
    features = features.astype(np.float64)
    tasks = {name: Task(estimator, features, truth) for name, estimator in singles.items()}
    for (name, estimator), rows in zip(experts.items(), (first, ~first), strict=True):
        tasks[name] = Task(estimator, features[:, rows], truth[rows])
    fits = job.map(f"{quantity} models", fit_model, list(tasks.values()))
    fitted = dict(zip(tasks, fits, strict=True))
    return Study(*values, *({name: fitted[name] for name in part} for part in (singles, experts)))

"""Figures for a model card or a report."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics

from meterd.gas.arrays import Bools, Floats
from meterd.gas.iso6976 import properties
from meterd.inference.analyser import UNCERTAINTIES, Analyser
from meterd.inference.instruments import Instruments
from meterd.training.gases.samples import Samples, add_instrument_error, simulate

EXACT = Instruments(**dict.fromkeys(Instruments.model_fields, 0.0))


class Accuracy(NamedTuple):
    """The figures that papers give for a regression."""

    mae: float
    rmse: float
    mape_pct: float
    r2: float


class States(NamedTuple):
    kelvin: tuple[float, float]
    mpa: tuple[float, float]

    def sample(self, gases: Floats, rng: np.random.Generator) -> Samples:
        """Simulates each gas at a random state of its own."""
        kelvin, mpa = (rng.uniform(*limits, len(gases)) for limits in self)
        return simulate(gases, kelvin, 1e6 * mpa)


WHOLE_RANGE = States((250, 335), (0.1, 10))
LINE = States((278, 303), (0.4, 7))


def accuracy(found: Floats, truth: Floats) -> Accuracy:
    return Accuracy(
        metrics.mean_absolute_error(truth, found),
        metrics.root_mean_squared_error(truth, found),
        100 * metrics.mean_absolute_percentage_error(truth, found),
        metrics.r2_score(truth, found),
    )


def error_figures(name: str, errors: Floats) -> dict[str, float]:
    """The mean and the 95th percentile of the errors' sizes. `name` ends in their unit."""
    sizes = np.abs(errors)
    return {
        f"mean_{name}": round(float(sizes.mean()), 4),
        f"p95_{name}": round(float(np.quantile(sizes, 0.95)), 4),
    }


def percent_true(outcomes: Bools) -> float:
    return round(100 * float(outcomes.mean()), 2)


def score_analyser(
    analyser: Analyser, samples: Samples, rng: np.random.Generator, *, carbon_dioxide: bool = False
) -> dict[str, float]:
    """Scores an analyser with the instrument error that it was told of, in range or not."""
    uncertainties = np.array([[getattr(analyser.instruments, name)] for name in UNCERTAINTIES])
    readings = add_instrument_error(samples.readings, uncertainties, rng)
    found = analyser.estimate(*readings[: None if carbon_dioxide else -1])
    truth = properties(samples.fractions.T, analyser.reference)
    errors_pct = 100 * (found.calorific_value_mj_m3 / truth.calorific_value_mj_m3 - 1)
    return {
        **error_figures("z_error_pct", 100 * (found.z / samples.z - 1)),
        **error_figures("calorific_value_error_pct", errors_pct),
        "median_u95_pct": round(float(np.median(found.calorific_value_u95_pct)), 4),
        "within_u95_pct": percent_true(np.abs(errors_pct) <= found.calorific_value_u95_pct),
        "in_range_pct": percent_true(found.in_range),
    }

"""The deep-learning paper's validation: a stratified holdout, and random splits of the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from meterd.gas.arrays import Floats
from meterd.training.estimators.lssvr import Split
from meterd.training.evaluation import Accuracy, accuracy
from meterd.training.hydrate.deep.network import Method, fit_deep
from meterd.training.hydrate.deep.points import Points
from meterd.training.hydrate.model_set import rms
from meterd.training.job import Job

HOLDOUT, UNGROUPED, GROUPED = "holdout", "ungrouped", "grouped"
_HOLD_ONE_IN, _TESTED = 10, 0.3
_LEAST_STUDIES = 3


class Fold(NamedTuple):
    trained_on: int
    accuracy: Accuracy  # of the pressure, in MPa
    smape_pct: float
    errors_k: Floats


def stratified_holdout(studies: NDArray[np.str_], rng: np.random.Generator) -> Split:
    """Every tenth point, shuffled within its study. scikit-learn refuses a study of one point."""
    order = np.lexsort((rng.random(len(studies)), studies))
    held = np.arange(len(order)) % _HOLD_ONE_IN == rng.integers(_HOLD_ONE_IN)
    return order[~held], order[held]


def plan_splits(
    studies: NDArray[np.str_], folds: int, rng: np.random.Generator
) -> dict[str, list[Split]]:
    """Grouped splits need several studies."""
    rest, held = stratified_holdout(studies, rng)
    settings = {"n_splits": folds, "test_size": _TESTED, "random_state": int(rng.integers(2**31))}
    splits = {UNGROUPED: ShuffleSplit(**settings).split(rest)}
    if len(set(studies[rest])) >= _LEAST_STUDIES:
        splits[GROUPED] = GroupShuffleSplit(**settings).split(rest, groups=studies[rest])
    in_rest = {name: [(rest[a], rest[b]) for a, b in pairs] for name, pairs in splits.items()}
    return {HOLDOUT: [(rest, held)], **in_rest}


def validate(
    job: Job, name: str, method: Method, points: Points, splits: dict[str, list[Split]]
) -> dict[str, list[Fold]]:
    tasks = [(method, *map(points.take, split)) for trial in splits.values() for split in trial]
    folds = iter(job.starmap(name, _run_fold, tasks))
    return {trial: [next(folds) for _ in pairs] for trial, pairs in splits.items()}


def pooled_rms_k(folds: list[Fold]) -> float:
    return rms(np.concatenate([fold.errors_k for fold in folds]))


def _run_fold(method: Method, training: Points, testing: Points, seed: int) -> Fold:
    network = fit_deep(method, training, seed)
    found = network.pressure_pa(testing.shares, testing.temperature_k) / 1e6
    truth = testing.pressure_pa / 1e6
    smape_pct = float(200 * np.mean(np.abs(found - truth) / (np.abs(found) + truth)))
    errors_k = network.temperature_k(testing) - testing.temperature_k
    return Fold(training.size, accuracy(found, truth), smape_pct, errors_k)

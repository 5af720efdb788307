"""The deep-learning paper's validation: a stratified holdout, and random splits of the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from meterd.gas.arrays import Floats
from meterd.training.hydrate.deep.network import Method, fit_deep
from meterd.training.hydrate.deep.points import Points
from meterd.training.job import Job

HOLDOUT, UNGROUPED, GROUPED = "holdout", "ungrouped", "grouped"
_HOLD_ONE_IN, _TESTED = 10, 0.3
_LEAST_STUDIES = 3

Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]  # training and testing


class Fold(NamedTuple):
    trained_on: int
    measured_pa: Floats
    found_pa: Floats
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
    folds = iter(job.map(name, _run_fold, tasks))
    return {trial: [next(folds) for _ in pairs] for trial, pairs in splits.items()}


def pooled_errors_k(folds: list[Fold]) -> Floats:
    return np.concatenate([fold.errors_k for fold in folds])


def _run_fold(task: tuple[Method, Points, Points], seed: int) -> Fold:
    method, training, testing = task
    network = fit_deep((method, training), seed)
    found = network.pressure_pa(testing.shares, testing.temperature_k)
    errors_k = network.temperature_k(testing) - testing.temperature_k
    return Fold(training.size, testing.pressure_pa, found, errors_k)

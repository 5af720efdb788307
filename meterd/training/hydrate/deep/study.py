"""The deep-learning paper's validation, and a report on it that shows no measured point."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from meterd.gas.arrays import Floats
from meterd.gas.hydrate.parameters import FITTED, MUNCK
from meterd.training.estimators.lssvr import Split
from meterd.training.evaluation import Accuracy, accuracy
from meterd.training.hydrate.deep.network import DeepNetwork, Method, fit_deep, pretrain
from meterd.training.hydrate.deep.points import Points
from meterd.training.hydrate.model_set import rms
from meterd.training.job import Job
from meterd.training.plots import panels
from meterd.training.report import Cell, Report

HOLDOUT, UNGROUPED, GROUPED = "holdout", "ungrouped", "grouped"
_HOLD_ONE_IN, _TESTED = 10, 0.3
_LEAST_STUDIES = 3
_FOLDS, _STEPS, _TUNING_STEPS = 10, 300, 100


# Tables 4 and 5: model G, and for grouped folds model J. RMSE in MPa, MAPE, SMAPE and R².
_PUBLISHED = {
    HOLDOUT: (1.010, 5.558, 5.689, 0.9931),
    UNGROUPED: (1.221, 7.019, 7.004, 0.9870),
    GROUPED: (None, None, None, 0.9581),
}
_PUBLISHED_FOLD = (762, 7.019)  # training points, and MAPE


class Fold(NamedTuple):
    trained_on: int
    accuracy: Accuracy  # of the pressure, in MPa
    smape_pct: float
    errors_k: Floats


Trials = Mapping[str, Mapping[str, list[Fold]]]  # by method, then by kind of split


def run_study(
    job: Job, points: Points, studies: NDArray[np.str_], used: str
) -> tuple[DeepNetwork, Report, float]:
    """Returns the network to export, the report, and the cross-validated error in kelvin."""
    folds, steps, tuning = (1, 10, 10) if job.quick else (_FOLDS, _STEPS, _TUNING_STEPS)
    munck, fitted = job.map("Pretraining", partial(pretrain, job.quick), [MUNCK, FITTED])
    paper, exported = Method(steps, logarithms=False), Method(tuning, start=fitted)
    methods = {
        "Paper's": paper,
        "Logarithms": Method(steps),
        "Pretrained, Munck's": Method(tuning, start=munck),
        "Pretrained, refitted": exported,
    }
    splits = plan_splits(studies, folds, job.rng)
    trials = {name: validate(job, name, method, points, splits) for name, method in methods.items()}
    fewer = {f"1/{n}": [(rows[::n], test) for rows, test in splits[UNGROUPED]] for n in (4, 2)}
    curve = [*validate(job, "Fewer points", paper, points, fewer).values()]
    curve.append(trials["Paper's"][UNGROUPED])
    strictest = GROUPED if GROUPED in splits else UNGROUPED
    pretrained = [name for name, method in methods.items() if method.start]
    validated_k = max(pooled_rms_k(trials[name][strictest]) for name in pretrained)
    (network,) = job.starmap("All points", fit_deep, [(exported, points)])
    return network, build_report(trials, curve, used), validated_k


def plan_splits(
    studies: NDArray[np.str_], folds: int, rng: np.random.Generator
) -> dict[str, list[Split]]:
    """Plans the holdout and the folds of the rest. Grouped folds need several studies."""
    # Every tenth point, shuffled within its study. scikit-learn refuses a study of one point.
    order = np.lexsort((rng.random(len(studies)), studies))
    tenth = np.arange(len(order)) % _HOLD_ONE_IN == rng.integers(_HOLD_ONE_IN)
    rest, held = order[~tenth], order[tenth]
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


def build_report(trials: Trials, curve: list[list[Fold]], used: str) -> Report:
    report = Report("Hydrate pressure by a deep network")
    report.text(
        'After Landgrebe and Nkazi (2019), "Toward a Robust, Universal Predictor of Gas Hydrate '
        f'Equilibria by Means of a Deep Learning Regression". {used}'
    )
    report.heading("Validation")
    report.text(
        "The holdout is a tenth of the points, stratified by study. Each fold tests on 30 % of the "
        "other points or, if grouped, of their studies. Figures are means over the folds, and SD "
        "is that of the MAPE. The error in temperature is pooled over them. Every network has far "
        "fewer steps than the paper's 8,000 epochs, and no dropout."
    )
    figures = ["RMSE, MPa", "MAPE, %", "SMAPE, %", "R²", "SD", "RMS, K"]
    report.table(["Split", "Method", *figures], _comparison(trials))
    report.text(
        "Pretraining has seen more than the folds admit wherever the physical model was fitted to "
        "the same points, as it was to the public ones. Munck's constants of 1988 were not "
        "refitted, so they are the fairer trial, though the older studies went into them too."
    )
    report.heading("What fewer points cost")
    report.text("The paper's method on the ungrouped folds, with part of each fold's training.")
    sizes = [(folds[0].trained_on, float(_mapes_pct(folds).mean())) for folds in curve]
    published = (f"{_PUBLISHED_FOLD[0]} (published)", _PUBLISHED_FOLD[1])
    report.table(["Training points", "MAPE, %"], [*sizes, published])
    report.plot("validation", "Errors by method and by training points", _plot(trials, sizes))
    return report


def _mapes_pct(folds: list[Fold]) -> Floats:
    return np.array([fold.accuracy.mape_pct for fold in folds])


def _comparison(trials: Trials) -> Iterator[list[Cell]]:
    for split in next(iter(trials.values())):
        yield [split, "Published, 1,209 points", *_PUBLISHED[split], None, None]
        for method, results in trials.items():
            folds = results[split]
            _, rmse, mape, r2 = np.mean([fold.accuracy for fold in folds], axis=0)
            smape = float(np.mean([fold.smape_pct for fold in folds]))
            spread = float(_mapes_pct(folds).std(ddof=1)) if len(folds) > 1 else None
            yield [split, method, rmse, mape, smape, r2, spread, pooled_rms_k(folds)]


def _plot(trials: Trials, sizes: list[tuple[int, float]]) -> Figure:
    figure, (methods, curve) = panels(2)
    for place, results in enumerate(trials.values()):
        for index, (split, folds) in enumerate(results.items()):
            heights = np.full(len(folds), place + 0.2 * (index - 1))
            label = None if place else split
            methods.plot(_mapes_pct(folds), heights, ".", color=f"C{index}", label=label)
    methods.set_yticks(range(len(trials)), [name.replace(", ", ",\n") for name in trials])
    methods.set(title="Each fold", xlabel="MAPE, %", xlim=(0, None))
    curve.plot(*np.transpose(sizes), "o-", label="Ours")
    curve.plot(*_PUBLISHED_FOLD, "k*", label="Published")
    curve.set(title="The paper's method, ungrouped", xlabel="Training points", ylabel="MAPE, %")
    curve.set(xlim=(0, None), ylim=(0, None))
    for panel in (methods, curve):
        panel.legend(fontsize="small")
    return figure

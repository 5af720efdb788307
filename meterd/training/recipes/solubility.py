"""Hydrogen and methane in brine by the published LSSVM and ANFIS, fitted to measurements."""

from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.solubility import Conditions
from meterd.inference import solubility
from meterd.inference.card import Scores, ValidRange
from meterd.training.graph import placeholder, to_onnx
from meterd.training.job import Job, Trained
from meterd.training.solubility.data import Solubilities, read_solubilities
from meterd.training.solubility.methods import METHODS, Task, fit, physical, wrong_trends
from meterd.training.solubility.report import SplitFit, build_report, figures, mean_test_error_pct

OPTIONS = ("--data",)
_MIN_POINTS = 30
_FOLDS = 5  # each is the paper's split: 80 % to train on, and 20 % to test on


def train(job: Job) -> Trained:
    if not job.data:
        raise InputError("the solubility recipe needs measurements; give --data FILE")
    points = read_solubilities(job.data)
    if (count := len(points.inputs)) < _MIN_POINTS:
        raise InputError(f"{job.data}: {count} points are too few; give at least {_MIN_POINTS}")
    folds = KFold(_FOLDS, shuffle=True, random_state=job.seed).split(points.inputs)
    splits = list(folds)[: 1 if job.quick else None]
    trials = {}
    for method in METHODS:
        tasks = [Task(method, points.take(training), job.quick) for training, _ in splits]
        models = job.map(method, fit, tasks)
        trials[method] = [SplitFit(one, *split) for one, split in zip(models, splits, strict=True)]
    winner = _winner(trials, points)
    chosen = trials[winner][0]
    total = chosen.model.graph(placeholder(solubility.GRAPH_INPUT, (len(Conditions._fields), None)))
    return Trained(
        kind=solubility.KIND,
        files={solubility.GRAPH_FILE: to_onnx({"total_mol_kg": total})},
        inputs=tuple(
            ValidRange(name, float(values.min()), float(values.max()))
            for name, values in points.conditions._asdict().items()
        ),
        method=(
            f"{winner}, trained on {len(chosen.training)} of {count} measured points. Of the "
            "models with the right trends it has the least test error, so that figure is a little "
            "flattered." + " The graph holds its training inputs." * winner.startswith("LSSVM")
        ),
        score=partial(_score, chosen, points),
        report=build_report(trials, winner, points),
    )


def _winner(trials: dict[str, list[SplitFit]], points: Solubilities) -> str:
    wrong = {n: wrong_trends(runs[0].model.predict, points.inputs) for n, runs in trials.items()}
    if all(wrong.values()):
        listed = "; ".join(f"{name} in {', '.join(inputs)}" for name, inputs in wrong.items())
        raise InputError(
            f"every model has a wrong trend, so none is written: {listed}. Check the measurements, "
            "or keep to a range that they cover evenly"
        )
    sound = (name for name in trials if not wrong[name])
    return min(sound, key=lambda name: mean_test_error_pct(trials[name], points))


def _score(chosen: SplitFit, points: Solubilities, folder: Path) -> Scores:
    model, testing = solubility.SolubilityModel(folder), points.take(chosen.testing)

    def written(inputs: Floats) -> Floats:
        return model.dissolved(*np.transpose(inputs)).total_mol_kg

    return {
        "training": figures(written, points.take(chosen.training)),
        "test": figures(written, testing),
        "physical model, test": figures(physical, testing),
    }

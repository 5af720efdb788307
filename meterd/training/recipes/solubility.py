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
from meterd.training.estimators.lssvr import Split
from meterd.training.graph import placeholder, to_onnx
from meterd.training.job import Job, Trained
from meterd.training.measurements import Solubilities, read_solubilities
from meterd.training.solubility.methods import METHODS, fit, physical, wrong_trends
from meterd.training.solubility.report import Candidate, build_report, figures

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
    candidates = {method: _candidate(job, method, points, splits) for method in METHODS}
    winner = _winner(candidates)
    rows = placeholder(solubility.GRAPH_INPUT, (len(Conditions._fields), None))
    total = candidates[winner].model.graph(rows)
    training, testing = map(points.take, splits[0])
    caveat = " The graph holds its training inputs." if winner.startswith("LSSVM") else ""
    return Trained(
        kind=solubility.KIND,
        files={solubility.GRAPH_FILE: to_onnx({"total_mol_kg": total})},
        inputs=tuple(
            ValidRange(name, float(values.min()), float(values.max()))
            for name, values in points.conditions._asdict().items()
        ),
        method=(
            f"{winner}, trained on {len(training.inputs)} of {count} measured points. Of the "
            "models with the right trends it has the least test error, so that figure is a little "
            f"flattered.{caveat}"
        ),
        score=partial(_score, training, testing),
        report=build_report(candidates, winner, points, splits[0]),
    )


def _candidate(job: Job, method: str, points: Solubilities, splits: list[Split]) -> Candidate:
    trainings, tests = zip(*(map(points.take, split) for split in splits), strict=True)
    models = job.starmap(method, fit, [(method, training, job.quick) for training in trainings])
    scores = [figures(model.predict, test) for model, test in zip(models, tests, strict=True)]
    error_pct = float(np.mean([score["aare_pct"] for score in scores]))
    return Candidate(models[0], wrong_trends(models[0].predict, points.inputs), error_pct)


def _winner(candidates: dict[str, Candidate]) -> str:
    sound = [name for name, one in candidates.items() if not one.wrong_trends]
    if not sound:
        wrong = (f"{name} in {', '.join(one.wrong_trends)}" for name, one in candidates.items())
        raise InputError(
            f"every model has a wrong trend, so none is written: {'; '.join(wrong)}. Check the "
            "measurements, or keep to a range that they cover evenly"
        )
    return min(sound, key=lambda name: candidates[name].mean_test_error_pct)


def _score(training: Solubilities, testing: Solubilities, folder: Path) -> Scores:
    model = solubility.SolubilityModel(folder)

    def written(inputs: Floats) -> Floats:
        return model.dissolved(*np.transpose(inputs)).total_mol_kg

    return {
        "training": figures(written, training),
        "test": figures(written, testing),
        "physical model, test": figures(physical, testing),
    }

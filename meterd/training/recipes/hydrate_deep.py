"""Hydrate pressure by the published deep network: pretrained, then fitted to any measurements."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from meterd.errors import InputError
from meterd.gas.hydrate.parameters import FITTED, MUNCK, Parameters
from meterd.inference import hydrate
from meterd.inference.card import Scores, ValidRange
from meterd.training.graph import to_onnx, where
from meterd.training.hydrate import model_set
from meterd.training.hydrate.deep.network import DeepNetwork, Method, Pretrained, fit_deep
from meterd.training.hydrate.deep.points import (
    GROUPS,
    KELVIN,
    LEAST_METHANE,
    MEMBERS,
    Points,
    draw_points,
    usable,
)
from meterd.training.hydrate.deep.study import (
    GROUPED,
    UNGROUPED,
    build_report,
    plan_splits,
    pooled_rms_k,
    validate,
)
from meterd.training.hydrate.model_set import uncertainty_scores
from meterd.training.job import Job, Trained
from meterd.training.measurements import read_equilibria
from meterd.training.report import Report

OPTIONS = ("--data",)
_LEAST_POINTS = 20  # so that the holdout has two
_USABLE = (
    f"in fresh water, from {KELVIN[0]:g} to {KELVIN[1]:g} K, with at least {LEAST_METHANE:.0%} "
    "methane and nothing but alkanes, CO2 and N2"
)
_SIMULATED, _FOLDS = 40_000, 10
_PRETRAINING_STEPS, _STEPS, _TUNING_STEPS = 4000, 300, 100
_VALID = (
    ValidRange("temperature_k", *KELVIN),
    model_set.PRESSURE_RANGE,
    ValidRange("methane", LEAST_METHANE, 1.0),
    *(ValidRange(name, 0.0, group.valid_to) for group in GROUPS for name in group.components),
)


def train(job: Job) -> Trained:
    method = "Three ReLU layers of 352, on logarithms, pretrained on the physical model"
    if job.data is None:
        (start,) = job.map("Pretraining", partial(_pretrain, job.quick), [FITTED])
        network, report, validated_k = start.network, None, 0.0
        method += ". No measurements were given, so nothing was validated against them."
    else:
        points, studies, used = _read(job.data)
        network, report, validated_k = _study(job, points, studies, used)
        method += f", then fitted to all of the usable measurements. {used}"
    return Trained(
        kind=hydrate.KIND,
        files={hydrate.PRESSURE_FILE: _export(network)},
        inputs=_VALID,
        method=(
            f"{method} The uncertainty is the physical model's and the set's distance from that "
            "model, in quadrature, or the cross-validated error of a pretrained network if larger."
        ),
        score=partial(_score, job, validated_k),
        report=report,
    )


def _read(path: Path) -> tuple[Points, NDArray[np.str_], str]:
    given = read_equilibria(path)
    kept = given.take(usable(given))
    counts = f"{len(kept.study)} of the {len(given.study)} points given are usable: {_USABLE}"
    if len(kept.study) < _LEAST_POINTS:
        raise InputError(f"{path}: only {counts}; at least {_LEAST_POINTS} are needed")
    points = Points(kept.fractions, kept.temperature_k, kept.pressure_pa)
    return points, kept.study, f"{counts}. Studies: {len(set(kept.study))}."


def _pretrain(quick: bool, parameters: Parameters, seed: int) -> Pretrained:
    count, steps = (1500, 100) if quick else (_SIMULATED, _PRETRAINING_STEPS)
    simulated = draw_points(count, np.random.default_rng(seed), parameters)
    return Pretrained(fit_deep(Method(steps), simulated, seed), simulated)


def _study(
    job: Job, points: Points, studies: NDArray[np.str_], used: str
) -> tuple[DeepNetwork, Report, float]:
    """The network to export, the report, and the cross-validated error in kelvin."""
    folds, steps, tuning = (1, 10, 10) if job.quick else (_FOLDS, _STEPS, _TUNING_STEPS)
    munck, fitted = job.map("Pretraining", partial(_pretrain, job.quick), [MUNCK, FITTED])
    paper, exported = Method(steps, logarithms=False), Method(tuning, start=fitted)
    methods = {
        "Paper's": paper,
        "Logarithms": Method(steps),
        "Pretrained, Munck's": Method(tuning, start=munck),
        "Pretrained, refitted": exported,
    }
    splits = plan_splits(studies, folds, job.rng)
    trials = {name: validate(job, name, method, points, splits) for name, method in methods.items()}
    fewer = {
        f"1/{part}": [(rows[::part], testing) for rows, testing in splits[UNGROUPED]]
        for part in (4, 2)
    }
    curve = [*validate(job, "Fewer points", paper, points, fewer).values()]
    curve.append(trials["Paper's"][UNGROUPED])
    strictest = GROUPED if GROUPED in splits else UNGROUPED
    pretrained = [name for name, method in methods.items() if method.start]
    validated_k = max(pooled_rms_k(trials[name][strictest]) for name in pretrained)
    (network,) = job.starmap("All points", fit_deep, [(exported, points)])
    return network, build_report(trials, curve, used), validated_k


def _export(network: DeepNetwork) -> bytes:
    kelvin, shares = model_set.graph_inputs(MEMBERS)
    pressure = network.graph(kelvin, shares)
    for row, group in enumerate(GROUPS, start=1):
        if len(group.components) > 1:  # the card can limit each of them, but not their sum
            pressure = where(shares.row(row) <= group.valid_to, pressure, np.nan)
    return to_onnx({"pressure_pa": pressure})


def _score(job: Job, validated_k: float, folder: Path) -> Scores:
    simulated = draw_points(100 if job.quick else 3000, job.rng, valid=True)
    distance = model_set.score_set(hydrate.HydrateModel(folder), *simulated)
    return {"against the physical model": distance, **uncertainty_scores(distance, validated_k)}

"""Hydrate pressure by the published deep network: pretrained, then fitted to any measurements."""

from functools import partial
from pathlib import Path

import numpy as np

from meterd.gas.hydrate.parameters import FITTED
from meterd.inference import hydrate
from meterd.inference.card import Scores
from meterd.training.graph import to_onnx, where
from meterd.training.hydrate import model_set
from meterd.training.hydrate.deep.network import DeepNetwork, pretrain
from meterd.training.hydrate.deep.points import GROUPS, MEMBERS, VALID, draw_points, read_points
from meterd.training.hydrate.deep.study import run_study
from meterd.training.hydrate.model_set import uncertainty_scores
from meterd.training.job import Job, Trained

OPTIONS = ("--data",)


def train(job: Job) -> Trained:
    method = "Three ReLU layers of 352, on logarithms, pretrained on the physical model"
    if job.data is None:
        (start,) = job.map("Pretraining", partial(pretrain, job.quick), [FITTED])
        network, report, validated_k = start.network, None, 0.0
        method += ". No measurements were given, so nothing was validated against them."
    else:
        points, studies, used = read_points(job.data)
        network, report, validated_k = run_study(job, points, studies, used)
        method += f", then fitted to all of the usable measurements. {used}"
    return Trained(
        kind=hydrate.KIND,
        files={hydrate.PRESSURE_FILE: _export(network)},
        inputs=VALID,
        method=(
            f"{method} The uncertainty is the physical model's and the set's distance from that "
            "model, in quadrature, or the cross-validated error of a pretrained network if larger."
        ),
        score=partial(_score, job, validated_k),
        report=report,
    )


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

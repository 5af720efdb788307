"""Gas quality from sound speed, thermal conductivity and CO2, behind an accuracy gate."""

from functools import partial
from pathlib import Path

from meterd.inference.card import Scores
from meterd.inference.conductivity import GRAPH_FILE, KIND
from meterd.training.conductivity import gate, study
from meterd.training.conductivity.fitting import fit_graph
from meterd.training.conductivity.graph import VALID
from meterd.training.job import Job, Trained
from meterd.training.prior import Prior, shipped_prior

OPTIONS = ()
# A quick run only proves that the recipe works, so its gate is wider.
QUICK_LIMITS = (1.0, 70.0)


def train(job: Job) -> Trained:
    prior = shipped_prior()
    return Trained(
        kind=KIND,
        files={GRAPH_FILE: fit_graph(job, prior)},
        inputs=VALID,
        method=(
            "Tanh networks, fitted by Levenberg-Marquardt to simulated cells (GERG-2008, ISO "
            "6976:2016, Mason-Saxena conductivity), with gases from the paper's ranges and from "
            "the default set's prior. Scores are of calorific value unless they say Wobbe, with "
            "one conductivity or two, uncalibrated, on further draws and not on field data."
        ),
        score=partial(_gated_scores, job, prior),
        report=study.compare(job),
    )


def _gated_scores(job: Job, prior: Prior, folder: Path) -> Scores:
    scores = gate.score_set(folder, prior, 200 if job.quick else 3000, job.rng)
    limits = QUICK_LIMITS if job.quick else (gate.LIMIT_MJ_M3, gate.LEAST_COVERAGE_PCT)
    gate.check(scores, *limits)
    return scores

"""The default set: range-switched networks, trained on a realistic prior and real noise."""

from functools import partial
from pathlib import Path

from meterd.inference.analyser import GRAPH_FILE, KIND, Analyser
from meterd.inference.card import Scores
from meterd.training.density import graph
from meterd.training.density.fitting import StageFitter
from meterd.training.density.site import train_site
from meterd.training.evaluation import EXACT, LINE, WHOLE_RANGE, States, score_analyser
from meterd.training.gases.samples import Samples, draw_samples, with_hydrogen
from meterd.training.job import Job, Trained, to_json
from meterd.training.prior import PRIOR_FILE, Prior, draw_gases, shipped_prior

OPTIONS = ("--gases",)
_STATES = 900_000


def train(job: Job) -> Trained:
    if job.gases:
        return train_site(job, job.gases)
    prior = shipped_prior()
    samples = draw_samples(job, partial(draw_gases, prior), _STATES)
    fitter = StageFitter(job, samples)
    stage, kj_per_g, composition = fitter.experts(fitter.typical_gas())
    model = graph.finish(stage, kj_per_g, composition, fitter.uncertainty(stage, kj_per_g))
    return Trained(
        kind=KIND,
        inputs=graph.VALID,
        switches=graph.SWITCHES,
        files={GRAPH_FILE: model, PRIOR_FILE: to_json(prior)},
        method=(
            f"Tanh networks (scikit-learn) on {len(samples.z):,} simulated states (GERG-2008, "
            "ISO 6976:2016) with simulated instrument error. Each state has its own gas, drawn "
            f"from a prior that was fitted to {prior.gases_fitted} analyses. Scores are on "
            "further draws from that prior, not on field data."
        ),
        score=partial(_score, prior, job),
    )


def _score(prior: Prior, job: Job, folder: Path) -> Scores:
    rng, count = job.rng, 500 if job.quick else 10_000
    exact, field = Analyser(folder, instruments=EXACT), Analyser(folder)

    def unseen(states: States, hydrogen: float) -> Samples:
        gases = with_hydrogen(draw_gases(prior, count, rng), rng.uniform(0, hydrogen, count))
        return states.sample(gases, rng)

    whole, line, blends = unseen(WHOLE_RANGE, 0), unseen(LINE, 0), unseen(LINE, 0.2)
    return {
        "whole range, exact": score_analyser(exact, whole, rng),
        "whole range, field": score_analyser(field, whole, rng),
        "line, exact": score_analyser(exact, line, rng),
        "line, exact, CO2 read": score_analyser(exact, line, rng, carbon_dioxide=True),
        "line, exact, H2 declared": score_analyser(exact, blends, rng),
        "line, field": score_analyser(field, line, rng),
    }

"""Gas quality from sound speed, thermal conductivity and CO2, behind an accuracy gate."""

from functools import partial
from pathlib import Path

import numpy as np

from meterd.errors import MeterdError
from meterd.gas.iso6976 import properties
from meterd.inference.card import Scores
from meterd.inference.conductivity import GRAPH_FILE, KIND, ConductivityAnalyser, uncertainties
from meterd.inference.instruments import Instruments
from meterd.training.conductivity import cases
from meterd.training.conductivity.cases import CellSamples
from meterd.training.conductivity.fitting import fit_graph
from meterd.training.conductivity.graph import VALID
from meterd.training.conductivity.study import GATED_GASES, LIMIT_MJ_M3, compare
from meterd.training.evaluation import EXACT
from meterd.training.job import Job, Trained
from meterd.training.prior import Prior, draw_gases, shipped_prior

OPTIONS = ()
# A quick run only proves that the recipe works, so its gate is wider.
QUICK_LIMITS = (1.0, 70.0)

GATED = "paper's gases, exact, two"
LEAST_COVERAGE_PCT = 90.0
# At a known density an error is some 1.35 times as large in Wobbe index. The readings themselves
# leave it near the paper's limit, so that limit would pass or fail by the luck of the draw.
_WORST = {"calorific value": ("worst_mj_m3", 1.0), "Wobbe index": ("worst_wobbe", 1.35)}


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
        report=compare(job),
    )


def _gated_scores(job: Job, prior: Prior, folder: Path) -> Scores:
    """Scores the written set, and refuses one that misses a limit: the paper's accuracy check."""
    rng, count = job.rng, 200 if job.quick else 3000
    trials = {
        "paper's gases": cases.in_paper_cell(cases.paper_gases(GATED_GASES, rng)),
        "pipeline gases": cases.in_any_cell(draw_gases(prior, count, rng), rng),
    }
    scores = {
        f"{gases}, {grade}, {conductivities}": _score(
            ConductivityAnalyser(folder, instruments=instruments), known, rng, hot=hot
        )
        for gases, known in trials.items()
        for grade, instruments in (("exact", EXACT), ("field", Instruments()))
        for conductivities, hot in (("one", False), ("two", True))
    }
    _check(scores, *(QUICK_LIMITS if job.quick else (LIMIT_MJ_M3, LEAST_COVERAGE_PCT)))
    return scores


def _check(scores: Scores, limit_mj_m3: float, least_coverage_pct: float) -> None:
    misses = [
        f"the worst error in {name} is {scores[GATED][figure]:.3f} MJ/m³, "
        f"and the limit is {limit_mj_m3 * factor:.3g}"
        for name, (figure, factor) in _WORST.items()
        if not scores[GATED][figure] <= limit_mj_m3 * factor
    ]
    misses += [
        f"U95 covers {trial['covered_pct']:.0f} % of {name}, and must cover {least_coverage_pct:g}"
        for name, trial in scores.items()
        if not trial["covered_pct"] >= least_coverage_pct
    ]
    if misses:
        raise MeterdError(f"the model was not written: {'; '.join(misses)}. Try another --seed")


def _score(
    analyser: ConductivityAnalyser, known: CellSamples, rng: np.random.Generator, *, hot: bool
) -> dict[str, float]:
    stated = np.array(uncertainties(analyser.instruments))[:, None]
    readings = cases.add_instrument_error(known.readings, stated, rng)
    gas = analyser.estimate(*(readings if hot else readings[:-1]))
    true = properties(known.fractions, analyser.reference)
    errors = np.abs(gas.calorific_value_mj_m3 - true.calorific_value_mj_m3)
    errors_pct = 100 * errors / true.calorific_value_mj_m3
    figures = {
        "mean_mj_m3": errors.mean(),
        "worst_mj_m3": errors.max(),
        "worst_wobbe": np.abs(gas.wobbe_index_mj_m3 - true.wobbe_index_mj_m3).max(),
        "median_u95_pct": np.median(gas.calorific_value_u95_pct),
        "covered_pct": 100 * np.mean(errors_pct <= gas.calorific_value_u95_pct),
        "in_range_pct": 100 * np.mean(gas.in_range),
    }
    return {name: round(float(value), 4) for name, value in figures.items()}

"""The default method, fitted to one site's history.

The estimate leans on that history; its uncertainty does not. Another gas can give the same
readings, so U95 is learnt on gases of every kind, and holds if the supply changes.
"""

from functools import partial
from pathlib import Path

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import INDEX
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.inference.analyser import GRAPH_FILE, KIND, READINGS, Analyser
from meterd.inference.card import Scores
from meterd.inference.instruments import Instruments
from meterd.tables.analyses import read_analyses
from meterd.training.density import graph
from meterd.training.density.fitting import StageFitter
from meterd.training.evaluation import EXACT, LINE, score_analyser
from meterd.training.gases.samples import Samples, draw_samples, join, with_hydrogen
from meterd.training.job import Job, Trained
from meterd.training.prior import draw_gases, draw_like, shipped_prior, usable
from meterd.training.report import Report

_SITE_STATES, _GENERAL_STATES = 150_000, 300_000
_EXPERT_EFFORT, _U95_EFFORT = 0.2, 0.7
# Too few to move the estimate for the site's gas, but they keep it sensible far from there.
_GENERAL_SHARE = 0.05
_TRACE_HYDROGEN = 0.002  # more is taken to be declared to the run
_LOOKALIKE_KG_MOL = 1e-4
_CALORIFIC_VALUE_ERROR = "mean_calorific_value_error_pct"


def train_site(job: Job, path: Path) -> Trained:
    analyses = read_analyses(path)
    gases = _without_declared_hydrogen(analyses)
    try:
        kept = usable(gases)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    held = held_out(int(kept.sum()))
    fitted, tested = gases[kept][~held], analyses[kept][held]
    return Trained(
        kind=KIND,
        inputs=graph.VALID,
        switches=graph.SWITCHES,
        files={GRAPH_FILE: _fit(job, fitted)},
        method=(
            f"The default method, for one site. Of its {len(analyses)} analyses, {len(fitted)} "
            f"made the prior, {len(tested)} were held out for the scores and {(~kept).sum()} were "
            "outside the limits of composition. Scores are on simulated readings at line states. "
            "The gain is the default set's mean calorific value error over this set's; it lasts "
            "while the gas stays like the history. U95 allows for a change of supply, so it does "
            "not narrow. Look-alikes are gases of any kind with the molar mass of the site's."
        ),
        score=partial(_score, job, fitted, tested),
        report=Report("A site's own models"),
    )


def held_out(count: int) -> Bools:
    """Marks a fifth, in two stretches, as neighbours in time are too alike to test each other."""
    return np.isin(np.arange(count) * 10 // count, (2, 7))


def _declared_hydrogen(share: Floats) -> Floats:
    return np.where(share > _TRACE_HYDROGEN, share, 0)


def _without_declared_hydrogen(analyses: Floats) -> Floats:
    share = _declared_hydrogen(analyses[:, INDEX["hydrogen"]])
    share[share > graph.VALID[READINGS.index("hydrogen")].highest] = 0  # stays uncovered
    return with_hydrogen(analyses, -share / (1 - share))


def _fit(job: Job, history: Floats) -> bytes:
    own = draw_samples(job, partial(draw_like, history), _SITE_STATES)
    others = draw_samples(job, partial(draw_gases, shipped_prior()), _GENERAL_STATES)
    few = others.select(slice(int(_GENERAL_SHARE * len(own.z))))
    site = StageFitter(job, join([own, few]), _EXPERT_EFFORT)
    general = StageFitter(job, others, _U95_EFFORT)
    stage, kj_per_g, composition = site.experts(general.typical_gas())
    uncertainty = general.uncertainty(stage, kj_per_g, also_sound=site)
    return graph.finish(stage, kj_per_g, composition, uncertainty)


def _score(job: Job, fitted: Floats, tested: Floats, folder: Path) -> Scores:
    rng, count = job.rng, 500 if job.quick else 5000
    own = LINE.sample(np.resize(tested, (max(count, len(tested)), tested.shape[1])), rng)
    hydrogen = own.readings[READINGS.index("hydrogen")]
    hydrogen[:] = _declared_hydrogen(hydrogen)
    general = draw_gases(shipped_prior(), 40 * count, rng)
    others = LINE.sample(general[:count], rng)
    lookalikes = LINE.sample(_lookalikes(general, fitted, count), rng)

    def trial(models: str | Path, instruments: Instruments, samples: Samples) -> dict[str, float]:
        same_errors = np.random.default_rng(job.seed)
        return score_analyser(Analyser(models, instruments=instruments), samples, same_errors)

    scores: Scores = {}
    for name, instruments in (("field", Instruments()), ("exact", EXACT)):
        before, after = (trial(models, instruments, own) for models in ("default", folder))
        gain = round(before[_CALORIFIC_VALUE_ERROR] / after[_CALORIFIC_VALUE_ERROR], 2)
        scores |= {
            f"held out, {name}, default set": before,
            f"held out, {name}": after | {"gain": gain},
            f"other gases, {name}": trial(folder, instruments, others),
            f"look-alikes, {name}": trial(folder, instruments, lookalikes),
        }
    return scores


def _lookalikes(gases: Floats, history: Floats, count: int) -> Floats:
    """Picks the gases that the readings can least tell from the site's."""
    masses = history @ MOLAR_MASS_KG_MOL
    beyond = np.abs(gases @ MOLAR_MASS_KG_MOL - (masses.max() + masses.min()) / 2)
    reach = max(np.ptp(masses) / 2 + _LOOKALIKE_KG_MOL, np.quantile(beyond, 0.002))
    alike: Floats = gases[beyond <= reach]
    return alike[:count]

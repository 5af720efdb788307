"""The published MSM-FR models, with a range check and an uncertainty that the paper lacks."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from meterd.gas.composition import INDEX, to_fractions
from meterd.gas.iso6976 import properties
from meterd.inference.analyser import GRAPH_FILE, KIND, Analyser
from meterd.inference.card import Scores, ValidRange
from meterd.training.density import graph
from meterd.training.density.fitting import StageFitter
from meterd.training.density.paper.data import REFERENCE, draw_grid, split_rows
from meterd.training.density.paper.models import study_calorific_value, study_z
from meterd.training.density.paper.report import DataSplit, build_report
from meterd.training.evaluation import EXACT, LINE, WHOLE_RANGE, score_analyser
from meterd.training.gases.equivalent_gas import CALORIFIC_VALUE_KJ
from meterd.training.gases.samples import draw_samples
from meterd.training.job import Job, Trained
from meterd.training.prior import draw_gases, shipped_prior

OPTIONS = ()
_GASES, _QUICK_GASES = 200, 12
_U95_STATES, _U95_EFFORT = 300_000, 0.7
# The paper's temperatures, with room for instrument error, and no hydrogen.
_NARROWER = {"temperature_k": (252.0, 334.0), "hydrogen": (0.0, 0.0)}
_VALID = tuple(
    ValidRange(i.name, *_NARROWER.get(i.name, (i.lowest, i.highest))) for i in graph.VALID
)
_STATES = WHOLE_RANGE._replace(kelvin=(253, 333))
_SANE_KJ_G = (10.0, 80.0)  # a backstop for absurd readings; no estimate in range comes near
_Z_LIMITS = (0.2, 1.2)  # likewise
# From the paper's unit to the graph's. The other alkanes' ratios are methane's to 0.01 %.
_KJ_MOL_PER_MJ_M3 = (
    CALORIFIC_VALUE_KJ[INDEX["methane"]]
    / properties(to_fractions({"methane": 1}), REFERENCE).ideal_calorific_value_mj_m3
)


def train(job: Job) -> Trained:
    count = _QUICK_GASES if job.quick else _GASES
    parts = DataSplit(*split_rows(draw_grid(count, job.rng), job.rng), draw_grid(count, job.rng))
    # The range check and U95 are learnt on realistic gases, between the grid's states as well.
    realistic = partial(draw_gases, shipped_prior())
    samples = draw_samples(job, realistic, _U95_STATES, blends=0)
    fitter = StageFitter(job, samples, _U95_EFFORT)
    typical = fitter.typical_gas()
    readings = typical.readings

    z = study_z(job, readings, parts.training)
    stage = graph.CalorificValueStage(typical, z.switched.clip(*_Z_LIMITS))
    calorific = study_calorific_value(job, readings, stage.z, parts.training)
    kj_per_g = (calorific.switched * _KJ_MOL_PER_MJ_M3 / stage.molar_mass_g).clip(*_SANE_KJ_G)
    composition, uncertainty = fitter.composition(readings), fitter.uncertainty(stage, kj_per_g)
    return Trained(
        kind=KIND,
        files={GRAPH_FILE: graph.finish(stage, kj_per_g, composition, uncertainty, _VALID)},
        inputs=_VALID,
        switches=tuple(replace(switch, band=0.0) for switch in graph.SWITCHES),
        method=(
            f"SVR-Z1, SVR-Z2, MLP-H and SVR-H with the paper's settings, on {count} gases at 50 "
            "states (GERG-2008, ISO 6976:2016). U95 and the range check are networks, fitted to "
            f"these models' errors on {len(samples.z):,} states of realistic gases, from the "
            "default set's prior, with simulated instrument error. Scores are on further draws, "
            "not on field data."
        ),
        score=partial(_score, job, parts),
        report=build_report(z, calorific, parts, job.rng),
    )


def _score(job: Job, parts: DataSplit, folder: Path) -> Scores:
    rng = job.rng
    exact, field = Analyser(folder, instruments=EXACT), Analyser(folder)
    gases = draw_gases(shipped_prior(), 500 if job.quick else 10_000, rng)
    whole, line = _STATES.sample(gases, rng), LINE.sample(gases, rng)
    return {
        "row split, exact": score_analyser(exact, parts.testing, rng),
        "unseen gases, exact": score_analyser(exact, parts.unseen, rng),
        "realistic gases, whole range, exact": score_analyser(exact, whole, rng),
        "realistic gases, whole range, field": score_analyser(field, whole, rng),
        "realistic gases, line, exact": score_analyser(exact, line, rng),
        "realistic gases, line, field": score_analyser(field, line, rng),
    }

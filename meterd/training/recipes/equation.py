"""The polynomial copy of GERG-2008 with which a site is learned from its analyses."""

from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference import equation
from meterd.inference.card import Scores
from meterd.training.density.graph import VALID
from meterd.training.evaluation import error_figures
from meterd.training.gases.samples import Samples, draw_samples
from meterd.training.job import Job, Trained
from meterd.training.prior import Prior, draw_gases, shipped_prior

OPTIONS = ()
_STATES, _BLOCK = 120_000, 4_000
_RIDGE = 1e-13  # of the normal equations' diagonal; the terms are nearly dependent
# The most of each component that the prior leaves out, which a tenth of the gases get.
_TRACES = {
    **dict.fromkeys(("oxygen", "argon", "carbon_monoxide", "helium"), 0.02),
    **dict.fromkeys(("n_pentane", "neopentane", "octane", "nonane", "decane", "water"), 0.002),
    "hydrogen_sulfide": 0.05,
}


def train(job: Job) -> Trained:
    prior = shipped_prior()
    samples = draw_samples(job, partial(_with_traces, prior), _STATES)
    gases = draw_gases(prior, 100_000, job.rng)
    fit = equation.Fit(
        _fit(samples).tolist(), gases.mean(axis=0).tolist(), np.cov(gases.T).tolist()
    )
    further = draw_samples(job, partial(draw_gases, prior), _STATES // 10, blends=0)
    return Trained(
        kind=equation.KIND,
        files={equation.FILE: msgspec.json.encode(fit)},
        inputs=VALID[:2],
        method=(
            f"Least squares on {len(samples.z):,} states of GERG-2008, weighted towards low "
            "density. Errors are against GERG-2008, on further gases from the default prior."
        ),
        score=partial(_score, further),
    )


def _with_traces(prior: Prior, count: int, rng: np.random.Generator) -> Floats:
    gases = draw_gases(prior, count, rng)
    for name, most in _TRACES.items():
        gases[:, INDEX[name]] += rng.uniform(0, most, count) * (rng.random(count) < 0.1)
    normalised: Floats = gases / gases.sum(axis=1, keepdims=True)
    return normalised


def _known(samples: Samples) -> tuple[Floats, Floats, Floats]:
    """Gives temperature, molar density, and the two results, with a row a sample."""
    kelvin, _, density_kg_m3, sound_speed_m_s, *_ = samples.readings
    molar_mass = MOLAR_MASS_KG_MOL @ samples.fractions
    squared = sound_speed_m_s**2 * molar_mass / (GAS_CONSTANT_J_MOL_K * kelvin)
    return kelvin, density_kg_m3 / molar_mass, np.log(np.c_[samples.z, squared])


def _fit(samples: Samples) -> Floats:
    products, moments = np.zeros(1), np.zeros(1)
    for start in range(0, len(samples.z), _BLOCK):
        block = samples.select(slice(start, start + _BLOCK))
        kelvin, mol_m3, results = _known(block)
        (state, _), (gas, _) = (
            equation.state_terms(kelvin, mol_m3),
            equation.gas_terms(block.fractions.T),
        )
        # Dense gas near its critical point fits no polynomial, and is seldom metered.
        weight = 1 / (1 + (mol_m3[:, None] / 4000) ** 6)
        terms = (state[:, None] * gas).reshape(-1, len(kelvin)).T * weight
        products, moments = products + terms.T @ terms, moments + terms.T @ (results * weight)
    ridge = _RIDGE * np.diag(np.diag(products))
    solved = np.linalg.solve(products + ridge, moments).astype(np.float64)
    return solved.reshape(len(state), len(gas), 2).transpose(0, 2, 1)


def _score(samples: Samples, folder: Path) -> Scores:
    kelvin, mol_m3, results = _known(samples)
    errors = equation.load_equation(folder)(samples.fractions.T, kelvin, mol_m3).values - results
    line = (kelvin > 278) & (kelvin < 303) & (samples.readings[1] < 7e6)
    return {
        name: error_figures("z_error_pct", 100 * part[:, 0])
        | error_figures("sound_speed_error_pct", 50 * part[:, 1])
        for name, part in (("whole range", errors), ("line", errors[line]))
    }

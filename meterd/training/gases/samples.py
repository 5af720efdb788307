"""Simulated readings of known gases, by GERG-2008 and ISO 6976."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.gas.gerg2008 import line_state
from meterd.training.job import Job

GasDraw = Callable[[int, np.random.Generator], Floats]

_QUICK_STATES, _BATCHES = 12_000, 30


class Samples(NamedTuple):
    """Gases with their exact readings and Z. Samples lie along the last axis of each array."""

    fractions: Floats
    readings: Floats  # exact, with the rows of `analyser.READINGS`
    z: Floats

    def select(self, which: np.ndarray | slice) -> "Samples":
        return Samples(*(array[..., which] for array in self))


def simulate(gases: Floats, temperature_k: Floats, pressure_pa: Floats) -> Samples:
    """Simulates each gas at its state. States for which GERG-2008 has no solution are left out."""
    line = line_state(gases, temperature_k, pressure_pa)
    shares = gases[:, [INDEX["hydrogen"], INDEX["carbon_dioxide"]]].T
    readings = np.vstack(
        [temperature_k, pressure_pa, line.density_kg_m3, line.sound_speed_m_s, shares]
    )
    solved = np.isfinite(readings).all(axis=0)
    return Samples(gases.T[:, solved], readings[:, solved], line.z[solved])


def join(parts: list[Samples]) -> Samples:
    return Samples(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def with_hydrogen(gases: Floats, share: Floats) -> Floats:
    blends = gases * (1 - share[:, None])
    blends[:, INDEX["hydrogen"]] += share
    return blends


def add_instrument_error(
    readings: Floats, uncertainties: Floats, rng: np.random.Generator
) -> Floats:
    """Adds the random error of instruments with these rows of `analyser.UNCERTAINTIES`."""
    errors = uncertainties * rng.normal(size=(len(uncertainties), readings.shape[1]))
    result = readings.copy()
    result[0] += errors[0]
    result[1:4] *= 1 + errors[1:4] / 100
    result[5] = np.maximum(result[5] + errors[4], 0)
    return result


def draw_samples(job: Job, gases: GasDraw, count: int, *, blends: float = 0.25) -> Samples:
    """Simulates states that each have their own gas. The share `blends` of them get hydrogen."""
    sizes = [(min(count, _QUICK_STATES) if job.quick else count) // _BATCHES] * _BATCHES
    return join(job.map("GERG-2008 states", partial(_draw_batch, gases, blends), sizes))


def _draw_batch(gases: GasDraw, blends: float, count: int, seed: int) -> Samples:
    """Simulates states to a little past the valid range, so that its edges are learnt well."""
    rng = np.random.default_rng(seed)
    hydrogen = rng.uniform(0, 0.21, count) * (rng.random(count) < blends)
    pressure_pa = np.where(
        rng.random(count) < 0.25,
        np.exp(rng.uniform(np.log(0.09e6), np.log(2e6), count)),
        rng.uniform(0.09e6, 10.4e6, count),
    )
    fractions = with_hydrogen(gases(count, rng), hydrogen)
    return simulate(fractions, rng.uniform(247, 338, count), pressure_pa)

"""Simulated readings of known gases, by GERG-2008 and ISO 6976."""

from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.gas.gerg2008 import line_state


class Samples(NamedTuple):
    """Samples lie along the last axis of each array."""

    fractions: Floats
    readings: Floats  # exact, with the rows of `analyser.READINGS`
    z: Floats

    def select(self, which: np.ndarray | slice) -> "Samples":
        return Samples(*(array[..., which] for array in self))


def simulate(gases: Floats, temperature_k: Floats, pressure_pa: Floats) -> Samples:
    """One gas a state. States for which the equation has no solution are left out."""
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
    """As read by instruments with these rows of `analyser.UNCERTAINTIES`."""
    errors = uncertainties * rng.normal(size=(len(uncertainties), readings.shape[1]))
    result = readings.copy()
    result[0] += errors[0]
    result[1:4] *= 1 + errors[1:4] / 100
    result[5] = np.maximum(result[5] + errors[4], 0)
    return result

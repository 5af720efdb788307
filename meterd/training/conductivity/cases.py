"""Samples to train a cell on: gases, their readings, and the pseudo-gas that stands for each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, Composition, to_fractions
from meterd.gas.units import ATMOSPHERE_PA
from meterd.inference.conductivity import MIXING_RATIO_SHARE, READINGS, cell_readings
from meterd.training.gases.equivalent_gas import CALORIFIC_VALUE_KJ, MOLAR_MASS_G

PAPER_STATE = (293.15, ATMOSPHERE_PA)
KELVIN, PASCAL = (272.0, 324.5), (78e3, 205e3)  # 0 to 50 °C and 80 to 200 kPa, with room for error
_PAPER_HIGHEST = {
    "nitrogen": 0.03,
    "carbon_dioxide": 0.01,
    "ethane": 0.03,
    "propane": 0.01,
    "n_butane": 0.005,
    "n_pentane": 0.005,
    "hexane": 0.002,
}

PROPANE = {"propane": 1.0}
# Nearer to real gases than propane alone, which matters to Z at the line.
TYPICAL = {"ethane": 0.7, "propane": 0.2, "n_butane": 0.1}


class CellSamples(NamedTuple):
    fractions: Floats  # a row a case
    readings: Floats  # exact, with a column a case

    def take(self, which: slice | NDArray[np.intp]) -> "CellSamples":
        return CellSamples(self.fractions[which], self.readings[:, which])


def paper_gases(count: int, rng: np.random.Generator) -> Floats:
    shares = {name: rng.uniform(0, most, count) for name, most in _PAPER_HIGHEST.items()}
    return to_fractions(shares | {"methane": 1 - sum(shares.values())})


def in_paper_cell(fractions: Floats) -> CellSamples:
    return CellSamples(fractions, cell_readings(fractions, *PAPER_STATE)[: len(READINGS)])


def in_any_cell(fractions: Floats, rng: np.random.Generator) -> CellSamples:
    state = (rng.uniform(*limits, len(fractions)) for limits in (KELVIN, PASCAL))
    return CellSamples(fractions, cell_readings(fractions, *state)[: len(READINGS)])


def join(*some: CellSamples) -> CellSamples:
    return CellSamples(
        np.vstack([c.fractions for c in some]), np.hstack([c.readings for c in some])
    )


# Independent sources of error: the row of the uncertainties that sizes each, and what one unit of
# it does to each reading. Temperature and CO2 move by an offset, and the others by a share.
SIZED_BY = [0, 1, 2, 3, 4, 3, 5, 5]
EFFECTS = np.column_stack(
    [
        np.diag([1, 0.01, 0.01, 0.01, 1, 0.01]),
        [0, 0, 0, 0.01, 0, 0.01],
        [0, 0, 0, 0, 0, 0.01 * MIXING_RATIO_SHARE],
    ]
)
_BY_OFFSET = np.isin(READINGS, ["temperature_k", "carbon_dioxide"])[:, None]


def with_errors(readings: Floats, errors: Floats) -> Floats:
    return readings + errors * np.where(_BY_OFFSET, 1, readings)


def add_instrument_error(
    readings: Floats, uncertainties: Floats, rng: np.random.Generator
) -> Floats:
    """Adds error. `uncertainties` has a column for each case, or one for all."""
    draws = rng.normal(size=(len(SIZED_BY), readings.shape[1]))
    return with_errors(readings, EFFECTS @ (uncertainties[SIZED_BY] * draws))


def parts(heavy: Composition) -> Floats:
    """A row of mole fractions each for methane, nitrogen, the heavy part and CO2."""
    gases = ({"methane": 1.0}, {"nitrogen": 1.0}, heavy, {"carbon_dioxide": 1.0})
    return np.array([to_fractions(gas) for gas in gases])


def reduced(fractions: Floats, heavy: Composition) -> Floats:
    """The shares of `parts` with each gas's molar mass, calorific value and CO2; a row a gas."""
    ones = np.ones_like(CALORIFIC_VALUE_KJ)
    kept = np.column_stack(
        [ones, MOLAR_MASS_G, CALORIFIC_VALUE_KJ, np.eye(len(ones))[INDEX["carbon_dioxide"]]]
    )
    return fractions @ kept @ np.linalg.inv(parts(heavy) @ kept)

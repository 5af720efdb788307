"""The reduction of a gas to methane, nitrogen, CO2 and one heavier hydrocarbon part."""

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, Composition, to_fractions
from meterd.training.gases.equivalent_gas import CALORIFIC_VALUE_KJ, MOLAR_MASS_G

PROPANE = {"propane": 1.0}
# Nearer to real gases than propane alone, which matters to Z at the line.
TYPICAL = {"ethane": 0.7, "propane": 0.2, "n_butane": 0.1}


def parts(heavy: Composition) -> Floats:
    """A row of mole fractions each for methane, nitrogen, the heavy part and CO2."""
    gases = ({"methane": 1.0}, {"nitrogen": 1.0}, heavy, {"carbon_dioxide": 1.0})
    return np.array([to_fractions(gas) for gas in gases])


def reduced(fractions: Floats, heavy: Composition) -> Floats:
    """The shares of `parts` that have each gas's molar mass, heat and CO2. A row a gas."""
    ones = np.ones_like(CALORIFIC_VALUE_KJ)
    kept = np.column_stack(
        [ones, MOLAR_MASS_G, CALORIFIC_VALUE_KJ, np.eye(len(ones))[INDEX["carbon_dioxide"]]]
    )
    shares: Floats = fractions @ kept @ np.linalg.inv(parts(heavy) @ kept)
    return shares

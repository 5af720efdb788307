"""A polynomial copy of GERG-2008 with its slopes, and the spread of pipeline gases.

Learning a site needs the slopes of pressure and sound speed in every component, for every sample.
The polynomial gives them in microseconds, and with no need of CoolProp.
"""

from functools import cache
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct, json

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS
from meterd.inference.model_set import read_model_file

KIND, FILE = "equation of state", "equation.json"

# The terms are linear in each mole fraction, and of degree two and three in these lumps.
_HEAVY = ("propane", "isobutane", "n_butane", "isopentane", "n_pentane", "neopentane", "hexane")
_LUMPS = (
    dict.fromkeys(("nitrogen", "oxygen", "argon", "carbon_monoxide"), 1),
    {"carbon_dioxide": 1},
    {"ethane": 1, "hydrogen_sulfide": 0.5},
    dict(zip((*_HEAVY, "heptane", "octane"), (2, 3, 3, 4, 4, 4, 5, 6, 7), strict=True)),
    {"hydrogen": 1, "helium": 1},
)
_LUMPING = 5.0 * np.array([[lump.get(name, 0) for lump in _LUMPS] for name in COMPONENTS])
# A term is the product of three of the lumps, after which stands a one.
_PLACES = np.array([*combinations_with_replacement(range(len(_LUMPS) + 1), 3)])
_PLACES = _PLACES[_PLACES[:, 1] < len(_LUMPS)].T
_SLOPES = np.eye(len(_LUMPS) + 1, len(_LUMPS))[_PLACES] @ _LUMPING.T
# Powers of molar density and of inverse temperature.
_OF_DENSITY, _OF_COLD = np.array([(i, j) for i in range(7) for j in range(5) if i + j <= 6]).T
_SCALE_MOL_M3, _MIDDLE_K, _COLD_SCALE = 4000.0, 288.0, 6.0


class Fit(Struct, frozen=True):
    """The model file."""

    coefficients: list[list[list[float]]]  # by state term, by result, by gas term
    usual_gas: list[float]  # the mean of pipeline gases, and their covariance
    covariance: list[list[float]]


class Logarithms(NamedTuple):
    """ln Z and ln(c²M/RT) with their slopes. Arrays have a row a sample and a column a result."""

    values: Floats
    by_density: Floats  # for a relative change of molar density
    by_temperature: Floats  # likewise
    by_gas: Floats  # with `COMPONENTS` along a third axis


class Equation:
    def __init__(self, fit: Fit) -> None:
        self._coefficients = np.array(fit.coefficients)
        self.usual_gas, self.covariance = np.array(fit.usual_gas), np.array(fit.covariance)

    def __call__(self, fractions: Floats, temperature_k: Floats, mol_m3: Floats) -> Logarithms:
        state, by_temperature = state_terms(temperature_k, mol_m3)
        gas, factors = gas_terms(fractions)
        weights, count = self._coefficients, len(fractions)
        of_state = (gas @ weights.reshape(-1, gas.shape[1]).T).reshape(count, len(weights), 2)
        of_gas = (state @ weights.reshape(len(weights), -1)).reshape(count, 2, gas.shape[1])
        linear, products = of_gas[..., : len(COMPONENTS)], of_gas[..., len(COMPONENTS) :]
        a, b, c = factors
        others = np.concatenate([b * c, a * c, a * b], axis=1)[:, None]
        by_gas = linear + (np.tile(products, 3) * others) @ np.concatenate(_SLOPES)
        terms = np.stack([state, state * _OF_DENSITY, by_temperature], axis=1)
        values, by_density, by_warming = (terms @ of_state).transpose(1, 0, 2)
        return Logarithms(values, by_density, by_warming, by_gas)


def state_terms(temperature_k: Floats, mol_m3: Floats) -> tuple[Floats, Floats]:
    """Gives each sample's terms in the state, and their slopes in ln T."""
    cold = _COLD_SCALE * (_MIDDLE_K / temperature_k - 1)
    dense = np.vander(mol_m3 / _SCALE_MOL_M3, _OF_DENSITY.max() + 1, True)[:, _OF_DENSITY]
    powers = np.vander(cold, _OF_COLD.max() + 1, True)
    slopes = _OF_COLD * powers[:, _OF_COLD - 1] * -(cold + _COLD_SCALE)[:, None]
    return dense * powers[:, _OF_COLD], dense * slopes


def gas_terms(fractions: Floats) -> tuple[Floats, list[Floats]]:
    """Gives each sample's terms in the composition, and the three factors of its products."""
    lumps = np.column_stack([fractions @ _LUMPING, np.ones(len(fractions))])
    a, b, c = factors = [lumps[:, places] for places in _PLACES]
    return np.hstack([fractions, a * b * c]), factors


@cache
def load_equation(models: str | Path = "equation") -> Equation:
    return Equation(json.decode(read_model_file(models, FILE), type=Fit))

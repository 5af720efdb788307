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
_OF_LUMP = np.eye(len(_LUMPS) + 1, len(_LUMPS))[_PLACES].mT.copy()
# Powers of molar density and of inverse temperature.
_DEGREE = 6
_OF_DENSITY, _OF_COLD = np.array(
    [(i, j) for i in range(_DEGREE + 1) for j in range(5) if i + j <= _DEGREE]
).T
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
        coefficients = np.array(fit.coefficients)
        self._by_state = coefficients.reshape(-1, coefficients.shape[-1])
        self._by_gas = coefficients.reshape(len(coefficients), -1).T.copy()
        self.usual_gas, self.covariance = np.array(fit.usual_gas), np.array(fit.covariance)

    def __call__(self, fractions: Floats, temperature_k: Floats, mol_m3: Floats) -> Logarithms:
        state, by_temperature = state_terms(temperature_k, mol_m3)
        gas, factors = gas_terms(fractions)
        of_state = (self._by_state @ gas).reshape(len(state), 2, -1)
        of_gas = (self._by_gas @ state).reshape(2, len(gas), -1)
        linear, products = of_gas[:, : len(COMPONENTS)], of_gas[:, len(COMPONENTS) :]
        a, b, c = factors
        by_lump = _OF_LUMP[0] @ (products * (b * c))
        by_lump += _OF_LUMP[1] @ (products * (a * c)) + _OF_LUMP[2] @ (products * (a * b))
        terms = np.array([state, state * _OF_DENSITY[:, None], by_temperature])
        values, by_density, by_warming = np.einsum("ksn,srn->knr", terms, of_state)
        by_gas = (linear + _LUMPING @ by_lump).transpose(2, 0, 1)
        return Logarithms(values, by_density, by_warming, by_gas)


def state_terms(temperature_k: Floats, mol_m3: Floats) -> tuple[Floats, Floats]:
    """Gives the terms in the state, a column a sample, and their slopes in ln T."""
    cold = _COLD_SCALE * (_MIDDLE_K / temperature_k - 1)
    powers = np.ones((_DEGREE + 1, 2, len(cold)))
    powers[1] = mol_m3 / _SCALE_MOL_M3, cold
    for power in range(2, _DEGREE + 1):
        np.multiply(powers[power - 1], powers[1], out=powers[power])
    dense = powers[_OF_DENSITY, 0]
    slopes = powers[_OF_COLD - 1, 1] * np.multiply.outer(_OF_COLD, -cold - _COLD_SCALE)
    return dense * powers[_OF_COLD, 1], dense * slopes


def gas_terms(fractions: Floats) -> tuple[Floats, Floats]:
    """Gives the terms in the composition, a column a sample, and the factors of its products."""
    lumps = np.ones((len(_LUMPS) + 1, len(fractions)))
    lumps[:-1] = (fractions @ _LUMPING).T
    a, b, c = factors = lumps[_PLACES]
    return np.concatenate([fractions.T, a * b * c]), factors


@cache
def load_equation(models: str | Path = "equation") -> Equation:
    return Equation(json.decode(read_model_file(models, FILE), type=Fit))

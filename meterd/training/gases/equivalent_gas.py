"""A gas with a given molar mass and calorific value, and its figures at any base conditions."""

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.gas.iso6976 import component_terms
from meterd.gas.reference import parse_reference
from meterd.training.graph import Value, constant, linear, op, placeholder, stack
from meterd.training.networks import Network

# Models work in grams, kilojoules and moles, with combustion at 25 °C.
_TERMS = component_terms(parse_reference("25/0"))
MOLAR_MASS_G, CALORIFIC_VALUE_KJ = _TERMS[:, 0] * 1e3, _TERMS[:, 1] / 1e3

# The components of the equivalent gas, hydrogen apart, and the others that each stands for.
_LUMPS = {
    "methane": (),
    "nitrogen": ("helium",),
    "carbon_dioxide": (),
    "ethane": (),
    "propane": (),
    "isobutane": (),
    "n_butane": (),
    "n_pentane": ("isopentane",),
    "hexane": ("heptane",),
}
_KEPT = [INDEX[name] for name in _LUMPS]
_ADJUSTED = ("methane", "nitrogen", "ethane")


def lumped(fractions: Floats) -> Floats:
    """The equivalent gas of each column, with its hydrogen taken out."""
    members = [[name in (lump, *rest) for name in COMPONENTS] for lump, rest in _LUMPS.items()]
    shares: Floats = np.array(members) @ fractions / (1 - fractions[INDEX["hydrogen"]])
    return shares


def mass_and_calorific_value(lumps: Floats) -> Floats:
    return np.array([MOLAR_MASS_G[_KEPT], CALORIFIC_VALUE_KJ[_KEPT]]) @ lumps


def equivalent_gas(network: Network, wanted: Value, features: Value, hydrogen: Value) -> Value:
    """Mole fractions, a row a sample, with the `wanted` hydrogen-free mass and calorific value.

    The network proposes a typical gas. Methane, nitrogen and ethane then move to give it exactly
    the wanted sums, as far as they can without going negative.
    """
    sums = np.vstack([np.ones(len(_KEPT)), mass_and_calorific_value(np.eye(len(_KEPT)))])
    moves = np.linalg.pinv(sums * np.isin(list(_LUMPS), _ADJUSTED))
    closure = np.hstack([np.eye(len(_KEPT)) - moves @ sums, moves[:, 1:]])
    proposed = op("Relu", network(stack(wanted, features)))
    shares = op("Relu", linear(closure, stack(proposed, wanted), moves[:, 0])).astype(np.float64)
    shares = shares * ((1 - hydrogen) / linear(np.ones(len(_KEPT)), shares))
    places = np.eye(len(COMPONENTS))[[*_KEPT, INDEX["hydrogen"]]]
    return op("Gemm", stack(shares, hydrogen), places, transA=1)


def at_reference(fractions: Value, calorific_value_kj: Value) -> Value:
    """Gross and net calorific value and summation factor, by the graph's ISO 6976 terms.

    The equivalent gas only supplies the ratios of these values to the estimated one.
    """
    terms = placeholder("terms", _TERMS.shape)
    sums = op("Gemm", terms, fractions, transA=1, transB=1)
    own_kj = op("Gemm", constant([CALORIFIC_VALUE_KJ], np.float64), fractions, transB=1)
    return stack(sums.rows([1, 2]) * (calorific_value_kj / own_kj), sums.row(3))

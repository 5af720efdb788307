"""Thermal conductivity of a dilute gas: CoolProp's pure values, mixed by Mason and Saxena's rule.

It has not been checked against measured mixtures. CoolProp is loaded at the first call.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.gas.units import GAS_CONSTANT_J_MOL_K

HOT_K = 343.15  # of a cell's second conductivity

_COLDEST_K, _HOTTEST_K = 200.0, 450.0
_DEGREE = 10
_DILUTE_MOL_M3 = 1e-4
# CoolProp has no transport properties of these, so each borrows those of a molecule of its mass.
_STAND_INS = {"neopentane": "isopentane", "carbon_monoxide": "nitrogen"}


def thermal_conductivity_w_m_k(fractions: Floats, temperature_k: ArrayLike) -> Floats:
    """The conductivity, or NaN outside 200 to 450 K. `COMPONENTS` lie along the last axis."""
    present = np.flatnonzero(fractions.reshape(-1, len(COMPONENTS)).any(axis=0))
    place = (2 * np.asarray(temperature_k) - _HOTTEST_K - _COLDEST_K) / (_HOTTEST_K - _COLDEST_K)
    terms = chebyshev.chebvander(np.where(np.abs(place) <= 1, place, np.nan), _DEGREE)
    terms = terms.reshape(*np.shape(place), _DEGREE + 1)
    conductivity, viscosity = (np.exp(terms @ series[:, present]) for series in _pure_series())
    shares, mass = fractions[..., present], MOLAR_MASS_KG_MOL[present]
    mixed = np.zeros(np.broadcast_shapes(fractions.shape[:-1], np.shape(place)))
    for i in range(len(present)):
        root = np.sqrt(viscosity[..., i, None] / viscosity) * (mass / mass[i]) ** 0.25
        wilke = (1 + root) ** 2 / np.sqrt(8 * (1 + mass[i] / mass))
        mixed += shares[..., i] * conductivity[..., i] / (shares * wilke).sum(axis=-1)
    return mixed[()]


@cache
def _pure_series() -> Floats:
    """Chebyshev series of ln conductivity and of ln viscosity, with a column a component."""
    places = chebyshev.chebpts1(_DEGREE + 1)
    kelvin = _COLDEST_K + (places + 1) / 2 * (_HOTTEST_K - _COLDEST_K)
    values = np.log([_pure(name, kelvin) for name in COMPONENTS]).T
    return np.array([chebyshev.chebfit(places, table, _DEGREE) for table in values])


def _pure(name: str, temperatures_k: Floats) -> list[tuple[float, float]]:
    from meterd.gas.gerg2008 import CoolProp, fluid_name

    gas = CoolProp.AbstractState("HEOS", fluid_name(_STAND_INS.get(name, name)))
    gas.specify_phase(CoolProp.iphase_gas)
    values = []
    for kelvin in temperatures_k:
        gas.update(CoolProp.DmolarT_INPUTS, _DILUTE_MOL_M3, kelvin)
        if name == "hydrogen_sulfide":  # CoolProp has only its viscosity: Eucken's relation
            capacity = (gas.cvmolar() + 2.25 * GAS_CONSTANT_J_MOL_K) / gas.molar_mass()
            values.append((capacity * gas.viscosity(), gas.viscosity()))
        else:
            values.append((gas.conductivity(), gas.viscosity()))
    return values

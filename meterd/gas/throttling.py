"""Cooling across a pressure reduction, at constant enthalpy, by GERG-2008.

The gas is taken as one phase and at rest on both sides. Condensation would leave it warmer, and the
jet inside a valve is colder than its outlet. Arguments broadcast; a row that fails gives NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats, as_rows
from meterd.gas.gerg2008 import line_state

_MAX_STEPS = 20
_MAX_STEP_K = 40.0
_LAST_STEP_K = 0.1  # Newton's method leaves an error of under a millikelvin after such a step


def outlet_temperature_k(
    fractions: Floats, inlet_k: ArrayLike, inlet_pa: ArrayLike, outlet_pa: ArrayLike
) -> Floats:
    """The temperature after a regulator."""
    inlet_j_mol = line_state(fractions, inlet_k, inlet_pa).enthalpy_j_mol
    shape, gases, (goal_j_mol, pascal, kelvin) = as_rows(fractions, inlet_j_mol, outlet_pa, inlet_k)
    pending = np.arange(len(kelvin))
    for _ in range(_MAX_STEPS):
        if not pending.size:
            break
        state = line_state(gases[pending], kelvin[pending], pascal[pending])
        step_k = (goal_j_mol[pending] - state.enthalpy_j_mol) / state.heat_capacity_j_mol_k
        kelvin[pending] += step_k.clip(-_MAX_STEP_K, _MAX_STEP_K)
        pending = pending[np.abs(step_k) > _LAST_STEP_K]
    kelvin[pending] = np.nan
    return kelvin.reshape(shape)[()]


def inlet_temperature_k(
    fractions: Floats, inlet_pa: ArrayLike, outlet_k: ArrayLike, outlet_pa: ArrayLike
) -> Floats:
    """The temperature ahead of a regulator that gives `outlet_k` after it."""
    return outlet_temperature_k(fractions, outlet_k, outlet_pa, inlet_pa)


def heat_j_mol(
    fractions: Floats, from_k: ArrayLike, to_k: ArrayLike, pressure_pa: ArrayLike
) -> Floats:
    """The heat that takes the gas from one temperature to another at constant pressure."""
    before, after = (line_state(fractions, kelvin, pressure_pa) for kelvin in (from_k, to_k))
    return after.enthalpy_j_mol - before.enthalpy_j_mol

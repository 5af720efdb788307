"""Gas properties at line conditions, by the GERG-2008 equation of state in CoolProp.

CoolProp is slow to load and takes 35 MB or more, so import this module only where it is needed.
"""

import atexit
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meterd.coolprop import load_coolprop
from meterd.gas.arrays import Floats, as_rows
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.gas.units import GAS_CONSTANT_J_MOL_K

CoolProp = load_coolprop()

_CRITICAL_Z = 0.28  # typical of light hydrocarbons
_ISOPENTANE, _NEOPENTANE = INDEX["isopentane"], INDEX["neopentane"]


class LineState(NamedTuple):
    z: Floats
    density_kg_m3: Floats
    sound_speed_m_s: Floats
    enthalpy_j_mol: Floats
    heat_capacity_j_mol_k: Floats  # at constant pressure


def fluid_name(component: str) -> str:
    """The name by which CoolProp knows a component, such as `NBUTANE`."""
    return component.replace("_", "").upper()


def line_state(fractions: Floats, temperature_k: ArrayLike, pressure_pa: ArrayLike) -> LineState:
    """The gas's properties at a temperature and pressure, or NaN where there is no solution.

    One phase is assumed, so condensation goes unseen. Not for use from several threads at once.
    """
    shape, gases, conditions = as_rows(fractions, temperature_k, pressure_pa)
    rows = map(solved, gases.tolist(), *(values.tolist() for values in conditions))
    results = np.array([*rows]).reshape(-1, len(LineState._fields))
    return LineState(*results.T.reshape(len(LineState._fields), *shape))


def solved(fractions: list[float], temperature_k: float, pressure_pa: float) -> tuple[float, ...]:
    """Gives the fields of `LineState` for one gas, whose list is used up."""
    # GERG-2008 has no neopentane; isopentane is its nearest isomer.
    fractions[_ISOPENTANE] += fractions[_NEOPENTANE]
    fractions[_NEOPENTANE] = 0
    try:
        mixture = _mixture(tuple(compress(COMPONENTS, fractions)))
        mixture.set_mole_fractions([*filter(None, fractions)])
        _solve(mixture, temperature_k, pressure_pa)
        return (
            mixture.compressibility_factor(),
            mixture.rhomass(),
            mixture.speed_sound(),
            mixture.hmolar(),
            mixture.cpmolar(),
        )
    except ValueError:
        return (np.nan,) * len(LineState._fields)


def _solve(mixture: Any, temperature_k: float, pressure_pa: float) -> None:
    # An imposed phase skips CoolProp's slow stability test and only sets the first guess. From the
    # gas side a dense fluid gives no root or a spurious one, so it is approached from the other.
    critical_pa = (
        _CRITICAL_Z * mixture.rhomolar_reducing() * GAS_CONSTANT_J_MOL_K * mixture.T_reducing()
    )
    first, second = CoolProp.iphase_gas, CoolProp.iphase_liquid
    if pressure_pa > critical_pa and temperature_k < mixture.T_reducing():
        first, second = second, first
    try:
        mixture.specify_phase(first)
        mixture.update(CoolProp.PT_INPUTS, pressure_pa, temperature_k)
    except ValueError:
        mixture.specify_phase(second)
        mixture.update(CoolProp.PT_INPUTS, pressure_pa, temperature_k)


@lru_cache(maxsize=64)
def _mixture(components: tuple[str, ...]) -> Any:
    return CoolProp.AbstractState("GERG2008", "&".join(map(fluid_name, components)))


# CoolProp's bindings print a page of warnings about any state that outlives the interpreter.
atexit.register(_mixture.cache_clear)

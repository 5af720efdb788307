"""Water vapour in gas: how much saturates it, and where a smaller amount forms hydrate.

The content is Bukacek's correlation (1955) for sweet gas, as quoted by pyrestoolbox and NeqSim.
Below 0 °C it is extrapolated over supercooled water, so a dew point here is never a frost point.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats, Number
from meterd.gas.hydrate.equilibrium import (
    MAX_PRESSURE_PA,
    MAX_TEMPERATURE_K,
    MIN_TEMPERATURE_K,
    dry_species,
)
from meterd.gas.hydrate.parameters import FITTED
from meterd.gas.hydrate.roots import first_crossing
from meterd.gas.hydrate.stability import stability
from meterd.gas.units import LB_MMSCF, PSI_PA

MIN_DEW_POINT_K, MAX_DEW_POINT_K = 170.0, 450.0

# Against the methane data of Frost et al. (2014), 284 to 313 K, the logarithm of the content is off
# by 0.15. That it doubles by 245 K, where the correlation is extrapolated, is an assumption.
_LN_UNCERTAINTY_AT_K = (245.0, 284.0), (0.30, 0.15)
_NEWTON_STEPS = 5
_TEMPERATURES_K = np.linspace(MAX_TEMPERATURE_K, MIN_TEMPERATURE_K, 4)


def saturated(dew_point_k: Number, pressure_pa: Number) -> Number:
    """`water_fraction` for a state that is known to be possible. Floats need no NumPy."""
    rankine = 1.8 * dew_point_k
    exponent = 69.103501 - 13064.76 / rankine + 1.2856e-6 * rankine**2
    vapour_pa = PSI_PA * math.e**exponent * rankine**-7.3037
    fraction: Number = vapour_pa / pressure_pa + LB_MMSCF * 10 ** (6.69449 - 3083.87 / rankine)
    return fraction


@np.errstate(all="ignore")
def water_fraction(dew_point_k: ArrayLike, pressure_pa: ArrayLike) -> Floats:
    """The mole fraction of water in gas that is saturated over liquid water."""
    pascal: Floats = np.where(np.greater(pressure_pa, 0), pressure_pa, np.nan)
    return saturated(np.asarray(dew_point_k, dtype=float), pascal)


@np.errstate(all="ignore")
def dew_point_k(fraction: ArrayLike, pressure_pa: ArrayLike) -> Floats:
    """The inverse of `water_fraction`. NaN where that lies outside 170 to 450 K."""
    kelvin = np.full(np.broadcast(fraction, pressure_pa).shape, 273.0)
    for _ in range(_NEWTON_STEPS):  # the logarithm is nearly straight against 1/T
        here = water_fraction(kelvin, pressure_pa)
        slope = np.log(water_fraction(kelvin + 0.01, pressure_pa) / here)
        step = np.log(np.divide(fraction, here)) / slope * (1 / (kelvin + 0.01) - 1 / kelvin)
        kelvin = 1 / (1 / kelvin + step)
    return np.where((kelvin >= MIN_DEW_POINT_K) & (kelvin <= MAX_DEW_POINT_K), kelvin, np.nan)[()]


@np.errstate(all="ignore")
def deposition_temperature_k(
    fractions: Floats, fraction: Floats, pressure_pa: Floats, deviations: Floats
) -> Floats:
    """For each row, the temperature below which hydrate is stable against the gas's own vapour.

    Hydrate holds water more tightly than the liquid does, so this lies above the dew point. It is
    -inf below 245 K, and NaN where liquid condenses first or it cannot be judged. The gas is
    taken wetter by so many standard `deviations` of the correlation.
    """
    force, species = stability(FITTED).driving_force, dry_species(fractions)
    # A negative content is a faulty reading, not a dry gas.
    judged = (fraction >= 0) & (pressure_pa <= MAX_PRESSURE_PA)
    ln_fraction = np.where(judged, np.log(np.maximum(fraction, 1e-30)), np.nan)

    def ln_activity(kelvin: Floats) -> Floats:
        wetter = deviations * np.interp(kelvin, *_LN_UNCERTAINTY_AT_K)
        found: Floats = ln_fraction + wetter - np.log(water_fraction(kelvin, pressure_pa))
        return found

    # The search runs down from the warm end, so along -T.
    kelvin = -first_crossing(
        lambda x: force(species, -x, pressure_pa, np.minimum(ln_activity(-x), 0)), -_TEMPERATURES_K
    )
    return np.where(ln_activity(kelvin) >= 0, np.nan, kelvin)

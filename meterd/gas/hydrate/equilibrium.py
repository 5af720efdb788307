"""The hydrate curve of a gas over free water or ice, with no safety allowance.

The gas is taken as one phase. Where much of it condenses, the curve can be off by kelvins.

A value that cannot be judged gives NaN in its own row and never an exception, so that one bad run
cannot stop a cycle. Arguments broadcast, with `COMPONENTS` along the last axis of `fractions`.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas import srk
from meterd.gas.arrays import Floats, as_rows
from meterd.gas.composition import IS_DRY, SUM_TOLERANCE
from meterd.gas.hydrate.parameters import FITTED, Parameters
from meterd.gas.hydrate.roots import first_crossing
from meterd.gas.hydrate.stability import stability

MIN_TEMPERATURE_K = 245.0
MAX_TEMPERATURE_K = 305.0
MAX_PRESSURE_PA = 100e6

_TEMPERATURES_K = np.linspace(MAX_TEMPERATURE_K, MIN_TEMPERATURE_K, 5)
# No gas forms hydrate at the lowest. The steps are short because a rich gas's curve bends back.
_LN_PRESSURES = np.linspace(np.log(1e3), np.log(MAX_PRESSURE_PA), 32)
_BLOCK_ROWS = 500  # bounds the memory of a scan


def formation_temperature_k(
    fractions: Floats,
    pressure_pa: ArrayLike,
    ln_water_activity: ArrayLike = 0.0,
    parameters: Parameters = FITTED,
) -> Floats:
    """The temperature below which hydrate is stable.

    It is -inf where that lies below `MIN_TEMPERATURE_K`, which proves safe only a line warmer than
    that. It is NaN where it lies above `MAX_TEMPERATURE_K`, or cannot be judged.
    """
    force = stability(parameters).driving_force

    def solve(species: Floats, pascal: Floats, ln_activity: Floats) -> Floats:
        pascal = np.where((pascal > 0) & (pascal <= MAX_PRESSURE_PA), pascal, np.nan)
        # The search runs down from the warm end, so along -T.
        return -first_crossing(lambda x: force(species, -x, pascal, ln_activity), -_TEMPERATURES_K)

    return _by_block(solve, fractions, pressure_pa, ln_water_activity)


def formation_pressure_pa(
    fractions: Floats,
    temperature_k: ArrayLike,
    ln_water_activity: ArrayLike = 0.0,
    parameters: Parameters = FITTED,
) -> Floats:
    """The lowest pressure at which hydrate is stable.

    It is inf where none forms up to `MAX_PRESSURE_PA`, and NaN where it cannot be judged.
    """
    force = stability(parameters).driving_force

    def solve(species: Floats, kelvin: Floats, ln_activity: Floats) -> Floats:
        in_range = (kelvin >= MIN_TEMPERATURE_K) & (kelvin <= MAX_TEMPERATURE_K)
        kelvin = np.where(in_range, kelvin, np.nan)
        return np.exp(
            first_crossing(lambda x: force(species, kelvin, np.exp(x), ln_activity), _LN_PRESSURES)
        )

    return _by_block(solve, fractions, temperature_k, ln_water_activity)


def _by_block(
    solve: Callable[[Floats, Floats, Floats], Floats],
    fractions: Floats,
    condition: ArrayLike,
    ln_water_activity: ArrayLike,
) -> Floats:
    shape, species, (conditions, ln_activities) = as_rows(
        dry_species(fractions), condition, ln_water_activity
    )
    ln_activities[ln_activities > 0] = np.nan
    results = np.empty(len(species))
    for start in range(0, len(results), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        results[block] = solve(species[block], conditions[block], ln_activities[block])
    return results.reshape(shape)[()]


@np.errstate(all="ignore")
def dry_species(fractions: Floats) -> Floats:
    """The gas as `srk.SPECIES`, without water, which is the host. NaN if it is no composition."""
    valid = (fractions.min(axis=-1) >= 0) & (np.abs(fractions.sum(axis=-1) - 1) <= SUM_TOLERANCE)
    species = srk.to_species(fractions * IS_DRY)
    return species / np.where(valid, species.sum(axis=-1), np.nan)[..., None]

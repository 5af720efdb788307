"""Hydrate conditions for a named composition, with an error for whatever is out of range."""

import numpy as np
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import INDEX, Composition, to_fractions
from meterd.gas.hydrate.equilibrium import (
    MAX_PRESSURE_PA,
    MAX_TEMPERATURE_K,
    MIN_TEMPERATURE_K,
    formation_pressure_pa,
    formation_temperature_k,
)
from meterd.gas.hydrate.inhibitors import Inhibitors, ln_water_activity

_PRESSURE_LIMIT = f"{MAX_PRESSURE_PA / 1e6:g} MPa"
_TEMPERATURE_RANGE = f"{MIN_TEMPERATURE_K:g} to {MAX_TEMPERATURE_K:g} K"


def hydrate_temperature_k(
    composition: Composition, pressure_pa: ArrayLike, inhibitors: Inhibitors | None = None
) -> Floats:
    """The temperature below which the gas forms hydrate with free water. No safety allowance.

    The pressure is absolute. `inhibitors` are mass fractions of the water phase: `methanol`, `meg`,
    `teg` or `nacl`. Raises `InputError`, a `ValueError`, outside 245 to 305 K or above 100 MPa.
    """
    pascal = np.asarray(pressure_pa, dtype=float)
    _require(
        (pascal > 0) & (pascal <= MAX_PRESSURE_PA),
        pascal,
        f"Pa is out of range: the absolute pressure must be above 0 and at most {_PRESSURE_LIMIT}",
    )
    kelvin = formation_temperature_k(_gas(composition), pascal, ln_water_activity(inhibitors or {}))
    for answered, side in ((~np.isneginf(kelvin), "below"), (~np.isnan(kelvin), "above")):
        problem = f"Pa gives a hydrate temperature {side} the model's range, {_TEMPERATURE_RANGE}"
        _require(answered, pascal, problem)
    return kelvin


def hydrate_pressure_pa(
    composition: Composition, temperature_k: ArrayLike, inhibitors: Inhibitors | None = None
) -> Floats:
    """The lowest absolute pressure at which the gas forms hydrate. See `hydrate_temperature_k`."""
    kelvin = np.asarray(temperature_k, dtype=float)
    _require(
        (kelvin >= MIN_TEMPERATURE_K) & (kelvin <= MAX_TEMPERATURE_K),
        kelvin,
        f"K is out of range: the temperature must be from {_TEMPERATURE_RANGE}",
    )
    pascal = formation_pressure_pa(_gas(composition), kelvin, ln_water_activity(inhibitors or {}))
    _require(
        np.isfinite(pascal),
        kelvin,
        f"K gives no hydrate up to the model's limit, {_PRESSURE_LIMIT}",
    )
    return pascal


def _gas(composition: Composition) -> Floats:
    fractions = to_fractions(composition)
    if np.any(fractions[..., INDEX["water"]] == 1):
        raise InputError("the composition is all water; give that of the gas")
    return fractions


def _require(holds: Bools, values: Floats, problem: str) -> None:
    """Raises `InputError` with the first value at fault, so `problem` starts with its unit."""
    if not holds.all():
        raise InputError(f"{np.broadcast_to(values, holds.shape)[~holds][0]:g} {problem}")

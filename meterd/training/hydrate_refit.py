"""Refits a few constants of the physical hydrate model, and validates that by study."""

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.hydrate.equilibrium import formation_temperature_k
from meterd.gas.hydrate.inhibitors import ln_water_activity
from meterd.gas.hydrate.parameters import Refit, refitted
from meterd.training.hydrate.data import Equilibria

# How far each constant is expected to move: a Gaussian prior about the published value.
_PRIOR = np.array(
    Refit(
        potential_i_j_mol=10,
        potential_ii_j_mol=10,
        volume_i_cm3_mol=0.15,
        volume_ii_cm3_mol=0.15,
        enthalpy_ii_j_mol=200,
        propane_and_butanes=0.15,
        carbon_dioxide=0.15,
        hydrogen_sulfide=0.15,
        methanol=0.05,
        glycols=0.05,
        nacl=0.05,
    )
)
_SCATTER_K = 0.15  # within a good study; a larger error counts by its size, not its square
_STEP = 0.1  # of the prior, for the slopes
_REWEIGHTINGS = 100


def errors_k(points: Equilibria, refit: Refit) -> Floats:
    """The model's temperature less the measured one: negative is the unsafe side."""
    ln_activity = ln_water_activity(points.inhibitors, refit)
    found = formation_temperature_k(
        points.fractions, points.pressure_pa, ln_activity, refitted(refit)
    )
    return found - points.temperature_k


def fit(points: Equilibria) -> Refit:
    """The changes are small, so the model is linearised about the published constants."""
    errors = errors_k(points, Refit())
    stepped = [errors_k(points, Refit(*step)) for step in np.diag(_STEP * _PRIOR)]
    slopes = (np.array(stepped) - errors) / _STEP
    if (outside := np.flatnonzero(~np.isfinite(slopes).all(axis=0))).size:
        raise InputError(f"point {outside[0] + 1} is outside the physical model's range")
    moves = np.zeros(len(_PRIOR))
    for _ in range(_REWEIGHTINGS):
        weighted = slopes / (_SCATTER_K * np.hypot(errors + moves @ slopes, _SCATTER_K))
        moves[:] = np.linalg.solve(weighted @ slopes.T + np.eye(len(moves)), -weighted @ errors)
    return Refit(*(round(float(change), 3) for change in moves * _PRIOR))


def refits_without(points: Equilibria) -> dict[str, Refit]:
    """For each study, the fit to all the others."""
    return {name: fit(points.take(points.study != name)) for name in np.unique(points.study)}

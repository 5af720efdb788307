"""Refits a few constants of the physical hydrate model, and prints them and their errors.

Usage: python benchmarks/hydrate_refit.py EQUILIBRIA.csv
"""

import sys
from pathlib import Path

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.hydrate.equilibrium import formation_pressure_pa, formation_temperature_k
from meterd.gas.hydrate.inhibitors import ln_water_activity
from meterd.gas.hydrate.parameters import Refit, refitted
from meterd.training.measurements import Equilibria, read_equilibria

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
    """Fits the changes to the constants. They are small, so the model is linearised."""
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


def report(title: str, points: Equilibria, refits: dict[str, Refit]) -> None:
    kelvin, percent, depression = np.empty((3, len(points.study)))
    for study, refit in refits.items():
        rows = points.study == study
        own, parameters = points.take(rows), refitted(refit)
        ln_activity = ln_water_activity(own.inhibitors, refit)
        kelvin[rows] = errors_k(own, refit)
        pascal = formation_pressure_pa(own.fractions, own.temperature_k, ln_activity, parameters)
        percent[rows] = 100 * (pascal / own.pressure_pa - 1)
        fresh_k = formation_temperature_k(own.fractions, own.pressure_pa, 0, parameters)
        depression[rows] = fresh_k - own.temperature_k - kelvin[rows]
    fresh = points.fresh
    print(
        f"{title}\n  fresh water ({fresh.sum()}): mean {np.abs(kelvin[fresh]).mean():.3f} K, "
        f"rms {np.sqrt(np.mean(kelvin[fresh] ** 2)):.3f} K, bias {kelvin[fresh].mean():+.2f} K, "
        f"{np.abs(percent[fresh]).mean():.2f} % of pressure\n"
        f"  inhibited ({np.sum(~fresh)}): mean {np.abs(kelvin[~fresh]).mean():.3f} K\n"
        f"  over 3 K too cold: {np.sum(kelvin < -3)}; coldest {kelvin.min():.1f} K"
    )
    for name, shares in points.inhibitors.items():
        if (rows := (shares > 0) & np.isfinite(depression)).any():
            share = np.linalg.norm(kelvin[rows]) / np.linalg.norm(depression[rows])
            print(
                f"  {name} ({rows.sum()}): rms error {share:.3f} of the rms depression, "
                f"coldest {kelvin[rows].min():.1f} K"
            )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    measured = read_equilibria(Path(sys.argv[1]))
    best = fit(measured)
    print(f"REFIT = {best}\n{len(set(measured.study))} studies")
    report("Published", measured, dict.fromkeys(measured.study, Refit()))
    report("Refitted, in sample", measured, dict.fromkeys(measured.study, best))
    report("Refitted, each study left out", measured, refits_without(measured))

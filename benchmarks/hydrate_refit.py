"""Refits the physical hydrate model, and prints its constants and errors.

Usage: python benchmarks/hydrate_refit.py EQUILIBRIA.csv
"""

import sys
from pathlib import Path

import numpy as np

from meterd.gas.hydrate.equilibrium import formation_pressure_pa, formation_temperature_k
from meterd.gas.hydrate.inhibitors import ln_water_activity
from meterd.gas.hydrate.parameters import Refit, refitted
from meterd.training.hydrate.data import Equilibria, read_equilibria
from meterd.training.hydrate_refit import errors_k, fit, refits_without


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

"""Fits the constants of meterd/gas/solubility.py, and scores them with each study left out.

python benchmarks/solubility_refit.py MEASUREMENTS.csv
"""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from meterd.gas.solubility import Constants, Solute, equilibrium
from meterd.training.measurements import Solubilities, read_solubilities

NOT_FITTED = "Tawil 2024"  # it lies far above the other studies
START = [-5, 0, 0, 20, 0, -5, 0, 0, 40, 0, 0.2, 0]
SCATTER = 0.01  # larger errors count by their size, not its square, since the studies disagree


def constants(values) -> Constants:
    numbers = [float(value) for value in values]
    return Constants(Solute(*numbers[:5]), Solute(*numbers[5:10]), (numbers[10], numbers[11]))


def errors(points: Solubilities, fitted: Constants):
    return equilibrium(points.conditions, fitted).total_mol_kg / points.total_mol_kg - 1


@np.errstate(over="ignore")  # a trial step can be wild
def fit(points: Solubilities) -> Constants:
    found = least_squares(
        lambda values: errors(points, constants(values)),
        START,
        loss="soft_l1",
        f_scale=SCATTER,
        x_scale="jac",
    )
    return constants(found.x.round(4))


def main(path: Path) -> None:
    points = read_solubilities(path)
    used, hydrogen = points.study != NOT_FITTED, points.conditions.hydrogen_fraction
    fitted = fit(points.take(used))
    print(fitted)
    inside, left_out = 100 * errors(points, fitted), np.empty(len(used))
    groups = {study: points.study == study for study in np.unique(points.study)}
    for rows in groups.values():
        left_out[rows] = 100 * errors(points.take(rows), fit(points.take(used & ~rows)))
    groups |= {"Hydrogen": used & (hydrogen == 1), "Methane": used & (hydrogen == 0)}
    print("| Study | Points | Fitted, % | Left out, % | Bias when left out, % |")
    for name, rows in groups.items():
        sizes = f"{np.abs(inside[rows]).mean():.2f} | {np.abs(left_out[rows]).mean():.2f}"
        print(f"| {name} | {rows.sum()} | {sizes} | {left_out[rows].mean():+.1f} |")
    for share in np.unique(hydrogen[~used]):
        excess = 1 / (1 + inside[~used & (hydrogen == share)] / 100) - 1
        print(f"{NOT_FITTED}, {share:.0%} hydrogen: {excess.mean():+.1%} against the model")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Prints the table `_CLUSTERS` of meterd/inference/setup_mistakes.py, from the shipped prior."""

import numpy as np
from sklearn.mixture import GaussianMixture

from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.training.prior import draw_gases, shipped_prior

GASES, CLUSTERS = 40_000, 7


def main() -> None:
    fractions = draw_gases(shipped_prior(), GASES, np.random.default_rng(0))
    gases = properties(fractions, parse_reference("20/20"))
    mass = gases.molar_mass_kg_mol
    points = np.log([1e3 * mass, 1e-6 * gases.gross_heat_j_mol / mass]).T
    mixture = GaussianMixture(CLUSTERS, tol=1e-4, max_iter=500, random_state=0).fit(points)
    for index in np.argsort(-mixture.weights_):
        covariance = mixture.covariances_[index]
        spreads = np.sqrt(np.diag(covariance))
        centre, correlation = np.exp(mixture.means_[index]), covariance[0, 1] / spreads.prod()
        row = (mixture.weights_[index], *centre, *spreads, correlation)
        print(f"    ({', '.join(f'{value:.4g}' for value in row)}),")


if __name__ == "__main__":
    main()

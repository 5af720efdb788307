"""Prints the table of docs/guides/sensor-cell.md. All is simulated."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.accuracy import percent, table
from meterd import ConductivityAnalyser, Instruments
from meterd.gas.gerg2008 import line_state
from meterd.gas.iso6976 import properties
from meterd.inference.conductivity import READINGS, cell_readings, uncertainties
from meterd.tables.analyses import read_analyses
from meterd.training.conductivity.cases import add_instrument_error
from meterd.training.evaluation import EXACT
from meterd.training.prior import covered, draw_gases, shipped_prior

CELL, LINE = (293.15, 110e3), (283.15, 6e6)
CASES = 2000
INSTRUMENTS = {"Exact": EXACT, "Field": Instruments()}


def rows(gases, rng):
    exact = cell_readings(gases, *CELL)[: len(READINGS)]
    true_z = line_state(gases, *LINE).z
    for name, stated in INSTRUMENTS.items():
        *cold, hot = add_instrument_error(exact, np.array(uncertainties(stated))[:, None], rng)
        for count, second in ("One", None), ("Two", hot):
            found = ConductivityAnalyser(instruments=stated).estimate(*cold, second, *LINE)
            true = properties(gases, found.reference).calorific_value_mj_m3
            heat_pct = 100 * np.abs(found.calorific_value_mj_m3 / true - 1)
            z_pct = 100 * np.abs(found.z / true_z - 1)
            errors = f"{heat_pct.mean():.2f} ({z_pct.mean():.2f})"
            u95 = found.calorific_value_u95_pct
            yield [name, count, errors, f"{np.median(u95):.2f}", percent(heat_pct <= u95)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gases", type=Path, help="CSV of analyses; default: draws from the prior")
    path, rng = parser.parse_args().gases, np.random.default_rng(0)
    gases = read_analyses(path) if path else draw_gases(shipped_prior(), CASES, rng)
    gases = gases[covered(gases)]
    print(f"{len(gases)} gases that the models cover")
    errors = "Mean error in calorific value (and Z)"
    headings = "Instruments", "Conductivities", errors, "Median U95", "Within U95"
    table(headings, rows(gases[rng.integers(len(gases), size=CASES)], rng))


if __name__ == "__main__":
    main()

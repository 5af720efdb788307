"""The published procedure on the paper's gases: screening, then a comparison of five models."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from meterd.gas.arrays import Floats
from meterd.gas.gerg2008 import line_state
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.training.conductivity import cases
from meterd.training.conductivity.cases import PROPANE, parts, reduced
from meterd.training.estimators.levenberg import LevenbergNetwork, RecurrentNetwork
from meterd.training.job import Job
from meterd.training.networks import fit_quietly
from meterd.training.report import Cell, Report

# The paper's allowable error, for calorific value and Wobbe index on 200 gases.
LIMIT_MJ_M3, GATED_GASES = 0.1, 200
_MODELS = ("Linear", "Ridge", "Gaussian process", "Network", "Recurrent network")
_HIDDEN = 11
_PROCESS_ROWS = 400  # a Gaussian process costs their cube
_READINGS = ("sound speed", "conductivity", "CO2", "hot conductivity")
_COLLINEAR = 0.95


def compare(job: Job) -> Report:
    count, steps = (60, 5) if job.quick else (2000, 100)
    gases = cases.paper_gases(GATED_GASES + count, job.rng)
    shares = reduced(gases, PROPANE)
    readings = cases.in_paper_cell(gases).readings[2:].T
    of_pseudo_gas = cases.in_paper_cell(_pseudo_gas(shares)).readings[2:].T
    report = Report("Gas quality from sound speed, thermal conductivity and CO2")
    report.text(
        f"The published procedure, on exact, simulated readings at 20 °C and 101.325 kPa: {count} "
        f"gases to train on and {GATED_GASES} to test on. Each is reduced to the mixture of "
        "methane, nitrogen, propane and CO2 that has its molar mass, heat and CO2."
    )
    _screen(report, gases, readings, shares)
    trials = {
        "One conductivity": readings[:, :3],
        "One conductivity, read from the pseudo-gas itself": of_pseudo_gas[:, :3],
        "Two conductivities": readings,
    }
    for title, inputs in trials.items():
        found = job.map(title, partial(_predict, inputs, shares, steps), _MODELS)
        report.heading(title)
        headings = ["Model", "Shares, MAE, mol %", "Shares, worst", "Calorific value, MAE, MJ/m³"]
        headings += ["Worst", "MAPE, %", "Worst, %", "Wobbe, worst, MJ/m³", f"Within {LIMIT_MJ_M3}"]
        rows = zip(_MODELS, found, strict=True)
        report.table(headings, ([name, *_errors(one, gases[:GATED_GASES])] for name, one in rows))
    return report


def screened(correlations: Floats) -> list[int]:
    """The candidates, in order, that do not just repeat one that is already kept."""
    kept: list[int] = []
    for index, row in enumerate(np.abs(correlations)):
        if np.all(row[kept] < _COLLINEAR):
            kept.append(index)
    return kept


def _screen(report: Report, gases: Floats, readings: Floats, shares: Floats) -> None:
    state = line_state(gases, *cases.PAPER_STATE)
    names = [*_READINGS, "density", "heat capacity"]
    candidates = np.column_stack([readings, state.density_kg_m3, state.heat_capacity_j_mol_k])
    correlations = np.corrcoef(candidates, shares[:, :3], rowvar=False)[: len(names)]
    kept = [names[index] for index in screened(correlations[:, : len(names)])]
    report.heading("Correlation screening")
    report.table(
        ["Pearson's r", *names, "methane", "nitrogen", "propane"],
        ([name, *row] for name, row in zip(names, correlations, strict=True)),
    )
    report.text(
        f"Dropping each reading with |r| of {_COLLINEAR} or more against an earlier one leaves: "
        f"{', '.join(kept)}. The paper states no threshold, and keeps the first three, so the "
        "models below take those, and then the hot conductivity too."
    )


def _predict(inputs: Floats, shares: Floats, steps: int, name: str, seed: int) -> Floats:
    """Predicts the shares of the first `GATED_GASES` from the rest. CO2 is read, not fitted."""
    kernel = ConstantKernel() * RBF(3.0) + WhiteKernel(1e-3, (1e-9, 1))
    models: list[Any] = [
        LinearRegression(),
        RidgeCV(np.logspace(-8, 2, 21)),
        GaussianProcessRegressor(kernel, normalize_y=True),
        LevenbergNetwork(_HIDDEN, steps, random_state=seed),
        RecurrentNetwork(_HIDDEN, steps, random_state=seed),
    ]
    model = models[_MODELS.index(name)]
    few = isinstance(model, GaussianProcessRegressor)
    training = slice(GATED_GASES, GATED_GASES + _PROCESS_ROWS if few else None)
    pipeline = make_pipeline(StandardScaler(), model)
    fit_quietly(pipeline, inputs[training], shares[training, :3])
    return np.column_stack([pipeline.predict(inputs[:GATED_GASES]), shares[:GATED_GASES, 3]])


def _pseudo_gas(shares: Floats) -> Floats:
    positive = shares.clip(min=0)
    fractions: Floats = positive / positive.sum(axis=1, keepdims=True) @ parts(PROPANE)
    return fractions


def _errors(shares: Floats, gases: Floats) -> list[Cell]:
    found, true = (properties(x, parse_reference("20/20")) for x in (_pseudo_gas(shares), gases))
    mol_pct = 100 * np.abs(shares - reduced(gases, PROPANE))[:, :3]
    errors_mj_m3 = np.abs(found.calorific_value_mj_m3 - true.calorific_value_mj_m3)
    wobbe = np.abs(found.wobbe_index_mj_m3 - true.wobbe_index_mj_m3).max()
    sizes = (mol_pct, errors_mj_m3, 100 * errors_mj_m3 / true.calorific_value_mj_m3)
    figures = [figure for size in sizes for figure in (size.mean(), size.max())]
    return [*figures, wobbe, "yes" if max(errors_mj_m3.max(), wobbe) <= LIMIT_MJ_M3 else "no"]

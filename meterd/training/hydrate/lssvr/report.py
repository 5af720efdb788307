"""The LSSVR paper's tables, with ours beside them."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure

from meterd.gas.arrays import Floats
from meterd.training.evaluation import accuracy
from meterd.training.hydrate.lssvr import grids
from meterd.training.hydrate.lssvr.grids import GASES, KELVIN, METHANE, Grid
from meterd.training.hydrate.lssvr.models import PressureModel
from meterd.training.plots import panels
from meterd.training.report import Cell, Report

Models = Mapping[str, PressureModel]  # by scaling
Runs = Mapping[str, Mapping[str, list[PressureModel]]]  # by scaling, then by method

_PUBLISHED_PCT = {"4-9-1 network": 11.34, "LSSVR": 11.0, "PSO-LSSVR": 6.710, "IPSO-LSSVR": 6.695}
_PUBLISHED_GRADES = {
    (253, 263): (0.6344, 0.7439, 0.6947, 0.6015),
    (264, 273): (0.6244, 0.7439, 0.6895, 0.6111),
    (274, 283): (0.6556, 0.7115, 0.7128, 0.6205),
    (284, 293): (0.6896, 0.7134, 0.7125, 0.6073),
    (294, 303): (0.7663, 0.6848, 0.6720, 0.6095),
}
_PUBLISHED_NOISE_PCT = {0.05: 6.73, 0.10: 6.98, 0.15: 7.44}
# Kelvin, methane and the published error (tables 11 and 12). The physical model ends at 305 K.
_REGIONS = (
    (KELVIN, METHANE, None),
    ((253, 255), (0.91, 0.99), 15.77),
    ((301, 303), (0.91, 0.99), 2.10),
    ((255, 301), (0.90, 0.91), 6.82),
    ((255, 301), (0.99, 1.00), 10.22),
    ((245, 252), (0.91, 0.99), 6.11),
    ((304, 305), (0.91, 0.99), 6.11),
    ((255, 301), (0.85, 0.89), 9.80),
)
_NOISE_REPEATS, _REGION_STATES = 100, 200


def build_report(runs: Runs, training: Grid, testing: Grid, rng: np.random.Generator) -> Report:
    best = {scaling: methods["IPSO-LSSVR"][0] for scaling, methods in runs.items()}
    report = Report("Hydrate pressure by LSSVR")
    report.text(
        'After "Natural Gas Hydrate Formation Pressure Prediction Based on Machine Learning". '
        "Errors are against meterd's physical model, as the published ones are against CSMHYD; "
        "neither is against measurements."
    )
    report.heading("Grey relational grades")
    report.text("The published grades are in brackets.")
    report.table(["K", "temperature", *GASES], _grades(training))
    report.heading(f"The {len(testing.inputs)} test points")
    report.text("Means over the runs. SD is that of the MAPE; λ and σ² are the first run's.")
    figures = ["MAE, kPa", "RMSE, kPa", "MAPE, %", "R²", "SD", "Published MAPE", "λ", "σ²"]
    report.table(["Scaling", "Model", "Runs", *figures], _comparison(runs, testing))
    report.plot("fit", "Errors, tuning, and the pressure between gases", _plot(runs, best, testing))
    report.heading("Noise")
    report.text(f"MAPE of IPSO-LSSVR in %, over {_NOISE_REPEATS} noisy copies of the test points.")
    report.table(["Noise, K and mol %", "Published", *best], _noise(best, testing, rng))
    report.heading("At and beyond the boundaries")
    report.text(
        f"MAPE of IPSO-LSSVR in %, on {_REGION_STATES} random states a row; the paper drew ten. "
        "The first row is the whole training range. The paper's 6.11 % is one figure for 245 to "
        "252 K and 304 to 311 K together."
    )
    report.table(["K", "Methane, mol %", "Published", *best], _boundaries(best, rng))
    return report


def _mape_pct(model: PressureModel, grid: Grid) -> float:
    return accuracy(model(grid.inputs), grid.pressure_pa).mape_pct


def _grades(grid: Grid) -> Iterator[list[Cell]]:
    for (lowest, highest), published in _PUBLISHED_GRADES.items():
        rows = (grid.inputs[:, 0] >= lowest) & (grid.inputs[:, 0] <= highest)
        found = grids.grey_grades(grid.inputs[rows], grid.pressure_pa[rows])
        grades = zip(found, published, strict=True)
        yield [f"{lowest} to {highest}", *(f"{ours:.3f} ({its:.3f})" for ours, its in grades)]


def _comparison(runs: Runs, grid: Grid) -> Iterator[list[Cell]]:
    true_kpa = grid.pressure_pa / 1e3
    for scaling, methods in runs.items():
        for name, models in methods.items():
            found = np.array([accuracy(m(grid.inputs) / 1e3, true_kpa) for m in models])
            spread = found[:, 2].std(ddof=1) if len(models) > 1 else None
            settings = map(models[0].estimator.get_params().get, ("regularisation", "width"))
            means = found.mean(axis=0)
            yield [scaling, name, len(models), *means, spread, _PUBLISHED_PCT[name], *settings]


def _noise(best: Models, grid: Grid, rng: np.random.Generator) -> Iterator[list[Cell]]:
    inputs, pascal = (np.repeat(part, _NOISE_REPEATS, axis=0) for part in grid)
    for noise, published in _PUBLISHED_NOISE_PCT.items():
        noisy = Grid(grids.add_instrument_error(inputs, noise, rng), pascal)
        yield [noise, published, *(_mape_pct(model, noisy) for model in best.values())]


def _boundaries(best: Models, rng: np.random.Generator) -> Iterator[list[Cell]]:
    for kelvin, methane, published in _REGIONS:
        grid = grids.draw_states(kelvin, methane, _REGION_STATES, rng)
        limits = (f"{low:g} to {high:g}" for low, high in (kelvin, np.multiply(methane, 100)))
        yield [*limits, published, *(_mape_pct(model, grid) for model in best.values())]


def _plot(runs: Runs, best: Models, testing: Grid) -> Figure:
    figure, (points, tuning, gases, curve) = panels(4)
    propane = np.linspace(0, 0.06, 121)
    across = grids.labelled(np.full(121, 280.0), np.full(121, 0.03), propane)
    along = grids.labelled(np.linspace(*KELVIN, 121), np.full(121, 0.03), np.full(121, 0.015))

    def errors_pct(model: PressureModel, grid: Grid) -> Floats:
        return 100 * (model(grid.inputs) / grid.pressure_pa - 1)

    for index, (name, model) in enumerate(best.items()):
        points.plot(testing.pressure_pa / 1e6, errors_pct(model, testing), ".", label=name)
        gases.plot(100 * propane, model(across.inputs) / 1e6)
        curve.plot(along.inputs[:, 0], errors_pct(model, along))
        for method, line in (("PSO-LSSVR", "--"), ("IPSO-LSSVR", "-")):
            history = np.asarray(runs[name][method][0].history)
            tuning.plot(history / history[0], line, c=f"C{index}", label=None if index else method)
    gases.plot(100 * propane, across.pressure_pa / 1e6, "k:", label="Physical model")
    points.set(title="IPSO-LSSVR on the test points", xlabel="Pressure, MPa", ylabel="Error, %")
    tuning.set(title="Tuning", xlabel="Round", ylabel="Best RMSE over the first")
    gases.set(title="280 K, 3 % ethane", xlabel="Propane, mol %", ylabel="Pressure, MPa")
    curve.set(title="3 % ethane, 1.5 % propane", xlabel="Temperature, K", ylabel="Error, %")
    for panel in (points, tuning, gases):
        panel.legend(fontsize="small")
    return figure

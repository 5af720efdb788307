"""The report of the solubility recipe."""

from typing import NamedTuple

import numpy as np

from meterd.gas.solubility import Conditions
from meterd.training.estimators.lssvr import LSSVR, Split
from meterd.training.evaluation import accuracy
from meterd.training.measurements import Solubilities
from meterd.training.plots import panels
from meterd.training.report import Cell, Report
from meterd.training.solubility import methods


class Candidate(NamedTuple):
    """A method's model on the first split, and what it is chosen by."""

    model: methods.Fitted
    wrong_trends: list[str]
    mean_test_error_pct: float  # over all the splits


def figures(predict: methods.Predict, points: Solubilities) -> dict[str, float]:
    found = accuracy(predict(points.inputs), points.total_mol_kg)
    return {"aare_pct": found.mape_pct, "mse": found.rmse**2, "r2": found.r2}


def build_report(
    candidates: dict[str, Candidate], winner: str, points: Solubilities, split: Split
) -> Report:
    report = Report("Solubility in brine by LSSVM and ANFIS")
    _data(report, candidates[winner].model, points, split)
    report.heading("Accuracy")
    report.text("On the first split. AARE is the mean absolute relative error; MSE is in mol²/kg².")
    parts = {"training": points.take(split[0]), "test": points.take(split[1]), "all": points}
    rows: list[list[Cell]] = []
    for name, (model, _, _) in candidates.items():
        rows += [[name, part, *figures(model.predict, of).values()] for part, of in parts.items()]
    rows.append(["Physical", "all", *figures(methods.physical, points).values()])
    report.table(["Model", "Points", "AARE, %", "MSE", "R²"], rows)
    _choice(report, candidates)
    _trends(report, candidates, points)
    return report


def _data(report: Report, winner: methods.Fitted, points: Solubilities, split: Split) -> None:
    predicted = winner.predict(points.inputs)
    found = methods.williams(points.inputs, predicted - points.total_mol_kg)
    numbers = ", ".join(map(str, np.flatnonzero(found.outliers) + 1)) or "none"
    report.heading("The data")
    report.text(
        f"Of {len(predicted)} points, these have a leverage above {found.warning_leverage:.3f} or "
        f"a standardised residual beyond ±{methods.MAX_RESIDUAL:g} with the winner, counting from "
        f"1: {numbers}. As in the paper, outliers are kept."
    )
    figure, (left, right) = panels(2)
    left.scatter(found.leverage, found.residuals, 12, np.where(found.outliers, "C3", "C0"))
    left.axvline(found.warning_leverage, color="grey")
    for limit in (-methods.MAX_RESIDUAL, methods.MAX_RESIDUAL):
        left.axhline(limit, color="grey")
    left.set(xlabel="Leverage", ylabel="Standardised residual")
    for label, rows in zip(("training", "test"), split, strict=True):
        right.plot(points.total_mol_kg[rows], predicted[rows], ".", label=label)
    right.axline((predicted.mean(), predicted.mean()), slope=1, color="grey")
    right.set(xlabel="Measured, mol/kg", ylabel="The winner, mol/kg")
    right.legend()
    report.plot("fit", "Williams plot and crossplot", figure)
    factors = [None if np.isnan(r) else round(r, 3) for r in methods.relevancy(points).tolist()]
    report.table(["Input", "Relevancy factor"], zip(Conditions._fields, factors, strict=True))


def _choice(report: Report, candidates: dict[str, Candidate]) -> None:
    rows: list[list[Cell]] = []
    for name, (model, wrong_trends, error_pct) in candidates.items():
        settings: list[Cell] = [None, None]
        if isinstance(model.core, LSSVR):
            settings = [model.core.regularisation, 2 * model.core.width]
        rows.append([name, error_pct, ", ".join(wrong_trends) or "none", *settings])
    report.heading("The choice")
    report.text("The kernel is exp(-d²/sigma). Trends and settings are those of the first split.")
    report.table(["Model", "Test AARE over all splits, %", "Wrong trends", "gamma", "sigma"], rows)


def _trends(report: Report, candidates: dict[str, Candidate], points: Solubilities) -> None:
    figure, axes = panels(len(methods.TRENDS))
    for panel, name in zip(axes, methods.TRENDS, strict=True):
        states = methods.sweep(points.inputs, name)
        along = states[:, Conditions._fields.index(name)]
        for method, candidate in candidates.items():
            panel.plot(along, candidate.model.predict(states), label=method)
        panel.plot(along, methods.physical(states), "k--", label="Physical")
        panel.set(xlabel=name, ylabel="Dissolved, mol/kg")
    axes[1].legend(fontsize="small")
    report.plot("trends", "Each input over its range, with the others at their means", figure)

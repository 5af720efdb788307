"""The deep-learning paper's figures, with ours beside them. No measured point is shown."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure

from meterd.gas.arrays import Floats
from meterd.training.hydrate.deep.validation import GROUPED, HOLDOUT, UNGROUPED, Fold, pooled_rms_k
from meterd.training.plots import panels
from meterd.training.report import Cell, Report

Trials = Mapping[str, Mapping[str, list[Fold]]]  # by method, then by kind of split

# Tables 4 and 5: model G, and for grouped folds model J. RMSE in MPa, MAPE, SMAPE and R².
_PUBLISHED = {
    HOLDOUT: (1.010, 5.558, 5.689, 0.9931),
    UNGROUPED: (1.221, 7.019, 7.004, 0.9870),
    GROUPED: (None, None, None, 0.9581),
}
_PUBLISHED_FOLD = (762, 7.019)  # training points, and MAPE
_PUBLISHED_NAME = "Published, 1,209 points"


def build_report(trials: Trials, curve: list[list[Fold]], used: str) -> Report:
    report = Report("Hydrate pressure by a deep network")
    report.text(
        'After Landgrebe and Nkazi (2019), "Toward a Robust, Universal Predictor of Gas Hydrate '
        f'Equilibria by Means of a Deep Learning Regression". {used}'
    )
    report.heading("Validation")
    report.text(
        "The holdout is a tenth of the points, stratified by study. Each fold tests on 30 % of the "
        "other points or, if grouped, of their studies. Figures are means over the folds, and SD "
        "is that of the MAPE. The error in temperature is pooled over them. Every network has far "
        "fewer steps than the paper's 8,000 epochs, and no dropout."
    )
    figures = ["RMSE, MPa", "MAPE, %", "SMAPE, %", "R²", "SD", "RMS, K"]
    report.table(["Split", "Method", *figures], _comparison(trials))
    report.text(
        "Pretraining has seen more than the folds admit wherever the physical model was fitted to "
        "the same points, as it was to the public ones. Munck's constants of 1988 were not "
        "refitted, so they are the fairer trial, though the older studies went into them too."
    )
    report.heading("What fewer points cost")
    report.text("The paper's method on the ungrouped folds, with part of each fold's training.")
    sizes = [(folds[0].trained_on, float(_mapes_pct(folds).mean())) for folds in curve]
    published = (f"{_PUBLISHED_FOLD[0]} (published)", _PUBLISHED_FOLD[1])
    report.table(["Training points", "MAPE, %"], [*sizes, published])
    report.plot("validation", "Errors by method and by training points", _plot(trials, sizes))
    return report


def _mapes_pct(folds: list[Fold]) -> Floats:
    return np.array([fold.accuracy.mape_pct for fold in folds])


def _comparison(trials: Trials) -> Iterator[list[Cell]]:
    for split in next(iter(trials.values())):
        yield [split, _PUBLISHED_NAME, *_PUBLISHED[split], None, None]
        for method, results in trials.items():
            folds = results[split]
            _, rmse, mape, r2 = np.mean([fold.accuracy for fold in folds], axis=0)
            smape = float(np.mean([fold.smape_pct for fold in folds]))
            spread = float(_mapes_pct(folds).std(ddof=1)) if len(folds) > 1 else None
            yield [split, method, rmse, mape, smape, r2, spread, pooled_rms_k(folds)]


def _plot(trials: Trials, sizes: list[tuple[int, float]]) -> Figure:
    figure, (methods, curve) = panels(2)
    for place, results in enumerate(trials.values()):
        for index, (split, folds) in enumerate(results.items()):
            heights = np.full(len(folds), place + 0.2 * (index - 1))
            label = None if place else split
            methods.plot(_mapes_pct(folds), heights, ".", color=f"C{index}", label=label)
    methods.set_yticks(range(len(trials)), [name.replace(", ", ",\n") for name in trials])
    methods.set(title="Each fold", xlabel="MAPE, %", xlim=(0, None))
    curve.plot(*np.transpose(sizes), "o-", label="Ours")
    curve.plot(*_PUBLISHED_FOLD, "k*", label="Published")
    curve.set(title="The paper's method, ungrouped", xlabel="Training points", ylabel="MAPE, %")
    curve.set(xlim=(0, None), ylim=(0, None))
    for panel in (methods, curve):
        panel.legend(fontsize="small")
    return figure

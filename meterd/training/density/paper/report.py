"""The report on the paper's method: its published figures beside ours."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from meterd.gas.arrays import Bools, Floats
from meterd.training.density.graph import COMPRESSION, DENSITY, SOUND_SPEED
from meterd.training.density.paper.data import calorific_value_mj_m3
from meterd.training.density.paper.models import Study, run
from meterd.training.evaluation import Accuracy, accuracy
from meterd.training.gases.samples import Samples
from meterd.training.plots import errors_over_states
from meterd.training.report import Cell, Report

# Tables 4, 6 and 8.
_PUBLISHED_Z = {
    "SVR": Accuracy(0.00267, 0.0052, 0.32, 0.9963),
    "GBR": Accuracy(0.00327, 0.0061, 0.39, 0.9948),
    "MLP": Accuracy(0.00417, 0.0072, 0.50, 0.9929),
    "SVR-Z1": Accuracy(0.00054, 0.0010, 0.06, 0.9995),
    "SVR-Z2": Accuracy(0.00431, 0.0070, 0.57, 0.9915),
    "Switched": Accuracy(0.00118, 0.0030, 0.14, 0.9987),
}
_PUBLISHED_CALORIFIC_VALUE = {
    "SVR": Accuracy(0.2741, 0.385, 0.76, 0.9641),
    "GBR": Accuracy(0.2840, 0.570, 0.79, 0.9222),
    "MLP": Accuracy(0.2481, 0.415, 0.69, 0.9577),
    "MLP-H": Accuracy(0.0840, 0.133, 0.24, 0.9958),
    "SVR-H": Accuracy(0.4858, 0.716, 1.32, 0.8524),
    "Switched": Accuracy(0.1583, 0.331, 0.44, 0.9736),
}
_PUBLISHED = {"Z": _PUBLISHED_Z, "calorific value": _PUBLISHED_CALORIFIC_VALUE}
_ORDERINGS = 200
_RUN = 5  # errors in a row that mark the switch
_DEPARTURES = """\
- **The gases.** Figure 5, with the ranges, was not to be had, and the paper does not say how it \
drew from them. Ours lie within the pipeline limits of ISO 12213-2, skewed to the calorific \
values that its tables imply: a mean of 36.0 MJ/m³ and a standard deviation of 2.0. This draw has \
{mean:.1f} and {spread:.1f}.
- **No dropout.** scikit-learn has none; the paper's networks use 0.2.
- **No CNN.** scikit-learn has none. It had the paper's largest mean errors, and no part in the \
switched model.
- **Scaling.** The paper speaks only of scaling features. Targets are scaled too, for each model \
on its own rows, since an unscaled ε of 0.01 in Z is 18 times SVR-Z1's published MAE.
- **The experts' settings** are not given, so they are those of the single models.
- **Sound speed** is by GERG-2008, not AGA 10. Neopentane counts as isopentane there.
- **The grid search, the timings and the flow bench** were not repeated."""


class DataSplit(NamedTuple):
    training: Samples
    testing: Samples
    unseen: Samples


def build_report(z: Study, calorific: Study, parts: DataSplit, rng: np.random.Generator) -> Report:
    truths = [calorific_value_mj_m3(part) for part in parts]
    report = Report("The density and sound speed paper, rebuilt")
    report.text(
        'From "A Natural Gas Energy Metering Method Based on Density-Sound Velocity Correlation". '
        f"Readings are simulated and exact. Models are fitted to {len(parts.training.z):,} rows. "
        f"*Row split* is the paper's test: the other {len(parts.testing.z):,} rows of the same "
        f"gases. *Unseen gases* is {len(parts.unseen.z):,} rows of new gases, drawn in the same "
        "way, at the same 50 states. An expert is judged on its own side of the switch."
    )
    report.heading("Z")
    z_wrong = _compare(report, "Z", z, parts, [part.z for part in parts])
    report.heading("Ideal calorific value at 20/20, MJ/m³")
    calorific_wrong = _compare(report, "calorific value", calorific, parts, truths)

    report.heading("Switch thresholds")
    report.text(
        "The paper sorts the test rows by pressure, and takes the first of five running whose "
        "error, by the single SVR, is above its training RMSE. Rows of one pressure have no order, "
        f"so the rule was applied to {_ORDERINGS} shuffles. The set switches as published."
    )
    _, pressure, density, speed = parts.testing.readings[:4]
    ((found_z,),) = run(parts.testing, z.switched)
    z_rows = _switch_rows(pressure, z_wrong, rng)
    calorific_rows = _switch_rows(pressure, calorific_wrong, rng)
    report.table(
        ("Switch", "Feature", "Published", "Median", "5th to 95th percentile", "Shuffles with one"),
        [
            ("Z", "Density, kg/m³", DENSITY.threshold, *_spread(density[z_rows])),
            ("Z", "Sound speed, m/s", str(SOUND_SPEED.threshold), *_spread(speed[z_rows])),
            ("Calorific value", "Z", COMPRESSION.threshold, *_spread(found_z[calorific_rows])),
        ],
    )
    report.heading("Departures from the paper")
    report.text(_DEPARTURES.format(mean=truths[0].mean(), spread=truths[0].std()))
    return report


def _compare(
    report: Report, name: str, study: Study, parts: DataSplit, truths: list[Floats]
) -> Bools:
    """Adds a table and a plot. Returns the test rows where SVR is off by over its training RMSE."""
    training, testing, unseen = map(study.predictions, parts, truths)
    rows: list[tuple[Cell, ...]] = []
    for model, figures in _PUBLISHED[name].items():
        rows += [
            (f"**{model}**", "published", *figures),
            ("", "row split", *accuracy(*testing[model])),
            ("", "unseen gases", *accuracy(*unseen[model])),
        ]
    report.table(("Model", "Test", "MAE", "RMSE", "MAPE, %", "R²"), rows)
    errors_pct = {m: 100 * (np.divide(*unseen[m]) - 1) for m in unseen if m not in study.experts}
    temperature_k, pressure_pa = parts.unseen.readings[:2]
    figure = errors_over_states(errors_pct, temperature_k, pressure_pa, "Mean absolute error, %")
    figure.suptitle(caption := f"Error in {name}, on unseen gases")
    report.plot(name.lower().replace(" ", "_"), caption, figure)
    found, truth = testing["SVR"]
    return np.abs(found - truth) > accuracy(*training["SVR"]).rmse


def switch_row(pressure_pa: Floats, wrong: Bools, rng: np.random.Generator) -> int | None:
    """Finds, by rising pressure, the first of five rows running that are `wrong`.

    The paper does not say how rows of one pressure are ordered, so they are shuffled.
    """
    order = np.lexsort((rng.random(len(wrong)), pressure_pa))
    starts = np.flatnonzero(sliding_window_view(wrong[order], _RUN).all(axis=1))
    return int(order[starts[0]]) if starts.size else None


def _switch_rows(pressure_pa: Floats, wrong: Bools, rng: np.random.Generator) -> list[int]:
    rows = (switch_row(pressure_pa, wrong, rng) for _ in range(_ORDERINGS))
    return [row for row in rows if row is not None]


def _spread(thresholds: Floats) -> tuple[Cell, ...]:
    if not thresholds.size:
        return None, None, 0
    low, median, high = np.quantile(thresholds, [0.05, 0.5, 0.95])
    return median, f"{low:.4g} to {high:.4g}", thresholds.size

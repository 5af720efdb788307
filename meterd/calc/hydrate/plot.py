"""The hydrate curve as a picture, with the operating point."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import replace

from meterd.calc.hydrate.answers import Answers
from meterd.gas.hydrate.equilibrium import MAX_PRESSURE_PA
from meterd.gas.units import ZERO_CELSIUS_K
from meterd.inference.hydrate import HydrateModel
from meterd.inference.hydrate_risk import Cases, limits
from meterd.plotting import save

_POINTS = 300
_LEAST_TOP_PA = 2e6
_BLUE, _ORANGE = "#2f6690", "#d55e00"


def save_plot(path: Path, model: HydrateModel, case: Cases, answers: Answers) -> None:
    line, outlet = answers.line, answers.outlet
    shown_pa = np.r_[line.pressure_pa, line.hydrate_pressure_pa, _LEAST_TOP_PA]
    top_pa = min(1.5 * shown_pa[np.isfinite(shown_pa)][0].clip(_LEAST_TOP_PA), MAX_PRESSURE_PA)
    pascal = np.geomspace(top_pa / 500, top_pa, _POINTS)
    curve = replace(case.take(np.zeros(_POINTS, dtype=np.intp)), pressure_pa=pascal)
    found, bar = limits(model, curve), pascal / 1e5
    best_c = np.where(found.bounded, np.nan, found.best_k) - ZERO_CELSIUS_K

    figure = Figure((8, 6), layout="constrained")
    axes = figure.subplots()
    axes.plot(best_c, bar, color=_BLUE, label="hydrate curve, best estimate")
    axes.plot(
        found.limit_k - ZERO_CELSIUS_K, bar, "--", color=_ORANGE, label="limit, with allowance"
    )
    if case.inhibitors or not np.isnan(case.water_fraction[0]):
        fresh_c = model.temperature_k(curve.fractions, pascal) - ZERO_CELSIUS_K
        axes.plot(fresh_c, bar, ":", color="grey", label="with free, uninhibited water")
    for point, marker, label in ((line, "o", "line"), (outlet, "v", "after the reduction")):
        if point is None:
            continue
        celsius, at_bar = point.temperature_k[0] - ZERO_CELSIUS_K, point.pressure_pa[0] / 1e5
        if np.isnan(celsius):
            axes.axhline(at_bar, color="black", linewidth=0.8, label=label)
        elif np.isnan(at_bar):
            axes.axvline(celsius, color="black", linewidth=0.8, label=label)
        else:
            margin = f"{label}, margin {point.margin_k[0]:+.1f} K"
            axes.plot(celsius, at_bar, marker, color="black", label=margin)
    left_c = axes.get_xlim()[0]
    axes.fill_betweenx(bar, left_c, best_c, color=_BLUE, alpha=0.12, label="hydrate can form")
    axes.set(xlabel="temperature, °C", ylabel="pressure, bar absolute")
    axes.set(xlim=(left_c, None), ylim=(0, bar[-1]))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    save(figure, path)

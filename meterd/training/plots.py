"""Plots for training reports. They use no pyplot, and so need no display."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from meterd.gas.arrays import Floats

_PANEL_INCHES = (4.6, 3.4)


def panels(count: int, *, same_scale: bool = False) -> tuple[Figure, list[Axes]]:
    """Makes a figure of `count` panels, two to a row."""
    columns, rows = min(count, 2), (count + 1) // 2
    width, height = _PANEL_INCHES
    figure = Figure((columns * width, rows * height), layout="constrained")
    axes: list[Axes] = []
    for place in range(1, count + 1):
        shared = axes[0] if same_scale and axes else None
        axes.append(figure.add_subplot(rows, columns, place, sharey=shared))
        axes[-1].grid(alpha=0.3)
    return figure, axes


def errors_over_states(
    errors: Mapping[str, Floats], temperature_k: Floats, pressure_pa: Floats, label: str
) -> Figure:
    """Plots mean error against a grid's pressures: a panel a model, and a line a temperature."""
    figure, axes = panels(len(errors), same_scale=True)
    temperatures, pressures = np.unique(temperature_k), np.unique(pressure_pa)
    colours = colormaps["plasma"](np.linspace(0, 0.85, len(temperatures)))
    for panel, (name, values) in zip(axes, errors.items(), strict=True):
        for kelvin, colour in zip(temperatures, colours, strict=True):
            states = ((temperature_k == kelvin) & (pressure_pa == pascal) for pascal in pressures)
            means = [np.abs(values[state]).mean() for state in states]
            panel.plot(pressures / 1e6, means, ".-", color=colour, label=f"{kelvin:g} K")
        panel.set(title=name, xlabel="Pressure, MPa", ylabel=label, yscale="log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter(NullFormatter())
    axes[0].legend(fontsize="small", ncols=2)
    return figure

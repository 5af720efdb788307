"""Dissolved gas over pressure as a picture, with the state that was asked for."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from meterd.gas.solubility import MAX_PRESSURE_PA, MIN_PRESSURE_PA, Conditions
from meterd.gas.units import ZERO_CELSIUS_K
from meterd.inference.solubility import SolubilityModel
from meterd.plotting import save

_POINTS = 300


def save_plot(path: Path, model: SolubilityModel, state: Conditions) -> None:
    top_pa = min(2 * float(state.pressure_pa), MAX_PRESSURE_PA)
    pascal = np.linspace(MIN_PRESSURE_PA, top_pa, _POINTS)
    curve, bar = model.dissolved(*state._replace(pressure_pa=pascal)), pascal / 1e5
    total = model.dissolved(*state).total_mol_kg

    figure = Figure((8, 6), layout="constrained")
    axes = figure.subplots()
    axes.plot(bar, curve.total_mol_kg, color="black", label="all gas")
    axes.plot(bar, curve.hydrogen_mol_kg, "--", label="hydrogen")
    axes.plot(bar, curve.methane_mol_kg, "-.", label="methane")
    axes.plot(state.pressure_pa / 1e5, total, "o", color="black", label=f"{total:.4g} mol/kg")
    axes.set_title(
        "Dissolved at equilibrium, an upper estimate\n"
        f"{state.temperature_k - ZERO_CELSIUS_K:.4g} °C, {100 * state.hydrogen_fraction:.4g} % "
        f"hydrogen, {state.nacl_mol_kg:g} mol/kg NaCl, {state.cacl2_mol_kg:g} mol/kg CaCl2"
    )
    axes.set(xlabel="pressure, bar absolute", ylabel="mol per kg of water")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    save(figure, path)

"""Gases, and their true readings by an equation of state that meterd does not use."""

import numpy as np
import pyaga8

from meterd.gas.composition import to_fractions
from meterd.gas.iso6976 import properties
from meterd.inference.analyser import READINGS
from meterd.inference.instruments import Instruments

EXACT = Instruments(temperature_k=0, pressure_pct=0, density_pct=0, sound_speed_pct=0)
WORKED_EXAMPLE = (293.15, 4e5, 2.8395, 428.08)  # section 2.1.4 of the MSM-FR paper
# Made up for these tests, in mol %; the prior was fitted to none of them.
NAMES = ("nitrogen", "carbon_dioxide", "ethane", "propane", "isobutane", "n_butane", "n_pentane")
GASES = {
    "lean": (0.8, 0.3, 1.9, 0.4, 0.06, 0.07, 0.03),
    "pipeline": (1.5, 1.2, 5.2, 1.2, 0.17, 0.22, 0.08),
    "low calorific": (12.0, 1.2, 3.2, 0.5, 0.08, 0.1, 0.04),
    "LNG": (0.2, 0, 7.2, 2.1, 0.35, 0.45, 0.01),
    "rich": (1.0, 0.8, 14.0, 6.0, 0.5, 1.0, 0.2),
    "biomethane": (0.6, 2.2, 0, 0, 0, 0, 0),
}


def gas(name="pipeline", **added):
    shares = {n: pct / 100 for n, pct in zip(NAMES, GASES[name], strict=True)}
    shares["methane"] = 1 - sum(shares.values())
    rest = 1 - sum(added.values())
    return {n: rest * shares.get(n, 0) + added.get(n, 0) for n in shares | added}


def truth(composition, temperature_k, pressure_pa):
    """Readings and Z from pyaga8, which shares no code with the training data."""
    eos, mixture, rows = pyaga8.Gerg2008(), pyaga8.Composition(), []
    for name, share in composition.items():
        setattr(mixture, name, share)
    eos.set_composition(mixture)
    for kelvin, pascal in np.broadcast(temperature_k, pressure_pa):
        eos.temperature, eos.pressure = kelvin, pascal / 1e3
        eos.calc_density(0)
        eos.calc_properties()
        rows.append((kelvin, pascal, eos.d * eos.mm, eos.w, eos.z))
    return np.array(rows)[:, :4], np.array(rows)[:, 4]


def heat_error_pct(found, composition):
    true = properties(to_fractions(composition), found.reference)
    return 100 * np.abs(found.calorific_value_mj_m3 / true.calorific_value_mj_m3 - 1)


def named(readings):
    """One row of readings, or several, under the names that `Analyser` takes."""
    return dict(zip(READINGS, np.transpose(readings), strict=False))

"""How a sensor cell's readings follow from a gas."""

from collections.abc import Mapping

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.gas.conductivity import HOT_K, thermal_conductivity_w_m_k
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.density_sensors import OF_THEORY, USUAL_K
from meterd.inference.equation import load_equation
from meterd.inference.instruments import Instruments
from meterd.inference.sensors import Response, Sensor, Sensors

# The mixing rule is within about 1 % of kinetic theory, taken as a standard uncertainty.
MIXING_RULE_PCT = 1.0
COLD, HOT = "thermal_conductivity_w_m_k", "hot_thermal_conductivity_w_m_k"
_GAS = len(COMPONENTS)
_TEMPERATURE, _PRESSURE, _SPEED, _COLD, _CARBON_DIOXIDE, _HOT = range(_GAS, _GAS + 6)
_STEP = 1e-4  # for slopes


def cell_sensors(stated: Instruments) -> Sensors:
    conductivity = Sensor(COLD, stated.conductivity_pct / 100, MIXING_RULE_PCT / 100)
    each = (
        Sensor("temperature_k", stated.temperature_k / USUAL_K),
        Sensor("pressure_pa", stated.pressure_pct / 100),
        Sensor("sound_speed_m_s", stated.sound_speed_pct / 100, OF_THEORY),
        conductivity,
        Sensor("carbon_dioxide", stated.carbon_dioxide, is_fraction=True),
        conductivity._replace(reading=HOT, optional=True),
    )
    return Sensors(each, respond, amplified=(0, 0, -1, 1, 0, 0), blind=True)


def respond(readings: Mapping[str, Floats], fractions: Floats) -> Response:
    """Compares sound speed, conductivity, CO2 and hot conductivity with what the gas gives."""
    kelvin, molar_mass = readings["temperature_k"], fractions @ MOLAR_MASS_KG_MOL
    rt_j_mol = GAS_CONSTANT_J_MOL_K * kelvin
    # At a cell's pressure Z is so near one that a single step finds the density.
    ideal_mol_m3 = readings["pressure_pa"] / rt_j_mol
    mol_m3 = ideal_mol_m3 / np.exp(load_equation()(fractions, kelvin, ideal_mol_m3).values[:, 0])
    equation = load_equation()(fractions, kelvin, mol_m3)
    misfits, slopes = np.empty((len(kelvin), 4)), np.zeros((len(kelvin), 4, _HOT + 1))

    squared = readings["sound_speed_m_s"] ** 2 * molar_mass / rt_j_mol
    misfits[:, 0] = (np.log(squared) - equation.values[:, 1]) / 2
    slopes[:, 0, :_GAS] = (MOLAR_MASS_KG_MOL / molar_mass[:, None] - equation.by_gas[:, 1]) / 2
    slopes[:, 0, _TEMPERATURE] = (1 + equation.by_temperature[:, 1]) / 2

    # The gas as it is, and then with a little more of each component.
    nearby = fractions[:, None] + _STEP * np.eye(_GAS + 1, _GAS, -1)
    cold = np.log(thermal_conductivity_w_m_k(nearby, kelvin[:, None]))
    hot = np.log(thermal_conductivity_w_m_k(nearby, HOT_K))
    for row, name, found in (1, COLD, cold), (3, HOT, hot):
        misfits[:, row] = np.log(readings[name]) - found[:, 0]
        slopes[:, row, :_GAS] = (found[:, :1] - found[:, 1:]) / _STEP
    warmer = np.log(thermal_conductivity_w_m_k(fractions, kelvin * (1 + _STEP)))
    slopes[:, 1, _TEMPERATURE] = (warmer - cold[:, 0]) / _STEP

    misfits[:, 2] = readings["carbon_dioxide"] - fractions[:, INDEX["carbon_dioxide"]]
    slopes[:, 2, INDEX["carbon_dioxide"]] = -1
    slopes[:, range(4), [_SPEED, _COLD, _CARBON_DIOXIDE, _HOT]] = -1
    # The energy in the line does not rest on the cell's density.
    return Response(misfits, slopes, mol_m3, np.zeros_like(slopes[:, 0]))

"""How pressure and sound speed follow from a gas, its temperature and its density."""

from collections.abc import Mapping

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.equation import load_equation
from meterd.inference.instruments import Instruments
from meterd.inference.sensors import Response, Sensor, Sensors

USUAL_K = 288.0
# The steady error of GERG-2008 in pressure and in sound speed, as a standard uncertainty. Assumed.
OF_THEORY = 2e-4
_TEMPERATURE, _PRESSURE, _DENSITY, _SPEED, _CARBON_DIOXIDE = range(
    len(COMPONENTS), len(COMPONENTS) + 5
)


def density_sensors(stated: Instruments) -> Sensors:
    each = (
        Sensor("temperature_k", stated.temperature_k / USUAL_K),
        Sensor("pressure_pa", stated.pressure_pct / 100, OF_THEORY, stated.atmosphere_pa),
        Sensor("density_kg_m3", stated.density_pct / 100),
        Sensor("sound_speed_m_s", stated.sound_speed_pct / 100, OF_THEORY),
        Sensor("carbon_dioxide", stated.carbon_dioxide, is_fraction=True, optional=True),
    )
    return Sensors(each, respond, amplified=(0, -1, 1, 2, 0))  # the isentropic index, c²ρ/P


def respond(readings: Mapping[str, Floats], fractions: Floats) -> Response:
    """Compares pressure, sound speed and CO2 with what the gas would give, in that order."""
    kelvin, molar_mass = readings["temperature_k"], fractions @ MOLAR_MASS_KG_MOL
    mol_m3, rt_j_mol = readings["density_kg_m3"] / molar_mass, GAS_CONSTANT_J_MOL_K * kelvin
    equation = load_equation()(fractions, kelvin, mol_m3)
    z = readings["pressure_pa"] / (mol_m3 * rt_j_mol)
    squared = readings["sound_speed_m_s"] ** 2 * molar_mass / rt_j_mol
    misfits = np.log(np.column_stack([z, squared])) - equation.values

    # A positive error lowers the corrected reading.
    mol_slopes = np.zeros((len(fractions), _CARBON_DIOXIDE + 1))
    mol_slopes[:, :_TEMPERATURE] = -MOLAR_MASS_KG_MOL / molar_mass[:, None]
    mol_slopes[:, _DENSITY] = -1
    slopes = np.zeros((len(fractions), 3, _CARBON_DIOXIDE + 1))
    slopes[:, :2] = -(equation.by_density[..., None] + 1) * mol_slopes[:, None]
    slopes[:, :2, :_TEMPERATURE] -= equation.by_gas
    slopes[:, :2, _TEMPERATURE] = 1 + equation.by_temperature
    slopes[:, 1, _DENSITY] -= 1  # sound speed has molar mass in it, where Z has molar density
    slopes[:, 0, _PRESSURE], slopes[:, 1, _SPEED] = -1, -2
    slopes[:, 2, [INDEX["carbon_dioxide"], _CARBON_DIOXIDE]] = -1
    carbon_dioxide = readings["carbon_dioxide"] - fractions[:, INDEX["carbon_dioxide"]]
    misfits[:, 1] /= 2  # so that it is relative in sound speed
    slopes[:, 1] /= 2
    return Response(np.column_stack([misfits, carbon_dioxide]), slopes, mol_m3, mol_slopes)

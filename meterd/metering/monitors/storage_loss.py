"""Gas that a storage well may lose to brine. It is an upper estimate, and is never metered."""

import math
from collections.abc import Mapping

from msgspec import Struct

from meterd.gas.reference import parse_reference
from meterd.gas.solubility import held
from meterd.inference.solubility import SolubilityModel
from meterd.metering.inputs.validation import fixed_or_measured
from meterd.metering.settings.storage import PRESSURE_KEY, TEMPERATURE_KEY, StorageWell


class Loss(Struct, frozen=True):
    temperature_k: float
    pressure_pa: float
    solubility_mol_kg: float
    base_volume_m3: float
    energy_j: float


def loss(
    well: StorageWell, model: SolubilityModel, values: Mapping[str, float], reference: str
) -> Loss | None:
    """At equilibrium. None if a reading is missing or the state is out of range."""
    kelvin = fixed_or_measured(well.temperature, values, TEMPERATURE_KEY)
    pascal = fixed_or_measured(well.pressure, values, PRESSURE_KEY)
    if not (kelvin and pascal):
        return None
    salts = well.nacl_mol_kg, well.cacl2_mol_kg
    dissolved = model.dissolved(kelvin, pascal, well.hydrogen, *salts)
    mol_kg = float(dissolved.hydrogen_mol_kg + dissolved.methane_mol_kg)
    if math.isnan(mol_kg):
        return None
    gas = held(dissolved, well.brine_t * 1e3, *salts, parse_reference(reference))
    return Loss(kelvin, pascal, mol_kg, float(gas.base_volume_m3), float(gas.energy_j))

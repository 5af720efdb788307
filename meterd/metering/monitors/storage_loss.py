"""Gas that a storage well may lose to brine. It is an upper estimate, and is never metered."""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from meterd.gas.reference import parse_reference
from meterd.gas.solubility import held
from meterd.inference.solubility import SolubilityModel
from meterd.metering.inputs.validation import fixed_or_measured
from meterd.metering.monitors.protocol import Findings, Monitor, Observation
from meterd.metering.settings.storage import PRESSURE_KEY, TEMPERATURE_KEY, StorageWell
from meterd.metering.state import RunState
from meterd.metering.timeline import Tick


class Loss(Struct, frozen=True):
    temperature_k: float
    pressure_pa: float
    solubility_mol_kg: float
    base_volume_m3: float
    energy_j: float


def loss(
    well: StorageWell, model: SolubilityModel, values: Mapping[str, float], reference: str
) -> Loss | None:
    """Works out the loss at equilibrium. None if a reading is missing or out of range."""
    kelvin, pascal = _reservoir(well, values)
    if not (kelvin and pascal):
        return None
    salts = well.nacl_mol_kg, well.cacl2_mol_kg
    dissolved = model.dissolved(kelvin, pascal, well.hydrogen, *salts)
    mol_kg = float(dissolved.hydrogen_mol_kg + dissolved.methane_mol_kg)
    if math.isnan(mol_kg):
        return None
    gas = held(dissolved, well.brine_t * 1e3, *salts, parse_reference(reference))
    return Loss(kelvin, pascal, mol_kg, float(gas.base_volume_m3), float(gas.energy_j))


def loss_of(run: RunState) -> Loss | None:
    return run.monitors.get(MONITOR.name)


def _update(observed: Sequence[Observation], _: Tick) -> Iterator[Findings]:
    for seen in observed:
        assert seen.run.storage
        (well, model), values, last = (
            seen.run.storage,
            seen.sample.inputs.values,
            loss_of(seen.previous),
        )
        unchanged = last and (last.temperature_k, last.pressure_pa) == _reservoir(well, values)
        yield Findings(
            state=last if unchanged else loss(well, model, values, seen.previous.reference)
        )


def _reservoir(well: StorageWell, values: Mapping[str, float]) -> tuple[float | None, float | None]:
    kelvin = fixed_or_measured(well.temperature, values, TEMPERATURE_KEY)
    return kelvin, fixed_or_measured(well.pressure, values, PRESSURE_KEY)


MONITOR = Monitor("storage_loss", _update, lambda seen: seen.run.storage)

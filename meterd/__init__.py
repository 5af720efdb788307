"""Natural gas energy metering without a chromatograph."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meterd.gas.hydrate.api import hydrate_pressure_pa as hydrate_pressure_pa
    from meterd.gas.hydrate.api import hydrate_temperature_k as hydrate_temperature_k
    from meterd.gas.solubility import brine_solubility_mol_kg as brine_solubility_mol_kg
    from meterd.inference.analyser import Analyser as Analyser
    from meterd.inference.analyses import Analysis as Analysis
    from meterd.inference.conductivity import ConductivityAnalyser as ConductivityAnalyser
    from meterd.inference.estimate import GasEstimate as GasEstimate
    from meterd.inference.instruments import Instruments as Instruments

# ONNX Runtime reads this when it is imported; otherwise it keeps a device id and reports usage.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Resolved on first use, so that `meterd --help` does not wait for NumPy and ONNX Runtime.
_HOMES = {
    "Analyser": "inference.analyser",
    "Analysis": "inference.analyses",
    "ConductivityAnalyser": "inference.conductivity",
    "GasEstimate": "inference.estimate",
    "Instruments": "inference.instruments",
    "brine_solubility_mol_kg": "gas.solubility",
    "hydrate_pressure_pa": "gas.hydrate.api",
    "hydrate_temperature_k": "gas.hydrate.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'meterd' has no attribute {name!r}")
    return getattr(import_module(f"meterd.{_HOMES[name]}"), name)

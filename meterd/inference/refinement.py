"""Refines the range-switched models' answer by what a site's analyses teach."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from meterd.gas.arrays import Floats
from meterd.gas.iso6976 import component_terms, properties
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.estimate import GasEstimate
from meterd.inference.reconciliation import reconcile
from meterd.inference.sensors import Sensors
from meterd.inference.site_model import Expectation

_U95_PCT = 196.0  # for a relative standard uncertainty
_SUMS = ("molar_mass_kg_mol", "gross_heat_j_mol", "net_heat_j_mol", "summation_factor")


@np.errstate(all="ignore")
def refine(
    infer: Callable[[Mapping[str, Floats]], GasEstimate],
    sensors: Sensors,
    expected: Expectation,
    readings: Mapping[str, Floats],
) -> GasEstimate:
    """Runs the models on readings without their learned errors, and reconciles their gas.

    The models' answer stands as far as the gas is unlike any that the site has had.
    """
    corrected = sensors.corrected(readings, expected.errors)
    if "hydrogen" in readings:
        corrected["hydrogen"] = expected.hydrogen(readings["hydrogen"])
    model = infer(corrected)
    heats_j_mol = component_terms(model.reference)[:, 1]
    found = reconcile(sensors, expected, readings, model.fractions, heats_j_mol)
    fault = found.faults.sum(axis=1)
    solved = np.isfinite(fault + found.energy_uncertainty + found.mol_m3) & (found.mol_m3 > 0)

    def either(own: Floats, models: Floats) -> Floats:
        return np.where(solved, own.T + found.new_supply * (models - own).T, models.T).T

    def u95_pct(own: Floats, models: Floats) -> Floats:
        """Analyses may share their laboratory's error, so no number of them claims less."""
        return np.maximum(either(_U95_PCT * own, models), expected.laboratory_u95_pct)

    site = properties(found.fractions, model.reference)
    sums = {name: either(getattr(site, name), getattr(model, name)) for name in _SUMS}
    fractions = np.maximum(either(found.fractions, model.fractions), 0)
    mol_m3 = either(found.mol_m3, 1e6 * model.line_energy_mj_m3 / model.gross_heat_j_mol)
    return replace(
        model,
        **sums,
        z=readings["pressure_pa"] / (mol_m3 * GAS_CONSTANT_J_MOL_K * readings["temperature_k"]),
        calorific_value_u95_pct=u95_pct(found.heat_uncertainty, model.calorific_value_u95_pct),
        line_energy_mj_m3=mol_m3 * sums["gross_heat_j_mol"] / 1e6,
        energy_u95_pct=u95_pct(found.energy_uncertainty, model.energy_u95_pct),
        fault=np.where(solved, fault, 0),
        in_range=model.in_range & solved & (fault < 0.5),
        fractions=fractions / fractions.sum(axis=1, keepdims=True),
    )

"""Refines the range-switched models' answer by what a site's analyses teach."""

from collections.abc import Callable, Mapping

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.iso6976 import component_terms, properties
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.estimate import FAULT_LIKELIER, GasEstimate, rearranged
from meterd.inference.mixture import normalised
from meterd.inference.reconciliation import reconcile
from meterd.inference.sensors import Sensors
from meterd.inference.site_model import Expectation

# How firmly the equivalent gas keeps its total, its molar mass and its calorific value.
_SLACK = np.diag([1e-12, 1e-7, 1e-12])

Infer = Callable[[Mapping[str, Floats], Floats], GasEstimate]
"""Runs the models on readings, with the share of the stated uncertainties that is left."""


@np.errstate(all="ignore")
def refine(
    infer: Infer, sensors: Sensors, expected: Expectation, readings: Mapping[str, Floats]
) -> GasEstimate:
    """Runs the models on readings without their learned errors, and reconciles their gas.

    The models' answer stands as far as the gas is unlike any that the site has had.
    """
    model = _run_models(infer, sensors, expected, readings)
    terms = component_terms(model.reference)
    found = reconcile(sensors, expected, readings, model.fractions, terms[:, 1])
    solved = np.isfinite(found.fault + found.u95[1]) & (found.mol_m3 > 0)
    gas = properties(found.fractions, model.reference)
    stated = np.array([model.calorific_value_u95_pct, model.energy_u95_pct])
    # The models' bar stays in force for a gas that they do not cover. Where the gas can change
    # unseen, it falls only as analyses show that the gas does not.
    kept = np.where(model.in_range, np.sqrt(expected.sparsity) * sensors.blind, 1)
    # Analyses may share their laboratory's error, so no number of them claims less.
    u95_pct = np.maximum(np.maximum(100 * found.u95, kept * stated), expected.laboratory_u95_pct)
    rt_j_mol = GAS_CONSTANT_J_MOL_K * readings["temperature_k"]
    refined = GasEstimate(
        **{name: getattr(gas, name) for name in gas.__struct_fields__},
        z=readings["pressure_pa"] / (found.mol_m3 * rt_j_mol),
        calorific_value_u95_pct=u95_pct[0],
        line_energy_mj_m3=found.mol_m3 * gas.gross_heat_j_mol / 1e6,
        energy_u95_pct=u95_pct[1],
        fault=found.fault,
        in_range=model.in_range & (found.fault < FAULT_LIKELIER),
        fractions=_without_negatives(found.fractions, terms),
    )
    if solved.all():
        return refined
    model.in_range[:] = False
    return rearranged(lambda own, models: np.where(solved, own.T, models.T).T, refined, model)


def _run_models(
    infer: Infer, sensors: Sensors, expected: Expectation, readings: Mapping[str, Floats]
) -> GasEstimate:
    corrected = sensors.corrected(readings, expected.errors)
    if "hydrogen" in readings:
        corrected["hydrogen"] = expected.hydrogen(readings["hydrogen"])
    left = sensors.left(expected.error_covariance, readings["pressure_pa"])
    model = infer(corrected, left)
    if sensors.blind or model.in_range.all():
        return model
    # Sharper readings must not put an unusual gas out of range, nor hide a fault behind that.
    blunt = infer(corrected, np.maximum(left, 1))
    return rearranged(lambda a, b: np.where(model.in_range, a.T, b.T).T, model, blunt)


def _without_negatives(fractions: Floats, terms: Floats) -> Floats:
    """Cuts off negative shares, and tilts the others so that the gas keeps its properties."""
    if not (fractions < 0).any():
        return fractions
    sums = np.column_stack([np.ones(len(terms)), terms[:, :2] / terms[0, :2]])
    pairs = (sums[:, :, None] * sums[:, None]).reshape(len(sums), -1)
    wanted, gas = fractions @ sums, fractions.clip(0, 1)
    for _ in range(2):  # the first tilt may use up a component
        stiffness = (gas @ pairs).reshape(-1, *_SLACK.shape) + _SLACK
        tilts = np.linalg.solve(stiffness, (wanted - gas @ sums)[..., None])[..., 0] @ sums.T
        gas = (gas * (1 + tilts)).clip(0, 1)
        if not (tilts < -1).any():
            break
    return normalised(gas)

"""Reconciles readings with what a site's analyses expect.

The gas is a mixture of Gaussians about the expected one: narrow for the usual supply, and wide for
a new one. Further hypotheses give one instrument a fault. All are linearised about the estimate.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS
from meterd.inference.equation import load_equation
from meterd.inference.mixture import probabilities, spread, weigh
from meterd.inference.sensors import Sensors
from meterd.inference.site_model import Expectation

_GAS = len(COMPONENTS)
# Each row is a hypothesis on the gas: its prior weight, how much of the site's covariance it has
# beyond what time alone leaves open, and how much of that of all pipeline gases.
GASES = np.array([(0.6, 0, 0), (0.2, 1, 0.002), (0.1, 1, 0.02), (0.07, 1, 0.2), (0.03, 1, 1.5)])
FAULT_WEIGHT = 0.01  # of each instrument
WITH_FAULTS = [0, 1, 2]
_ROUNDS = 2


class Reconciled(NamedTuple):
    """Each array has a row a sample."""

    fractions: Floats  # they may be a little negative
    readings: dict[str, Floats]  # corrected
    mol_m3: Floats
    heat_uncertainty: Floats  # standard and relative, as is the next
    energy_uncertainty: Floats
    faults: Floats  # the probability of a fault, a column a sensor
    new_supply: Floats  # the probability of a gas unlike the site's


@np.errstate(all="ignore")
def reconcile(
    sensors: Sensors,
    expected: Expectation,
    readings: Mapping[str, Floats],
    start: Floats,
    heats_j_mol: Floats,
) -> Reconciled:
    """Finds the gas and the errors that explain each sample, from a first guess at its gas."""
    count = len(sensors.each)
    declared = readings.get("hydrogen", 0 * expected.unknown)
    prior = np.hstack([expected.with_hydrogen(declared), expected.errors])
    errors = expected.error_covariance + sensors.noise(readings["pressure_pa"])[:, None] * np.eye(
        count
    )
    roughness = expected.roughness(readings["temperature_k"], readings["pressure_pa"])
    log_priors, scales = _hypotheses(sensors)
    state = np.hstack([start, expected.errors])
    for _ in range(_ROUNDS):
        about, gas = state, state[:, :_GAS]
        response = sensors.respond(sensors.corrected(readings, state[:, _GAS:]), gas)
        used = np.isfinite(response.misfits).any(axis=0)
        left, slopes = response.misfits[:, used], response.slopes[:, used]
        read = np.isfinite(left)
        heat = np.pad(heats_j_mol / (gas @ heats_j_mol)[:, None], ((0, 0), (0, count)))
        equations = np.where(read[..., None], slopes, 0)
        rows = np.concatenate([equations, np.stack([heat, heat + response.mol_slopes], 1)], 1)
        misfits = np.where(read, np.einsum("nij,nj->ni", equations, about - prior) - left, 0)
        # Each source of variance, times the rows: all that is always there, the site's gas, any
        # pipeline gas, and each sensor's fault.
        parts = np.zeros((len(prior), scales.shape[1], *rows.shape[1:]))
        parts[:, 1, :, :_GAS] = site = rows[..., :_GAS] @ expected.site_covariance
        parts[:, 0, :, :_GAS] = rows[..., :_GAS] @ expected.laboratory_covariance
        parts[:, 0, :, :_GAS] += expected.unknown[:, None, None] * site
        parts[:, 0, :, _GAS:] = rows[..., _GAS:] @ errors
        parts[:, 2, :, :_GAS] = rows[..., :_GAS] @ load_equation().covariance
        for index in range(count):
            parts[:, 3 + index, :, _GAS + index] = rows[..., _GAS + index]
        products = (parts @ rows.mT[:, None]).reshape(*parts.shape[:2], -1)
        covariances = (scales @ products).reshape(len(prior), len(scales), *[rows.shape[1]] * 2)
        own = np.arange(read.shape[1])
        covariances[..., own, own] += np.where(read, roughness[:, None], 1)[:, None]
        found = weigh(misfits, covariances)
        shares = probabilities(log_priors + found.log_likelihoods)
        pulls = scales.T @ (shares[..., None] * found.pulls)
        state = prior + np.einsum("nbi,nbij->nj", pulls, parts[:, :, own])
    mol_m3 = response.mol_m3 * np.exp(np.einsum("nj,nj->n", response.mol_slopes, state - about))
    heat_uncertainty, energy_uncertainty = spread(found, shares).T
    return Reconciled(
        fractions=state[:, :_GAS],
        readings=sensors.corrected(readings, state[:, _GAS:]),
        mol_m3=mol_m3,
        heat_uncertainty=heat_uncertainty,
        energy_uncertainty=energy_uncertainty,
        faults=shares @ (scales[:, 3:] > 0),
        new_supply=shares[:, len(GASES) - 1],
    )


def _hypotheses(sensors: Sensors) -> tuple[Floats, Floats]:
    """Gives each hypothesis's log prior, and how much it has of each source of variance."""
    faults = np.diag([sensor.fault**2 for sensor in sensors.each])
    rows = [(weight, 1, *gas, *0 * faults[0]) for weight, *gas in GASES]
    rows += [
        (FAULT_WEIGHT * w, 1, *gas, *fault) for w, *gas in GASES[WITH_FAULTS] for fault in faults
    ]
    table = np.array(rows)
    return np.log(table[:, 0]), table[:, 1:]

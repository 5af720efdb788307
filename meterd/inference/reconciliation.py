"""Reconciles readings with what a site's analyses expect.

The state is the gas and then the sensors' errors. Each hypothesis is a Gaussian over it, and the
equations are linearised about the models' estimate, which already fits the readings.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.inference.equation import load_equation
from meterd.inference.hypotheses import GAS_SOURCES, hypotheses
from meterd.inference.mixture import half_width_95, normalised, probabilities, weigh
from meterd.inference.sensors import Response, Sensors
from meterd.inference.site_gas import BALANCED
from meterd.inference.site_model import Expectation

_GAS, _HYDROGEN = len(COMPONENTS), INDEX["hydrogen"]
# Above this chance of a fault, the bar allows for more than that chance: 1 % counts as 6 %.
_WARY_ABOVE = 0.002


class Reconciled(NamedTuple):
    fractions: Floats  # a row a sample; they may be a little negative
    mol_m3: Floats
    u95: Floats  # relative, with a row for calorific value and one for energy
    fault: Floats  # its probability


def reconcile(
    sensors: Sensors,
    expected: Expectation,
    readings: Mapping[str, Floats],
    start: Floats,
    heats_j_mol: Floats,
) -> Reconciled:
    """Finds the gas and the errors that explain each sample, from the models' gas, `start`."""
    response = sensors.respond(sensors.corrected(readings, expected.errors), start)
    left, rows, read = _linearised(response, heats_j_mol / (start @ heats_j_mol)[:, None])
    count, by_gas, by_error = len(left), rows[..., :_GAS], rows[..., _GAS:]
    checked = np.asarray(by_error[:, :count].any(axis=1))
    each = hypotheses(sensors.each, tuple(np.flatnonzero(checked.any(axis=0)).tolist()))

    # The ways from the site's gas to the models' and to the usual pipeline gas, and their effects.
    own = expected.with_hydrogen(readings.get("hydrogen", np.zeros(len(start))))
    ways = np.stack([start, _usual_gas(own[:, _HYDROGEN])], axis=1) - own[:, None]
    to_models, to_usual = (by_gas @ ways.mT).T[..., None]
    blended = to_usual * each.blends

    with_gas, with_errors, products = _variances(sensors, expected, readings, rows)
    roughness = expected.roughness(readings["temperature_k"], readings["pressure_pa"])
    products[range(count), range(count), :, 0] += np.where(read, roughness, 1)
    found = weigh(to_models[:count] - left[..., None] - blended[:count], products @ each.scales)
    shares = probabilities(each.priors(expected.sparsity, checked), found.log_likelihoods)
    faulty = each.faults.any(axis=0)
    fault = np.minimum(shares @ faulty, 1)[:, None]

    # The likelier of a fault and none sets the estimate, for one between them is wrong either way.
    votes = normalised(shares * np.where(faulty, fault, 1 - fault) ** 2)
    ours = votes * (1 - each.novelty)
    pulls = (ours * found.pulls) @ each.scales.T
    gas = own + np.einsum("wn,nwj->nj", [votes @ each.novelty, ours @ each.blends], ways)
    gas += np.einsum("ins,nsij->nj", pulls[..., :GAS_SOURCES], with_gas[:, :, :count])
    errors = np.einsum("in,nij->nj", pulls[..., 0], with_errors[:, :count])
    errors += np.einsum("inj,nij->nj", pulls[..., GAS_SOURCES:], by_error[:, :count])

    results = found.means + blended[count:]
    results += each.novelty * (to_models[count:] - results)
    wary = normalised(shares * (1 + faulty * fault / _WARY_ABOVE))
    moved = np.hstack([gas - start, errors])
    return Reconciled(
        fractions=gas,
        mol_m3=response.mol_m3 / (1 - np.vecdot(response.mol_slopes, moved)),
        u95=half_width_95(results - np.vecdot(results, votes)[..., None], found.variances, wary),
        fault=fault[:, 0],
    )


def _linearised(response: Response, heat_slopes: Floats) -> tuple[Floats, Floats, Bools]:
    """Gives the misfits, a row an equation; the slopes of those and of the results; what was read.

    The results are calorific value and energy. An equation that no sample has is left out.
    """
    read = np.isfinite(response.misfits)
    read = read[:, (used := read.any(axis=0))]
    rows = np.zeros((len(read), read.shape[1] + 2, response.slopes.shape[-1]))
    np.copyto(rows[:, :-2], response.slopes[:, used], where=read[..., None])
    rows[:, -2:, :_GAS] = heat_slopes[:, None]
    rows[:, -1] += response.mol_slopes
    return np.where(read, response.misfits[:, used], 0).T, rows, read.T


def _usual_gas(hydrogen: Floats) -> Floats:
    gas: Floats = np.multiply.outer(1 - hydrogen, load_equation().usual_gas)
    gas[:, _HYDROGEN] += hydrogen
    return gas


def _variances(
    sensors: Sensors, expected: Expectation, readings: Mapping[str, Floats], rows: Floats
) -> tuple[Floats, Floats, Floats]:
    """Gives the rows' covariances with the gas, with the errors, and with one another.

    The first has an axis for the sources of variance after the samples', and the last at its end.
    """
    count, size, _ = rows.shape
    by_gas, by_error = np.ascontiguousarray(rows[..., :_GAS]), rows[..., _GAS:]
    flat = by_gas.reshape(-1, _GAS)
    with_gas = np.empty((count, GAS_SOURCES, size, _GAS))
    with_gas[:, 1] = site = by_gas @ expected.site_covariance
    with_gas[:, 2] = (flat @ load_equation().covariance).reshape(site.shape)
    analysed = (flat @ BALANCED).reshape(site.shape) * expected.laboratory_variances[:, None]
    with_gas[:, 0] = (analysed.reshape(flat.shape) @ BALANCED.T).reshape(site.shape)
    with_gas[:, 0] += expected.unknown[:, None, None] * site
    with_errors = by_error @ expected.error_covariance
    with_errors += by_error * sensors.noise(readings["pressure_pa"])[:, None]

    products = np.empty((size, size, count, GAS_SOURCES + by_error.shape[-1]))
    of_gas = with_gas.reshape(count, -1, _GAS) @ by_gas.mT
    products[..., :GAS_SOURCES] = of_gas.reshape(count, -1, size, size).transpose(2, 3, 0, 1)
    products[..., 0] += (with_errors @ by_error.mT).transpose(1, 2, 0)
    columns = by_error.transpose(1, 0, 2)
    products[..., GAS_SOURCES:] = columns[:, None] * columns
    return with_gas, with_errors, products

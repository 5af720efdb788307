"""Explains a change of the four readings by a change of gas, by one instrument's fault, or by both.

One gas ties the readings by two equations. A change of gas strains both, mostly through molar mass,
while a fault strains them in a direction of its own. Everything here is relative: a logarithm, or a
difference of two. Arrays have a row a run, and a column for each of `WATCHED`.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import COMPONENTS
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.inference.density_sensors import respond
from meterd.inference.equation import load_equation
from meterd.inference.mixture import probabilities, weigh

WATCHED = {
    "temperature": "temperature_k",
    "pressure": "pressure_pa",
    "density": "density_kg_m3",
    "sound_speed": "sound_speed_m_s",
}
NAMES = list(WATCHED)
NO_SUSPECT = -1

# Assumptions, which docs/validation/faults.md tries. Each pair is a prior weight, and a size.
_GAS_CHANGES = ((0.6, 0.0), (0.2, 0.025), (0.12, 0.15), (0.08, 1.2))  # in spreads of all gases
_FAULTS = ((0.01, 0.004), (0.002, 0.04))
_STUCK_ODDS, _SUSPECT_ODDS, _SHUT_IN_ODDS = 1e4, 100.0, 1e-4
AMPLIFICATION = (4.0, 10.0, 10.0, 20.0)  # of a reading's error in energy, at most
# How far a line's own temperature and pressure usually move in a short time, and in ten minutes.
_USUAL_MOVE, _USUAL_S = np.array([3e-4, 1e-3]), 600.0
_COINCIDENCE_ODDS = 10.0  # at most, for a fault that comes together with a change of gas
# What an equivalent gas gets wrong in the equations, for each MPa and kelvin that the line moves.
_PER_MPA, _PER_K = 6e-4, 5e-5
_SLOPES_OFF = 0.02  # of the strain

_FAULTY, _WEIGHT, _FAULT_SIZE, _GAS_WEIGHT, _GAS_SIZE = np.array(
    [
        (*fault, *gas)
        for fault in [(NO_SUSPECT, 1, 0), *((i, *f) for i, f in product(range(4), _FAULTS))]
        for gas in _GAS_CHANGES
    ]
).T
_IS_FAULTY = _FAULTY[:, None] == np.arange(len(WATCHED))
_GAS = len(COMPONENTS)


class _Strain(NamedTuple):
    """How far the equations have moved, and how they depend on the gas and on each error."""

    misfits: Floats
    by_gas: Floats
    by_error: Floats
    by_molar_mass: Floats  # the slopes of its logarithm in the gas
    roughness: Floats  # the equations' own standard uncertainty


class Circumstances(NamedTuple):
    """What else is known of each run."""

    noise: Floats  # the standard deviation of each reading's change, if all is well
    agreed: Floats  # the readings when the equations last held
    since_s: Floats
    stuck: Bools
    flowing: Bools
    suspect: NDArray[np.intp]


class Explanation(NamedTuple):
    strain: Floats  # how far the equations have moved
    chances: Floats  # that each instrument's error has changed
    errors: Floats  # by how much, if so
    spreads: Floats  # the standard uncertainty of that
    molar_mass: Floats  # its change
    doubt: Floats  # the standard uncertainty that all this leaves in energy
    log_evidence: Floats  # how likely such a strain is, all told


def _strain(then: Floats, now: Floats, fractions: Floats) -> _Strain:
    """Compares two sets of readings. The gas need only be roughly right, as it serves for both."""
    count, values = len(now), np.exp(np.vstack([then, now])).T
    readings = dict(zip(WATCHED.values(), values, strict=True))
    found = respond(readings | {"carbon_dioxide": values[0] * np.nan}, np.vstack([fractions] * 2))
    kelvin, pascal = values[:2, count:] - values[:2, :count]
    misfits, slopes = (
        found.misfits[count:, :2] - found.misfits[:count, :2],
        found.slopes[count:, :2],
    )
    return _Strain(
        misfits,
        slopes[..., :_GAS],
        slopes[..., _GAS : _GAS + len(WATCHED)],
        MOLAR_MASS_KG_MOL / (fractions @ MOLAR_MASS_KG_MOL)[:, None],
        np.hypot(_PER_MPA * pascal / 1e6, _PER_K * kelvin),
    )


def explain(then: Floats, now: Floats, fractions: Floats, known: Circumstances) -> Explanation:
    found = _strain(then, now, fractions)
    posterior = weigh(-found.misfits.T[..., None], _covariances(found, known))
    errors, masses = posterior.means
    variances = posterior.variances[0]
    log_weights = posterior.log_likelihoods + _log_priors(errors, now, known)
    shares = probabilities(np.ones(1), log_weights)
    chances = shares @ _IS_FAULTY
    given = np.maximum(chances, 1e-300)
    means = (shares * errors) @ _IS_FAULTY / given
    squares = (shares * (errors**2 + variances)) @ _IS_FAULTY / given
    return Explanation(
        strain=np.hypot(*found.misfits.T),
        chances=chances,
        errors=means,
        spreads=np.sqrt(np.maximum(squares - means**2, 0)),
        molar_mass=(shares * masses).sum(axis=1),
        doubt=np.sqrt((shares * errors**2) @ _IS_FAULTY @ np.square(AMPLIFICATION)),
        log_evidence=log_weights.max(axis=1) - np.log(shares.max(axis=1)),
    )


def _covariances(found: _Strain, known: Circumstances) -> Floats:
    """Gives, under each hypothesis, the covariance of the two misfits, the error and molar mass."""
    count = len(found.misfits)
    by_gas = np.hstack([found.by_gas, np.zeros((count, 1, _GAS)), found.by_molar_mass[:, None]])
    of_gas = by_gas @ load_equation().covariance @ by_gas.mT
    by_error = np.hstack([found.by_error, np.ones((count, 1, 4)), np.zeros((count, 1, 4))]).mT
    of_errors = by_error[..., None] * by_error[..., None, :]
    always = np.zeros_like(of_gas)
    always[:, :2, :2] = (found.by_error * known.noise[:, None] ** 2) @ found.by_error.mT
    rough = found.roughness**2 + _SLOPES_OFF**2 * (found.misfits**2).sum(axis=1)
    always[:, [0, 1], [0, 1]] += rough[:, None] * [1, 0.25]
    parts = np.hstack([always[:, None], of_gas[:, None], of_errors]).reshape(count, 6, 16)
    scales = np.column_stack(
        [0 * _GAS_SIZE + 1, _GAS_SIZE**2, _IS_FAULTY * _FAULT_SIZE[:, None] ** 2]
    )
    covariances: Floats = (parts.transpose(2, 0, 1) @ scales.T).reshape(4, 4, count, -1)
    return covariances


def _log_priors(errors: Floats, now: Floats, known: Circumstances) -> Floats:
    # While one instrument is suspect, no other is, and its error is apt to change again.
    own = known.suspect[:, None] == np.arange(len(WATCHED))
    odds = np.where(known.stuck, _STUCK_ODDS, 1.0)
    odds[own.any(axis=1)[:, None] & ~own] = 1e-30
    priors = np.log(_WEIGHT * _GAS_WEIGHT) + np.log(odds) @ _IS_FAULTY.T
    priors += np.log(_SUSPECT_ODDS) * (own @ _IS_FAULTY.T) * (_GAS_SIZE == 0)
    priors += np.log(_SHUT_IN_ODDS) * np.outer(~known.flowing, _GAS_SIZE > 0)
    # A thermometer's fault strains the equations much as a change of gas does. It shows in that the
    # reading moved alone, where otherwise the line moved just as the gas changed.
    usual = _USUAL_MOVE * (1 + known.since_s[:, None, None] / _USUAL_S)
    read = (now - known.agreed)[:, None, :2]
    true = read - errors[..., None] * _IS_FAULTY[:, :2]
    stiller = ((usual**2 + read**2) / (usual**2 + true**2)).prod(axis=-1)  # Cauchy's distribution
    stiller = np.where(_GAS_SIZE > 0, np.minimum(stiller, _COINCIDENCE_ODDS), stiller)
    weighed: Floats = priors + np.log(stiller)
    return weighed

"""What may lie behind a site's readings: its own gas, another supply, or an instrument's fault."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Bools, Floats
from meterd.inference.sensors import Sensor


class _Gas(NamedTuple):
    # Prior weights. One analysis says nothing of how far the site's gas wanders.
    with_many: float
    with_one: float
    wander: float = 0.0  # times the site's covariance, beyond what time alone leaves open
    blend: float = 0.0  # the share of another supply, which may be any pipeline gas
    novelty: float = 0.0  # how far the models answer, as they know those gases best
    fault_size: float = 1.0  # times the usual


# Chosen on sites that were drawn from the default prior; see docs/validation/accuracy.md.
_SOUND = (
    _Gas(1, 1),
    _Gas(0.08, 0.3, wander=2, blend=0.03),
    _Gas(0.03, 0.35, wander=2, blend=0.15),
    _Gas(0.02, 0.06, wander=2, blend=0.4, novelty=0.5),
    _Gas(0.04, 0.06, wander=2, blend=1, novelty=1),
)
_WITH_EACH_FAULT = (
    _Gas(0.005, 0.001, wander=0.5),
    _Gas(0.0005, 0.0001, wander=2, blend=0.15, fault_size=2.5),
)
GAS_SOURCES = 3


class Hypotheses(NamedTuple):
    """Each array has a hypothesis along its last axis."""

    weights: Floats  # with many analyses, and with one
    blends: Floats
    novelty: Floats
    faults: Floats  # one for the sensor that has failed, a row a sensor
    # Of each source of variance. `GAS_SOURCES` come first: what is always there, the site's gas and
    # any pipeline gas. Then comes each sensor's fault.
    scales: Floats

    def priors(self, sparsity: Floats, checked: Bools) -> Floats:
        """Gives each sample's weights. A sensor that none of its equations checks cannot fail."""
        many, one = self.weights
        weights: Floats = (many + sparsity[:, None] * (one - many)) * (1 - ~checked @ self.faults)
        return weights


@lru_cache(64)
def hypotheses(sensors: tuple[Sensor, ...], checked: tuple[int, ...]) -> Hypotheses:
    """Gives the hypotheses for these sensors, with faults in those of these numbers."""
    own = np.eye(len(sensors))[list(checked)]
    rows = [(*gas, *np.zeros(len(sensors))) for gas in _SOUND]
    rows += [(*gas, *fault) for gas in _WITH_EACH_FAULT for fault in own]
    many, one, wander, blend, novelty, size, *faults = np.array(rows).T.copy()
    sizes = np.array([sensor.fault for sensor in sensors])
    return Hypotheses(
        weights=np.array([many / many.sum(), one / one.sum()]),
        blends=blend,
        novelty=novelty,
        faults=np.array(faults),
        scales=np.vstack(
            [np.ones(len(rows)), wander, blend**2, np.outer(sizes, size) ** 2 * faults]
        ),
    )

"""How each watched reading has been moving: smoothed, still changing, or stuck."""

import math
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Bools, Floats

_QUICK_S, _SLOW_S = 4.0, 60.0
# A reading is stuck once it has stood still for longer than its earlier liveliness allows by these
# odds. One with coarse steps may stand still for ever.
_STUCK_LOG_ODDS, _LIVELY_LOOKS, _COARSE_STEP = 12.0, 10.0, 1e-4
_LEAST_JUMP, _ALONE = 0.0015, 1.3


class Movement(NamedTuple):
    """Each array holds logarithms of readings, or what is known of them, a column a reading."""

    last: Floats
    last_change: Floats
    earlier_change: Floats  # at the look before that
    jump: Floats  # by which the last change but one stood out from those on either side of it
    quick: Floats  # without noise
    slow: Floats
    unsettled: Floats  # the most that a minute has lately added. A lagging instrument owes as much.
    still_looks: Floats
    usual_looks: Floats  # between changes
    usual_step: Floats  # a geometric mean, as a logarithm

    @classmethod
    def starting(cls, readings: Floats) -> "Movement":
        zeros = np.zeros_like(readings)
        coarse = zeros + math.log(_COARSE_STEP)
        return cls(
            readings, zeros, zeros, zeros, readings, readings, zeros, zeros, zeros + 5, coarse
        )

    def after(self, readings: Floats, interval_s: Floats) -> "Movement":
        change = readings - self.last
        step = np.abs(change)
        usual = np.sort([self.earlier_change, self.last_change, change], axis=0)[1]
        changed, looks = step > 0, self.still_looks + 1
        weight = changed / _LIVELY_LOOKS
        kept = np.exp(-interval_s / _SLOW_S)
        quick = readings + np.exp(-interval_s / _QUICK_S) * (self.quick - readings)
        slow = readings + kept * (self.slow - readings)
        return Movement(
            readings,
            change,
            self.last_change,
            self.last_change - usual,
            quick,
            slow,
            np.maximum(np.abs(quick - slow), kept * self.unsettled),
            looks * ~changed,
            self.usual_looks + weight * (looks - self.usual_looks),
            self.usual_step + weight * (np.log(step + 1e-12) - self.usual_step),
        )

    @property
    def lone_jump(self) -> Floats:
        """The jump of a reading that made one by itself, and zero for the others."""
        sizes = np.abs(self.jump)
        alone = (sizes > _LEAST_JUMP) & (sizes.sum(axis=-1, keepdims=True) < _ALONE * sizes)
        return np.where(alone, self.jump, 0.0)

    @property
    def stuck(self) -> Bools:
        still = self.still_looks > _STUCK_LOG_ODDS * self.usual_looks
        return still & (self.usual_step < math.log(2.5 * _COARSE_STEP))

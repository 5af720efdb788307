"""How each watched reading has been moving: smoothed, still changing, or stuck."""

import math
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Bools, Floats

_QUICK_S, _SLOW_S = 4.0, 60.0
# A reading is stuck once it has stood still for longer than its earlier liveliness allows by these
# odds. One with coarse steps may stand still for ever.
_STUCK_LOG_ODDS, _LIVELY_LOOKS, _COARSE_STEP = 12.0, 10.0, 1e-4
_LEAST_JUMP, _NOISE, _ALONE = 0.0015, 0.0008, 0.12


class Movement(NamedTuple):
    """Each array holds logarithms of readings, or what is known of them, a column a reading."""

    last: Floats
    last_change: Floats
    earlier_change: Floats  # at the look before that
    lone_jump: Floats  # in the last change but one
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
        changed, looks = step > 0, self.still_looks + 1
        weight = changed / _LIVELY_LOOKS
        kept = np.exp(-interval_s / _SLOW_S)
        quick = readings + np.exp(-interval_s / _QUICK_S) * (self.quick - readings)
        slow = readings + kept * (self.slow - readings)
        return Movement(
            readings,
            change,
            self.last_change,
            _lone_jump(self.earlier_change, self.last_change, change),
            quick,
            slow,
            np.maximum(np.abs(quick - slow), kept * self.unsettled),
            looks * ~changed,
            self.usual_looks + weight * (looks - self.usual_looks),
            self.usual_step + weight * (np.log(step + 1e-12) - self.usual_step),
        )

    @property
    def stuck(self) -> Bools:
        still = self.still_looks > _STUCK_LOG_ODDS * self.usual_looks
        return still & (self.usual_step < math.log(2.5 * _COARSE_STEP))


def _lone_jump(before: Floats, change: Floats, after: Floats) -> Floats:
    """Picks out a change after which every reading, its own too, goes on as it did before.

    New gas does not arrive so: the slower instruments begin to move, and the fastest tails off.
    """
    jump = change - np.sort([before, change, after], axis=0)[1]
    sizes = np.abs(jump)
    rest = (sizes + np.abs(after - before)).sum(axis=-1, keepdims=True) - sizes
    return np.where((sizes > _LEAST_JUMP) & (rest < _NOISE + _ALONE * sizes), jump, 0.0)

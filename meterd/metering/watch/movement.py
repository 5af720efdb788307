"""How each watched reading has been moving: smoothed, still changing, or stuck."""

from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Bools, Floats

_QUICK_S, _SLOW_S = 4.0, 60.0
# A reading is stuck if it used to change at nearly every look, in fine steps, and no longer does.
_STUCK_LOOKS, _LIVELY, _LEARNING, _FINE_STEP = 12, 0.6, 0.1, 5e-5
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
    liveliness: Floats  # the share of looks at which it had changed, up to its last change
    finest_step: Floats

    @classmethod
    def starting(cls, readings: Floats) -> "Movement":
        zeros = np.zeros_like(readings)
        return cls(
            readings, zeros, zeros, zeros, readings, readings, zeros, zeros, zeros, zeros + 1
        )

    def after(self, readings: Floats, interval_s: Floats) -> "Movement":
        change = readings - self.last
        changed = change != 0
        kept = np.exp(-interval_s / _SLOW_S)
        quick = readings + np.exp(-interval_s / _QUICK_S) * (self.quick - readings)
        slow = readings + kept * (self.slow - readings)
        learned = self.liveliness * (1 - _LEARNING) ** (self.still_looks + 1) + _LEARNING
        # If all four stand still, it is the line that does.
        waiting = self.liveliness * changed.any(axis=-1, keepdims=True)
        return Movement(
            last=readings,
            last_change=change,
            earlier_change=self.last_change,
            lone_jump=_lone_jump(self.earlier_change, self.last_change, change),
            quick=quick,
            slow=slow,
            unsettled=np.maximum(np.abs(quick - slow), kept * self.unsettled),
            still_looks=(self.still_looks + 1) * ~changed,
            liveliness=np.where(changed, learned, waiting),
            finest_step=np.minimum(self.finest_step, np.abs(change) + ~changed),
        )

    @property
    def stuck(self) -> Bools:
        was_lively = (self.liveliness > _LIVELY) & (self.finest_step < _FINE_STEP)
        return was_lively & (self.still_looks > _STUCK_LOOKS)


def _lone_jump(before: Floats, change: Floats, after: Floats) -> Floats:
    """Picks out a change after which every reading, its own too, goes on as it did before.

    New gas does not arrive so: the slower instruments begin to move, and the fastest tails off.
    """
    jump = change - np.sort([before, change, after], axis=0)[1]
    sizes = np.abs(jump)
    rest = (sizes + np.abs(after - before)).sum(axis=-1, keepdims=True) - sizes
    return np.where((sizes > _LEAST_JUMP) & (rest < _NOISE + _ALONE * sizes), jump, 0.0)

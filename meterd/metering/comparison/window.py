"""How far two runs differ over a window of looks, and how far sound ones might."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from meterd.metering.comparison.state import DENSITY, FLOW, HEAT, SOUND_SPEED, Look, Pair

_DAMPING_S = 10.0  # by which one flowmeter may lag behind the other
_SKEW_S = 1.0  # between the readings of two counters
_PACKED_S = 30.0
_LAG_S = 120.0  # for gas to pass from one meter to the other, and into its instruments
# What becomes of a lag between a run's own readings, while pressure or temperature moves.
_BY_STATE = {SOUND_SPEED: 0.1, DENSITY: 1.0, HEAT: 10.0}


class Deviation(NamedTuple):
    size: float  # of the check meter from its run, relative
    limit: float
    allowance: float  # beyond that, because the line has changed
    pair: Pair


def deviations(
    looks: Sequence[Look], least_s: float, pipe_m3: float | None, peak_m3_s: float
) -> dict[str, Deviation]:
    """Gives those subjects that have been looked at for `least_s`."""
    found = {}
    counted = [look for look in looks if look.knows_gas]
    if _duration_s(counted) >= least_s and (flow := _of_flow(counted, pipe_m3, peak_m3_s)):
        found[FLOW] = flow
    for subject in _BY_STATE:
        own = [look for look in looks if subject in look.gas]
        if _duration_s(own) >= least_s:
            found[subject] = _of_gas(subject, own)
    return found


def _of_flow(looks: Sequence[Look], pipe_m3: float | None, peak_m3_s: float) -> Deviation | None:
    check_m3, main_m3 = (sum(look.volumes_m3[side] for look in looks) for side in (0, 1))
    if (whole_m3 := max(main_m3, check_m3 / 2)) <= 0:  # coarse counters have yet to move
        return None
    if pipe_m3 is None:
        pipe_m3 = _PACKED_S * peak_m3_s / looks[-1].base_per_m3
    packed = sum(new.base_per_m3 - old.base_per_m3 for old, new in pairwise(looks) if new.follows)
    # Each stretch of looks has two ends, at which the meters need not be in step.
    stretches = 1 + sum(not look.follows for look in looks[1:])
    ends_m3 = looks[-1].tick_m3 + _SKEW_S * whole_m3 / _duration_s(looks)
    ends_m3 += _DAMPING_S * _shared_range(look.rates_m3_s for look in looks)
    allowance = (pipe_m3 * abs(packed) + stretches * ends_m3) / whole_m3
    size = (check_m3 - main_m3) / whole_m3
    return Deviation(size, looks[-1].flow_limit, allowance, (check_m3, main_m3))


def _of_gas(subject: str, looks: Sequence[Look]) -> Deviation:
    """Takes medians, which a new gas that reaches one meter first does not move."""
    levels = [look.gas[subject] for look in looks]
    moved = _shared_range(level.pair for level in levels)
    moved += _BY_STATE[subject] * _shared_range(look.states for look in looks)
    return Deviation(
        math.expm1(median(level.deviation for level in levels)),
        median(level.limit for level in levels),
        moved * _LAG_S / _duration_s(looks),
        (median(level.pair[0] for level in levels), median(level.pair[1] for level in levels)),
    )


def _shared_range(pairs: Iterable[Pair]) -> float:
    """Gives how far both have moved. One that moves alone excuses nothing."""
    return float(min(max(side) - min(side) for side in zip(*pairs, strict=True)))


def _duration_s(looks: Sequence[Look]) -> float:
    return sum(look.duration_s for look in looks)

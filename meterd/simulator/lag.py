"""How a slow sensor trails the truth."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise

Signal = Callable[[float], float]
"""A value after so many seconds."""


def lagging(true: Signal, cuts_s: Sequence[float], lag_s: float) -> Signal:
    """The first-order response to a signal that is nearly linear from each cut to the next.

    It is solved in closed form, so it does not depend on when or how often it is read.
    """
    firsts = [true(cut_s) for cut_s in cuts_s]
    shown = firsts[:1]  # at each cut; the sensor starts settled

    def response(index: int, elapsed_s: float) -> float:
        now, lags = true(elapsed_s), (elapsed_s - cuts_s[index]) / lag_s
        trailing = (now - firsts[index]) * (-math.expm1(-lags) / lags if lags else 1.0)
        return now - trailing + (shown[index] - firsts[index]) * math.exp(-lags)

    for index, (start_s, end_s) in enumerate(pairwise(cuts_s)):
        shown.append(response(index, math.nextafter(end_s, start_s)))  # before any step there
    return lambda elapsed_s: response(bisect_right(cuts_s, elapsed_s) - 1, elapsed_s)

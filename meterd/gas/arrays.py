"""Types and reshaping for code that works on one value or on many."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Number = TypeVar("Number", float, Floats)


def as_rows(gases: Floats, *conditions: ArrayLike) -> tuple[tuple[int, ...], Floats, list[Floats]]:
    """The arguments' broadcast shape, and copies of them with one row for each state."""
    shape, width = np.broadcast(gases[..., 0], *conditions).shape, gases.shape[-1]
    columns = [np.full(shape, values, dtype=float).ravel() for values in conditions]
    return shape, np.full((*shape, width), gases).reshape(-1, width), columns

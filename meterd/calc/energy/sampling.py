"""Finds a table's readings at the times when samples were taken, in one pass."""

from collections.abc import Sequence

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.metering.gas_quality.calibration import WINDOW_S, unsteadiness

_NEAR_S = WINDOW_S / 2  # either side of the sampling
_FARTHEST_S = 3600.0  # for the nearest row, if none is in the window


class ReadingsAtSampling:
    """Holds sums for each sampling, so its size does not depend on the table's."""

    def __init__(self, times_s: Sequence[float], names: Sequence[str]) -> None:
        self._times_s, self._names = np.array(times_s), names
        # For each sampling and reading: the count, the sum and the sum of squares.
        self._sums = np.zeros((len(times_s), 3, len(names)))
        self._nearest = np.full((len(times_s), len(names)), np.nan)
        self._nearest_s = np.full(len(times_s), np.inf)

    def add(self, times_s: Floats, readings: dict[str, Floats]) -> None:
        """Takes sound rows, in any order."""
        if not len(times_s):
            return
        values = np.column_stack([readings[name] for name in self._names])
        near = np.abs(self._times_s - self._times_s.clip(times_s.min(), times_s.max()))
        for index in np.flatnonzero(near <= _FARTHEST_S):
            apart_s = np.abs(times_s - self._times_s[index])
            within = values[apart_s <= _NEAR_S]
            self._sums[index] += np.nansum([np.isfinite(within), within, within**2], axis=1)
            if apart_s[row := apart_s.argmin()] < self._nearest_s[index]:
                self._nearest[index], self._nearest_s[index] = values[row], apart_s[row]

    def readings(self, index: int) -> dict[str, float]:
        """Gives the readings at one sampling. Raises if there are none that will do."""
        if self._nearest_s[index] > _FARTHEST_S:
            raise InputError(
                "No sound row, with flow if that is given, is within an hour of it: check the time "
                "and its zone."
            )
        if self._nearest_s[index] > _NEAR_S:
            return dict(zip(self._names, self._nearest[index].tolist(), strict=True))
        count, total, squares = self._sums[index]
        # Sound speed follows the gas, and hardly the pressure.
        speed = next(at for at, name in enumerate(self._names) if "sound_speed" in name)
        if found := unsteadiness(self._names[speed], total[speed], count[speed], squares[speed]):
            raise InputError(f"The gas was changing around that time: {found}.")
        means = total / np.where(count, count, np.nan)
        return dict(zip(self._names, means.tolist(), strict=True))

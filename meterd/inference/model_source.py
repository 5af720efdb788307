"""What the ways of knowing the gas by an ONNX model have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import COMPONENTS, Composition, to_fractions
from meterd.gas.iso6976 import component_terms
from meterd.gas.reference import parse_reference
from meterd.inference.calibration import Calibration, Sampling, SourceInput, calibrate
from meterd.inference.correction import Corrector, Outputs
from meterd.inference.estimate import GasEstimate
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import ModelSet

_FIGURES = 6
_CHUNK = 1024  # keeps the networks' layers in the processor's cache
_DAY_S = 86_400


class ModelSource(ABC):
    _columns: Sequence[SourceInput]
    _corrector: Corrector
    _unmeasured: Floats  # a column of the graph's input: no readings, above their uncertainties

    def __init__(self, models: ModelSet, reference: str, instruments: Instruments | None) -> None:
        self.models = models
        self.reference = parse_reference(reference)
        self.instruments = instruments or Instruments()
        self._terms = component_terms(self.reference)
        self._standing: tuple[Calibration, float] | None = None  # with its age in seconds

    @property
    def digest(self) -> str:
        return self.models.digest

    @abstractmethod
    def calibration(self, fractions: Floats, readings: Floats) -> Calibration: ...

    @abstractmethod
    def _infer(self, table: Floats) -> Outputs:
        """For a table like `_unmeasured`, with a column a sample."""

    def _broadcast(
        self, given: Sequence[ArrayLike | None], outputs: Callable[[Floats], Outputs]
    ) -> GasEstimate:
        columns = [np.asarray(value, dtype=np.float64) for value in given]  # None becomes NaN
        shape = np.broadcast(*columns).shape
        table = np.empty((len(columns), *shape))
        for index, column in enumerate(columns):
            table[index] = column
        figures, in_range, fractions = outputs(table.reshape(len(columns), -1))
        return self._estimate(
            figures.reshape(_FIGURES, *shape),
            in_range.reshape(shape)[()],
            fractions.reshape(*shape, len(COMPONENTS)),
        )

    def _calibration(
        self, predict: Callable[[Floats, float, float], Floats], fractions: Floats, readings: Floats
    ) -> Calibration:
        sampling = Sampling(
            self._columns,
            predict,
            self.instruments.temperature_k,
            self.instruments.pressure_pct / 100,
            self.models.card.inputs,
        )
        return calibrate(sampling, fractions, readings, self.digest)

    def _calibrated(
        self, composition: Composition, row: Sequence[float | None], age_days: float
    ) -> Self:
        if not age_days >= 0:
            raise InputError(f"age_days is {age_days}; it must be zero or more")
        if any(np.ndim(value) for value in row if value is not None):
            raise InputError("a calibration takes one value of each reading; average them first")
        calibration = self.calibration(to_fractions(composition), np.array(row, dtype=np.float64))
        tuned = copy(self)
        tuned._standing = (calibration, age_days * _DAY_S)
        return tuned

    def _estimate(self, figures: Floats, in_range: Bools, fractions: Floats) -> GasEstimate:
        molar_mass, gross, net, summation, z, u95 = figures
        return GasEstimate(
            self.reference, molar_mass, gross, net, summation, z, u95, in_range, fractions
        )

    def _outputs(
        self,
        readings: Floats,
        calibrations: Sequence[Calibration] = (),
        ages_s: Sequence[float] = (),
    ) -> Outputs:
        """For readings with one column a sample."""
        if calibrations:
            return self._corrector.apply(readings, calibrations, ages_s)
        if self._standing:
            calibration, age_s = self._standing
            return self._corrector.apply(readings, [calibration], [age_s])
        table = self._unmeasured.repeat(readings.shape[1], axis=1)
        table[: len(readings)] = readings
        return self._run(table)

    def _run(self, table: Floats) -> Outputs:
        count = table.shape[1]
        if 0 < count <= _CHUNK:
            return self._infer(table)
        figures, in_range = np.empty((_FIGURES, count)), np.empty(count, dtype=bool)
        fractions = np.empty((count, len(COMPONENTS)))
        for start in range(0, count, _CHUNK):
            part = slice(start, start + _CHUNK)
            figures[:, part], in_range[part], fractions[part] = self._run(table[:, part])
        return figures, in_range, fractions


def check_rows(readings: Floats, fewest: int, most: int) -> None:
    if readings.ndim != 2 or not fewest <= readings.shape[1] <= most:
        raise InputError(
            f"expected rows of {fewest} to {most} readings, not the shape {readings.shape}"
        )

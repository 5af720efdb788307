"""What the ways of knowing the gas by an ONNX model have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import Composition, to_fractions
from meterd.gas.iso6976 import component_terms
from meterd.gas.reference import parse_reference
from meterd.inference.calibration import Calibration, Predict, Sampling, SourceInput, calibrate
from meterd.inference.correction import Corrector
from meterd.inference.estimate import Applied, GasEstimate, Readings, rearranged
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import ModelSet

_CHUNK = 1024  # keeps the networks' layers in the processor's cache
_DAY_S = 86_400


class ModelSource(ABC):
    """A gas source that runs a graph on a table of readings and their uncertainties."""

    gives_equivalent_gas = True
    _rows: Sequence[str]  # the names of the table's first rows, which are the readings
    _unmeasured: Floats  # a column of the table: no readings, above their uncertainties
    _sensors: Sequence[SourceInput]
    _corrector: Corrector

    def __init__(self, models: ModelSet, reference: str, instruments: Instruments | None) -> None:
        self.models = models
        self.reference = parse_reference(reference)
        self.instruments = instruments or Instruments()
        self._terms = component_terms(self.reference)
        self._default_calibration: Applied = ()

    @property
    def digest(self) -> str:
        return self.models.digest

    def estimate_named(self, readings: Readings, applied: Applied = ()) -> GasEstimate:
        """Estimates from readings under the graph's own names."""
        table = self._unmeasured.repeat(len(readings["pressure_pa"]), axis=1)
        for row, name in enumerate(self._rows):
            if name in readings:
                table[row] = readings[name]
        applied = applied or self._default_calibration
        return self._corrector.apply(table, applied) if applied else self._run(table)

    @abstractmethod
    def calibration(self, fractions: Floats, readings: Mapping[str, float]) -> Calibration: ...

    @abstractmethod
    def _infer(self, table: Floats) -> GasEstimate:
        """Runs the graph on a table like `_unmeasured`, with a column a sample."""

    def _broadcast(self, given: Mapping[str, ArrayLike | None]) -> GasEstimate:
        """Estimates from readings of any shapes that broadcast."""
        arrays = {name: np.asarray(v, np.float64) for name, v in given.items() if v is not None}
        shape = np.broadcast(*arrays.values()).shape
        flat = {name: np.full(shape, array).ravel() for name, array in arrays.items()}
        found = self.estimate_named(flat)
        return rearranged(lambda values: values.reshape(shape + values.shape[1:])[()], found)

    def _calibration(
        self, predict: Predict, fractions: Floats, readings: Mapping[str, float]
    ) -> Calibration:
        sampling = Sampling(
            self._sensors,
            predict,
            self.instruments.temperature_k,
            self.instruments.pressure_pct / 100,
            self.models.card.inputs,
        )
        return calibrate(sampling, fractions, readings, self.digest)

    def _calibrated(
        self, composition: Composition, given: Mapping[str, float | None], age_days: float
    ) -> Self:
        if not age_days >= 0:
            raise InputError(f"age_days is {age_days}; it must be zero or more")
        if any(np.ndim(value) for value in given.values() if value is not None):
            raise InputError("a calibration takes one value of each reading; average them first")
        readings = {name: float(value) for name, value in given.items() if value is not None}
        tuned = copy(self)
        calibration = self.calibration(to_fractions(composition), readings)
        tuned._default_calibration = [(calibration, age_days * _DAY_S)]
        return tuned

    def _run(self, table: Floats) -> GasEstimate:
        count = table.shape[1]
        if not count:  # the graph needs a sample
            return rearranged(lambda values: values[:0], self._infer(self._unmeasured))
        if count <= _CHUNK:
            return self._infer(table)
        parts = (self._infer(table[:, start : start + _CHUNK]) for start in range(0, count, _CHUNK))
        return rearranged(lambda *chunks: np.concatenate(chunks), *parts)

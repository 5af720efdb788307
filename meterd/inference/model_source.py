"""What the ways of knowing the gas by an ONNX model have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np
from msgspec.structs import astuple
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, Composition, to_fractions
from meterd.gas.iso6976 import component_terms
from meterd.gas.reference import parse_reference
from meterd.inference.analyses import LABORATORY_U95_PCT, Analysis, InstrumentChange, naming
from meterd.inference.calibration import Calibration, Predict, Sampling, SourceInput, calibrate
from meterd.inference.estimate import TIME, GasEstimate, Readings, Sites, rearranged
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import ModelSet
from meterd.inference.refinement import refine
from meterd.inference.sensors import Sensors
from meterd.inference.site_model import SiteModel, expectation_of_each

_MODELS_CHUNK, _SITES_CHUNK = 1024, 384  # keep the working arrays in the processor's cache
_DAY_S = 86_400
_ALL = slice(None)


class ModelSource(ABC):
    """A gas source that runs a graph on its readings, and can learn a site from analyses."""

    gives_equivalent_gas = True
    inputs: tuple[str, ...]
    optional_inputs: tuple[str, ...]
    sensors: Sensors
    _names: Mapping[str, str]  # the source's input for each of the graph's readings, in its order
    _checked: Sequence[SourceInput]

    def __init__(self, models: ModelSet, reference: str, instruments: Instruments | None) -> None:
        self.models = models
        self.reference = parse_reference(reference)
        self.instruments = instruments or Instruments()
        self._terms = component_terms(self.reference)
        self._sites: Sites = ()
        self._age_s = 0.0  # of the newest analysis, for samples that have no time

    @property
    def digest(self) -> str:
        return self.models.digest

    def with_analyses(
        self, analyses: Sequence[Analysis], changes: Sequence[InstrumentChange] = ()
    ) -> Self:
        """Returns a new analyser that has learned the site from these analyses, in any order."""
        learned = copy(self)
        learned._sites = [self.learn(given, list(changes))] if (given := list(analyses)) else ()
        for first in filter(None, (site.unvouched for site in learned._sites)):
            with naming(first):  # a mistake of setting up must not be learned as a drift
                self.calibration(to_fractions(first.composition), self.readings_of(first))
        learned._age_s = 0.0
        return learned

    def learn(
        self, analyses: Sequence[Analysis], changes: Sequence[InstrumentChange] = ()
    ) -> SiteModel:
        return SiteModel(self.sensors, analyses, changes)

    def analysis(
        self,
        fractions: Floats,
        readings: Mapping[str, float],
        time_s: float,
        u95_pct: float = LABORATORY_U95_PCT,
    ) -> Analysis:
        """Puts mole fractions together with the source's readings at their sampling."""
        own = {own: float(readings.get(name, np.nan)) for own, name in self._names.items()}
        return Analysis(
            time_s=time_s,
            composition={n: float(x) for n, x in zip(COMPONENTS, fractions, strict=True) if x},
            u95_pct=u95_pct,
            **{name: value for name, value in own.items() if not np.isnan(value)},
        )

    def readings_of(self, analysis: Analysis) -> dict[str, float]:
        """Gives an analysis's readings by the names of the source's inputs."""
        state = {name: analysis.reading(name) for name in ("temperature_k", "pressure_pa")}
        return state | {name: analysis.reading(own) for own, name in self._names.items()}

    def sensor_of(self, key: str) -> str | None:
        """Gives the name that analyses have for one of the source's inputs, if it has an error."""
        return next((s.reading for s in self.sensors.each if self._names[s.reading] == key), None)

    def estimate_named(self, readings: Readings, sites: Sites = ()) -> GasEstimate:
        count, sites = len(readings["pressure_pa"]), sites or self._sites
        if len(sites) not in (0, 1, count):
            raise InputError("expected a site for each row of readings")
        own = {own: readings[name] for own, name in self._names.items() if name in readings}
        if not count:  # the graph needs a sample
            one = self._infer(dict.fromkeys(own, np.ones(1)))
            return rearranged(lambda values: values[:0], one)
        if not sites:
            return _in_chunks(lambda rows: self._infer(_cut(own, rows)), count, _MODELS_CHUNK)
        own = dict.fromkeys(self._names, np.full(count, np.nan)) | own
        if (times_s := readings.get(TIME)) is None:
            times_s = np.resize([site.newest_s + self._age_s for site in sites], count)

        def refined(rows: slice) -> GasEstimate:
            if len(sites) == count:
                expected = expectation_of_each(tuple(sites[rows]), tuple(times_s[rows].tolist()))
            else:
                expected = sites[0].at(times_s[rows])
            return refine(self._infer, self.sensors, expected, _cut(own, rows))

        return _in_chunks(refined, count, _SITES_CHUNK)

    @abstractmethod
    def calibration(self, fractions: Floats, readings: Mapping[str, float]) -> Calibration:
        """Compares an analysis with the readings at its sampling. Raises if they disagree."""

    @abstractmethod
    def _infer(self, readings: Readings, left: Floats | None = None) -> GasEstimate:
        """Runs the graph on readings under its own names, with that share of the uncertainties."""

    def _state(self, uncertainties: Sequence[float]) -> None:
        """Sets the rows of the graph's input that follow the readings."""
        self._blank = np.c_[[*[np.nan] * len(self._names), *uncertainties]]

    def _table(self, readings: Readings) -> Floats:
        """Gives the graph's input, with a column a sample. An absent reading is NaN."""
        table: Floats = self._blank.repeat(readings["pressure_pa"].size, axis=1)
        for row, name in enumerate(self._names):
            if name in readings:
                table[row] = readings[name]
        return table

    def _broadcast(self, given: Mapping[str, ArrayLike | None]) -> GasEstimate:
        """Estimates from readings of any shapes that broadcast."""
        arrays = {name: np.asarray(v, np.float64) for name, v in given.items() if v is not None}
        if TIME in arrays and not np.isfinite(arrays[TIME]).all():
            raise InputError("time_s must be Unix time, in seconds")
        if not (shape := np.broadcast(*arrays.values()).shape):
            return self._one(arrays)
        flat = {name: np.full(shape, array).ravel() for name, array in arrays.items()}
        found = self.estimate_named(flat)
        return rearranged(lambda values: values.reshape(shape + values.shape[1:]), found)

    def _one(self, readings: Readings) -> GasEstimate:
        """Estimates from arrays with no axes."""
        found = self.estimate_named({name: value[None] for name, value in readings.items()})
        return GasEstimate(found.reference, *[values[0] for values in astuple(found)[1:]])

    def _calibration(
        self, predict: Predict, fractions: Floats, readings: Mapping[str, float]
    ) -> Calibration:
        own = {own: readings[name] for own, name in self._names.items() if name in readings}
        pascal = own.get("pressure_pa", 0.0)
        sampling = Sampling(
            self._checked,
            predict,
            self.instruments.temperature_k,
            self.instruments.pressure(pascal) if pascal > 0 else 0.0,
            self.models.card.inputs,
        )
        return calibrate(sampling, fractions, own)

    def _calibrated(
        self, composition: Composition, given: Mapping[str, float | None], age_days: float
    ) -> Self:
        if not age_days >= 0:
            raise InputError(f"age_days is {age_days}; it must be zero or more")
        if any(np.ndim(value) for value in given.values() if value is not None):
            raise InputError("a calibration takes one value of each reading; average them first")
        readings = {name: float(value) for name, value in given.items() if value is not None}
        checked = self.calibration(to_fractions(composition), readings)
        tuned = self.with_analyses([self.analysis(np.array(checked.fractions), readings, 0.0)])
        tuned._age_s = age_days * _DAY_S
        return tuned


def _in_chunks(estimate: Callable[[slice], GasEstimate], count: int, size: int) -> GasEstimate:
    if count <= size:
        return estimate(_ALL)
    parts = (estimate(slice(start, start + size)) for start in range(0, count, size))
    return rearranged(lambda *chunks: np.concatenate(chunks), *parts)


def _cut(readings: Readings, rows: slice) -> Readings:
    return readings if rows is _ALL else {name: values[rows] for name, values in readings.items()}

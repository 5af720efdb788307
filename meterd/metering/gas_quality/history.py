"""All that a run has been told of its gas and its instruments, and what that teaches."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from meterd.gas.composition import COMPONENTS, to_fractions
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL, properties
from meterd.gas.reference import parse_reference
from meterd.inference.analyses import LABORATORY_U95_PCT, Analysis, InstrumentChange
from meterd.inference.estimate import GasSource
from meterd.inference.model_source import ModelSource
from meterd.inference.site_model import SiteModel
from meterd.metering.instant import iso_time

MOST_RESULTS = 96  # of a chromatograph
INSTANT_S = 1e-3
_NOT_HYDROGEN = np.array(COMPONENTS) != "hydrogen"
_ANY_REFERENCE = parse_reference("15/15")  # heat per kilogram differs by 0.2 % among them


class AnalysisRecord(Struct, frozen=True, kw_only=True, dict=True):
    """An analysis with the readings at its sampling, and where it came from."""

    sampled_ms: int
    composition: dict[str, float]
    readings: dict[str, float]  # named as in `Analysis`
    u95_pct: float = LABORATORY_U95_PCT
    number: int = 0  # a laboratory's are counted from 1; a chromatograph's have none
    certificate: str = ""
    note: str = ""
    by: str = ""
    objections: tuple[str, ...] = ()  # over which it was accepted
    stepped: bool = False  # it was believed against the others, so an instrument must have moved

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        given = {name: value for name, value in asdict(analysis).items() if value is not None}
        return cls(
            sampled_ms=round(given.pop("time_s") * 1e3),
            composition=given.pop("composition"),
            u95_pct=given.pop("u95_pct"),
            readings=given,
        )

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(
            time_s=self.sampled_ms / 1e3,
            composition=self.composition,
            u95_pct=self.u95_pct,
            **self.readings,
        )

    @cached_property
    def molar_mass_kg_mol(self) -> float:
        return float(MOLAR_MASS_KG_MOL @ to_fractions(self.composition))

    @cached_property
    def label(self) -> str:
        """Its name in the records of gas that rests on it."""
        return f"laboratory {iso_time(self.sampled_ms)}" if self.number else "chromatograph"

    def age_s(self, now_ms: int) -> float:
        return max(now_ms - self.sampled_ms, 0) / 1e3


class History(Struct, frozen=True, dict=True):
    """One run's analyses, and the times at which its instruments changed."""

    laboratory: tuple[AnalysisRecord, ...] = ()  # in the order in which they were given
    chromatograph: tuple[AnalysisRecord, ...] = ()  # in order of sampling
    changes: tuple[InstrumentChange, ...] = ()
    instruments: dict[str, str] = {}  # by reading, the fingerprint of how it was last taken
    last_number: int = 0  # so that a withdrawn analysis's number is not used again

    @property
    def records(self) -> tuple[AnalysisRecord, ...]:
        return self.laboratory + self.chromatograph

    @cached_property
    def newest(self) -> AnalysisRecord | None:
        return max(self.records, key=lambda record: record.sampled_ms, default=None)

    def is_analysed_since(self, time_ms: int) -> bool:
        return bool(self.newest and self.newest.sampled_ms > time_ms)

    @cached_property
    def heats_j_kg(self) -> tuple[float, float] | None:
        """The least and the most gross heat per kilogram among the analyses, without hydrogen."""
        found = [
            properties(to_fractions(r.composition) * _NOT_HYDROGEN, _ANY_REFERENCE)
            for r in self.records
        ]
        heats = [float(gas.gross_heat_j_mol / gas.molar_mass_kg_mol) for gas in found]
        return (min(heats), max(heats)) if heats else None

    def site(self, source: GasSource) -> SiteModel | None:
        """Gives what a source learns from this history. It is worked out only once."""
        if source not in self._sites:
            self._sites[source] = None
            if isinstance(source, ModelSource) and (known := self.evidence(source))[0]:
                self._sites[source] = source.learn(*known)
        return self._sites[source]

    @cached_property
    def _sites(self) -> dict[GasSource, SiteModel | None]:
        return {}

    def usable(self, source: ModelSource) -> list[AnalysisRecord]:
        """Leaves out what was sampled while the run had another kind of instrument."""
        needed = {reading for key in source.inputs if (reading := source.sensor_of(key))}
        return [record for record in self.records if record.readings.keys() >= needed]

    def changes_of(self, source: ModelSource) -> list[InstrumentChange]:
        readings = {sensor.reading for sensor in source.sensors.each}
        return [change for change in self.changes if change.reading in readings]

    def evidence(self, source: ModelSource) -> tuple[list[Analysis], list[InstrumentChange]]:
        """Gives the analyses and the changes that concern a source."""
        records, readings = self.usable(source), [s.reading for s in source.sensors.each]
        changes = self.changes_of(source)
        changes += (
            InstrumentChange(record.analysis.time_s - INSTANT_S, reading, stepped=True)
            for record in records
            if record.stepped
            for reading in readings
        )
        return [record.analysis for record in records], changes

    def with_analysis(self, record: AnalysisRecord) -> "History":
        """Adds a laboratory's analysis, under the next number."""
        numbered = replace(record, number=self.last_number + 1)
        return replace(self, laboratory=(*self.laboratory, numbered), last_number=numbered.number)

    def with_result(self, record: AnalysisRecord) -> "History":
        """Adds a chromatograph's result, and drops the one that is missed least if need be."""
        by_time = {result.sampled_ms: result for result in (*self.chromatograph, record)}
        results = [by_time[sampled_ms] for sampled_ms in sorted(by_time)]
        return replace(self, chromatograph=_thinned(results))

    def without(self, gone: Sequence[AnalysisRecord]) -> "History":
        return replace(
            self,
            laboratory=tuple(record for record in self.laboratory if record not in gone),
            chromatograph=tuple(record for record in self.chromatograph if record not in gone),
        )

    def with_changes(self, readings: Sequence[str], at_ms: int) -> "History":
        """Notes that other instruments give these readings from a time on."""
        new = (InstrumentChange(at_ms / 1e3, reading) for reading in readings)
        return replace(self, changes=tuple(dict.fromkeys((*self.changes, *new))))

    def changed_between(self, start_ms: float, end_ms: float) -> InstrumentChange | None:
        return next((c for c in self.changes if start_ms < 1e3 * c.time_s < end_ms), None)

    def after_analyses(self, now_ms: int) -> int:
        """Gives a time for a change that is made now, and so after every sample that is known.

        A sampling time may lie a little ahead, since it need only fall in the open minute.
        """
        return max(now_ms, self.newest.sampled_ms + 1) if self.newest else now_ms


NO_HISTORY = History()


def _thinned(results: list[AnalysisRecord]) -> tuple[AnalysisRecord, ...]:
    """Drops the result that leaves the least gap for its age, so that gaps grow with age."""
    if len(results) > MOST_RESULTS:
        times = [result.sampled_ms for result in results]
        index = min(
            range(1, len(times) - 1),
            key=lambda i: (times[i + 1] - times[i - 1]) / (times[-1] - times[i]),
        )
        if results.pop(index).stepped:
            results[index] = replace(results[index], stepped=True)
    return tuple(results)

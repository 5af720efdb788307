"""Learns a site from a laboratory's results, and from a table's readings at their sampling."""

from collections.abc import Sequence
from typing import NamedTuple

from meterd.calc.energy.columns import ReadingColumns
from meterd.calc.energy.options import CalcSettings
from meterd.calc.energy.passage import Kind, is_flowing, kind_of
from meterd.calc.energy.sampling import ReadingsAtSampling
from meterd.errors import InputError
from meterd.inference.analyses import LABORATORY_U95_PCT, Analysis
from meterd.inference.model_source import ModelSource
from meterd.inference.site_model import SiteModel
from meterd.inference.vetting import vet
from meterd.tables.reader import Table
from meterd.tables.reasons import Reasons
from meterd.tables.samples import Sample

_HISTORY = 30  # the latest analyses, by which the next is judged; with all, the work is quadratic


class Learned(NamedTuple):
    sites: Sequence[SiteModel] = ()  # one, if any analysis was taken
    vouched: bool = False  # an analysis passed every check, so the set-up is right
    notes: Sequence[str] = ()


def learn(
    table: Table,
    columns: ReadingColumns,
    source: ModelSource,
    samples: Sequence[Sample],
    settings: CalcSettings,
) -> Learned:
    """Reads the whole table, and vets each sample by those before it."""
    sampled = _readings_at(table, columns, samples)
    is_local = columns.clock.is_local if columns.clock else None
    if not settings.time_zone and is_local not in (None, samples[0].local):
        bare = "analyses" if samples[0].local else "readings"
        raise InputError(f"only the times of the {bare} have no offset; give --time-zone")
    taken: list[Analysis] = []
    names, notes, vouched = [], [], False
    for index, sample in enumerate(samples):
        try:
            u95_pct = sample.u95_pct or LABORATORY_U95_PCT
            one = source.analysis(sample.fractions, sampled.readings(index), sample.time_s, u95_pct)
            objections, warnings, _ = vet(source, one, taken[-_HISTORY:])
        except InputError as error:
            notes.append(f"Analysis of {sample.name} left out: {error}")
            continue
        if objections and not settings.accept:
            reasons = " ".join(objections)
            notes.append(f"Analysis of {sample.name} left out, unless --accept is given: {reasons}")
            continue
        if remarks := " ".join(objections + warnings):
            notes.append(f"Analysis of {sample.name} used, with a warning: {remarks}")
        taken.append(one)
        names.append(sample.name)
        vouched |= not objections
    sites = [source.learn(taken)] if taken else []
    doubted = sites[0].drift.doubted if sites else []
    notes += [f"Analysis of {names[at]} left out: the others contradict it." for at in doubted]
    notes.append(f"Analyses: {len(taken) - len(doubted)} of {len(samples)} used")
    return Learned(sites, vouched, notes)


def _readings_at(
    table: Table, columns: ReadingColumns, samples: Sequence[Sample]
) -> ReadingsAtSampling:
    sampled = ReadingsAtSampling([one.time_s for one in samples], list(columns.source_inputs))
    kind: Kind | None = None
    for chunk in table.chunks():
        reasons = Reasons(chunk)
        readings, time_s, _ = columns.read(chunk, reasons)
        sound = ~reasons.bad
        if columns.passage:  # with no flow, the instruments may not hold the gas that was sampled
            passed = reasons.sound(readings[columns.passage])
            kind = kind or kind_of(columns.passage, passed, time_s)[0]
            sound &= is_flowing(kind, passed)
        named = {key: readings[name][sound] for key, name in columns.source_inputs.items()}
        sampled.add(time_s[sound], named)
    return sampled

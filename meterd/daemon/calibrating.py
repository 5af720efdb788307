"""Sets an analysis beside a site's stored readings and history. The daemon need not be running."""

from contextlib import suppress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from meterd.daemon.config.file import Config
from meterd.daemon.config.planner import Planner
from meterd.daemon.restating import Books
from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats
from meterd.gas.iso6976 import properties
from meterd.inference.analyses import LABORATORY_U95_PCT
from meterd.inference.estimate import GasEstimate
from meterd.inference.model_source import ModelSource
from meterd.inference.vetting import vet
from meterd.metering.commands import Calibrate
from meterd.metering.corrections.correction import CorrectedDay
from meterd.metering.gas_quality import admission
from meterd.metering.gas_quality.calibration import (
    estimate_samples,
    readings_when_sampled,
    window_ms,
)
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.metering.plan import MeterRun
from meterd.metering.totals.calendar import HOUR_MS
from meterd.metering.watch.verdict import with_suspicion
from meterd.store import database, ledger, records
from meterd.tables.samples import MOST_U95_PCT

_LOOK_BACK_MS = 31 * 24 * HOUR_MS


class Report(Struct, frozen=True):
    """What the operator gives of a laboratory's analysis."""

    fractions: Floats
    sampled_ms: int
    certificate: str = ""
    note: str = ""
    u95_pct: float = LABORATORY_U95_PCT

    def __post_init__(self) -> None:
        if not 0 < self.u95_pct <= MOST_U95_PCT:
            raise InputError(
                f"--u95 is {self.u95_pct:g}; give the uncertainty of the calorific value in "
                f"percent, above 0 and up to {MOST_U95_PCT:g}"
            )


class Proposal(Struct, frozen=True):
    request: Calibrate
    warnings: list[str]
    before: GasEstimate  # at the sampling time, by what is known without it
    after: GasEstimate
    laboratory_mj_m3: float
    history: History  # with it


def stored_history(config: Config, name: str) -> tuple[ModelSource, History]:
    source = admission.learning_source(planned(config, name))
    with database.reading(config.site.state_dir) as stored:
        return source, ledger.load(stored).history(name)


def propose(config: Config, name: str, report: Report, accept: bool) -> Proposal:
    """Works out what an analysis would change. Raises if it is refused."""
    run, sampled_ms = planned(config, name), report.sampled_ms
    source = admission.learning_source(run)
    history, readings = _when_sampled(config, run, sampled_ms)
    analysis = source.analysis(report.fractions, readings, sampled_ms / 1e3, report.u95_pct)
    new = replace(AnalysisRecord.of(analysis), certificate=report.certificate, note=report.note)
    others = admission.withdrawn(source, history, admission.twins(history, new, accept))
    verdict = vet(source, analysis, *others.evidence(source))
    if verdict.objections and not accept:
        raise InputError(f"{' '.join(verdict.objections)} To use it all the same, add --accept")
    new = admission.believed(source, others, replace(new, objections=tuple(verdict.objections)))
    before, after = (
        estimate_samples(source, [readings], [known.site(source)], sampled_ms)
        for known in (others, others.with_analysis(new))
    )
    if new.objections and not np.isfinite(after.calorific_value_mj_m3[0]):
        raise InputError(f"{' '.join(new.objections)} No gas could be estimated with it")
    corrections_pct = {}
    with suppress(InputError):  # they are past their limits, which an objection has said
        corrections_pct = source.calibration(report.fractions, readings).corrections_pct
    return Proposal(
        Calibrate(name, new, run.instruments, corrections_pct, accept),
        [*verdict.objections, *verdict.warnings],
        before,
        after,
        float(properties(report.fractions, source.reference).calorific_value_mj_m3),
        others.with_analysis(new),
    )


def restating(config: Config, name: str, proposal: Proposal) -> list[CorrectedDay]:
    """Works out what restating would change, from the analysis before a new one."""
    sampled_ms = proposal.request.record.sampled_ms
    earlier_ms = [r.sampled_ms for r in proposal.history.laboratory if r.sampled_ms < sampled_ms]
    calendar = config.site.calendar
    start_ms = calendar.bounds_ms("day", max([sampled_ms - _LOOK_BACK_MS, *earlier_ms]))[0]
    with database.reading(config.site.state_dir) as stored:
        books = Books(stored, planned(config, name), calendar)
        try:
            return books.restated(start_ms, books.closed_ms, "", history=proposal.history).days
        except InputError:  # nothing is closed yet, or it has expired
            return []


def planned(config: Config, name: str) -> MeterRun:
    require_known("run", name, config.runs)
    return Planner(config).run(name)


def _when_sampled(
    config: Config, run: MeterRun, sampled_ms: int
) -> tuple[History, dict[str, float]]:
    with database.reading(config.site.state_dir) as stored:
        state, minutes = ledger.load(stored), []
        if own := state.runs.get(run.name):
            found = records.periods(stored, run.name, own, "minute", *window_ms(sampled_ms))
            minutes = [record.period for record in found]
    history = with_suspicion(state.history(run.name), own.watch if own else None)
    admission.require_one_set_of_instruments(history, sampled_ms)
    return history, readings_when_sampled(run, minutes, sampled_ms)

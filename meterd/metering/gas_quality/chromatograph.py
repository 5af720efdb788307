"""Follows a chromatograph's results, and calibrates a run's faster instruments with them."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import InputError
from meterd.gas.iso6976 import properties
from meterd.inference.analyses import LABORATORY_U95_PCT
from meterd.inference.model_source import ModelSource
from meterd.inference.vetting import vet
from meterd.metering.gas_quality.admission import believed
from meterd.metering.gas_quality.calibration import (
    estimate_samples,
    gas_varied_pct,
    steady_readings,
)
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.metering.inputs.readings import NO_NEW_RESULT, ChromatographResult
from meterd.metering.inputs.validation import Inputs
from meterd.metering.plan import ChromatographInput, MeterRun
from meterd.metering.timeline import Tick
from meterd.metering.totals.amounts import Accumulation

DISAGREES = "disagrees with the chromatograph"

_NO_RESULT = "no result yet"
_SUM_TOLERANCE = 0.02  # before normalising; more means a bad injection or a missed peak
_BUCKET_S = 10.0
_WINDOW_S = 30.0  # either side of the moment of sampling
SAMPLING_MS = 1e3 * (_WINDOW_S + _BUCKET_S)  # how far from it a reading that is used may lie
_AGREES_WITHIN = 2.0  # times the estimate's U95


class ChromatographState(Struct, frozen=True):
    """A chromatograph's last result, and what it has said of the run's faster instruments."""

    last: ChromatographResult | None = None
    arrived_s: float = 0.0  # elapsed time
    problem: str | None = _NO_RESULT
    result_problem: str | None = None  # it outlasts a fault of the link, which any reply ends
    deviation_pct: float | None = None  # of the inferred calorific value from the analysed
    disagreement: str | None = None
    uncompared: bool = False  # the last result awaits its turn
    odd: AnalysisRecord | None = None  # the result that disagreed, until another bears it out
    # The last minutes' readings, in buckets, each with the elapsed time at its end.
    recent: tuple[tuple[float, Accumulation], ...] = ()

    @property
    def fractions(self) -> list[float] | None:
        return self.last.normalised if self.last and not self.problem else None


def update_chromatograph(
    run: MeterRun, state: ChromatographState, shown: ChromatographResult | str, tick: Tick
) -> ChromatographState:
    """Takes in what the chromatograph shows, after checking its sum and its age."""
    if isinstance(shown, str):
        if shown != NO_NEW_RESULT:
            return replace(state, problem=shown)
        state = replace(state, problem=state.result_problem or (None if state.last else _NO_RESULT))
    elif shown == state.last:
        state = replace(state, problem=None, result_problem=None)
    elif abs((total := sum(shown.fractions)) - 1) > _SUM_TOLERANCE:
        problem = f"the result adds up to {100 * total:.1f} %"
        return replace(state, problem=problem, result_problem=problem)
    else:
        # Only a result that was seen to arrive has a known time of sampling.
        timed = bool(run.gas_inputs and state.last and not state.problem and not tick.gap)
        state = replace(state, last=shown, arrived_s=tick.elapsed_s, uncompared=timed)
        state = replace(state, problem=None, result_problem=None)
    if state.last and tick.elapsed_s - state.arrived_s > run.settings.chromatograph_max_age_s:
        state = replace(state, problem="the result is too old")
    return state


def compare_result(
    run: MeterRun, state: ChromatographState, history: History, tick: Tick
) -> tuple[ChromatographState, History]:
    """Compares a new result with the readings at its sampling, and keeps it if they agree."""
    state, source = replace(state, uncompared=False), run.source
    if not (state.fractions and isinstance(source, ModelSource)):
        return state, history
    fractions = np.array(state.fractions)
    sampled_s = state.arrived_s - (run.settings.chromatograph_delay_s or 0.0)
    sampled_ms = tick.record_ms - round(1e3 * (tick.elapsed_s - sampled_s))
    if history.changed_between(sampled_ms - SAMPLING_MS, sampled_ms + SAMPLING_MS):
        return state, history
    around = [
        bucket
        for end_s, bucket in state.recent
        if abs(end_s - bucket.duration_s / 2 - sampled_s) <= _WINDOW_S
    ]
    try:
        readings = steady_readings(run, around, sampled_ms)
    except InputError:
        return state, history  # the next result will do
    site = history.site(source)
    inferred = estimate_samples(source, [readings], [site], sampled_ms)
    analysed = properties(fractions, inferred.reference)
    deviation_pct = 100 * float(inferred.gross_heat_j_mol[0] / analysed.gross_heat_j_mol - 1)
    # While the gas changes, the readings' mean is not quite of the gas that was sampled.
    u95_pct = math.hypot(LABORATORY_U95_PCT, 2 * gas_varied_pct(run, around))
    analysis = source.analysis(fractions, readings, sampled_ms / 1e3, u95_pct)
    record = AnalysisRecord.of(analysis)
    compared = replace(state, deviation_pct=deviation_pct, disagreement=None, odd=None)
    try:
        objections, _, air = vet(source, analysis, *history.evidence(source), site)
    except InputError as error:
        return replace(compared, disagreement=str(error)), history
    if not abs(deviation_pct) <= _AGREES_WITHIN * inferred.calorific_value_u95_pct[0]:
        cause = f"the inferred calorific value is {deviation_pct:+.2f} % from the chromatograph's"
        objections = objections or [cause]
    if not objections:
        return compared, history.with_result(record)
    record = replace(record, objections=tuple(objections))
    compared = replace(compared, disagreement=objections[0])
    if air:  # a leak in the sample line spoils every result alike, so agreement proves nothing
        return compared, history
    # One odd result is not followed, but a second that agrees with it is.
    odd = state.odd if state.disagreement else None
    if not odd or vet(source, analysis, [odd.analysis], history.changes_of(source)).objections:
        return replace(compared, odd=record), history
    return compared, history.with_result(believed(source, history, odd)).with_result(record)


def with_analysis(
    analyser: ChromatographInput, inputs: Inputs, state: ChromatographState
) -> Inputs:
    """Adds the result to a run's inputs, or its absence to their problems if gas rests on it."""
    if state.problem and analyser.is_source:
        return replace(inputs, problems=inputs.problems | {"chromatograph": state.problem})
    return replace(inputs, analysis=state.fractions)


def remember(
    run: MeterRun, state: ChromatographState, passed: Accumulation, now_s: float
) -> ChromatographState:
    """Keeps a cycle's readings until the result of a sample taken now can have arrived."""
    passed = replace(passed, segments=())
    if (recent := state.recent) and recent[-1][1].duration_s < _BUCKET_S:
        return replace(state, recent=(*recent[:-1], (now_s, recent[-1][1] + passed)))
    oldest_s = state.arrived_s if state.uncompared else now_s
    oldest_s -= (run.settings.chromatograph_delay_s or 0.0) + _WINDOW_S + _BUCKET_S
    return replace(state, recent=(*(b for b in recent if b[0] >= oldest_s), (now_s, passed)))

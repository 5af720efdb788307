"""Follows a chromatograph's results, and calibrates a run's faster instruments with them."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import InputError
from meterd.gas.iso6976 import properties
from meterd.inference.model_source import ModelSource
from meterd.metering.gas_quality.calibration import estimate_samples, steady_readings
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
_AGREES_WITHIN = 2.0  # times the estimate's U95


class ChromatographState(Struct, frozen=True):
    """A chromatograph's last result, and what it has said of the run's faster instruments."""

    last: ChromatographResult | None = None
    arrived_s: float = 0.0  # elapsed time
    problem: str | None = _NO_RESULT
    result_problem: str | None = None  # it outlasts a fault of the link, which any reply ends
    deviation_pct: float | None = None  # of the inferred calorific value from the analysed
    disagreement: str | None = None
    # The last minutes' readings, in buckets, each with the elapsed time at its end.
    recent: tuple[tuple[float, Accumulation], ...] = ()

    @property
    def fractions(self) -> list[float] | None:
        if self.problem or not self.last:
            return None
        total = sum(self.last.fractions)
        return [share / total for share in self.last.fractions]


def update_chromatograph(
    run: MeterRun,
    state: ChromatographState,
    shown: ChromatographResult | str,
    history: History,
    tick: Tick,
) -> tuple[ChromatographState, History]:
    """Takes in what the chromatograph shows, after checking its sum and its age."""
    if isinstance(shown, str):
        if shown != NO_NEW_RESULT:
            return replace(state, problem=shown), history
        state = replace(state, problem=state.result_problem or (None if state.last else _NO_RESULT))
    elif abs((total := sum(shown.fractions)) - 1) > _SUM_TOLERANCE:
        problem = f"the result adds up to {100 * total:.1f} %"
        return replace(state, problem=problem, result_problem=problem), history
    elif shown == state.last:
        state = replace(state, problem=None, result_problem=None)
    else:
        # Only a result that was seen to arrive has a known time of sampling.
        timed = state.last and not state.problem and not tick.gap
        state = replace(
            state, last=shown, arrived_s=tick.elapsed_s, problem=None, result_problem=None
        )
        if timed and isinstance(run.source, ModelSource):
            state, history = _compare(run, run.source, state, history, tick)
    if state.last and tick.elapsed_s - state.arrived_s > run.settings.chromatograph_max_age_s:
        state = replace(state, problem="the result is too old")
    return state, history


def _compare(
    run: MeterRun, source: ModelSource, state: ChromatographState, history: History, tick: Tick
) -> tuple[ChromatographState, History]:
    """Compares a new result with the readings at its sampling, and keeps it if they agree."""
    delay_s, fractions = run.settings.chromatograph_delay_s or 0.0, np.array(state.fractions)
    sampled_s, sampled_ms = tick.elapsed_s - delay_s, tick.timestamp_ms - round(delay_s * 1e3)
    reach_ms = 1e3 * (_WINDOW_S + _BUCKET_S)
    if history.changed_between(sampled_ms - reach_ms, sampled_ms + reach_ms):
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
    inferred = estimate_samples(source, [readings], [history.site(source)], sampled_ms)
    analysed = properties(fractions, inferred.reference)
    deviation_pct = 100 * float(inferred.gross_heat_j_mol[0] / analysed.gross_heat_j_mol - 1)
    compared = replace(state, deviation_pct=deviation_pct, disagreement=None)
    try:
        source.calibration(fractions, readings)
    except InputError as error:
        return replace(compared, disagreement=str(error)), history
    if not abs(deviation_pct) <= _AGREES_WITHIN * inferred.calorific_value_u95_pct[0]:
        cause = f"the inferred calorific value is {deviation_pct:+.2f} % from the chromatograph's"
        compared = replace(compared, disagreement=cause)
        if not state.disagreement:  # one odd result is not followed, but a second is
            return compared, history
    record = AnalysisRecord.of(source.analysis(fractions, readings, sampled_ms / 1e3))
    return compared, history.with_result(record)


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
    if (recent := state.recent) and recent[-1][1].duration_s < _BUCKET_S:
        return replace(state, recent=(*recent[:-1], (now_s, recent[-1][1] + passed)))
    oldest_s = now_s - (run.settings.chromatograph_delay_s or 0.0) - _WINDOW_S - _BUCKET_S
    return replace(state, recent=(*(b for b in recent if b[0] >= oldest_s), (now_s, passed)))

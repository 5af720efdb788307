"""Follows a chromatograph's results, and calibrates a run's faster instruments with them."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import InputError
from meterd.metering.alarms import AlarmCondition
from meterd.metering.gas_quality.calibration import (
    CalibrationRecord,
    calibrated_estimate,
    newest,
    steady_readings,
)
from meterd.metering.inputs.readings import NO_NEW_RESULT, ChromatographResult, Poll
from meterd.metering.inputs.validation import Inputs
from meterd.metering.plan import ChromatographInput, MeterRun
from meterd.metering.timeline import Tick
from meterd.metering.totals.amounts import Accumulation

DISAGREES = "disagrees with the chromatograph"

_SUM_TOLERANCE = 0.02  # before normalising; more means a bad injection or a missed peak
_BUCKET_S = 10.0
_WINDOW_S = 30.0  # either side of the moment of sampling
_AGREES_WITHIN = 2.0  # times the estimate's U95

Recent = tuple[tuple[float, Accumulation], ...]
"""The last minutes' readings, in buckets, each with the meter time at its end."""


class ChromatographState(Struct, frozen=True, omit_defaults=True):
    last: ChromatographResult | None = None
    arrived_s: float = 0.0  # meter time
    problem: str | None = "no result yet"
    calibrated: CalibrationRecord | None = None
    deviation_pct: float | None = None  # of the inferred calorific value from the analysed
    disagreement: str | None = None

    @property
    def fractions(self) -> list[float] | None:
        if self.problem or not self.last:
            return None
        total = sum(self.last.fractions)
        return [share / total for share in self.last.fractions]


def update_chromatograph(
    run: MeterRun,
    analyser: ChromatographInput,
    results: ChromatographState,
    poll: Poll | None,
    recent: Recent,
    laboratory: CalibrationRecord | None,
    tick: Tick,
    max_age_s: float,
) -> ChromatographState:
    fresh = poll and tick.instant.boot_s - poll.boot_s <= max_age_s
    shown = (poll.analysis if poll and fresh else None) or "no reading"
    if isinstance(shown, str):
        if shown != NO_NEW_RESULT:
            return replace(results, problem=shown)
    elif abs((total := sum(shown.fractions)) - 1) > _SUM_TOLERANCE:
        return replace(results, problem=f"the result adds up to {100 * total:.1f} %")
    elif shown == results.last:
        results = replace(results, problem=None)
    else:
        # Only a result that was seen to arrive has a known time of sampling.
        timed = results.last and not results.problem and not tick.gap
        results = replace(results, last=shown, arrived_s=tick.elapsed_s, problem=None)
        if timed and run.infers_gas:
            results = _compare(run, analyser, results, recent, laboratory, tick)
    if results.last and tick.elapsed_s - results.arrived_s > run.settings.chromatograph_max_age_s:
        return replace(results, problem="the result is too old")
    return results


def _compare(
    run: MeterRun,
    analyser: ChromatographInput,
    results: ChromatographState,
    recent: Recent,
    laboratory: CalibrationRecord | None,
    tick: Tick,
) -> ChromatographState:
    delay_s, fractions = run.settings.chromatograph_delay_s or 0.0, np.array(results.fractions)
    sampled_s, sampled_ms = tick.elapsed_s - delay_s, tick.timestamp_ms - round(delay_s * 1e3)
    around = [t for end_s, t in recent if abs(end_s - t.duration_s / 2 - sampled_s) <= _WINDOW_S]
    try:
        row = np.array([steady_readings(run, around, sampled_ms)])
    except InputError:
        return results  # the next result will do
    in_use = newest(results.calibrated, laboratory)
    inferred = calibrated_estimate(run.source, row, [in_use], sampled_ms)
    analysed = analyser.source.estimate_rows(np.array([[*row[0, :2], *fractions]]))
    deviation_pct = 100 * float(inferred.gross_heat_j_mol[0] / analysed.gross_heat_j_mol[0] - 1)
    compared = replace(results, deviation_pct=deviation_pct, disagreement=None)
    try:
        calibration = run.source.calibration(fractions, row[0])
    except InputError as error:
        return replace(compared, disagreement=str(error))
    if not abs(deviation_pct) <= _AGREES_WITHIN * inferred.calorific_value_u95_pct[0]:
        cause = f"the inferred calorific value is {deviation_pct:+.2f} % from the chromatograph's"
        compared = replace(compared, disagreement=cause)
        if not results.disagreement:  # one odd result is not followed, but a second is
            return compared
    return replace(
        compared, calibrated=CalibrationRecord(calibration, sampled_ms, run.instruments_id)
    )


def with_analysis(run: MeterRun, inputs: Inputs, results: ChromatographState) -> Inputs:
    if results.problem and not run.infers_gas:
        return replace(inputs, problems=inputs.problems | {"chromatograph": results.problem})
    return replace(inputs, analysis=results.fractions)


def remember(run: MeterRun, recent: Recent, accumulation: Accumulation, now_s: float) -> Recent:
    if recent and recent[-1][1].duration_s < _BUCKET_S:
        return (*recent[:-1], (now_s, recent[-1][1] + accumulation))
    oldest_s = now_s - (run.settings.chromatograph_delay_s or 0.0) - _WINDOW_S - _BUCKET_S
    return (*(bucket for bucket in recent if bucket[0] >= oldest_s), (now_s, accumulation))


def condition(results: ChromatographState) -> AlarmCondition:
    if results.disagreement:
        return AlarmCondition("alarm", "medium", results.disagreement)
    return AlarmCondition(
        "warning" if results.problem else "normal", "medium", results.problem or ""
    )

"""What each of a run's alarms should say, judging by this cycle alone."""

from collections.abc import Mapping

from meterd.metering.alarms import Alarm, AlarmCondition, Level, level_below
from meterd.metering.gas_quality import chromatograph
from meterd.metering.gas_quality.calibration import CalibrationRecord
from meterd.metering.gas_quality.chromatograph import DISAGREES, ChromatographState
from meterd.metering.gas_quality.tracking import OUTSIDE_MODEL, TOO_UNCERTAIN
from meterd.metering.inputs.validation import FROZEN, OUT_OF_RANGE
from meterd.metering.monitors.hydrate import monitor
from meterd.metering.monitors.hydrate.monitor import HydrateState
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.timeline import Tick
from meterd.metering.totals.counter import COUNTER_DISAGREES

_DEADBAND = 0.1  # of the limit
_DOUBTS = (OUT_OF_RANGE, FROZEN, OUTSIDE_MODEL, TOO_UNCERTAIN, COUNTER_DISAGREES)
_NO_SUBSTITUTE = (TOO_UNCERTAIN, DISAGREES, COUNTER_DISAGREES)
_NO_FALLBACK = AlarmCondition("normal", "high")
_IN_RANGE = AlarmCondition("normal", "medium")
_CALIBRATION_FRESH = AlarmCondition("normal", "low")


def of_run(
    run: MeterRun,
    sample: Sample,
    hydrate: HydrateState,
    deviation_pct: float | None,
    results: ChromatographState | None,
    calibrated: CalibrationRecord | None,
    alarms: Mapping[str, Alarm],
    tick: Tick,
) -> dict[str, AlarmCondition]:
    found = monitor.conditions(run, hydrate, alarms)
    found["fallback"], found["range"] = _NO_FALLBACK, _IN_RANGE
    if sample.problems:
        found |= _of_problems(sample)
    if run.checks_sound_speed:
        found["sound_speed"] = _sound_speed(run, deviation_pct, alarms)
    if results:
        found["chromatograph"] = chromatograph.condition(results)
    if calibrated or "calibration" in alarms:
        found["calibration"] = _calibration(run, calibrated, tick.timestamp_ms)
    return found


def _of_problems(sample: Sample) -> dict[str, AlarmCondition]:
    found = {}
    problems = sample.problems.items()
    if lost := [f"{name}: {why}" for name, why in problems if why not in _NO_SUBSTITUTE]:
        level: Level = "alarm" if sample.quality == "bad" else "warning"
        found["fallback"] = AlarmCondition(level, _NO_FALLBACK.priority, "; ".join(lost))
    if doubted := [f"{name}: {why}" for name, why in problems if why in _DOUBTS]:
        found["range"] = AlarmCondition("warning", _IN_RANGE.priority, "; ".join(doubted))
    return found


def _sound_speed(
    run: MeterRun, deviation_pct: float | None, alarms: Mapping[str, Alarm]
) -> AlarmCondition:
    if deviation_pct is None:
        return AlarmCondition("unknown", "medium", "a reading is missing")
    limit_pct = run.settings.max_sound_speed_deviation_pct
    spare = 1 - abs(deviation_pct) / limit_pct
    level = level_below(spare, 0, 0, _DEADBAND, alarms.get("sound_speed"))
    return AlarmCondition(level, "medium", f"measured is {deviation_pct:+.2f} % from calculated")


def _calibration(
    run: MeterRun, calibrated: CalibrationRecord | None, now_ms: int
) -> AlarmCondition:
    age_days = calibrated.age_s(now_ms) / 86400 if calibrated else 0
    if age_days <= run.settings.calibration_days:
        return _CALIBRATION_FRESH
    return AlarmCondition(
        "warning", "low", f"the last analysis was sampled {age_days:.0f} days ago"
    )

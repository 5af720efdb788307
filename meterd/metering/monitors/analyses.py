"""The alarms `chromatograph` and `calibration`, which watch a run's analyses."""

from collections.abc import Iterator, Sequence

from meterd.metering.alarms import AlarmCondition, faults_in, measured_faults_in
from meterd.metering.monitors.protocol import Findings, Monitor, Observation
from meterd.metering.timeline import Tick


def _chromatographs(observed: Sequence[Observation], _: Tick) -> Iterator[Findings]:
    for state in filter(None, (seen.chromatograph for seen in observed)):
        condition = AlarmCondition("normal", "medium")
        faults = faults_in(f"result: {state.problem}") if state.problem else {}
        if state.disagreement:
            cause = "; ".join(filter(None, (state.disagreement, state.problem)))
            faults |= measured_faults_in(state.disagreement)
            condition = AlarmCondition("alarm", "medium", cause, faults=faults)
        elif state.problem:
            condition = AlarmCondition("warning", "medium", state.problem, faults=faults)
        deviation_pct = state.deviation_pct
        figures = {} if deviation_pct is None else {"chromatograph_deviation_pct": deviation_pct}
        yield Findings({"chromatograph": condition}, figures)


def _ages(observed: Sequence[Observation], tick: Tick) -> Iterator[Findings]:
    for seen in observed:
        condition = AlarmCondition("normal", "low")
        age_days = seen.calibration.age_s(tick.timestamp_ms) / 86400 if seen.calibration else 0
        if age_days > seen.run.settings.calibration_days:
            cause = f"the last analysis was sampled {age_days:.0f} days ago"
            condition = AlarmCondition("warning", "low", cause)
        yield Findings({"calibration": condition})


CHROMATOGRAPH = Monitor("chromatograph", _chromatographs, lambda seen: seen.chromatograph)
CALIBRATION_AGE = Monitor(
    "calibration", _ages, lambda seen: seen.calibration or "calibration" in seen.previous.alarms
)

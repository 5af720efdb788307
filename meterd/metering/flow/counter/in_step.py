"""Books a counter that agrees with the flow rate."""

from msgspec.structs import replace

from meterd.metering.flow.counter.evidence import Evidence, bounds_m3
from meterd.metering.flow.counter.mark import Mark
from meterd.metering.flow.counter.state import Counted, Counter, Finding
from meterd.metering.flow.counter.trial import Trial

_IN_STEP_WITHIN = 0.2
# A small difference of pace looks sound at each step, and shows only over minutes.
_SAME_PACE_WITHIN, _COMPARE_S, _CLEAR_S = 0.02, 120.0, 300.0
_MISFIT_KEPT_S = 3600.0


def followed(counter: Counter, reading_m3: float, step_m3: float, seen: Evidence) -> Counted | None:
    """Books as much of the counter's advance as the rate bears out. None if it is out of step."""
    if seen.shown_m3_s is None or step_m3 < 0:
        return None
    mark, (first_m3_s, last_m3_s) = counter.mark, seen.shown_m3_s
    slack_m3 = counter.slack_m3(seen, step_m3)
    passed_m3 = seen.passed_m3(mark.value_m3, reading_m3, slack_m3)
    more_m3 = bounds_m3(seen.shown_m3, seen.blur_m3, last_m3_s - first_m3_s, _IN_STEP_WITHIN)
    least_m3, most_m3 = counter.borne_m3[0] + more_m3[0], counter.borne_m3[1] + more_m3[1]
    borne_m3 = min(max(passed_m3, least_m3), most_m3)
    if abs(passed_m3 - borne_m3) > slack_m3 or (step_m3 and not most_m3):
        return None
    volume_m3, finding = 0.0, None
    if step_m3:
        volume_m3 = max(min(passed_m3, borne_m3) - mark.booked_m3, 0.0)
        if reading_m3 < counter.last_m3:
            finding = Finding("rollover", mark, reading_m3, volume_m3)
        mark = _moved(mark, reading_m3, passed_m3, borne_m3, volume_m3, seen)
        short_m3, tick_m3 = max(borne_m3 - passed_m3, 0.0), counter.tick_m3
        borne = short_m3, short_m3
        if seen.measured or tick_m3 is None:
            tick_m3 = seen.tick_m3(step_m3)
        counter = replace(counter, last_m3=reading_m3, tick_m3=tick_m3, step_m3=step_m3)
    else:
        # Noise about zero must not add up to an excuse for a later jump.
        borne = least_m3, min(most_m3, least_m3 + slack_m3)
        likely_m3 = min(seen.volume_m3, max(borne[1] - mark.likely_m3, 0.0))
        mark = mark.plus(likely_m3, seen.duration_s, seen.measured, 0.0)
        if not least_m3 and mark.measured_s * (mark.flow_m3_s or 1.0) > slack_m3:
            mark = replace(mark, flow_m3_s=0.0, measured_s=0.0, unmeasured_s=0.0)
    trial, differs = _compared(counter, step_m3, seen, slack_m3)
    counter = replace(counter, mark=mark, borne_m3=borne, trial=trial, differs=differs)
    return Counted(_aged(counter, volume_m3, seen), volume_m3, 0.0, finding)


def _moved(
    mark: Mark, reading_m3: float, passed_m3: float, borne_m3: float, new_m3: float, seen: Evidence
) -> Mark:
    """Carries over what counter and rate differ by, so that the slack is given only once."""
    lead_m3, short_m3 = max(passed_m3 - borne_m3, 0.0), max(borne_m3 - passed_m3, 0.0)
    value_m3, booked_m3 = reading_m3 - lead_m3, mark.booked_m3 + new_m3 - passed_m3 + lead_m3
    if passed_m3 == borne_m3:
        return Mark(value_m3, seen.steady_m3_s, booked_m3)
    if seen.measured:
        return Mark(value_m3, mark.flow_m3_s, booked_m3, measured_m3=short_m3)
    unmeasured_s = mark.unmeasured_s + seen.duration_s
    return Mark(value_m3, mark.flow_m3_s, booked_m3, unmeasured_s=unmeasured_s)


def _compared(
    counter: Counter, step_m3: float, seen: Evidence, slack_m3: float
) -> tuple[Trial | None, bool]:
    """Gives the running comparison of the two paces, and whether they differ."""
    if not seen.measured:
        return None, counter.differs
    trial = (counter.trial or Trial.begun(seen, from_move=False)).plus(step_m3, seen)
    if not step_m3 or trial.duration_s < _COMPARE_S:
        return trial, counter.differs
    differs = trial.excess_m3(seen, _SAME_PACE_WITHIN) > min(slack_m3, seen.phase_m3(step_m3))
    if differs or trial.duration_s >= _CLEAR_S:
        return Trial.begun(seen, from_move=True), differs
    return trial, counter.differs


def _aged(counter: Counter, volume_m3: float, seen: Evidence) -> Counter:
    """Keeps the former mark up to date, for an hour or until its reboot is timed."""
    if (former := counter.former) is None:
        return counter
    misfit_s = counter.misfit_s + seen.duration_s
    if misfit_s >= _MISFIT_KEPT_S:
        counter = counter.forgiven()
        if not former.untimed:
            return counter
    former = former.plus(volume_m3, seen.duration_s, True, volume_m3)
    return replace(counter, former=former, misfit_s=misfit_s)

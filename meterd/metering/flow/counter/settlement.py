"""Believes a counter again, and books what it shows of the time since it last was."""

from msgspec.structs import replace

from meterd.metering.flow.counter.evidence import Evidence
from meterd.metering.flow.counter.mark import Mark, Return
from meterd.metering.flow.counter.state import (
    SLOWEST_REFRESH_S,
    Change,
    Counted,
    Counter,
    Finding,
    State,
)
from meterd.metering.flow.counter.trial import RUN_ON_S


def resumed(counter: Counter, step_m3: float, seen: Evidence) -> Counted | None:
    """Goes on at once from a reading that is where the rate puts it. None if it is not there."""
    mark = counter.former if counter.state == "overruled" else counter.mark
    if not (mark and seen.calm) or counter.state == "alone":
        return None
    slack_m3 = seen.phase_m3(counter.tick_m3 or seen.resolution_m3)
    # A counter that stands in flow shows nothing, and a reboot must be timed first.
    if seen.steady_m3_s and (-slack_m3 <= step_m3 <= 0 or mark.untimed):
        return None
    passed_m3 = seen.passed_m3(mark.value_m3, counter.last_m3, slack_m3)
    if abs(passed_m3 - mark.likely_m3) > slack_m3:
        return None
    if passed_m3 >= step_m3 > 0 and mark.measured_s <= SLOWEST_REFRESH_S and not mark.unmeasured_s:
        counter = replace(counter, tick_m3=seen.tick_m3(step_m3))  # it may be refreshed seldom
    elif counter.tick_m3 is None and step_m3:
        counter = replace(counter, tick_m3=max(slack_m3, seen.resolution_m3))
    counter = replace(_fitted(counter, mark, passed_m3), trial=None)
    change = _catch_up(mark, passed_m3)
    return _booked(counter, "agreed", seen.steady_m3_s, mark, passed_m3, change)


def settled(
    counter: Counter, state: State, flow_m3_s: float, seen: Evidence, tried_m3: float = 0.0
) -> Counted:
    """Books a counter that has run on: by the mark that it fits best, or else what is certain."""
    slack_m3 = replace(counter, tick_m3=counter.tick_m3 or seen.resolution_m3).slack_m3(seen)
    back = Return(counter.last_m3, flow_m3_s, tried_m3, slack_m3, seen)
    marks = (mark for mark in (counter.mark, counter.former) if mark)
    fitting = {mark: off_m3 for mark in marks if (off_m3 := back.misfit_m3(mark)) is not None}
    if not fitting:
        return _unfitted(counter, state, back)
    former = counter.former
    if counter.state == "alone" and counter.misfit == "unexplained" and former in fitting:
        fitting = {former: 0.0}  # it was judged by a pace that has not lasted
    # Of two that fit alike, the one that accounts for more time, or else that books less.
    mark = min(fitting, key=lambda m: (fitting[m], -m.unmeasured_s, back.due_m3(m) - m.booked_m3))
    due_m3 = back.due_m3(mark)
    is_news = counter.state != "alone" or abs(due_m3 - mark.booked_m3) > slack_m3
    change = _catch_up(mark, due_m3) if is_news else None
    return _booked(_fitted(counter, mark, due_m3), state, flow_m3_s, mark, due_m3, change)


def _fitted(counter: Counter, mark: Mark, due_m3: float) -> Counter:
    """Settles the former mark's part in the time since the one that fits."""
    if mark is (former := counter.former):
        return counter.forgiven()
    if former and mark.is_open and counter.is_undecided and not former.untimed:
        # Or a swapped meter's old reading could pass for a share of a gap that has been counted.
        return replace(counter, former=former.accounted(mark, due_m3))
    return counter


def _unfitted(counter: Counter, state: State, back: Return) -> Counted:
    mark, counter = counter.mark, counter.set_aside()
    misfit, due_m3 = back.salvage(mark)
    change: Change | None = misfit
    if mark.untimed and misfit == "stalled":
        change = None  # nothing is known to be amiss until the reboot is timed
    elif mark.is_open:
        change = "reset" if misfit == "reset" else "unexplained"
        counter = replace(counter, misfit="unexplained")
    elif counter.misfit != "unexplained":
        counter = replace(counter, misfit=misfit)
    return _booked(counter, state, back.flow_m3_s, mark, due_m3, change)


def _catch_up(mark: Mark, due_m3: float) -> Change | None:
    return "catch_up" if due_m3 > 0 and (mark.unmeasured_s >= RUN_ON_S or mark.untimed) else None


def _booked(
    counter: Counter, state: State, flow_m3_s: float, since: Mark, due_m3: float, why: Change | None
) -> Counted:
    """Marks the present reading, and corrects what has been booked `since` to what is due."""
    reading_m3, former, correction_m3 = counter.last_m3, counter.former, due_m3 - since.booked_m3
    former = former and replace(former, booked_m3=former.booked_m3 + correction_m3)
    mark = Mark(reading_m3, flow_m3_s)
    counter = replace(counter, mark=mark, former=former, state=state, borne_m3=(0.0, 0.0))
    return Counted(counter, 0.0, correction_m3, why and Finding(why, since, reading_m3, due_m3))

"""The states of a counter. It, the flow rate and the clock are three witnesses.

    state      what is booked                    how it is reached
    agreed     the counter's steps, as far as    the counter is where the rate puts it, or has run
               the rate bears them out           on at the rate's pace
    awaited    the flow rate, or its substitute  the counter was not read, or cycles were missed
    doubted    the same                          the counter jumped or stood, or the rate did
    overruled  the same                          their paces differ, and the rate is the likelier
    alone      the counter                       their paces differ, and the counter is the likelier

Outside `agreed`, a `Trial` watches the counter run on. When that finds it sound, its advance since
its `Mark` is booked, if it fits the flow before and after.
"""

from math import isclose

from msgspec.structs import replace

from meterd.metering.flow.counter.evidence import Evidence
from meterd.metering.flow.counter.in_step import followed
from meterd.metering.flow.counter.mark import Mark
from meterd.metering.flow.counter.settlement import resumed, settled
from meterd.metering.flow.counter.state import Counted, Counter, Finding, State
from meterd.metering.flow.counter.trial import Trial, is_jump, patience_s

_LONGEST_AWAITED_S = 30.0


def count(counter: Counter, reading_m3: float | None, seen: Evidence) -> Counted:
    """Takes one cycle's reading, or None if there is none."""
    if reading_m3 is None:
        state = "awaited" if counter.state == "agreed" else counter.state
        return _carried(replace(counter, state=state, trial=None), None, seen)
    step_m3 = seen.step_m3(counter.last_m3, reading_m3)
    if counter.state == "agreed":
        if counted := followed(counter, reading_m3, step_m3, seen):
            return counted
        mark = replace(counter.mark, erred=seen.measured)
        counter = replace(counter, mark=mark, state="doubted", trial=None)
    carried = _carried(counter, step_m3, seen)
    counter = replace(carried.counter, last_m3=reading_m3)
    counted = resumed(counter, step_m3, seen) or _judged(_tried(counter, step_m3, seen), seen)
    return replace(counted, volume_m3=carried.volume_m3)


def missed(counter: Counter, duration_s: float, estimate_m3: float, untimed: bool) -> Counter:
    """Takes note of cycles that were missed, and of what is estimated for them."""

    def later(mark: Mark) -> Mark:
        mark = mark.plus(estimate_m3, duration_s, False, estimate_m3)
        return replace(mark, untimed=mark.untimed or untimed)

    if untimed and not counter.awaits_clock:
        counter = counter.forgiven()
    former = counter.former and later(counter.former)
    state: State = "awaited" if counter.state in ("agreed", "awaited") else "doubted"
    return replace(counter, mark=later(counter.mark), former=former, state=state, trial=None)


def timed(counter: Counter, duration_s: float, estimate_m3: float, seen: Evidence) -> Counted:
    """Takes note of the length of an earlier reboot, and tries again what waited for that."""

    def longer(mark: Mark) -> Mark:
        if not mark.untimed:
            return mark
        return replace(mark.plus(estimate_m3, duration_s, False, estimate_m3), untimed=False)

    former = counter.former and longer(counter.former)
    if former and counter.state == "agreed":
        return settled(replace(counter.forgiven(), mark=former), "agreed", seen.steady_m3_s, seen)
    return Counted(replace(counter, mark=longer(counter.mark), former=former))


def _carried(counter: Counter, step_m3: float | None, seen: Evidence) -> Counted:
    """Books a cycle in which the counter is not, or not yet, borne out."""
    mark, former = counter.mark, counter.former
    likely_m3, measured = seen.volume_m3, seen.measured
    without_rate = seen.shown_m3_s is None or seen.stuck or counter.state == "alone"
    if without_rate and step_m3 is not None and counter.trial:
        # Its own step is better than a substitute, as far as the flow before bears it out.
        usual_m3 = (mark.flow_m3_s or 0.0) * seen.duration_s
        is_usual = 0 <= step_m3 <= 2 * usual_m3 + (counter.tick_m3 or 0.0)
        likely_m3, measured = step_m3 if is_usual else usual_m3, False
    volume_m3 = max(mark.likely_m3 + likely_m3 - mark.booked_m3, 0.0)
    mark = mark.plus(likely_m3, seen.duration_s, measured, volume_m3)
    former = former and former.plus(volume_m3, seen.duration_s, measured, volume_m3)
    return Counted(replace(counter, mark=mark, former=former), volume_m3)


def _tried(counter: Counter, step_m3: float, seen: Evidence) -> Counter:
    """Adds a step to the trial, or begins another if it does not run on from the last."""
    trial, state = counter.trial, counter.state
    if counter.tick_m3 is None and trial and trial.still_s and isclose(step_m3, counter.step_m3):
        counter = replace(counter, tick_m3=step_m3 or None)  # two like steps, with a rest between
    if trial is None or is_jump(step_m3, counter.step_m3, seen, counter.slack_m3(seen)):
        doubtful, trial = trial is not None, Trial.begun(seen, from_move=False)
    else:
        if stalled_m3 := trial.stalled_m3(step_m3, seen):
            counter, trial = _shifted(counter, -stalled_m3), replace(trial, from_move=False)
        trial = trial.plus(step_m3, seen)
        doubtful = trial.duration_s > _LONGEST_AWAITED_S
    return replace(
        counter,
        state="doubted" if doubtful and state == "awaited" else state,
        trial=trial,
        step_m3=max(step_m3, 0.0) if step_m3 else counter.step_m3,
    )


def _judged(counter: Counter, seen: Evidence) -> Counted:
    """Acts on the trial's verdict, if there is one yet."""
    mark, trial, step_m3 = counter.mark, counter.trial, counter.step_m3
    assert trial
    running = trial.from_move and not trial.still_s
    tick_m3 = counter.coarseness_m3(seen)
    ticking = step_m3 > 0 and (counter.tick_m3 is None or step_m3 <= 1.01 * tick_m3)
    wait_s = patience_s(tick_m3, mark.flow_m3_s, seen.idle and ticking)
    if not (seen.last_m3_s or seen.idle):  # the gas goes the other way
        wait_s = 0.0
    verdict = trial.verdict(seen, mark.flow_m3_s, counter.slack_m3(seen, step_m3 * running), wait_s)
    if verdict is None:
        return Counted(counter)
    told = None
    if verdict != "agreed" and verdict != counter.state and trial.has_rate:
        told = Finding(verdict, mark, counter.last_m3, mark.booked_m3)
    counter = replace(counter, trial=Trial.begun(seen, from_move=running))
    if verdict == "overruled":
        counter = _shifted(counter, trial.counted_m3 - trial.shown_m3)
        if trial.has_rate:
            counter = replace(counter, mark=replace(counter.mark, flow_m3_s=trial.shown_m3_s))
        return Counted(replace(counter, state=verdict), finding=told)
    if running:
        counter = replace(counter, tick_m3=seen.tick_m3(step_m3))
    if verdict == "agreed":
        return settled(counter, verdict, seen.last_m3_s, seen, trial.counted_m3)
    if not running:  # it may have stalled, so it must run on before it is believed
        return Counted(replace(counter, state=verdict, pace_m3_s=0.0), finding=told)
    counter = replace(counter, mark=mark.without_rate(), pace_m3_s=trial.counted_m3_s)
    counted = settled(counter, verdict, trial.counted_m3_s, replace(seen, withheld_m3=0.0))
    return replace(counted, finding=told or counted.finding)


def _shifted(counter: Counter, error_m3: float) -> Counter:
    """Moves the mark by an error that the counter was seen to make, and keeps the old one too."""
    mark = replace(counter.mark, value_m3=counter.mark.value_m3 + error_m3, erred=True)
    former = counter.set_aside().former
    if former and former.untimed:
        former = replace(former, erred=True)
    return replace(counter, mark=mark, former=former, misfit_s=0.0)

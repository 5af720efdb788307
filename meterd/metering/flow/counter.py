"""Follows one of a flowmeter's own volume counters.

The counter, the flow rate and the clock are three witnesses, and none is believed alone.

    state      what is booked                    how it is reached
    agreed     the counter's steps, as far as    the counter is where the rate puts it, or has run
               the rate bears them out           on at the rate's pace
    awaited    the flow rate, or its substitute  the counter was not read, or cycles were missed
    doubted    the same                          the counter jumped or stood, or the rate did
    overruled  the same                          their paces differ, and the rate is the likelier
    alone      the counter                       their paces differ, and the counter is the likelier

A `Trial` watches the counter run on. When its verdict is that the counter is sound, the counter's
advance since its `Mark` is booked, if it fits the flow before and after.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.flow.evidence import SKEW_S, Evidence, bounds_m3
from meterd.metering.flow.mark import Mark, Misfit, Return
from meterd.metering.flow.trial import RUN_ON_S, Trial, Verdict, is_jump, patience_s

_IN_STEP_WITHIN = 0.2
# A small difference of pace looks sound at each step, and shows only over minutes.
_SAME_PACE_WITHIN, _COMPARE_S, _CLEAR_S = 0.02, 120.0, 300.0
# Until a counter has moved, it may be this coarse, or be refreshed this seldom.
_COARSEST_TICK_M3, _SLOWEST_REFRESH_S = 100.0, 60.0
_MISFIT_KEPT_S = 3600.0
_UNSEEN_S = 30.0  # unmeasured for longer, a misfit leaves gas in question

State = Literal["awaited", "doubted"] | Verdict
Change = Literal[
    "rollover", "catch_up", "stalled", "reset", "replaced", "unexplained", "overruled", "alone"
]


class Counter(Struct, frozen=True):
    mark: Mark
    last_m3: float  # the last reading, believed or not
    state: State = "agreed"
    borne_m3: tuple[float, float] = (0.0, 0.0)  # by the rate since the mark: least and most
    tick_m3: float | None = None  # the last step that was believed
    step_m3: float = 0.0  # the last step
    trial: Trial | None = None
    differs: bool = False  # slightly but lastingly, from the rate
    pace_m3_s: float = 0.0  # while it is alone
    # An earlier mark that it did not fit. It may yet come back to that, or a reboot be timed.
    former: Mark | None = None
    misfit: Misfit | Literal["unexplained"] | None = None  # unexplained: gas may be missing
    misfit_s: float = 0.0  # how long ago that was

    @property
    def is_undecided(self) -> bool:
        return self.state in ("awaited", "doubted")

    @property
    def awaits_clock(self) -> bool:
        return self.mark.untimed or (self.former is not None and self.former.untimed)

    def slack_m3(self, seen: Evidence, step_m3: float = 0.0) -> float:
        """Gives the difference from the rate that says nothing: a tick, and a little time."""
        flow_m3_s = max(seen.steady_m3_s, self.mark.flow_m3_s or 0.0)
        tick_m3 = self.tick_m3 or max(_COARSEST_TICK_M3, _SLOWEST_REFRESH_S * flow_m3_s)
        return (min(tick_m3, step_m3) if step_m3 > 0 else tick_m3) + SKEW_S * flow_m3_s


class Finding(Struct, frozen=True):
    """What is told of a counter that did not simply run on."""

    change: Change
    since: Mark
    reading_m3: float
    booked_m3: float  # since the mark

    @property
    def is_misfit(self) -> bool:
        return self.change in ("stalled", "reset", "replaced", "unexplained")


class Counted(Struct, frozen=True):
    counter: Counter
    volume_m3: float  # of this cycle
    correction_m3: float = 0.0  # of earlier ones; negative if their estimate was too high
    finding: Finding | None = None


def count(counter: Counter, reading_m3: float | None, seen: Evidence) -> Counted:
    """Takes one cycle's reading, or None if there is none."""
    if reading_m3 is None:
        state = "awaited" if counter.state == "agreed" else counter.state
        return _carried(replace(counter, state=state, trial=None), None, seen)
    step_m3 = seen.passed_m3(counter.last_m3, reading_m3, counter.slack_m3(seen))
    if counter.state == "agreed":
        if followed := _followed(counter, reading_m3, step_m3, seen):
            return followed
        counter = replace(counter, state="doubted", trial=None)
    carried = _carried(counter, step_m3, seen)
    counter = _tried(carried.counter, reading_m3, step_m3, seen)
    return replace(_judged(counter, step_m3, seen), volume_m3=carried.volume_m3)


def missed(counter: Counter, duration_s: float, estimate_m3: float, untimed: bool) -> Counter:
    """Takes note of cycles that were missed, and of what is estimated for them."""

    def later(mark: Mark) -> Mark:
        mark = mark.plus(estimate_m3, duration_s, False, estimate_m3)
        return replace(mark, untimed=mark.untimed or untimed)

    former = counter.former and later(counter.former)
    state: State = "awaited" if counter.state in ("agreed", "awaited") else "doubted"
    return replace(counter, mark=later(counter.mark), former=former, state=state, trial=None)


def timed(
    counter: Counter, duration_s: float, estimate_m3: float, untimed: bool, seen: Evidence
) -> Counted:
    """Takes note of the length of an earlier reboot, and tries again what waited for that."""

    def longer(mark: Mark) -> Mark:
        if not mark.untimed:
            return mark
        return replace(mark.plus(estimate_m3, duration_s, False, estimate_m3), untimed=untimed)

    waited = counter.former if counter.former and counter.former.untimed else None
    former = counter.former and longer(counter.former)
    counter = replace(counter, mark=longer(counter.mark), former=former)
    if not (waited and former and counter.state == "agreed"):
        return Counted(counter, 0.0)
    return _settled(replace(_forgiven(counter), mark=former), "agreed", seen.steady_m3_s, seen)


def _followed(
    counter: Counter, reading_m3: float, step_m3: float, seen: Evidence
) -> Counted | None:
    """Books a counter that is in step with the rate. None if it is not."""
    if seen.shown_m3_s is None or step_m3 < 0:
        return None
    mark, (first_m3_s, last_m3_s) = counter.mark, seen.shown_m3_s
    if not (step_m3 or first_m3_s or last_m3_s or counter.former or mark.flow_m3_s != 0):
        return Counted(counter, 0.0)  # at rest, as one direction nearly always is
    slack_m3 = counter.slack_m3(seen, step_m3)
    passed_m3 = seen.passed_m3(mark.value_m3, reading_m3, slack_m3)
    more_m3 = bounds_m3(seen.shown_m3, seen.blur_m3, last_m3_s - first_m3_s, _IN_STEP_WITHIN)
    least_m3, most_m3 = counter.borne_m3[0] + more_m3[0], counter.borne_m3[1] + more_m3[1]
    borne_m3 = min(max(passed_m3, least_m3), most_m3)
    if abs(passed_m3 - borne_m3) > slack_m3:
        return None
    # What the rate does not bear out yet stays ahead of the mark, so the slack is given only once.
    volume_m3 = max(min(passed_m3, borne_m3) - mark.booked_m3, 0.0) if step_m3 else 0.0
    finding = None
    if step_m3:
        if reading_m3 < counter.last_m3:
            finding = Finding("rollover", mark, reading_m3, volume_m3)
        flow_m3_s = seen.steady_m3_s if passed_m3 == borne_m3 else mark.flow_m3_s
        booked_m3 = mark.booked_m3 + volume_m3 - borne_m3
        mark = Mark(reading_m3 - passed_m3 + borne_m3, flow_m3_s, booked_m3)
        counter = replace(counter, borne_m3=(0.0, 0.0), tick_m3=step_m3, step_m3=step_m3)
    else:
        # Noise about zero must not add up to an excuse for a later jump.
        most_m3 = min(most_m3, least_m3 + slack_m3)
        mark = mark.plus(min(seen.shown_m3, most_m3 - mark.measured_m3), seen.duration_s, True, 0.0)
        if not least_m3 and mark.measured_s * (mark.flow_m3_s or 1.0) > slack_m3:
            mark = replace(mark, flow_m3_s=0.0, measured_s=0.0)
        counter = replace(counter, borne_m3=(least_m3, most_m3))
    counter = _compared(replace(counter, mark=mark, last_m3=reading_m3), step_m3, seen, slack_m3)
    return Counted(_aged(counter, volume_m3, seen), volume_m3, 0.0, finding)


def _compared(counter: Counter, step_m3: float, seen: Evidence, slack_m3: float) -> Counter:
    trial = (counter.trial or Trial.begun(seen, from_move=False)).plus(step_m3, seen)
    if not step_m3 or trial.duration_s < _COMPARE_S:
        return replace(counter, trial=trial)
    slack_m3 = min(slack_m3, seen.shown_m3 + SKEW_S * seen.steady_m3_s)  # from move to move
    differs = trial.excess_m3(seen, _SAME_PACE_WITHIN) > slack_m3
    if differs or trial.duration_s >= _CLEAR_S:
        return replace(counter, trial=Trial.begun(seen, from_move=True), differs=differs)
    return replace(counter, trial=trial)


def _aged(counter: Counter, volume_m3: float, seen: Evidence) -> Counter:
    """Keeps the former mark up to date, for an hour or until its reboot is timed."""
    if (former := counter.former) is None:
        return counter
    misfit_s = counter.misfit_s + seen.duration_s
    kept = former.untimed or misfit_s < _MISFIT_KEPT_S
    former = former.plus(volume_m3, seen.duration_s, True, volume_m3)
    return replace(counter, former=former, misfit_s=misfit_s) if kept else _forgiven(counter)


def _forgiven(counter: Counter) -> Counter:
    return replace(counter, former=None, misfit=None)


def _carried(counter: Counter, step_m3: float | None, seen: Evidence) -> Counted:
    """Books a cycle in which the counter is not, or not yet, borne out."""
    mark, likely_m3, measured = counter.mark, seen.volume_m3, seen.measured
    without_rate = seen.shown_m3_s is None or seen.stuck or counter.state == "alone"
    if without_rate and step_m3 is not None and counter.trial:
        # Its own step is better than a substitute, as far as the flow before bears it out.
        most_m3 = 2 * (mark.flow_m3_s or 0.0) * seen.duration_s + (counter.tick_m3 or 0.0)
        likely_m3, measured = min(max(step_m3, 0.0), most_m3), False
    volume_m3 = max(mark.likely_m3 + likely_m3 - mark.booked_m3, 0.0)
    counter = replace(
        counter,
        mark=mark.plus(likely_m3, seen.duration_s, measured, volume_m3),
        former=counter.former
        and counter.former.plus(volume_m3, seen.duration_s, measured, volume_m3),
    )
    return Counted(counter, volume_m3)


def _tried(counter: Counter, reading_m3: float, step_m3: float, seen: Evidence) -> Counter:
    """Adds a reading to the trial, or begins another if it does not run on from the last."""
    if counter.trial and not is_jump(step_m3, counter.step_m3, seen, counter.slack_m3(seen)):
        trial = counter.trial.plus(step_m3, seen)
    else:
        trial = Trial.begun(seen, from_move=False)
        if counter.trial and counter.state == "awaited":
            counter = replace(counter, state="doubted")
    step_m3 = max(step_m3, 0.0) if step_m3 else counter.step_m3
    return replace(counter, trial=trial, last_m3=reading_m3, step_m3=step_m3)


def _judged(counter: Counter, step_m3: float, seen: Evidence) -> Counted:
    """Gives the verdict on a counter that is not agreed, if there is one yet."""
    mark, trial, slack_m3 = counter.mark, counter.trial, counter.slack_m3(seen, step_m3)
    if resumed := _resumed(counter, step_m3, seen):
        return resumed
    tick_m3 = counter.tick_m3 or counter.step_m3
    ticking = 0 < counter.step_m3 <= 1.01 * (counter.tick_m3 or _COARSEST_TICK_M3)
    wait_s = patience_s(tick_m3, mark.flow_m3_s, ticking and seen.idle)
    if not trial or not (verdict := trial.verdict(seen, mark.flow_m3_s, slack_m3, wait_s)):
        return Counted(counter, 0.0)
    told = None
    if verdict not in ("agreed", counter.state) and trial.has_rate:
        told = Finding(verdict, mark, counter.last_m3, mark.booked_m3)
    running = not trial.still_s
    counter = replace(counter, trial=Trial.begun(seen, from_move=running))
    if verdict == "overruled":
        return Counted(_overruled(counter, trial), 0.0, 0.0, told)
    if running:
        counter = replace(counter, tick_m3=step_m3)
    if verdict == "agreed":
        return _settled(counter, verdict, seen.last_m3_s, seen)
    if not running:  # it may have stalled, so it must run on before it is believed
        return Counted(replace(counter, state=verdict, pace_m3_s=0.0), 0.0, 0.0, told)
    counter = replace(counter, mark=mark.without_rate(), pace_m3_s=trial.counted_m3_s)
    settled = _settled(counter, verdict, trial.counted_m3_s, seen)
    return replace(settled, finding=told or settled.finding)


def _resumed(counter: Counter, step_m3: float, seen: Evidence) -> Counted | None:
    """Goes on from a reading that is where the rate puts it. None if it is not there."""
    old = counter.former if counter.state == "overruled" else counter.mark
    if (
        not old
        or not seen.measured
        or counter.state == "alone"
        or (old.overruled and old is counter.mark)
    ):
        return None
    # A counter that stands in flow shows nothing, and a reboot must be timed first.
    if seen.steady_m3_s and (step_m3 <= 0 or old.untimed):
        return None
    reading_m3, slack_m3 = counter.last_m3, counter.slack_m3(seen, step_m3)
    off_m3 = seen.passed_m3(old.value_m3, reading_m3, slack_m3) - old.likely_m3
    if abs(off_m3) > slack_m3:
        return None
    counter = replace(
        _forgiven(counter) if old is counter.former else counter,
        mark=Mark(reading_m3 - off_m3, old.flow_m3_s, old.booked_m3 - old.likely_m3),
        state="agreed",
        borne_m3=(0.0, 0.0),
        trial=None,
    )
    if step_m3 > 0 and old.measured_s <= _SLOWEST_REFRESH_S and not old.unmeasured_s:
        counter = replace(counter, tick_m3=step_m3)  # it may be one that is refreshed seldom
    finding = Finding("catch_up", old, reading_m3, old.booked_m3)
    caught_up = old.unmeasured_s >= RUN_ON_S and old.booked_m3 > 0
    return Counted(counter, 0.0, 0.0, finding if caught_up else None)


def _overruled(counter: Counter, trial: Trial) -> Counter:
    """Moves the mark by the counter's error in the trial, and keeps the former one as it was."""
    value_m3 = counter.mark.value_m3 + trial.counted_m3 - trial.shown_m3
    flow_m3_s = trial.shown_m3 / trial.duration_s if trial.has_rate else counter.mark.flow_m3_s
    mark = replace(counter.mark, value_m3=value_m3, flow_m3_s=flow_m3_s, overruled=True)
    if not counter.mark.overruled:
        counter = _set_aside(counter)
    return replace(counter, mark=mark, state="overruled")


def _set_aside(counter: Counter) -> Counter:
    """Makes the mark the former one, unless more gas depends on the one that is."""
    former = counter.former
    if not (former and (former.untimed or former.unmeasured_s > counter.mark.unmeasured_s)):
        former = counter.mark
    return replace(counter, former=former, misfit_s=0.0)


def _settled(counter: Counter, state: State, flow_m3_s: float, seen: Evidence) -> Counted:
    """Believes a counter again, and books what it shows of the time since it last was."""
    back = Return(counter.last_m3, flow_m3_s, counter.slack_m3(seen), seen)
    marks = (mark for mark in (counter.mark, counter.former) if mark)
    fitting = {mark: off_m3 for mark in marks if (off_m3 := back.misfit_m3(mark)) is not None}
    mark = min(fitting, key=fitting.__getitem__, default=counter.mark)
    counter, due_m3, change = _fitted(counter, mark, back) if fitting else _unfitted(counter, back)
    correction_m3, former = due_m3 - mark.booked_m3, counter.former
    counter = replace(
        counter,
        mark=Mark(back.reading_m3, flow_m3_s),
        former=former and replace(former, booked_m3=former.booked_m3 + correction_m3),
        state=state,
        borne_m3=(0.0, 0.0),
    )
    return Counted(
        counter, 0.0, correction_m3, change and Finding(change, mark, back.reading_m3, due_m3)
    )


def _fitted(counter: Counter, mark: Mark, back: Return) -> tuple[Counter, float, Change | None]:
    # An estimate may prove too high, but measured gas is not taken back.
    due_m3 = max(back.passed_m3(mark), mark.measured_m3 - back.slack_m3)
    was_unseen = mark.unmeasured_s >= RUN_ON_S or mark.untimed
    is_news = counter.state != "alone" or abs(due_m3 - mark.booked_m3) > back.slack_m3
    if mark is counter.former:
        counter = _forgiven(counter)
    return counter, due_m3, "catch_up" if due_m3 > 0 and was_unseen and is_news else None


def _unfitted(counter: Counter, back: Return) -> tuple[Counter, float, Change | None]:
    mark = counter.mark
    misfit, due_m3 = back.salvage(mark)
    if not (mark.overruled and counter.former):
        counter = _set_aside(counter)
    if mark.untimed and misfit == "stalled":  # nothing is known to be amiss until it is timed
        return counter, due_m3, None
    if not (mark.untimed or mark.unmeasured_s >= _UNSEEN_S):
        return replace(counter, misfit=counter.misfit or misfit, misfit_s=0.0), due_m3, misfit
    change: Change = "reset" if misfit == "reset" else "unexplained"
    return replace(counter, misfit="unexplained", misfit_s=0.0), due_m3, change

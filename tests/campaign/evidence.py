"""What any meter could have known from what it was shown, set beside the truth.

No daemon can see through a false reading that nothing contradicts. These are the limits of that.
"""

from collections import Counter
from math import isclose, remainder
from typing import NamedTuple

from tests.campaign.sites import DIRECTIONS

_FALSE = 0.005  # of the peak flow
_SKEW_S, _DAMPING_S, _UNSEEN_S, _IN_STEP = 3, 30, 10, 0.2  # as the manual gives them
_CONFIRM_S, _LONGEST_BACK_OFF_S = 5, 10
_STUCK_POLLS = 5  # after these, a rate that is right is right only by chance
_PROBATION_S = 900
_RUN_ON = 3  # cycles in which a counter is watched after an outage
_GROSS = 2  # a ratio of counter to rate


class Poll(NamedTuple):
    elapsed_s: float
    silent: set
    flow_m3_s: float  # the true one
    rate_m3_s: float  # the one shown
    true_m3: dict
    shown_m3: dict
    clock: tuple
    stuck: bool  # the rate, though perhaps at the true value


def along(way, flow_m3_s):
    return max(flow_m3_s if way == "forward" else -flow_m3_s, 0)


class Evidence:
    def __init__(self, site, first):
        self._site, self._first, self._last, self._read = site, first, first, first
        self._restarted = self._rewound = self._rebooted = False
        self.rate_lied = self.counter_lied = False
        self.deceived = False  # a false rate was borne out, and no counter could refute it
        self.believable_m3_s = site.flows_m3_s
        self.doubt_s, self.doubt_m3 = 0, Counter()  # time without sound readings, and its gas
        self._false_m3 = Counter()  # all that the counters erred by
        self._borne_out_m3 = Counter()  # of that, by a rate that was false at the same time
        self._errors, self._gaps = [], []  # the forward counter's, and when it was not read
        self._counter_runs, self._counting = 1, True
        self._stuck_polls = self._backed_off_s = 0
        self._paces_m3_s = Counter()  # of the counters, when they last lied with the rate
        self.clock_faulted = self._misled = False  # the latter by a clock that claimed to be right
        self._unsynchronised = False
        self.clock_wrong_s = 0
        self.unknowable_gap = False
        self.misdated_s = 0  # what a clock that claims to be right may add to gaps or hide
        self._reboots_s = 0  # since the clock was last synchronised
        self.silent_s = Counter()  # by input, since the daemon started
        self.disagreed_s = self.disagreed_m3 = 0
        self._counted_m3 = 0  # in the last cycle

    def add(self, poll):
        """Takes in the surroundings of a cycle."""
        last, self._last = self._last, poll
        passed_s = poll.elapsed_s - last.elapsed_s
        unbroken = passed_s <= self._site.cycle_s and not self._restarted
        self._restarted = False
        self._add_clock(poll.clock, passed_s)
        self.silent_s = Counter(
            {name: (self.silent_s[name] + passed_s) * unbroken for name in poll.silent}
        )
        measured = unbroken and "flow" not in poll.silent | last.silent
        sound = measured and not self._rate_is_false(last) and not self._rate_is_false(poll)
        if "flow" not in poll.silent:
            counts_are_sound = self._add_counts(poll, measured)
            sound &= counts_are_sound
            self._add_rate(poll, counts_are_sound)
            self._read = poll
        if not sound:
            self.doubt_s += passed_s
            self.doubt_m3.update(_steps(last.true_m3, poll.true_m3))
        self._compare(last, poll, measured)

    def asked(self, answered):
        """A flowmeter that was silent is not asked again at once, though it would answer."""
        if answered or "flow" in self._last.silent:
            self._backed_off_s = 0
        elif self._backed_off_s < _LONGEST_BACK_OFF_S:
            self._backed_off_s += self._site.cycle_s
            self.doubt_s += self._site.cycle_s
            for way in DIRECTIONS:
                self.doubt_m3[way] += along(way, self._last.flow_m3_s) * self._site.cycle_s

    def halted(self, disk_was_full):
        self._restarted = True
        self._doubt(self._site.commit_s)
        if disk_was_full:
            self.rewind()

    def rebooted(self, away_s):
        self._rebooted = True
        self._span_reboot(away_s + self._site.commit_s + self._site.cycle_s)

    @property
    def wrong_time_prevailed(self):
        """A time must be believed that has lasted, or that is synchronised when no other was."""
        outranked = self._misled and self._unsynchronised
        outranked |= (
            self.clock_faulted and self._site.lead == 1
        )  # a new site has no time of its own
        return self.clock_wrong_s >= _PROBATION_S or self.misdated_s or outranked

    @property
    def fitting_m3(self):
        """False steps of the counter that pass for the gas of a gap, or one that is slight."""
        site, fitting_m3 = self._site, 0
        for start_s, end_s in self._gaps:
            # A crash forgets what came since the last commit, and a counter has first to run on.
            start_s, end_s = start_s - site.commit_s, end_s + _RUN_ON * site.cycle_s
            near = [error_m3 for at_s, error_m3 in self._errors if start_s <= at_s <= end_s]
            fitting_m3 += sum(m3 for m3 in near if m3 <= (end_s - start_s) * site.peak_m3_s)
        slight_m3 = (_SKEW_S + _IN_STEP * site.cycle_s) * site.peak_m3_s + site.tick_m3
        return fitting_m3 + sum(
            error_m3 for _, error_m3 in self._errors[:1] if error_m3 <= slight_m3
        )

    @property
    def skew_m3(self):
        """A counter's errors that are too small to be told from timing."""
        skew_s = _SKEW_S + _IN_STEP * self._site.cycle_s
        return min(self._false_m3.total(), self._counter_runs * skew_s * self._site.peak_m3_s)

    @property
    def ticks_m3(self):
        """A tick at each end of each of the counter's unbroken runs."""
        return 2 * self._counter_runs * self._site.tick_m3

    def most_m3_s(self, way):
        return max(along(way, flow) for flow in self.believable_m3_s)

    def least_m3_s(self, way):
        return min(along(way, flow) for flow in self.believable_m3_s)

    def excess_m3(self, way):
        """The most that an honest estimate, or a false step that fits, can have added."""
        most_m3 = self.most_m3_s(way) * (self.doubt_s + self.misdated_s)
        return most_m3 - self.doubt_m3[way] + self._passing_m3(way) + self._borne_out_m3[way]

    def shortfall_m3(self, way):
        """The most that they can have missed."""
        if self._site.has_counter and not self.counter_lied and not self.deceived:
            return (
                self._site.peak_m3_s * _UNSEEN_S * len(self._gaps) * (self._site.flow != "steady")
            )
        # A fault may cut short the time that a change of flow must last.
        unconfirmed_s = _CONFIRM_S * bool(self.doubt_s and self._site.flow != "steady")
        hidden_m3 = self.most_m3_s(way) * (self.misdated_s + unconfirmed_s)
        least_m3 = self.least_m3_s(way) * self.doubt_s - hidden_m3
        return self.doubt_m3[way] - least_m3 + self._passing_m3(way)

    def _passing_m3(self, way):
        """The part of a counter's errors that could be gas of the time in doubt."""
        doubt_s = self.doubt_s + _RUN_ON * self._site.cycle_s * self._counter_runs
        if self.misdated_s:
            return self._false_m3[way]  # by a false clock, any amount may have passed
        steady_and_seen = self._site.flow == "steady" and not (self._gaps or self.rate_lied)
        return 0 if steady_and_seen else min(self._false_m3[way], self.most_m3_s(way) * doubt_s)

    def _doubt(self, seconds):
        """Puts time in doubt afterwards, taking its gas at the mean rate so far."""
        seconds = min(seconds, self._last.elapsed_s)
        self.doubt_s += seconds
        for way, true_m3 in self._last.true_m3.items():
            self.doubt_m3[way] += true_m3 * seconds / (self._last.elapsed_s or 1)

    def rewind(self):
        """The daemon may have to bridge any of the past again, with any clock that it had."""
        self._rewound = True
        self._doubt(self._last.elapsed_s)
        if self._rebooted:
            self._span_reboot(self._last.elapsed_s)

    def _span_reboot(self, gap_s):
        """Only the wall clock measures a gap with a reboot in it."""
        self._reboots_s += gap_s
        self.unknowable_gap |= self.clock_faulted
        if self._misled:
            self._misdate()

    def _add_clock(self, clock, passed_s):
        self.clock_faulted |= bool(clock.error_s) or not clock.synchronised
        self._unsynchronised |= not clock.synchronised
        self.clock_wrong_s += passed_s if clock.error_s else 0
        if clock.synchronised:
            self._misled |= bool(clock.error_s)
            if clock.error_s and self._reboots_s:
                self._misdate()
            self._reboots_s = 0

    def _misdate(self):
        self.unknowable_gap = True
        self.misdated_s += self._reboots_s + self._site.limit_s

    def _rate_is_false(self, poll):
        return abs(poll.rate_m3_s - poll.flow_m3_s) > _FALSE * self._site.peak_m3_s

    def _add_rate(self, poll, counts_are_sound):
        site, read = self._site, self._read
        self._stuck_polls = self._stuck_polls + 1 if poll.stuck else 0
        if self._stuck_polls > _STUCK_POLLS and self.counter_lied:
            self.rate_lied = True
            self._deceive(0)
        if not self._rate_is_false(poll):
            return
        self.rate_lied = True
        # A counter that stands may have stalled.
        stands = poll.flow_m3_s * poll.rate_m3_s <= 0 and poll.rate_m3_s
        irrefutable = site.meter in ("rate", "coarse") or self.counter_lied or stands
        if irrefutable and self._rate_is_false(read):
            self._deceive(poll.rate_m3_s, read.rate_m3_s, *[0] * bool(stands))
        if self.counter_lied:  # of two false witnesses, either may be believed
            self._deceive(0)
        if site.flow != "steady":  # it may be a real change, until the counter has run on
            for way in DIRECTIONS:
                self._borne_out_m3[way] += (
                    along(way, poll.rate_m3_s) * site.cycle_s * (self._stuck_polls <= _RUN_ON)
                )
        if not counts_are_sound:
            self._deceive(poll.rate_m3_s)
            for way, step_m3 in _steps(read.shown_m3, poll.shown_m3).items():
                self._borne_out_m3[way] += along(way, poll.rate_m3_s) * _DAMPING_S
                pace_m3_s, before_m3_s = step_m3 / site.cycle_s, self._paces_m3_s[way]
                if pace_m3_s > 0 and isclose(pace_m3_s, before_m3_s, rel_tol=0.7):
                    self._deceive(pace_m3_s if way == "forward" else -pace_m3_s)
                self._paces_m3_s[way] = pace_m3_s

    def _deceive(self, *flows_m3_s):
        self.deceived = True
        self.believable_m3_s += flows_m3_s

    def _add_counts(self, poll, measured):
        """Says whether the counters moved as they should since they were last read."""
        site, sound = self._site, True
        if not site.has_counter:
            return True
        for way, (true_m3, shown_m3) in _moves(self._read, poll).items():
            if (error_m3 := abs(shown_m3 - true_m3)) > 1e-6:
                self.counter_lied, sound = True, False
                if site.modulus_m3:  # a reset near its end passes for a rollover
                    error_m3 = abs(remainder(error_m3, site.modulus_m3))
                self._false_m3[way] += error_m3
                if way == "forward":
                    self._errors.append((poll.elapsed_s, error_m3))
                if site.lead == 1:  # with no sound cycle to go by, the lower witness is believed
                    self._deceive(0)
        self._counter_runs += self._counting and not sound
        self._counting = sound
        if not measured:
            self._gaps.append((self._read.elapsed_s, poll.elapsed_s))
        if self._rewound:
            self._rewound = False
            self._gaps.append((0, poll.elapsed_s))
        return sound

    def _compare(self, last, poll, measured):
        by_rate_m3 = (last.rate_m3_s + poll.rate_m3_s) / 2 * self._site.cycle_s
        steps = _steps(last.shown_m3, poll.shown_m3)
        counted_m3 = steps["forward"] - steps["reverse"]
        apart_m3 = abs(counted_m3 - by_rate_m3)
        gross = apart_m3 > max(abs(counted_m3), abs(by_rate_m3)) / _GROSS + 1e-6
        # A jump may be the counter's return to the truth.
        runs_on = isclose(counted_m3, self._counted_m3, rel_tol=0.7, abs_tol=self._site.tick_m3)
        self._counted_m3 = counted_m3
        turned = last.rate_m3_s * poll.rate_m3_s < 0  # each direction's counter is tried anew
        if self._site.has_counter and measured and gross and runs_on and not turned:
            self.disagreed_s += self._site.cycle_s
            self.disagreed_m3 += apart_m3
        else:
            self.disagreed_s = self.disagreed_m3 = 0


def _steps(before, after):
    return {way: after[way] - before[way] for way in DIRECTIONS}


def _moves(before, after):
    """Each counter's true step, and the one that it showed."""
    true, shown = _steps(before.true_m3, after.true_m3), _steps(before.shown_m3, after.shown_m3)
    return {way: (true[way], shown[way]) for way in DIRECTIONS}

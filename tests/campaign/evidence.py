"""What any meter could have known from what it was shown, set beside the truth.

No daemon can see through a false reading that nothing contradicts. These are the limits of that.
"""

from collections import Counter
from typing import NamedTuple

from tests.campaign.sites import DIRECTIONS

_FALSE = 0.005  # of the peak flow
_FITS = 2  # flow may well have been twice or half as much while nobody looked
_GROSS = 2  # a ratio of counter to rate


class Poll(NamedTuple):
    elapsed_s: float
    silent: set
    flow_m3_s: float  # the true one
    rate_m3_s: float  # the one shown
    true_m3: dict
    shown_m3: dict
    clock: tuple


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
        self.fitting_m3 = Counter()  # false steps of a counter that pass for gas
        self._counter_runs, self._counting = 1, True
        self.clock_faulted = self._misled = False  # the latter by a clock that claimed to be right
        self.clock_wrong_s = 0
        self.unknowable_gap = False
        self.misdated_s = 0  # what a clock that claims to be right may add to gaps or hide
        self._reboots_s = 0  # since the clock was last synchronised
        self.silent_s = Counter()  # by input, since the daemon started
        self.disagreed_s = self.disagreed_m3 = 0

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
            sound &= self._add_counts(poll, measured)
            self._add_rate(poll)
            self._read = poll
        if not sound:
            self.doubt_s += passed_s
            self.doubt_m3.update(_steps(last.true_m3, poll.true_m3))
        self._compare(last, poll, measured)

    def halted(self, disk_was_full):
        self._restarted = True
        self._doubt(self._site.commit_s)
        if disk_was_full:
            self.rewind()

    def rebooted(self, away_s):
        self._rebooted = True
        self._span_reboot(away_s + self._site.commit_s + self._site.cycle_s)

    @property
    def ticks_m3(self):
        """A tick at each end of each of the counter's unbroken runs."""
        return 2 * self._counter_runs * self._site.tick_m3

    def most_m3_s(self, way):
        return max(along(way, flow) for flow in self.believable_m3_s)

    def least_m3_s(self, way):
        return min(along(way, flow) for flow in self.believable_m3_s)

    def excess_m3(self, way):
        """The most that an honest estimate can have added."""
        most_m3 = self.most_m3_s(way) * (self.doubt_s + self.misdated_s)
        return most_m3 - self.doubt_m3[way] + self.fitting_m3[way]

    def shortfall_m3(self, way):
        """The most that an honest estimate can have missed."""
        if self._site.has_counter and not self.counter_lied:
            return 0
        least_m3 = self.least_m3_s(way) * self.doubt_s - self.most_m3_s(way) * self.misdated_s
        return self.doubt_m3[way] - least_m3 + self.fitting_m3[way]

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

    def _add_rate(self, poll):
        if not self._rate_is_false(poll):
            return
        self.rate_lied = True
        irrefutable = self._site.meter in ("rate", "coarse") or self.counter_lied
        if irrefutable and self._rate_is_false(self._read):
            self.deceived = True
            self.believable_m3_s += [poll.rate_m3_s, self._read.rate_m3_s]
        if self.counter_lied:  # of two false witnesses, the lower may be believed
            self.deceived = True
            self.believable_m3_s.append(0)

    def _add_counts(self, poll, measured):
        """Says whether the counters moved as they should since they were last read."""
        if not self._site.has_counter:
            return True
        sound = True
        for way, (true_m3, shown_m3) in _moves(self._read, poll).items():
            if (error_m3 := abs(shown_m3 - true_m3)) > 1e-6:
                self.counter_lied, sound = True, False
                if not measured and true_m3 / _FITS <= shown_m3 <= true_m3 * _FITS:
                    self.fitting_m3[way] += error_m3
        self._counter_runs += self._counting and not sound
        self._counting = sound
        if self._rewound:
            self._rewound = False
            for way, (true_m3, shown_m3) in _moves(self._first, poll).items():
                self.fitting_m3[way] += min(abs(shown_m3 - true_m3), true_m3)
        return sound

    def _compare(self, last, poll, measured):
        by_rate_m3 = (last.rate_m3_s + poll.rate_m3_s) / 2 * self._site.cycle_s
        steps = _steps(last.shown_m3, poll.shown_m3)
        counted_m3 = steps["forward"] - steps["reverse"]
        apart_m3 = abs(counted_m3 - by_rate_m3)
        gross = apart_m3 > max(abs(counted_m3), abs(by_rate_m3)) / _GROSS + 1e-6
        if self._site.has_counter and measured and gross:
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

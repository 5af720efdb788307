"""Works out a cycle's flow and line volume, from all that the flowmeter and the clock say."""

from msgspec.structs import replace

from meterd.metering.events import Event
from meterd.metering.flow import in_use
from meterd.metering.flow.counter import machine
from meterd.metering.flow.counter.evidence import Evidence
from meterd.metering.flow.counter.mark import Mark
from meterd.metering.flow.counter.state import Counted, Counter, Finding
from meterd.metering.flow.gap import Allowance, Gap
from meterd.metering.flow.passage import Passage, Volumes, by_direction
from meterd.metering.flow.rate import UNCONFIRMED, follow
from meterd.metering.flow.state import Flow, Flowmeter
from meterd.metering.inputs.readings import FreshPolls
from meterd.metering.inputs.validation import MAINTENANCE, Inputs, cut_off
from meterd.metering.plan import CounterInput, MeterRun
from meterd.metering.state import RunState
from meterd.metering.timeline import Tick

COUNTER_DISAGREES = "disagrees with the flow rate"
DEBT = "showed less than was estimated, which is being worked off"

_BEARS_OUT = 0.75
_ESTIMATED, _RECOVERED = frozenset({"volume_estimated"}), frozenset({"volume_recovered"})
_NO_FLAGS: frozenset[str] = frozenset()


def measure(
    run: MeterRun, old: RunState, inputs: Inputs, polls: FreshPolls, tick: Tick
) -> tuple[Inputs, Flow]:
    """Gives the inputs with the flow that is believed, and the volume since the last cycle."""
    cycle = _Cycle(run, old, inputs, tick)
    if tick.gap or old.flowmeter.untimed:
        cycle.open_gap()
    in_maintenance = inputs.problems.get("flow") == MAINTENANCE
    for direction, input in enumerate(run.counters):
        if input and not in_maintenance:
            cycle.count(direction, input, polls)
        else:
            cycle.counters[direction] = None
    return cycle.result()


class _Cycle:
    """The working of one cycle. It starts from the flow rate, and its lists are by direction."""

    def __init__(self, run: MeterRun, old: RunState, inputs: Inputs, tick: Tick) -> None:
        self._run, self._old, self._inputs, self._tick = run, old, inputs, tick
        meter = old.flowmeter
        self.counters, self._debts_m3 = list(meter.counters), list(meter.debts_m3)
        self._gap, self._untimed, self._learned_m3 = meter.gap, meter.untimed, (0.0, 0.0)
        self._awaited = self._corroborates = False
        self._problem: str | None = None
        self._events: tuple[Event, ...] = ()
        self._duration_s = 0.0 if tick.gap or old.sampled_s is None else tick.interval_s

        has_counter = meter.counters != (None, None)
        contested = has_counter and any(c and c.contests_rate for c in meter.counters)
        rate, added_m3 = follow(meter.rate, in_use.shown_m3_s(inputs), self._duration_s, contested)
        stood_alone = meter.rate.changed_readings == 1 and rate.is_calm and not has_counter
        self._rate, self._flags = rate, _ESTIMATED if stood_alone else _NO_FLAGS
        self._mean_m3_s = self._covered_s = 0.0
        counted_m3_s = in_use.counted_m3_s(rate, meter.counters) if has_counter else None
        if (last_m3_s := in_use.believed_m3_s(inputs, rate, counted_m3_s)) is not None:
            first_m3_s, last_m3_s = old.sample.flow_m3_s, cut_off(run, last_m3_s)
            self._mean_m3_s = last_m3_s if first_m3_s is None else (first_m3_s + last_m3_s) / 2
            self._covered_s = self._duration_s
        self._volumes_m3 = list(by_direction(self._mean_m3_s * self._duration_s + added_m3))

    def open_gap(self) -> None:
        """Estimates the cycles that were missed, and a reboot whose length has been learned."""
        tick = self._tick
        if tick.gap and self._old.sampled_s is not None:
            allowance, untimed = in_use.allowance(self._run, self._old), "gap_unknown" in tick.flags
            self._untimed = self._untimed or (allowance if untimed else None)
            for direction, estimate_m3 in enumerate(self._lengthen_gap(tick.interval_s, allowance)):
                self._correct(direction, estimate_m3)
                if counter := self.counters[direction]:
                    counter = machine.missed(counter, tick.interval_s, estimate_m3, untimed)
                    self.counters[direction] = counter
        if self._untimed and (tick.learned_s or tick.timed):
            # A clock that has only stood for a while is no ground for an estimate.
            allowance = replace(self._untimed, left_s=0.0) if tick.untimed else self._untimed
            self._lengthen_gap(tick.learned_s, allowance)
            self._learned_m3 = allowance.volumes_m3(max(tick.reboot_s, 0.0))
            for direction, counter in enumerate(self.counters):
                if not counter or counter.awaits_clock:
                    self._correct(direction, self._learned_m3[direction])
        if not tick.untimed:
            self._untimed = None

    def count(self, direction: int, input: CounterInput, polls: FreshPolls) -> None:
        """Lets the counter of one direction give the volume in place of the rate."""
        read, tick = polls.read(input.device, input.quantity), self._tick
        reading_m3 = None if isinstance(read, str) else read
        if (old := self.counters[direction]) is None:
            self.counters[direction] = (
                None if reading_m3 is None else Counter(Mark(reading_m3), reading_m3)
            )
            self._note_misfit(direction)
            if self._volumes_m3[direction]:
                self._flags |= _ESTIMATED
            return
        if reading_m3 == old.last_m3 and old.is_at_rest and self._is_quiet(direction):
            self._volumes_m3[direction] = 0.0
            return  # as one direction nearly always does
        if old.tick_m3 is None and (other := self.counters[1 - direction]):
            old = replace(old, tick_m3=other.tick_m3)  # a meter's two counters are alike
        seen = self._evidence(direction, input, polls.age_s(input.device, tick.instant.boot_s))
        if tick.timed and old.awaits_clock:
            estimate_m3 = self._learned_m3[direction]
            retried = machine.timed(old, max(tick.reboot_s, 0.0), estimate_m3, seen)
            old = self._noted(direction, input, retried)
        counted = machine.count(old, reading_m3, seen)
        counter = self.counters[direction] = self._noted(direction, input, counted)
        self._volumes_m3[direction] = counted.volume_m3
        if counted.volume_m3:
            self._covered_s = self._duration_s
        if counter.state == "agreed":
            if seen.cut_off_m3_s:
                self._volumes_m3[direction] = 0.0
            elif self._rate.is_spike and _bears_out(old, counted, seen):
                self._rate = self._rate.confirmed()
        elif reading_m3 is None and not (seen.steady_m3_s or counter.mark.flow_m3_s):
            return  # no gas goes this way
        else:
            self._flags |= _ESTIMATED
            self._awaited |= not counter.is_believed
        self._problem = self._problem or _problem(counter, read, self._debts_m3[direction], seen)

    def result(self) -> tuple[Inputs, Flow]:
        rate, volumes_m3, debts_m3 = self._rate, self._volumes_m3, self._debts_m3
        forward, reverse = self.counters
        counted_m3_s = in_use.counted_m3_s(rate, self.counters) if forward or reverse else None
        inputs = in_use.with_flow(self._inputs, rate, counted_m3_s)
        if counted_m3_s is not None:
            rate = replace(rate, steady_m3_s=counted_m3_s, changed_s=0.0, withheld_m3=0.0)
        closed = self._close_gap(self._gap) if self._gap else None
        if self._gap:  # this cycle's gas is booked before the gap's, and so too early
            self._flags |= {"gap"}
        for direction, debt_m3 in enumerate(debts_m3):
            if debt_m3:  # a negative one is a catch-up
                debts_m3[direction] = max(debt_m3 - volumes_m3[direction], 0.0)
                volumes_m3[direction] = max(volumes_m3[direction] - debt_m3, 0.0)
        meter = Flowmeter(rate, (forward, reverse), _pair(debts_m3), self._gap, self._untimed)
        sizes = self._mean_m3_s, self._duration_s, self._covered_s
        passage = Passage(_pair(volumes_m3), *sizes, self._flags)
        # A flowmeter that is lost altogether is one problem, not two.
        problem = None if rate.shown_m3_s is None else self._problem
        return inputs, Flow(meter, passage, closed, problem, self._events, self._corroborates)

    def _is_quiet(self, direction: int) -> bool:
        """Says whether the rate has shown no flow in a direction throughout the cycle."""
        first_m3_s, last_m3_s = self._old.flowmeter.rate.shown_m3_s, self._rate.shown_m3_s
        if first_m3_s is None or last_m3_s is None:
            return False
        return not (by_direction(first_m3_s)[direction] or by_direction(last_m3_s)[direction])

    def _evidence(self, direction: int, input: CounterInput, age_s: float) -> Evidence:
        run, rate, before = self._run, self._rate, self._old.flowmeter.rate
        shown_m3_s, idle = None, False
        if rate.shown_m3_s is not None:
            first_m3_s = last_m3_s = cut_off(run, rate.shown_m3_s)
            if before.shown_m3_s is not None and self._duration_s:
                was_spike = before.is_spike and rate.is_calm  # which then bears nothing out
                first_m3_s = last_m3_s if was_spike else cut_off(run, before.shown_m3_s)
            shown_m3_s = by_direction(first_m3_s)[direction], by_direction(last_m3_s)[direction]
            idle = not (first_m3_s or last_m3_s)
        return Evidence(
            duration_s=self._duration_s,
            shown_m3_s=shown_m3_s,
            volume_m3=self._volumes_m3[direction],
            withheld_m3=by_direction(rate.withheld_m3)[direction],
            steady_m3_s=by_direction(cut_off(run, rate.steady_m3_s or 0.0))[direction],
            calm=rate.is_calm,
            measured=rate.is_calm and before.is_calm,
            resting=rate.is_resting,
            stuck=rate.is_stuck,
            idle=idle,
            cut_off_m3_s=run.settings.low_flow_m3_h / 3600 if idle else 0.0,
            max_flow_m3_s=run.settings.max_flow_m3_h / 3600,
            modulus_m3=input.modulus_m3,
            resolution_m3=input.resolution_m3,
            age_s=age_s,
            supposed_s=max(self._tick.reboot_s + self._tick.unproven_ms / 1e3, 0.0),
        )

    def _noted(self, direction: int, input: CounterInput, counted: Counted) -> Counter:
        """Books a counter's correction, and tells of what it found."""
        if counted.correction_m3:
            self._correct(direction, counted.correction_m3)
            self._flags |= _RECOVERED
        if finding := counted.finding:
            self._events += (_event(self._run, input, finding),)
            if finding.change == "catch_up":
                self._flags |= _RECOVERED
                # A counter with no flow on either side of a reboot says nothing of its length.
                flowed = finding.since.flow_m3_s or counted.counter.mark.flow_m3_s
                self._corroborates |= finding.since.untimed and bool(flowed)
            elif finding.is_misfit:
                self._note_misfit(direction)
        return counted.counter

    def _correct(self, direction: int, volume_m3: float) -> None:
        if self._gap:
            self._gap, volume_m3 = self._gap.plus(direction, volume_m3)
        self._debts_m3[direction] -= volume_m3

    def _lengthen_gap(self, duration_s: float, allowance: Allowance) -> Volumes:
        gap = self._gap or Gap(allowance.flow_m3_s, self._old.sample.conversion)
        self._gap = gap.longer(duration_s, allowance)
        return allowance.volumes_m3(duration_s)

    def _note_misfit(self, direction: int) -> None:
        if self._gap and direction == self._gap.direction:
            self._gap = replace(self._gap, misfit=True)

    def _close_gap(self, gap: Gap) -> tuple[Gap, Passage] | None:
        rate, counter = self._rate, self.counters[gap.direction]
        self._gap = gap = replace(gap, waited_s=gap.waited_s + self._duration_s)
        if (self._awaited or (rate.changed_readings and not counter)) and not gap.is_overdue:
            return None
        self._gap = None
        if any(self.counters):
            return gap, gap.by_counter(counter is not None and counter.is_believed)
        return gap, gap.by_rate(cut_off(self._run, rate.steady_m3_s or 0) if rate.is_calm else None)


def _bears_out(old: Counter, counted: Counted, seen: Evidence) -> bool:
    """Says whether an agreed counter confirms a sudden rise: by its trial, or by its step."""
    least_m3 = counted.volume_m3 - (old.tick_m3 or seen.resolution_m3)
    is_shown = old.state != "agreed" or least_m3 >= _BEARS_OUT * seen.shown_m3
    return is_shown and seen.last_m3_s * seen.duration_s > 0


def _problem(counter: Counter, read: float | str, debt_m3: float, seen: Evidence) -> str | None:
    """Says what keeps a counter from being good. Waiting for it to run on does not, at first."""
    if not (counter.state == "agreed" or counter.is_undecided):
        return COUNTER_DISAGREES
    if isinstance(read, str):
        return read
    if counter.state == "doubted" or (counter.state == "awaited" and not seen.calm):
        return UNCONFIRMED
    if not seen.steady_m3_s:
        return None
    if counter.differs:
        return COUNTER_DISAGREES
    return DEBT if debt_m3 and debt_m3 > counter.slack_m3(seen) else None


def _pair(values: list[float]) -> Volumes:
    return values[0], values[1]


def _event(run: MeterRun, input: CounterInput, finding: Finding) -> Event:
    since = finding.since
    detail = {
        "counter": input.quantity,
        "old_m3": since.value_m3,
        "new_m3": finding.reading_m3,
        "booked_m3": finding.booked_m3,
        "unmeasured_s": None if since.untimed else since.unmeasured_s,
    }
    return Event(f"counter_{finding.change}", detail, run.name)

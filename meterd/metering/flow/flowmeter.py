"""Works out a cycle's flow and line volume, from all that the flowmeter and the clock say."""

from msgspec.structs import replace

from meterd.metering.events import Event
from meterd.metering.flow import counter as counting
from meterd.metering.flow.counter import Counted, Counter, Finding
from meterd.metering.flow.evidence import Evidence
from meterd.metering.flow.gap import Allowance, Gap
from meterd.metering.flow.mark import Mark
from meterd.metering.flow.rate import UNCONFIRMED, follow
from meterd.metering.flow.state import Flow, Flowmeter, Passage
from meterd.metering.inputs.readings import FreshPolls
from meterd.metering.inputs.validation import FROZEN, MAINTENANCE, Inputs, is_flowing
from meterd.metering.plan import CounterInput, MeterRun
from meterd.metering.state import RunState
from meterd.metering.timeline import Tick

COUNTER_DISAGREES = "disagrees with the flow rate"
DEBT = "showed less than was estimated, which is being worked off"

_FLOW = "flow_m3_s"
_SIGNS = (1, -1)
_NO_FLAGS: frozenset[str] = frozenset()


def measure(
    run: MeterRun, old: RunState, inputs: Inputs, polls: FreshPolls, tick: Tick
) -> tuple[Inputs, Flow]:
    """Gives the inputs with the flow that is believed, and the volume since the last cycle."""
    cycle = _Cycle(run, old, inputs, tick)
    cycle.open_gap()
    if inputs.problems.get("flow") == MAINTENANCE:
        cycle.counters = [None, None]
    else:
        for reverse, input in enumerate(run.counters):
            cycle.count(reverse, input, polls)
    return cycle.inputs(), cycle.flow()


class _Cycle:
    """The working of one cycle. Lists are by direction: forward, then reverse."""

    def __init__(self, run: MeterRun, old: RunState, inputs: Inputs, tick: Tick) -> None:
        self._run, self._old, self._inputs, self._tick = run, old, inputs, tick
        meter = old.flowmeter
        self._is_gap = tick.gap and old.sampled_s is not None
        self._duration_s = 0.0 if tick.gap or old.sampled_s is None else tick.interval_s
        self.counters, self._debts_m3 = list(meter.counters), list(meter.debts_m3)
        self._gap, self._untimed = meter.gap, meter.untimed
        self._learned_m3 = 0.0
        self._awaited = False  # a counter has yet to give its account
        self._problem: str | None = None
        self._flags, self._events = _NO_FLAGS, list[Event]()

        is_read = inputs.problems.get("flow", FROZEN) == FROZEN
        shown_m3_s = inputs.values.get(_FLOW) if is_read else None
        contested = any(counter and counter.is_undecided for counter in self.counters)
        self._rate, withheld_m3 = follow(meter.rate, shown_m3_s, self._duration_s, contested)
        self._mean_m3_s, self._covered_s = 0.0, 0.0
        if (last_m3_s := self._flow_m3_s()) is not None:
            first_m3_s, last_m3_s = old.sample.flow_m3_s, self._cut_off(last_m3_s)
            self._mean_m3_s = last_m3_s if first_m3_s is None else (first_m3_s + last_m3_s) / 2
            self._covered_s = self._duration_s
        by_rate_m3 = self._mean_m3_s * self._duration_s + withheld_m3
        self._volumes_m3 = [max(by_rate_m3, 0.0), max(-by_rate_m3, 0.0)]

    def open_gap(self) -> None:
        """Estimates the cycles that were missed, and a reboot whose length has been learned."""
        tick = self._tick
        if self._is_gap:
            left, estimate_m3 = self._lengthen_gap(self._allowance(), tick.interval_s)
            untimed = "gap_unknown" in tick.flags
            self._untimed = self._untimed or (left if untimed else None)
            for reverse, counter in enumerate(self.counters):
                own_m3 = max(_SIGNS[reverse] * estimate_m3, 0.0)
                self._correct(reverse, own_m3)
                if counter:
                    self.counters[reverse] = counting.missed(
                        counter, tick.interval_s, own_m3, untimed
                    )
        if self._untimed and tick.learned_s is not None:
            self._untimed, self._learned_m3 = self._lengthen_gap(self._untimed, tick.learned_s)
            reverse = int(self._learned_m3 < 0)
            if not (counter := self.counters[reverse]) or counter.awaits_clock:
                self._correct(reverse, abs(self._learned_m3))
        if not tick.untimed:
            self._untimed = None

    def count(self, reverse: int, input: CounterInput | None, polls: FreshPolls) -> None:
        """Lets the counter of one direction give the volume in place of the rate."""
        if input is None:
            self.counters[reverse] = None
            return
        read = polls.read(input.device, input.quantity)
        reading_m3 = None if isinstance(read, str) else read
        if (counter := self.counters[reverse]) is None:
            if reading_m3 is not None:
                self.counters[reverse] = Counter(Mark(reading_m3), reading_m3)
            if self._gap and reverse == (self._gap.flow_m3_s < 0):
                self._gap = replace(self._gap, misfit=True)
            if self._volumes_m3[reverse]:
                self._flags |= {"volume_estimated"}
            return
        seen = self._evidence(reverse, input)
        if (learned_s := self._tick.learned_s) is not None and counter.awaits_clock:
            estimate_m3 = max(_SIGNS[reverse] * self._learned_m3, 0.0)
            retried = counting.timed(counter, learned_s, estimate_m3, self._tick.untimed, seen)
            counter = self._noted(reverse, input, retried)
        counted = counting.count(counter, reading_m3, seen)
        counter = self.counters[reverse] = self._noted(reverse, input, counted)
        is_cut_off = seen.cut_off_m3_s and counter.state == "agreed"
        self._volumes_m3[reverse] = 0.0 if is_cut_off else counted.volume_m3
        if counter.state == "agreed":
            if self._rate.is_spike and counted.volume_m3 >= seen.shown_m3 / 2 > 0:
                self._rate = self._rate.confirmed()
            if counter.differs and seen.steady_m3_s:
                self._problem = COUNTER_DISAGREES
        elif reading_m3 is not None or seen.steady_m3_s or counter.mark.flow_m3_s:
            self._flags |= {"volume_estimated"}
            self._awaited |= counter.is_undecided
            if not counter.is_undecided:
                self._problem = COUNTER_DISAGREES
            elif isinstance(read, str):
                self._problem = self._problem or read
            elif counter.state == "doubted" or not seen.measured:
                self._problem = self._problem or UNCONFIRMED
        if counted.volume_m3:
            self._covered_s = self._duration_s
        if self._debts_m3[reverse] > counter.slack_m3(seen) and seen.steady_m3_s:
            self._problem = self._problem or DEBT

    def inputs(self) -> Inputs:
        inputs, flow_m3_s = self._inputs, self._flow_m3_s()
        if flow_m3_s is None or flow_m3_s == inputs.values.get(_FLOW):
            return inputs
        is_held = self._rate.is_spike and self._counted_m3_s() is None
        problems = {"flow": UNCONFIRMED} | inputs.problems if is_held else inputs.problems
        return replace(inputs, values=inputs.values | {_FLOW: flow_m3_s}, problems=problems)

    def flow(self) -> Flow:
        rate, volumes_m3, debts_m3 = self._rate, self._volumes_m3, self._debts_m3
        if (counted_m3_s := self._counted_m3_s()) is not None:
            rate = replace(rate, steady_m3_s=counted_m3_s, changed_s=0.0, withheld_m3=0.0)
        closed = self._close_gap()
        for reverse in range(2):
            if debt_m3 := debts_m3[reverse]:  # a negative one is a catch-up
                debts_m3[reverse] = max(debt_m3 - volumes_m3[reverse], 0.0)
                volumes_m3[reverse] = max(volumes_m3[reverse] - debt_m3, 0.0)
        forward, backward = self.counters
        meter = Flowmeter(rate, (forward, backward), _pair(debts_m3), self._gap, self._untimed)
        passage = Passage(
            _pair(volumes_m3), self._mean_m3_s, self._duration_s, self._covered_s, self._flags
        )
        # A flowmeter that is lost altogether is one problem, not two.
        problem = None if self._rate.shown_m3_s is None else self._problem
        return Flow(meter, passage, closed, problem, tuple(self._events))

    def _flow_m3_s(self) -> float | None:
        """Gives the flow that is believed: a lone counter's, the reading, or what stands in."""
        if (counted_m3_s := self._counted_m3_s()) is not None:
            return counted_m3_s
        rate, given_m3_s = self._rate, self._inputs.values.get(_FLOW)
        if rate.shown_m3_s is not None:
            return rate.stand_in_m3_s if rate.is_spike else given_m3_s
        last = self._inputs.last_good.get("flow")
        is_held = last and given_m3_s == last.value and rate.steady_m3_s is not None
        return rate.steady_m3_s if is_held else given_m3_s

    def _counted_m3_s(self) -> float | None:
        """Gives the flow by a counter that is believed alone, and is being read."""
        paces = [
            c.pace_m3_s if c and c.state == "alone" and c.trial else None for c in self.counters
        ]
        if (
            any(paces)
            or paces[(self._rate.shown_m3_s or self._rate.steady_m3_s or 0) < 0] is not None
        ):
            return (paces[0] or 0.0) - (paces[1] or 0.0)
        return None

    def _cut_off(self, flow_m3_s: float) -> float:
        return flow_m3_s if is_flowing(self._run, flow_m3_s) else 0.0

    def _evidence(self, reverse: int, input: CounterInput) -> Evidence:
        rate, sign, settings = self._rate, _SIGNS[reverse], self._run.settings
        shown_m3_s, idle = None, False
        if rate.shown_m3_s is not None:
            last_m3_s = first_m3_s = self._cut_off(rate.shown_m3_s)
            if (
                before_m3_s := self._old.flowmeter.rate.shown_m3_s
            ) is not None and self._duration_s:
                first_m3_s = self._cut_off(before_m3_s)
            shown_m3_s = max(sign * first_m3_s, 0.0), max(sign * last_m3_s, 0.0)
            idle = not (first_m3_s or last_m3_s)
        return Evidence(
            duration_s=self._duration_s,
            shown_m3_s=shown_m3_s,
            volume_m3=self._volumes_m3[reverse],
            steady_m3_s=max(sign * self._cut_off(rate.steady_m3_s or 0.0), 0.0),
            measured=rate.is_calm,
            stuck=rate.is_stuck,
            idle=idle,
            cut_off_m3_s=settings.low_flow_m3_h / 3600 if idle else 0.0,
            max_flow_m3_s=settings.max_flow_m3_h / 3600,
            modulus_m3=input.modulus_m3,
            supposed_s=max(self._tick.unproven_ms, 0) / 1e3,
        )

    def _noted(self, reverse: int, input: CounterInput, counted: Counted) -> Counter:
        """Books a counter's correction, and tells of what it found."""
        if counted.correction_m3:
            self._correct(reverse, counted.correction_m3)
        if not (finding := counted.finding):
            return counted.counter
        self._events.append(_event(self._run, input, finding))
        if finding.change == "catch_up":
            self._flags |= {"volume_recovered"}
            if self._gap and finding.since.untimed and self._tick.unproven_ms > 0:
                self._gap = replace(self._gap, corroborates=True)
        elif self._gap and finding.is_misfit and reverse == (self._gap.flow_m3_s < 0):
            self._gap = replace(self._gap, misfit=True)
        return counted.counter

    def _correct(self, reverse: int, volume_m3: float) -> None:
        if self._gap:
            self._gap, volume_m3 = self._gap.plus(reverse, volume_m3)
        self._debts_m3[reverse] -= volume_m3

    def _allowance(self) -> Allowance:
        """Gives the flow before a gap, and how long the fallback lets it stand."""
        old, fallback = self._old, self._run.settings.fallback.flow
        flow_m3_s, rate = old.sample.flow_m3_s, old.flowmeter.rate
        if flow_m3_s is None or old.sampled_s is None or fallback.mode == "stop":
            return Allowance()
        if rate.shown_m3_s is not None and rate.steady_m3_s is not None:
            flow_m3_s = self._cut_off(rate.steady_m3_s)
        held_s = 0.0
        if fallback.mode == "last_good" and (last := old.sample.inputs.last_good.get("flow")):
            held_s = old.sampled_s - last.elapsed_s
        return Allowance(flow_m3_s, max(fallback.limit_s - held_s, 0.0))

    def _lengthen_gap(self, allowance: Allowance, duration_s: float) -> tuple[Allowance, float]:
        """Gives what is left of the allowance, and the estimate, which is negative in reverse."""
        left, estimated_s = allowance.spent(duration_s)
        gap = self._gap or Gap(allowance.flow_m3_s, self._old.sample.conversion)
        self._gap = gap.longer(duration_s, estimated_s)
        return left, allowance.flow_m3_s * estimated_s

    def _close_gap(self) -> tuple[Gap, Passage] | None:
        if (gap := self._gap) is None:
            return None
        rate, reverse = self._rate, int(gap.flow_m3_s < 0)
        gap = self._gap = replace(gap, waited_s=gap.waited_s + self._duration_s)
        counter = self.counters[reverse]
        awaited = self._awaited or gap.corroborates or (rate.changed_readings and not counter)
        if awaited and not gap.is_overdue:
            return None
        flow_m3_s, self._gap = gap.flow_m3_s, None
        if not any(self.counters) and rate.is_calm and gap.estimated_s == gap.duration_s:
            flow_m3_s = (flow_m3_s + self._cut_off(rate.steady_m3_s or 0.0)) / 2
            volume_m3 = flow_m3_s * gap.duration_s
            gap = replace(gap, volumes_m3=(max(volume_m3, 0.0), max(-volume_m3, 0.0)))
        counted = counter is not None and counter.state in ("agreed", "alone")
        flags = {"gap", "volume_recovered"} if counted and not gap.misfit else {"gap"}
        if (counter and not counted) or gap.misfit:
            flags.add("volume_estimated")
        covered_s = gap.covered_s(counted)
        return gap, Passage(gap.volumes_m3, flow_m3_s, gap.duration_s, covered_s, frozenset(flags))


def _pair(values: list[float]) -> tuple[float, float]:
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

"""Chooses the flow rate that gas is metered with, in a cycle and in a gap."""

from collections.abc import Sequence

from msgspec.structs import replace

from meterd.metering.flow.counter.state import Counter
from meterd.metering.flow.gap import Allowance
from meterd.metering.flow.rate import UNCONFIRMED, Rate
from meterd.metering.inputs.validation import FROZEN, Inputs, cut_off
from meterd.metering.plan import MeterRun
from meterd.metering.state import RunState

_FLOW = "flow_m3_s"


def shown_m3_s(inputs: Inputs) -> float | None:
    """Gives the flow rate's reading, unless it is absent or a substitute."""
    return inputs.values.get(_FLOW) if inputs.problems.get("flow", FROZEN) == FROZEN else None


def counted_m3_s(rate: Rate, counters: Sequence[Counter | None]) -> float | None:
    """Gives the flow by the counters, if the one that matters is being read and believed alone."""
    forward, reverse = (counter and counter.lone_m3_s for counter in counters)
    is_reverse = (rate.shown_m3_s or rate.steady_m3_s or 0.0) < 0
    if forward or reverse or (reverse if is_reverse else forward) is not None:
        return (forward or 0.0) - (reverse or 0.0)
    return None


def believed_m3_s(inputs: Inputs, rate: Rate, counted_m3_s: float | None) -> float | None:
    """Gives a lone counter's flow, or else the reading, or else what stands in for that."""
    if counted_m3_s is not None:
        return counted_m3_s
    given_m3_s = inputs.values.get(_FLOW)
    if rate.shown_m3_s is not None:
        return rate.stand_in_m3_s if rate.is_spike else given_m3_s
    # The last reading may have been a spike, so the steady flow is held in its place.
    last = inputs.last_good.get("flow")
    is_held = last and given_m3_s == last.value and rate.steady_m3_s is not None
    return rate.steady_m3_s if is_held else given_m3_s


def with_flow(inputs: Inputs, rate: Rate, counted_m3_s: float | None) -> Inputs:
    flow_m3_s = believed_m3_s(inputs, rate, counted_m3_s)
    if flow_m3_s is None or flow_m3_s == inputs.values.get(_FLOW):
        return inputs
    is_held = rate.is_spike and counted_m3_s is None
    problems = {"flow": UNCONFIRMED} | inputs.problems if is_held else inputs.problems
    return replace(inputs, values=inputs.values | {_FLOW: flow_m3_s}, problems=problems)


def allowance(run: MeterRun, old: RunState) -> Allowance:
    """Gives the flow before a gap, and how long the fallback lets it stand."""
    flow_m3_s, rate, fallback = old.sample.flow_m3_s, old.flowmeter.rate, run.settings.fallback.flow
    if flow_m3_s is None or old.sampled_s is None or fallback.mode == "stop":
        return Allowance()
    if rate.shown_m3_s is not None and rate.steady_m3_s is not None:
        flow_m3_s = cut_off(run, rate.steady_m3_s)
    held_s = 0.0
    if fallback.mode == "last_good" and (last := old.sample.inputs.last_good.get("flow")):
        held_s = old.sampled_s - last.elapsed_s
    return Allowance(flow_m3_s, max(fallback.limit_s - held_s, 0.0))

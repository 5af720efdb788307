"""Follows one of a flowmeter's own volume counters.

The counter is the measure of volume, and the flow rate is the check on it. Whenever the counter is
absent or in doubt, volume is advanced from the rate, and set against the counter when it returns.
"""

from operator import add
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.plan import CounterInput

_DOUBT_S = 10.0  # how long a counter must run on from an unexplained value to be believed
_STALL_S = 60.0
_COARSEST_TICK_M3 = 100.0  # assumed until the counter shows a finer one
_RATE_MARGIN = 10.0  # a meter damps its flow rate, so on a rising flow the counter runs far ahead
_COMPARE_S, _COMPARE_TICKS, _AGREES_WITHIN = 120.0, 10, 0.2

COUNTER_DISAGREES = "disagrees with the flow rate"
Change = Literal["rollover", "reset", "replaced", "catch_up"]


class Counter(Struct, frozen=True):
    identity: str
    value_m3: float  # the last one believed
    moved_s: float  # elapsed time at which it took that value
    tick_m3: float = _COARSEST_TICK_M3
    by_rate_m3: float = 0.0  # what the flow rate says has passed since
    unmeasured_s: float = 0.0  # time since then without a measured flow rate
    advanced_m3: float = 0.0  # booked, but not yet borne out by the counter
    interrupted: bool = False
    doubted: tuple[float, float] | None = None  # the first unexplained value, and its elapsed time
    compared: tuple[float, float, float] = (0.0, 0.0, 0.0)  # seconds, counted m³, and m³ by rate
    disagrees: bool = False  # with the flow rate, when last compared


class Evidence(Struct, frozen=True):
    """What else is known of the time since the last cycle."""

    now_s: float
    by_rate_m3: float
    peak_m3_s: float
    unmeasured_s: float
    max_flow_m3_s: float


class CountedVolume(Struct, frozen=True):
    counter: Counter | None
    volume_m3: float
    basis: Literal["counted", "estimated", "recovered"]
    change: Change | None = None


def count(
    input: CounterInput, counter: Counter | None, reading_m3: float | None, seen: Evidence
) -> CountedVolume:
    if counter is None or counter.identity != input.identity:
        fresh = None if reading_m3 is None else Counter(input.identity, reading_m3, seen.now_s)
        return CountedVolume(fresh, seen.by_rate_m3, "estimated" if seen.by_rate_m3 else "counted")
    counter = replace(
        counter,
        by_rate_m3=counter.by_rate_m3 + seen.by_rate_m3,
        unmeasured_s=counter.unmeasured_s + seen.unmeasured_s,
    )
    if reading_m3 is None:
        return _advance(counter, seen.by_rate_m3)
    step_m3, since_s = reading_m3 - counter.value_m3, seen.now_s - counter.moved_s
    if step_m3 == 0:
        return _unmoved(counter, seen)
    likely_m3 = max(counter.by_rate_m3, seen.peak_m3_s * since_s)
    # A value in doubt must not become believable just by waiting for the allowance to grow.
    margin = _RATE_MARGIN
    if counter.doubted:
        margin = 0 if reading_m3 == counter.doubted[0] else 2
    possible_m3 = min(
        seen.max_flow_m3_s * since_s,
        margin * likely_m3 + seen.max_flow_m3_s * counter.unmeasured_s,
    )
    if 0 < step_m3 <= possible_m3 + 2 * counter.tick_m3:
        return _accept(counter, reading_m3, step_m3, seen, None)
    # A rollover or a reset books gas that the counter does not show outright, so the flow rate
    # must bear it out closely.
    borne_out_m3 = 2 * (likely_m3 + counter.tick_m3)
    modulus_m3 = input.modulus_m3
    if step_m3 < 0 and modulus_m3 and step_m3 + modulus_m3 <= min(borne_out_m3, modulus_m3 / 2):
        return _accept(counter, reading_m3, step_m3 + modulus_m3, seen, "rollover")
    first_m3, first_s = counter.doubted or (reading_m3, seen.now_s)
    doubted_s = seen.now_s - first_s
    if not 0 <= reading_m3 - first_m3 <= seen.max_flow_m3_s * doubted_s + counter.tick_m3:
        first_m3, first_s = reading_m3, seen.now_s
    elif doubted_s >= _DOUBT_S and reading_m3 > first_m3:
        reset = step_m3 < 0 and reading_m3 <= min(borne_out_m3, counter.value_m3 / 2)
        # After a reset, what the counter shows is the least that can have passed.
        volume_m3 = max(seen.by_rate_m3, reading_m3 - counter.advanced_m3 if reset else 0)
        fresh = Counter(input.identity, reading_m3, seen.now_s)
        return CountedVolume(fresh, volume_m3, "estimated", "reset" if reset else "replaced")
    return _advance(replace(counter, doubted=(first_m3, first_s)), seen.by_rate_m3)


def _advance(counter: Counter, volume_m3: float) -> CountedVolume:
    advanced = replace(counter, advanced_m3=counter.advanced_m3 + volume_m3, interrupted=True)
    return CountedVolume(advanced, volume_m3, "estimated")


def _unmoved(counter: Counter, seen: Evidence) -> CountedVolume:
    if not seen.by_rate_m3:  # at rest: what went before must not excuse a later jump
        rested = replace(
            counter, moved_s=seen.now_s, unmeasured_s=0.0, interrupted=False, doubted=None
        )
        return CountedVolume(rested, 0.0, "counted")
    if seen.now_s - counter.moved_s > _STALL_S and counter.by_rate_m3 > 5 * counter.tick_m3:
        return _advance(counter, max(counter.by_rate_m3 - counter.advanced_m3, 0.0))
    return CountedVolume(replace(counter, doubted=None), 0.0, "counted")


def _accept(
    counter: Counter, reading_m3: float, step_m3: float, seen: Evidence, change: Change | None
) -> CountedVolume:
    # Totals never go down, so an advance that was too large is worked off against later gas.
    owed_m3 = step_m3 - counter.advanced_m3
    tick_m3 = min(counter.tick_m3, step_m3)
    accepted = Counter(
        counter.identity, reading_m3, seen.now_s, tick_m3, 0.0, 0.0, max(-owed_m3, 0)
    )
    recovered = counter.interrupted or counter.advanced_m3 or counter.unmeasured_s
    if counter.unmeasured_s >= _DOUBT_S:
        change = change or "catch_up"
    accepted = replace(accepted, compared=counter.compared, disagrees=counter.disagrees)
    if counter.by_rate_m3 and not recovered:
        accepted = _compare(accepted, seen.now_s - counter.moved_s, step_m3, counter.by_rate_m3)
    return CountedVolume(
        accepted, max(owed_m3, 0.0), "recovered" if recovered else "counted", change
    )


def _compare(counter: Counter, seconds: float, step_m3: float, by_rate_m3: float) -> Counter:
    """Compares counter and rate over minutes, as a wrong scale looks sound at each step."""
    seconds, counted_m3, by_rate_m3 = map(add, counter.compared, (seconds, step_m3, by_rate_m3))
    if seconds < _COMPARE_S or counted_m3 < _COMPARE_TICKS * counter.tick_m3:
        return replace(counter, compared=(seconds, counted_m3, by_rate_m3))
    disagrees = abs(counted_m3 - by_rate_m3) > _AGREES_WITHIN * by_rate_m3
    return replace(counter, compared=(0.0, 0.0, 0.0), disagrees=disagrees)

"""What passed through a run between two samples."""

from msgspec import Struct

from meterd.gas.composition import COMPONENTS
from meterd.metering.catalogue import AVERAGED
from meterd.metering.conversion import Conversion
from meterd.metering.events import Event
from meterd.metering.inputs.readings import FreshPolls
from meterd.metering.inputs.validation import MAINTENANCE, Inputs
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.state import RunState
from meterd.metering.timeline import Tick
from meterd.metering.totals.amounts import (
    COUNTS_PER_UNIT,
    NOTHING,
    UJ_PER_J,
    Accumulation,
    Counts,
    Segment,
    Sums,
    Totals,
)
from meterd.metering.totals.counter import CountedVolume, Counter, Evidence, count

# Averages are weighted by line volume. This trace of time makes them plain time averages in a
# period with no flow, and changes nothing in any other.
_TRACE_M3_S = 1e-12
_UNCOUNTED = frozenset({"uncounted"})
_SHARES = [f"chromatograph.{component}" for component in COMPONENTS]
_DERIVED = [quantity for quantity in AVERAGED if quantity.origin != "input"]


class Interval(Struct, frozen=True):
    parts: list[Accumulation]  # one after another, ending now
    counters: dict[str, Counter]
    events: list[Event]


class _Volumes(Struct):
    m3: list[float]  # forward and reverse, as indicated
    counter_covers_interval: bool = False
    flags: list[str] = []
    counters: dict[str, Counter] = {}
    events: list[Event] = []


def integrate(
    run: MeterRun, old: RunState, now: Sample, polls: FreshPolls, tick: Tick, analysis: str
) -> Interval:
    """Works out the gas since the last sample, and the time for which it could not be counted."""
    before = old.sample
    duration_s = 0.0 if old.sampled_s is None else tick.interval_s
    flow_m3_s, covered_s = _flow(run, before, now, tick, duration_s)
    by_rate_m3 = flow_m3_s * covered_s
    volumes = _Volumes([max(by_rate_m3, 0.0), max(-by_rate_m3, 0.0)])
    if (run.forward_counter or run.reverse_counter) and now.problems.get("flow") != MAINTENANCE:
        volumes = _by_counters(run, old, now, volumes.m3, polls, tick)
    if volumes.counter_covers_interval:
        covered_s = duration_s

    flags = tick.flags
    if disturbed := tick.gap or before.problems or now.problems or volumes.flags:
        causes = {"gap": tick.gap, "maintenance": old.maintenance}
        inputs = (f"{name}_disturbed" for name in before.problems | now.problems)
        flags = flags.union(volumes.flags, inputs, filter(causes.get, causes))
    first, last = before.conversion or now.conversion, now.conversion or before.conversion
    if not first and "volume_recovered" in volumes.flags:
        # The flowmeter may be the first to return from an outage. Its gas passed before now.
        first = last = now.earlier_conversion
    factor = run.settings.meter_factor(flow_m3_s)
    forward = _counts(factor * volumes.m3[0], first, last)
    reverse = _counts(factor * volumes.m3[1], first, last)
    totals = Totals(forward, reverse, forward, reverse) if disturbed else Totals(forward, reverse)

    volume_m3 = sum(volumes.m3)
    flow_s = covered_s if flow_m3_s or volume_m3 else 0.0
    if lost_s := 0.0 if first else flow_s:
        flags |= _UNCOUNTED
    segments: tuple[Segment, ...] = ()
    if weight := volume_m3 + _TRACE_M3_S * covered_s:
        raw = {} if tick.gap else _raw_sums(now.inputs, weight)  # nothing was read in a gap
        segments = (Segment(run.instruments, analysis, totals, covered_s, weight, raw),)
    parts = [
        Accumulation(totals, covered_s, flow_s, lost_s, _weighted(now, weight), flags, segments)
    ]
    if rest_s := duration_s - covered_s:
        parts.append(Accumulation(duration_s=rest_s, uncounted_s=rest_s, flags=flags | _UNCOUNTED))
    return Interval(parts, volumes.counters, volumes.events)


def _by_counters(
    run: MeterRun,
    old: RunState,
    now: Sample,
    by_rate_m3: list[float],
    polls: FreshPolls,
    tick: Tick,
) -> _Volumes:
    before, volumes = old.sample, _Volumes(by_rate_m3.copy())
    flows_m3_s = before.flow_m3_s or 0.0, now.flow_m3_s or 0.0
    no_flow_reading = tick.gap or "flow" in before.problems or "flow" in now.problems
    # Elapsed time, unlike the tick's interval, allows for a gap of unknown length.
    since_s = 0.0 if old.sampled_s is None else tick.elapsed_s - old.sampled_s
    unmeasured_s = since_s if no_flow_reading else 0.0
    cut_off = run.settings.low_flow_m3_h and not no_flow_reading and not any(flows_m3_s)
    for reverse, input in enumerate((run.forward_counter, run.reverse_counter)):
        if input is None:
            continue
        peak_m3_s = max(-min(flows_m3_s) if reverse else max(flows_m3_s), 0.0)
        max_m3_s = run.settings.max_flow_m3_h / 3600
        seen = Evidence(tick.elapsed_s, by_rate_m3[reverse], peak_m3_s, unmeasured_s, max_m3_s)
        reading = polls.read(input.device, input.quantity)
        counter = old.counters.get(input.quantity)
        counted = count(input, counter, None if isinstance(reading, str) else reading, seen)
        volumes.m3[reverse] = 0.0 if cut_off else counted.volume_m3
        if counted.counter:
            volumes.counters[input.quantity] = counted.counter
        if counted.basis != "counted":
            volumes.flags.append(f"volume_{counted.basis}")
        if counter and counted.basis != "estimated" and (counted.volume_m3 or not reverse):
            volumes.counter_covers_interval = True
        if counter and counted.change:
            volumes.events.append(_counter_event(run, input.quantity, counter, counted))
    return volumes


def _flow(
    run: MeterRun, before: Sample, now: Sample, tick: Tick, duration_s: float
) -> tuple[float, float]:
    """Gives the mean flow rate, and for how much of the interval it holds."""
    first, last = before.flow_m3_s, now.flow_m3_s
    if first is None or (last is None and not tick.gap):
        return (0.0, 0.0) if last is None or tick.gap else (last, duration_s)
    mean = first if last is None else (first + last) / 2
    if not tick.gap:
        return mean, duration_s
    fallback = run.settings.fallback.flow
    limit_s = 0.0 if fallback.mode == "stop" else fallback.limit_s
    if fallback.mode == "last_good":  # the limit runs from the last measured flow
        measured = before.inputs.last_good.get("flow")
        limit_s -= tick.elapsed_s - duration_s - measured.elapsed_s if measured else limit_s
    return (mean, duration_s) if duration_s <= limit_s else (first, max(limit_s, 0.0))


def _counts(
    volume_m3: float, first: Conversion[float] | None, last: Conversion[float] | None
) -> Counts:
    if not volume_m3:
        return NOTHING
    if first is None or last is None:
        return Counts(line_volume_ul=round(volume_m3 * COUNTS_PER_UNIT))
    half_m3 = volume_m3 / 2
    return Counts(
        round((first.energy_j_m3 + last.energy_j_m3) * half_m3 * UJ_PER_J),
        round((first.base_volume_m3_m3 + last.base_volume_m3_m3) * half_m3 * COUNTS_PER_UNIT),
        round(volume_m3 * COUNTS_PER_UNIT),
        round((first.mass_kg_m3 + last.mass_kg_m3) * half_m3 * COUNTS_PER_UNIT),
    )


def _weighted(sample: Sample, weight: float) -> dict[str, Sums]:
    """Sums up every reading in use but the flow, and what else the catalogue has averaged."""
    sums = {key: (v * weight, weight, v * v * weight) for key, v in sample.inputs.values.items()}
    sums.pop("flow_m3_s", None)
    if sample.conversion:
        base = weight * sample.conversion.base_volume_m3_m3
        for quantity in _DERIVED:
            if (v := quantity.value(sample)) is not None:
                w = base if quantity.weighting == "base volume" else weight
                sums[quantity.key] = (v * w, w, v * v * w)
    return sums


def _raw_sums(inputs: Inputs, weight: float) -> dict[str, float]:
    sums = {key: value * weight for key, value in inputs.raw.items()}
    if inputs.analysis:
        shares = zip(_SHARES, inputs.analysis, strict=True)
        sums |= {key: share * weight for key, share in shares if share}
    return sums


def _counter_event(run: MeterRun, quantity: str, old: Counter, counted: CountedVolume) -> Event:
    detail = {
        "counter": quantity,
        "old_m3": old.value_m3,
        "new_m3": counted.counter.value_m3 if counted.counter else None,
        "booked_m3": counted.volume_m3,
    }
    return Event(f"counter_{counted.change}", detail, run.name)

"""What passed through a run between two samples."""

from meterd.gas.composition import COMPONENTS
from meterd.metering.catalogue import AVERAGED, COMPARED, FLOWMETER_U95
from meterd.metering.conversion import Conversion
from meterd.metering.flow.passage import Passage
from meterd.metering.flow.state import Flow
from meterd.metering.inputs.validation import Inputs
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

# Averages are weighted by line volume. This trace of time makes them plain time averages in a
# period with no flow, and changes nothing in any other.
_TRACE_M3_S = 1e-12
_UNCOUNTED = frozenset({"uncounted"})
_SHARES = [f"chromatograph.{component}" for component in COMPONENTS]
_DERIVED = [quantity for quantity in AVERAGED if quantity.origin != "input"]
_UNCOMPARED = [quantity for quantity in _DERIVED if quantity not in COMPARED]


def integrate(
    run: MeterRun, old: RunState, now: Sample, flow: Flow, tick: Tick, analysis: str
) -> list[Accumulation]:
    """Converts this cycle's volume, and then that of a gap which has been settled."""
    before, passage = old.sample, flow.passage
    flags = tick.flags
    if disturbed := bool(tick.gap or before.problems or now.problems or passage.flags):
        causes = {"gap": tick.gap, "maintenance": old.maintenance}
        inputs = (f"{name}_disturbed" for name in before.problems | now.problems)
        flags = flags.union(inputs, filter(causes.get, causes))

    def part(passage: Passage, first: Conversion[float] | None, is_gap: bool) -> Accumulation:
        first, last = first or now.conversion, now.conversion or first
        if not first and "volume_recovered" in passage.flags:
            # The flowmeter may be the first to return from an outage. Its gas passed before now.
            first = last = now.earlier_conversion
        factor, (forward_m3, reverse_m3) = (
            run.settings.meter_factor(passage.flow_m3_s),
            passage.volumes_m3,
        )
        counts = (
            converted(factor * forward_m3, first, last),
            converted(factor * reverse_m3, first, last),
        )
        totals = Totals(*counts, *counts) if disturbed or is_gap else Totals(*counts)
        covered_s, volume_m3 = passage.covered_s, forward_m3 + reverse_m3
        flow_s = covered_s if passage.flow_m3_s or volume_m3 else 0.0
        segments: tuple[Segment, ...] = ()
        if weight := volume_m3 + _TRACE_M3_S * covered_s:
            raw = {} if is_gap else _raw_sums(now.inputs, weight)  # nothing was read in a gap
            segments = (Segment(run.instruments, analysis, totals, covered_s, weight, raw),)
        lost_s = 0.0 if first else flow_s
        own = flags | passage.flags | _UNCOUNTED if lost_s else flags | passage.flags
        return Accumulation(
            totals, covered_s, flow_s, lost_s, _weighted(run, now, weight), own, segments
        )

    parts = _with_rest(part(passage, before.conversion, False), passage)
    if flow.closed_gap:
        gap, passage = flow.closed_gap
        parts += _with_rest(part(passage, gap.conversion, True), passage)
    return parts


def _with_rest(covered: Accumulation, passage: Passage) -> list[Accumulation]:
    """Follows the time whose volume is known with that whose volume is not."""
    if not (rest_s := passage.duration_s - passage.covered_s):
        return [covered]
    rest = Accumulation(duration_s=rest_s, uncounted_s=rest_s, flags=covered.flags | _UNCOUNTED)
    return [covered, rest] if passage.covered_s else [covered + rest]


def converted(
    volume_m3: float, first: Conversion[float] | None, last: Conversion[float] | None
) -> Counts:
    """Gives what a line volume holds, by the mean of two conversions."""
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


def _weighted(run: MeterRun, sample: Sample, weight: float) -> dict[str, Sums]:
    """Sums up every reading in use but the flow, and what else the catalogue has averaged."""
    sums = {key: (v * weight, weight, v * v * weight) for key, v in sample.inputs.values.items()}
    sums.pop("flow_m3_s", None)
    if pct := run.settings.flowmeter_u95_pct:
        sums[FLOWMETER_U95.key] = (pct * weight, weight, pct * pct * weight)
    if sample.conversion:
        base = weight * sample.conversion.base_volume_m3_m3
        for quantity in _DERIVED if run.checks else _UNCOMPARED:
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

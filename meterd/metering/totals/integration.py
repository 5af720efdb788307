"""What passed through a run between two samples."""

from meterd.gas.composition import COMPONENTS
from meterd.metering.catalogue import AVERAGED, FLOWMETER_U95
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
_NOTHING_READ = Inputs()
_SHARES = [f"chromatograph.{component}" for component in COMPONENTS]
# Each key, and whether its average is weighted by base volume.
_DERIVED = [(q.key, q.weighting == "base volume") for q in AVERAGED if q.origin != "input"]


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
    counted = _counted(run, passage, before.conversion, now, disturbed)
    parts = _described(run, passage, counted, now, now.inputs, flags, analysis)
    if flow.closed_gap:
        gap, passage = flow.closed_gap
        counted = _counted(run, passage, gap.conversion, now, True)
        parts += _described(run, passage, counted, now, _NOTHING_READ, flags, analysis)
    return parts


def _counted(
    run: MeterRun, passage: Passage, first: Conversion[float] | None, now: Sample, disturbed: bool
) -> tuple[Totals, bool]:
    """Gives what has passed, and whether more than its line volume is known."""
    first, last = first or now.conversion, now.conversion or first
    if not first and "volume_recovered" in passage.flags:
        # The flowmeter may be the first to return from an outage. Its gas passed before now.
        first = last = now.earlier_conversion
    forward_m3, reverse_m3 = passage.volumes_m3
    factor = run.settings.meter_factor(passage.flow_m3_s)
    forward = converted(factor * forward_m3, first, last) if forward_m3 else NOTHING
    reverse = converted(factor * reverse_m3, first, last) if reverse_m3 else NOTHING
    totals = Totals(forward, reverse, forward, reverse) if disturbed else Totals(forward, reverse)
    return totals, first is not None


def _described(
    run: MeterRun,
    passage: Passage,
    counted: tuple[Totals, bool],
    now: Sample,
    read: Inputs,
    flags: frozenset[str],
    analysis: str,
) -> list[Accumulation]:
    """Adds times, averages and flags. Time of unknown volume follows as a part of its own."""
    (totals, is_converted), covered_s = counted, passage.covered_s
    volume_m3 = passage.volumes_m3[0] + passage.volumes_m3[1]
    flow_s = covered_s if passage.flow_m3_s or volume_m3 else 0.0
    segments: tuple[Segment, ...] = ()
    if weight := volume_m3 + _TRACE_M3_S * covered_s:
        raw = _raw_sums(read, weight)
        segments = (Segment(run.instruments, analysis, totals, covered_s, weight, raw),)
    lost_s = 0.0 if is_converted else flow_s
    if lost_s or passage.flags:
        flags = flags.union(passage.flags, _UNCOUNTED if lost_s else ())
    sums = _weighted(run, now, weight)
    covered = Accumulation(totals, covered_s, flow_s, lost_s, sums, flags, segments)
    if not (rest_s := passage.duration_s - covered_s):
        return [covered]
    rest = Accumulation(duration_s=rest_s, uncounted_s=rest_s, flags=flags | _UNCOUNTED)
    return [covered, rest] if covered_s else [covered + rest]


def converted(
    volume_m3: float, first: Conversion[float] | None, last: Conversion[float] | None
) -> Counts:
    """Gives what a line volume holds, by the mean of two conversions."""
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
        base, figures = weight * sample.conversion.base_volume_m3_m3, sample.figures
        for key, by_base in _DERIVED:
            if key in figures:
                v, w = figures[key], base if by_base else weight
                sums[key] = (v * w, w, v * v * w)
    return sums


def _raw_sums(inputs: Inputs, weight: float) -> dict[str, float]:
    sums = {key: value * weight for key, value in inputs.raw.items()}
    if inputs.analysis:
        shares = zip(_SHARES, inputs.analysis, strict=True)
        sums |= {key: share * weight for key, share in shares if share}
    return sums

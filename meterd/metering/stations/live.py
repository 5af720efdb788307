"""A station's sample, from those of its runs."""

from collections.abc import Mapping

from meterd.metering.catalogue import (
    BASE_FLOW,
    ENERGY_RATE,
    ENERGY_U95,
    LINE_FLOW,
    OF_THE_GAS,
    RATES,
)
from meterd.metering.quantities import Quantity
from meterd.metering.sample import Quality, Sample, spell_problems
from meterd.metering.stations.state import Signs

_WEIGHTED_BY = {
    flow.key: [
        q.key for q in (*OF_THE_GAS, ENERGY_U95) if (q.weighting == "base volume") == by_base
    ]
    for flow, by_base in ((BASE_FLOW, True), (LINE_FLOW, False))
}


def summed(signs: Signs, samples: Mapping[str, Sample]) -> Sample:
    """Leaves out runs that are known to be idle, since none of their other readings matters."""
    active = {name: samples[name] for name in signs if not _is_idle(samples[name])}
    qualities = {sample.quality for sample in active.values()}
    quality: Quality = "bad" if "bad" in qualities else "good"
    if quality == "good" and "disturbed" in qualities:
        quality = "disturbed"
    problems = {
        name: spell_problems(sample.problems) for name, sample in active.items() if sample.problems
    }
    figures: dict[str, float | None] = {rate.key: _sum(rate, signs, active) for rate in RATES}
    named = active or [name for name in signs if samples[name].quality == "good"]
    sources = [samples[name].figures for name in named if signs[name] > 0]
    for flow, keys in _WEIGHTED_BY.items():
        weighted = [(one, abs(one.get(flow, 0))) for one in sources]
        figures |= {key: _mean(key, weighted) for key in keys}
    if active:
        figures[ENERGY_U95.key] = None
    if active and (net_mw := figures[ENERGY_RATE.key]):
        # Taken as correlated in the worst way, so a difference has the errors of both its terms.
        parts = ((ENERGY_RATE.value(one), ENERGY_U95.value(one)) for one in active.values())
        figures[ENERGY_U95.key] = sum(abs((mw or 0) * (u95 or 0) / net_mw) for mw, u95 in parts)
    known = {key: value for key, value in figures.items() if value is not None}
    return Sample(problems=problems, figures=known, summed=quality)


def _is_idle(sample: Sample) -> bool:
    return sample.flow_m3_s == 0 and not sample.problems.keys() & {"flow", "counter"}


def _sum(rate: Quantity, signs: Signs, samples: Mapping[str, Sample]) -> float | None:
    total = 0.0
    for name, sample in samples.items():
        if (value := rate.value(sample)) is None:
            return None
        total += signs[name] * value
    return total


def _mean(key: str, weighted: list[tuple[dict[str, float], float]]) -> float | None:
    total = whole = 0.0
    for figures, weight in weighted:
        if key in figures:
            total, whole = total + weight * figures[key], whole + weight
    if whole:
        return total / whole
    known = [figures[key] for figures, _ in weighted if key in figures]
    return sum(known) / len(known) if known else None

"""What a statement says of a gas day, in a form that adds up to its month."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from meterd.metering.catalogue import (
    BASE_VOLUME,
    CALORIFIC_VALUE,
    CO2,
    ENERGY,
    ENERGY_U95,
    FLOWMETER_U95,
)
from meterd.metering.corrections.adjustment import Adjustment, standing
from meterd.metering.totals.amounts import NOTHING, Accumulation, Counts

_SLACK_S = 1.0


class Flows(Struct, frozen=True):
    forward: Counts = NOTHING
    reverse: Counts = NOTHING

    def __add__(self, other: "Flows") -> "Flows":
        return Flows(self.forward + other.forward, self.reverse + other.reverse)

    @property
    def net(self) -> Counts:
        return self.forward - self.reverse

    @property
    def throughput_mj(self) -> float:
        return abs(ENERGY.of(self.forward)) + abs(ENERGY.of(self.reverse))

    @property
    def calorific_value_mj_m3(self) -> float | None:
        both = self.forward + self.reverse
        return ENERGY.of(both) / BASE_VOLUME.of(both) if both.base_volume_ul > 0 else None


class Doubt(Struct, frozen=True):
    """Half-widths of 95 % intervals, each None if it is not known for all of the gas.

    An instrument errs alike all month, and runs share models, laboratory and prover. So each part
    adds up as the gas does, over days, directions and runs, whatever their signs.
    """

    gas_mj: float | None = 0.0  # with pressure and temperature
    flowmeter_mj: float | None = 0.0

    def __add__(self, other: "Doubt") -> "Doubt":
        return Doubt(*map(_add_known, astuple(self), astuple(other)))

    @property
    def energy_mj(self) -> float | None:
        return None if self.gas_mj is None else math.hypot(self.gas_mj, self.flowmeter_mj or 0.0)


class Figures(Struct, frozen=True):
    metered: Flows = Flows()
    adjusted: Flows = Flows()  # what is added to it
    disturbed: Counts = NOTHING  # of the metered gas, in both directions
    duration_s: float = 0.0
    uncounted_s: float = 0.0  # of that duration
    unrecorded_s: float = 0.0  # beside it
    doubt: Doubt = Doubt()
    co2_kg: float | None = 0.0  # from burning the final net gas
    co2_is_estimate: bool = False

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(
            self.metered + other.metered,
            self.adjusted + other.adjusted,
            self.disturbed + other.disturbed,
            self.duration_s + other.duration_s,
            self.uncounted_s + other.uncounted_s,
            self.unrecorded_s + other.unrecorded_s,
            self.doubt + other.doubt,
            _add_known(self.co2_kg, other.co2_kg),
            self.co2_is_estimate or other.co2_is_estimate,
        )

    @property
    def final(self) -> Flows:
        return self.metered + self.adjusted

    @property
    def disturbed_pct(self) -> float | None:
        return _percent(ENERGY.of(self.disturbed), self.metered.throughput_mj)

    @property
    def uncounted_pct(self) -> float | None:
        return _percent(self.uncounted_s, self.duration_s)

    @property
    def energy_u95_pct(self) -> float | None:
        """Of the final net energy, with the flowmeter's if that is known."""
        return _percent(self.doubt.energy_mj, abs(ENERGY.of(self.final.net)))


def doubt_of(passed: Accumulation, booked: Sequence[Adjustment]) -> Doubt:
    """Works out the uncertainty of a run's gas day, with the adjustments booked for it."""
    metered = Flows(passed.totals.forward, passed.totals.reverse)
    final = sum((Flows(one.forward, one.reverse) for one in booked), metered)
    averages = passed.averages
    if not (metered.throughput_mj or (final.throughput_mj and ENERGY_U95.key in averages)):
        return Doubt()  # any gas is a stated amount, whose error only the operator knows
    gas_pct = _restated_u95_pct(averages.get(ENERGY_U95.key), passed.duration_s, standing(booked))
    percents = gas_pct, averages.get(FLOWMETER_U95.key)
    return Doubt(*(None if pct is None else pct / 100 * final.throughput_mj for pct in percents))


def co2_kg_mj(passed: Accumulation) -> float | None:
    """Gives the emission factor by gross energy, which an adjustment hardly changes."""
    averages = passed.averages
    heat_mj_m3 = averages.get(CALORIFIC_VALUE.key)
    return averages[CO2.key] / heat_mj_m3 if heat_mj_m3 and CO2.key in averages else None


def is_analysed(passed: Accumulation) -> bool:
    """Says whether a run's gas was good, and known by analysis."""
    inputs = {name for segment in passed.segments for name in segment.instruments}
    inferred = any("sound_speed" in name for name in inputs)  # every way of inferring takes one
    return bool(passed.segments) and not inferred and "gas_disturbed" not in passed.flags


def _restated_u95_pct(
    recorded_pct: float | None, duration_s: float, adjustments: Sequence[Adjustment]
) -> float | None:
    """Takes the latest word on each part of a day, and of those the largest.

    The gas may all have passed in any one part, so no mean by time would be safe.
    """
    spans: list[tuple[int, int]] = []
    found: list[float] = []
    for one in reversed(adjustments):
        wider = [*spans, (one.start_ms, one.end_ms)]
        if one.energy_u95_pct is not None and _covered_s(wider) > _covered_s(spans):
            spans = wider
            found.append(one.energy_u95_pct)
    if found and _covered_s(spans) >= duration_s - _SLACK_S:
        return max(found)
    return None if recorded_pct is None else max([recorded_pct, *found])


def _covered_s(spans: Iterable[tuple[int, int]]) -> float:
    covered_ms = reached_ms = 0
    for start_ms, end_ms in sorted(spans):
        covered_ms += max(end_ms - max(start_ms, reached_ms), 0)
        reached_ms = max(reached_ms, end_ms)
    return covered_ms / 1e3


def _add_known(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one + other


def _percent(part: float | None, whole: float) -> float | None:
    return 100 * part / whole if whole and part is not None else None

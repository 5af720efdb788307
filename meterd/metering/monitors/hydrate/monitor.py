"""Each run's hydrate margins. They follow the temperature every cycle; the limits that they are
measured from are worked out again only when something that sets them has moved.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from meterd.metering.alarms import Alarm, AlarmCondition, level_below
from meterd.metering.gas_quality.calibration import CalibrationRecord
from meterd.metering.monitors.hydrate import limits
from meterd.metering.monitors.hydrate.advice import Advice, MarginTrend, advise, update_trend
from meterd.metering.monitors.hydrate.limits import (
    METER,
    Case,
    Limit,
    PointConditions,
    gas_is_known,
)
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.timeline import Tick

_REFRESH_S = 10.0
_RUNS_AT_ONCE = 100  # a large site's runs take turns, so that no one cycle is long
_MOVED = 0.002  # of pressure, molar mass, water or inlet temperature: under 0.15 K of margin


class PointMargin(Struct, frozen=True, omit_defaults=True):
    """The meter or a watch point, while it can be judged."""

    temperature_k: float
    pressure_pa: float
    limit: Limit
    advice: Advice | None = None
    trend: MarginTrend | None = None

    @property
    def margin_k(self) -> float:
        return self.temperature_k - self.limit.temperature_k

    @property
    def margin_pa(self) -> float | None:
        limit_pa = self.advice and self.advice.limit_pressure_pa
        return limit_pa - self.pressure_pa if limit_pa else None


class HydrateState(Struct, frozen=True, omit_defaults=True):
    margins: dict[str, PointMargin] = {}
    basis: dict[str, float] = {}  # what the limits were worked out for
    advised_s: float | None = None  # meter time

    @property
    def gas_assumed(self) -> bool:
        return "molar_mass_kg_mol" not in self.basis


class _RefreshPlan(Struct, frozen=True):
    """What a run's watch needs in this cycle."""

    places: dict[str, PointConditions]
    basis: dict[str, float]
    same_inputs: bool  # the same things are known as before, so margins can be compared
    advise: bool
    renew: bool


def update(
    runs: Sequence[MeterRun],
    watches: Sequence[HydrateState],
    samples: Sequence[Sample],
    calibrations: Sequence[CalibrationRecord | None],
    tick: Tick,
) -> list[HydrateState]:
    surveys = [
        _plan_refresh(*item, tick, phase_s=index // _RUNS_AT_ONCE)
        for index, item in enumerate(zip(runs, watches, samples, strict=True))
    ]
    due: list[Case] = []
    for run, survey, sample, calibrated in zip(runs, surveys, samples, calibrations, strict=True):
        if survey.renew:
            due += limits.cases(run, sample, survey.places, calibrated)
    judged, advice = {}, {}
    if due:
        judged = limits.worst_limits(due)
        advising = {run.name for run, survey in zip(runs, surveys, strict=True) if survey.advise}
        advice = advise([found for (name, _), found in judged.items() if name in advising])

    updated = []
    for run, watch, survey in zip(runs, watches, surveys, strict=True):
        margins = {}
        for name, place in survey.places.items():
            last = watch.margins.get(name) if survey.same_inputs else None
            if found := judged.get((run.name, name)):
                margins[name] = _point_margin(
                    place, found[1], last, advice.get((run.name, name)), tick
                )
            elif last and not survey.renew:
                margins[name] = _point_margin(place, last.limit, last, None, tick)
        basis = survey.basis if survey.renew else watch.basis
        updated.append(
            HydrateState(margins, basis, tick.elapsed_s if survey.advise else watch.advised_s)
        )
    return updated


def _plan_refresh(
    run: MeterRun, watch: HydrateState, sample: Sample, tick: Tick, phase_s: float
) -> _RefreshPlan:
    places = limits.places(run, sample)
    basis, old = _basis(run, sample, places), watch.basis
    same = basis.keys() == old.keys() and not tick.gap
    last_s = -_REFRESH_S if watch.advised_s is None else watch.advised_s
    advise = not same or (tick.elapsed_s + phase_s) // _REFRESH_S > (last_s + phase_s) // _REFRESH_S
    renew = advise or any(abs(value - old[key]) > _MOVED * value for key, value in basis.items())
    return _RefreshPlan(places, basis, same, advise, renew)


def _basis(
    run: MeterRun, sample: Sample, places: Mapping[str, PointConditions]
) -> dict[str, float]:
    basis = {f"{name}.pa": place.pressure_pa for name, place in places.items()}
    if len(places) > 1:
        basis["temperature_k"] = sample.inputs.values.get("temperature_k", 1.0)
    if sample.gas and gas_is_known(sample):
        basis["molar_mass_kg_mol"] = sample.gas.molar_mass_kg_mol
    if fraction := limits.water_fraction(run, sample):
        basis["water"] = fraction
    return basis


def _point_margin(
    place: PointConditions,
    limit: Limit,
    last: PointMargin | None,
    advice: Advice | None,
    tick: Tick,
) -> PointMargin:
    kelvin, trend = place.temperature_k - limit.cooling_k, last.trend if last else None
    if advice:
        trend = update_trend(trend, kelvin - limit.temperature_k, tick.elapsed_s)
    return PointMargin(
        kelvin, place.pressure_pa, limit, advice or (last.advice if last else None), trend
    )


def conditions(
    run: MeterRun, watch: HydrateState, alarms: Mapping[str, Alarm]
) -> dict[str, AlarmCondition]:
    rule, found = run.settings.hydrate, {}
    for point in (METER, *rule.points):
        name, spot = f"hydrate-{point}" if point else "hydrate", watch.margins.get(point)
        found[name] = AlarmCondition("unknown", "high", "the margin cannot be judged", rule.delay_s)
        if spot is None:
            continue
        margin_k, alarm = spot.margin_k, alarms.get(name)
        level = level_below(margin_k, rule.warning_k, rule.alarm_k, rule.deadband_k, alarm)
        if level == "normal":
            found[name] = AlarmCondition(level, "high", "", rule.delay_s)
        elif not spot.limit.bounded:  # a bound can prove a line safe, but not unsafe
            cause = f"margin {margin_k:.1f} K" + " with an assumed gas" * watch.gas_assumed
            found[name] = AlarmCondition(level, "high", cause, rule.delay_s)
    return found

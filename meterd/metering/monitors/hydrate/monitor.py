"""Each run's hydrate margins, and their alarms.

The margins follow the temperature every cycle. The limits that they are measured from are worked
out again only when something that sets them has moved.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from meterd.metering.alarms import Alarm, AlarmCondition, Level, level_below
from meterd.metering.monitors.hydrate import limits
from meterd.metering.monitors.hydrate.advice import Advice, MarginTrend, advise, update_trend
from meterd.metering.monitors.hydrate.basis import Basis
from meterd.metering.monitors.hydrate.limits import (
    METER,
    Case,
    Limit,
)
from meterd.metering.monitors.protocol import Findings, Monitor, Observation
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.settings.hydrate import HydrateSettings
from meterd.metering.state import RunState
from meterd.metering.timeline import Tick
from meterd.metering.watch.verdict import INSTRUMENTS

_REVIEW_S = 10.0
_CONTRADICTED = "the other readings contradict the pressure or temperature"
_RUNS_AT_ONCE = 100  # a large site's runs take turns, so that no one cycle is long
_NEW = None, None, None
_margin_k = attrgetter("margin_k")


class PointMargin(Struct, frozen=True):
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

    @property
    def figures(self) -> dict[str, float]:
        limit = self.limit
        figures = {
            "hydrate_temperature_k": limit.temperature_k,
            "hydrate_limit_temperature_k": limit.temperature_k,
            "hydrate_best_temperature_k": limit.best_k,
            "hydrate_margin_k": self.margin_k,
        }
        if (margin_pa := self.margin_pa) is not None:
            figures["hydrate_margin_pa"] = margin_pa
        return figures

    def level(self, rule: HydrateSettings, alarm: Alarm | None = None) -> Level:
        """Judges the margin, with the deadband of the alarm's present level."""
        level = level_below(self.margin_k, rule.warning_k, rule.alarm_k, rule.deadband_k, alarm)
        # A bound can prove a line safe, but not unsafe.
        return "unknown" if self.limit.bounded and level != "normal" else level


class HydrateState(Struct, frozen=True):
    margins: dict[str, PointMargin] = {}
    basis: Basis = Basis()  # of the limits
    advised: Basis = Basis()
    reviewed_s: float | None = None  # elapsed time at which advice and trends were last looked at

    @property
    def gas_assumed(self) -> bool:
        return self.basis.gas is None


_UNJUDGED = HydrateState()


def alarm_name(point: str) -> str:
    return f"hydrate-{point}" if point else "hydrate"


def hydrates_of(run: RunState) -> HydrateState:
    state: HydrateState = run.monitors.get(MONITOR.name, _UNJUDGED)
    return state


class _Plan(Struct, frozen=True):
    """What must be worked out again for a run in this cycle."""

    seen: Observation
    last: HydrateState
    basis: Basis
    review: bool
    advise: bool
    renew: bool


def _update(observed: Sequence[Observation], tick: Tick) -> Iterator[Findings]:
    plans = [_plan(seen, tick, n // _RUNS_AT_ONCE) for n, seen in enumerate(observed)]
    due: list[Case] = []
    for plan in plans:
        if plan.renew:
            seen = plan.seen
            due += limits.cases(seen.run, seen.sample, plan.basis.places, seen.calibration)
    judged, advice = {}, {}
    if due:
        judged = limits.worst_limits(due)
        advising = {plan.seen.run.name for plan in plans if plan.advise}
        advice = advise([found for (name, _), found in judged.items() if name in advising])
    for plan in plans:
        last, basis, run, margins = plan.last, plan.basis, plan.seen.run, {}
        for point, place in basis.places.items():
            before = last.margins.get(point)
            limit, told, trend = (before.limit, before.advice, before.trend) if before else _NEW
            if plan.renew:
                limit = found[1] if (found := judged.get((run.name, point))) else None
                told = advice.get((run.name, point), told)
            if limit:
                kelvin = place.temperature_k - limit.cooling_k
                if plan.review:
                    trend = update_trend(trend, kelvin - limit.temperature_k, tick.elapsed_s)
                margins[point] = PointMargin(kelvin, place.pressure_pa, limit, told, trend)
        state = HydrateState(
            margins,
            basis if plan.renew else last.basis,
            basis if plan.advise else last.advised,
            tick.elapsed_s if plan.review else last.reviewed_s,
        )
        yield Findings(_conditions(plan.seen, state), _figures(run, margins), state)


def _plan(seen: Observation, tick: Tick, phase_s: float) -> _Plan:
    last, basis = hydrates_of(seen.previous), Basis.of(seen, tick.elapsed_s)
    if tick.gap or last.reviewed_s is None or not basis.knows_the_same(last.basis):
        return _Plan(seen, _UNJUDGED, basis, True, True, True)  # margins cannot be compared
    review = (tick.elapsed_s + phase_s) // _REVIEW_S > (last.reviewed_s + phase_s) // _REVIEW_S
    advise = review and (last.basis is not last.advised or basis.has_drifted(last.advised))
    return _Plan(seen, last, basis, review, advise, advise or basis.has_moved(last.basis))


def _figures(run: MeterRun, margins: dict[str, PointMargin]) -> dict[str, float]:
    figures = margins[METER].figures if METER in margins else {}
    if len(margins) > len(run.settings.hydrate.points):  # the least is unknown while one is
        figures["least_hydrate_margin_k"] = min(map(_margin_k, margins.values()))
    return figures


def state_is_contradicted(sample: Sample) -> bool:
    """Says whether pressure or temperature is a suspect, alone or among others."""
    return INSTRUMENTS in sample.problems and sample.inputs.implied.keys() <= {
        "temperature_k",
        "pressure_pa",
    }


def _conditions(seen: Observation, state: HydrateState) -> dict[str, AlarmCondition]:
    rule, found = seen.run.settings.hydrate, {}
    contradicted = state_is_contradicted(seen.sample)
    for point in (METER, *rule.points):
        name, margin = alarm_name(point), state.margins.get(point)
        level = margin.level(rule, seen.previous.alarms.get(name)) if margin else "unknown"
        if contradicted or not margin or level == "unknown":
            cause = _CONTRADICTED if contradicted else "the margin cannot be judged"
            found[name] = AlarmCondition("unknown", "high", cause, rule.delay_s)
        elif level == "normal":
            found[name] = AlarmCondition(level, "high", "", rule.delay_s)
        else:
            found[name] = _raised(level, margin, rule, point, gas_assumed=state.gas_assumed)
    return found


def _raised(
    level: Level, margin: PointMargin, rule: HydrateSettings, point: str, *, gas_assumed: bool
) -> AlarmCondition:
    cause, faults = "margin {hydrate_margin_k}", {"margin": "low"}
    figures = {"hydrate_margin_k": margin.margin_k}
    if gas_assumed:
        cause, faults = f"{cause} with an assumed gas", faults | {"gas": "assumed"}
    if point and rule.points[point].inlet_temperature:
        cause += "; the preheater gives {temperature_k}"
        figures["temperature_k"] = margin.temperature_k + margin.limit.cooling_k
    return AlarmCondition(level, "high", cause, rule.delay_s, faults, figures, -margin.margin_k)


MONITOR = Monitor("hydrate", _update)

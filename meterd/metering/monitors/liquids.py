"""The hydrocarbon dew point at the meter and the watch points, where an analysis is known."""

from msgspec import Struct

from meterd.gas.dew_point import DewLine, DewPoint
from meterd.metering.alarms import SEVERITY, AlarmCondition, Level, level_below
from meterd.metering.gas_quality.dew_lines import AnalysedDewLine
from meterd.metering.gas_quality.gas import Gas
from meterd.metering.inputs.validation import Inputs
from meterd.metering.monitors.hydrate import monitor as hydrate
from meterd.metering.monitors.hydrate.basis import Basis
from meterd.metering.monitors.hydrate.limits import ANOTHER_GAS, METER, places
from meterd.metering.monitors.protocol import Findings, Monitor, Observation
from meterd.metering.plan import MeterRun
from meterd.metering.state import RunState

ALARM, LIQUIDS = "hydrocarbon_dew_point", "liquids"  # the second is among a sample's problems
CONDENSING = "the gas is below its hydrocarbon dew point"

_MARGIN = "hydrocarbon_dew_point_margin_k"
_DEADBAND_K, _MOVED_K = 0.5, 0.1
_NORMAL = AlarmCondition("normal", "medium")


class PointDew(Struct, frozen=True):
    temperature_k: float
    dew: DewPoint

    @property
    def margin_k(self) -> float | None:
        return None if self.dew.best_k is None else self.temperature_k - self.dew.best_k


class _Judged(Struct, frozen=True):
    """A verdict, with what it rests on. It stands while none of that moves."""

    points: dict[str, PointDew]
    line: DewLine
    basis: Basis  # the hydrate monitor's, which is renewed when a pressure moves
    level: Level | None  # of the alarm, which sets the deadband
    condition: AlarmCondition
    figures: dict[str, float]


def dew_points_of(run: RunState) -> dict[str, PointDew]:
    """Gives the points that can be judged."""
    judged: _Judged | None = run.monitors.get(ALARM)
    return judged.points if judged else {}


def line_in_force(
    known: AnalysedDewLine | None, run: MeterRun, inputs: Inputs, gas: Gas | None
) -> DewLine | None:
    """Gives an analysis's dew line while the run is known to carry that gas."""
    if not (known and gas) or "chromatograph" in inputs.problems:
        return None
    moved = abs(gas.molar_mass_kg_mol / known.molar_mass_kg_mol - 1)
    return None if run.gas_inputs and moved > ANOTHER_GAS else known.line


def is_condensing(line: DewLine, inputs: Inputs) -> bool:
    kelvin, pascal = inputs.measured_k, inputs.measured_pa
    if not (kelvin and pascal) or kelvin > (line.cricondentherm_k or 0):
        return False
    return bool(line.surely_condenses(kelvin, pascal))


def _judge(seen: Observation) -> Findings:
    line = line_in_force(seen.dew_line, seen.run, seen.sample.inputs, seen.sample.gas)
    if line is None:
        cause = "no analysis is known of the gas that is flowing now"
        return Findings({ALARM: AlarmCondition("unknown", "medium", cause)})
    hydrates: hydrate.HydrateState = seen.found.state[hydrate.MONITOR.name]
    judged: _Judged | None = seen.previous.monitors.get(ALARM)
    if not (judged and _still_holds(judged, seen, line, hydrates)):
        judged = _judged_anew(seen, line, hydrates)
    return Findings({ALARM: judged.condition}, judged.figures, judged)


def _still_holds(
    judged: _Judged, seen: Observation, line: DewLine, hydrates: hydrate.HydrateState
) -> bool:
    margins, level = hydrates.margins, _held_level(seen)
    if judged.line is not line or judged.basis is not hydrates.basis or judged.level != level:
        return False
    if seen.sample.problems or margins.keys() != judged.points.keys():
        return False
    for name, point in judged.points.items():
        if abs(margins[name].temperature_k - point.temperature_k) > _MOVED_K:
            return False
    return True


def _held_level(seen: Observation) -> Level | None:
    return alarm.judged if (alarm := seen.previous.alarms.get(ALARM)) else None


def _judged_anew(seen: Observation, line: DewLine, hydrates: hydrate.HydrateState) -> _Judged:
    points = {} if hydrate.state_is_contradicted(seen.sample) else _points(seen, line, hydrates)
    figures = {"cricondentherm_k": line.cricondentherm_k}
    if meter := points.get(METER):
        figures["hydrocarbon_dew_point_k"] = meter.dew.best_k
        figures["hydrocarbon_dew_point_low_k"] = meter.dew.low_k
        figures["hydrocarbon_dew_point_high_k"] = meter.dew.high_k
    if all_judged := len(points) > len(seen.run.settings.hydrate.points):
        margins_k = (point.margin_k for point in points.values())
        figures[_MARGIN] = min((k for k in margins_k if k is not None), default=None)
    known = {key: value for key, value in figures.items() if value is not None}
    condition = _condition(seen, points, all_judged=all_judged)
    return _Judged(points, line, hydrates.basis, _held_level(seen), condition, known)


def _points(
    seen: Observation, line: DewLine, hydrates: hydrate.HydrateState
) -> dict[str, PointDew]:
    throttled = hydrates.margins  # with the regulators' cooling
    points = {}
    for name, place in places(seen.run, seen.sample).items():
        if place.inlet_pa is None or name in throttled:
            kelvin = (throttled[name] if place.inlet_pa else place).temperature_k
            points[name] = PointDew(kelvin, line.at(place.pressure_pa))
    return points


def _condition(
    seen: Observation, points: dict[str, PointDew], *, all_judged: bool
) -> AlarmCondition:
    levels = {name: _level(seen, point) for name, point in points.items()}
    raised = {name: level for name, level in levels.items() if level != "normal"}
    if not raised:
        unknown = "a pressure or temperature is not known"
        return _NORMAL if all_judged else AlarmCondition("unknown", "medium", unknown)
    margins_k = {name: points[name].margin_k for name in raised}
    worst = min(raised, key=lambda name: (-SEVERITY.index(raised[name]), margins_k[name] or 0))
    cause, figures = "liquid may form if the C6+ is heavy", {}
    if (margin_k := margins_k[worst]) is not None:
        cause, figures = f"margin {{{_MARGIN}}}", {_MARGIN: margin_k}
    named = [name or "the meter" for name in (worst, *sorted(raised.keys() - {worst}))]
    cause += f" at {named[0]}" + "".join(f", and low at {name}" for name in named[1:])
    faults = dict.fromkeys(named, "low")
    depth = -(margin_k or 0)
    return AlarmCondition(
        raised[worst], "medium", cause, faults=faults, figures=figures, depth=depth
    )


def _level(seen: Observation, point: PointDew) -> Level:
    """Also warns where only a heavy C6+ would condense."""
    rule, alarm = seen.run.settings.hydrocarbon_dew_point, seen.previous.alarms.get(ALARM)
    level: Level = "normal"
    if (margin_k := point.margin_k) is not None:
        level = level_below(margin_k, rule.warning_k, rule.alarm_k, _DEADBAND_K, alarm)
    if level == "normal" and (high_k := point.dew.high_k) is not None:
        spare_k = point.temperature_k - high_k
        return level_below(spare_k, min(rule.warning_k, 0), -float("inf"), _DEADBAND_K, alarm)
    return level


MONITOR = Monitor(
    ALARM,
    lambda observed, _: map(_judge, observed),
    lambda seen: seen.dew_line or seen.run.chromatograph,
)

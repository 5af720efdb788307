"""Follows each run's gas from cycle to cycle: smooths it, holds it, and falls back."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from meterd.inference.estimate import ANALYSIS, GasSource
from meterd.metering.gas_quality.calibration import estimate_samples
from meterd.metering.gas_quality.estimation import one_by_one
from meterd.metering.gas_quality.gas import Gas, GasAtLine
from meterd.metering.inputs.validation import FROZEN, Inputs, is_flowing
from meterd.metering.plan import MeterRun
from meterd.metering.timeline import Tick

OUTSIDE_MODEL = "outside the model's range"
TOO_UNCERTAIN = "too uncertain"
NOT_MEASURED = "not measured"

# Instruments answer one after another and lag by different amounts. While the pressure moves
# by more than this in a cycle, their readings do not describe one state.
_PRESSURE_STEP = 0.005
_LONGEST_STEP_S = 30.0
_HEAT_PER_MASS_CHANGE = 0.05
_UNWATCHED_S = 3600.0
# Molar mass has a tenth of the noise of calorific value, so it tells a change of gas from noise.
# Smoothing never lets it lag by more than this.
_MOLAR_MASS_LAG = 0.004


class LastGoodGas(Struct, frozen=True):
    """The last gas that could be believed."""

    estimate: GasAtLine
    smoothed_s: float  # elapsed time of the last reading that went into it
    good_s: float  # elapsed time up to which it was not a substitute
    seen_flowing: bool


class GasInUse(Struct, frozen=True):
    """The gas that a run is metered with in this cycle, if there is one."""

    gas: Gas | None = None
    z: float | None = None
    problem: str | None = None
    last_good: LastGoodGas | None = None


class _Decision(Enum):
    USE = "the estimate is sound, and goes into the smoothed gas"
    FOLLOW = "a reading looks frozen but may only be steady, so the estimate is used and not kept"
    HOLD = "the readings do not describe the gas in the line, so the last good gas stands"
    FALL_BACK = "there is no estimate within the model's range"


def track(
    run: MeterRun,
    last: LastGoodGas | None,
    fresh: GasAtLine | None,
    inputs: Inputs,
    tick: Tick,
    *,
    lagging: bool = False,
) -> GasInUse:
    """Chooses the gas to meter with: this cycle's estimate, the last good one, or a fallback.

    While a reading is `lagging` behind the others, they do not describe one state.
    """
    flow_m3_s = inputs.values.get("flow_m3_s")
    flowing = flow_m3_s is None or is_flowing(run, flow_m3_s)
    # With a substituted or frozen reading, each 0.1 % of error in it moves the estimate by 1 %.
    problems = inputs.problems
    doubts = {problems[name] for name in run.gas_inputs & problems.keys()} if problems else None
    match _Decision.HOLD if lagging and last else _decide(run, last, fresh, flowing, doubts, tick):
        case _Decision.USE if fresh:
            last = _smoothed(run, last, fresh, tick.elapsed_s, flowing)
            gas = last.estimate.gas
            return GasInUse(gas, fresh.z, _uncertainty_problem(run, gas), None if doubts else last)
        case _Decision.FOLLOW if fresh and last:
            return GasInUse(fresh.gas, fresh.z, None, replace(last, good_s=tick.elapsed_s))
        case _Decision.HOLD if last:
            return _held(run, replace(last, good_s=tick.elapsed_s), inputs, None)
        case _:
            return _fall_back(run, last, fresh, inputs, tick)


def _decide(
    run: MeterRun,
    last: LastGoodGas | None,
    fresh: GasAtLine | None,
    flowing: bool,
    doubts: set[str] | None,
    tick: Tick,
) -> _Decision:
    if last and fresh and run.gas_inputs:
        # With no flow the gas in a sampling instrument goes stale. That is still better than a
        # gas that has gone unwatched for long.
        if not flowing and last.seen_flowing and tick.elapsed_s - last.good_s < _UNWATCHED_S:
            return _Decision.HOLD
        if doubts:
            steady = doubts == {FROZEN} and _is_consistent(fresh, last.estimate.gas)
            return _Decision.FOLLOW if steady else _Decision.HOLD
    return _Decision.USE if fresh and fresh.in_range else _Decision.FALL_BACK


def _is_consistent(fresh: GasAtLine, last: Gas) -> bool:
    """Says whether heat per kilogram has stayed near, as it does not beside a stuck reading."""
    return fresh.in_range and abs(fresh.gas.heat_j_kg / last.heat_j_kg - 1) < _HEAT_PER_MASS_CHANGE


def _fall_back(
    run: MeterRun, last: LastGoodGas | None, fresh: GasAtLine | None, inputs: Inputs, tick: Tick
) -> GasInUse:
    """Takes the chromatograph's gas if there is one, and else what `fallback.gas` allows."""
    problem, fallback = OUTSIDE_MODEL if fresh else NOT_MEASURED, run.settings.fallback.gas
    known = None
    if run.chromatograph:
        known = _analysed(run.chromatograph.source, inputs.analysis, inputs)
    if not known and fallback.mode == "last_good":
        if last and tick.elapsed_s - last.good_s <= fallback.limit_s:
            return _held(run, last, inputs, problem)
        known = fresh
    if not known and run.fallback_source:
        known = _analysed(run.fallback_source, fallback.value, inputs)
    return (
        GasInUse(known.gas, known.z, problem, last)
        if known
        else GasInUse(None, None, problem, last)
    )


def _analysed(
    source: GasSource, analysis: Sequence[float] | None, inputs: Inputs
) -> GasAtLine | None:
    if not (analysis and inputs.values.keys() >= {"temperature_k", "pressure_pa"}):
        return None
    samples: list[dict[str, Any]] = [{**inputs.believed, ANALYSIS: analysis}]
    return next(one_by_one(estimate_samples(source, samples), samples))


def _smoothed(
    run: MeterRun, last: LastGoodGas | None, fresh: GasAtLine, now_s: float, flowing: bool
) -> LastGoodGas:
    """Smooths what depends on the gas alone, so that Z follows the line at once."""
    if last is None or not (smoothing_s := run.settings.smoothing_s):
        return LastGoodGas(fresh, now_s, now_s, flowing)
    gas, age_s = last.estimate.gas, now_s - last.smoothed_s
    stepped = abs(fresh.pressure_pa / last.estimate.pressure_pa - 1) > _PRESSURE_STEP
    if stepped and age_s < _LONGEST_STEP_S:
        return LastGoodGas(replace(fresh, gas=gas), last.smoothed_s, now_s, flowing)
    weight = -math.expm1(-age_s / smoothing_s)
    lag = abs(fresh.gas.molar_mass_kg_mol / gas.molar_mass_kg_mol - 1)
    if lag > _MOLAR_MASS_LAG:
        weight = max(weight, 1 - _MOLAR_MASS_LAG / lag)
    return LastGoodGas(replace(fresh, gas=gas.towards(fresh.gas, weight)), now_s, now_s, flowing)


def _held(run: MeterRun, last: LastGoodGas, inputs: Inputs, problem: str | None) -> GasInUse:
    gas, z = last.estimate.gas, None
    if "temperature_k" in (values := inputs.believed) and "pressure_pa" in values:
        z = last.estimate.z_at(values["temperature_k"], values["pressure_pa"])
    return GasInUse(gas, z, problem or _uncertainty_problem(run, gas), last)


def _uncertainty_problem(run: MeterRun, gas: Gas) -> str | None:
    return TOO_UNCERTAIN if gas.calorific_value_u95_pct > run.settings.max_u95_pct else None

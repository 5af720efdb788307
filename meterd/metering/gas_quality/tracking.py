"""Follows each run's gas from cycle to cycle: estimates it, smooths it, and holds it."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from meterd.gas import srk
from meterd.gas.iso6976 import Properties
from meterd.inference.estimate import GasEstimate, GasSource
from meterd.metering.gas_quality.calibration import CalibrationRecord, calibrated_estimate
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


class Gas(Properties[float], frozen=True):
    """One run's gas."""

    u95_pct: float
    fractions: list[float]

    def towards(self, other: "Gas", weight: float) -> "Gas":
        keep = 1 - weight
        return Gas(
            other.reference,
            keep * self.molar_mass_kg_mol + weight * other.molar_mass_kg_mol,
            keep * self.gross_heat_j_mol + weight * other.gross_heat_j_mol,
            keep * self.net_heat_j_mol + weight * other.net_heat_j_mol,
            keep * self.summation_factor + weight * other.summation_factor,
            keep * self.u95_pct + weight * other.u95_pct,
            [keep * a + weight * b for a, b in zip(self.fractions, other.fractions, strict=True)],
        )


class GasAtLine(Struct, frozen=True):
    """A gas, and its Z at one state."""

    gas: Gas
    z: float
    temperature_k: float
    pressure_pa: float
    in_range: bool = True

    def z_at(self, temperature_k: float, pressure_pa: float) -> float:
        """A cubic equation is too rough to give Z, but tells well enough how Z changes."""
        here, there = srk.compressibility(
            np.array([self.gas.fractions] * 2),
            np.array([self.temperature_k, temperature_k]),
            np.array([self.pressure_pa, pressure_pa]),
        ).tolist()
        return float(self.z * there / here)


class LastGoodGas(Struct, frozen=True):
    """The last gas that could be believed."""

    estimate: GasAtLine
    smoothed_s: float  # meter time of the last reading that went into it
    good_s: float  # meter time up to which it was not a substitute
    seen_flowing: bool


class GasInUse(Struct, frozen=True):
    gas: Gas | None = None
    z: float | None = None
    problem: str | None = None
    memory: LastGoodGas | None = None


def estimate_all(
    runs: Sequence[MeterRun],
    inputs: Sequence[Inputs],
    calibrations: Sequence[CalibrationRecord | None],
    now_ms: int,
) -> list[GasAtLine | None]:
    """One batch for all runs that are alike. None for a run that lacks a reading."""
    batches: dict[tuple[GasSource, int, bool], dict[int, list[float]]] = defaultdict(dict)
    for index, (run, given) in enumerate(zip(runs, inputs, strict=True)):
        if row := run.row(given.values, given.analysis):
            batches[run.source, len(row), calibrations[index] is None][index] = row
    estimates: list[GasAtLine | None] = [None] * len(runs)
    for (source, _, _), by_index in batches.items():
        rows = list(by_index.values())
        used = [calibrations[index] for index in by_index]
        batch = calibrated_estimate(source, np.array(rows), used, now_ms)
        for index, estimate in zip(by_index, _unpack(batch, rows), strict=True):
            estimates[index] = estimate
    return estimates


def _unpack(batch: GasEstimate, rows: list[list[float]]) -> list[GasAtLine | None]:
    columns = (
        batch.z,
        batch.in_range,
        batch.fractions,
        batch.molar_mass_kg_mol,
        batch.gross_heat_j_mol,
        batch.net_heat_j_mol,
        batch.summation_factor,
        batch.calorific_value_u95_pct,
    )
    return [
        GasAtLine(Gas(batch.reference, mass, gross, net, root, u95, fractions), z, t, p, in_range)
        if min(z, mass, gross) > 0 and math.isfinite(z + mass + gross + net + root + u95)
        else None
        for (t, p, *_), z, in_range, fractions, mass, gross, net, root, u95 in zip(
            rows, *(column.tolist() for column in columns), strict=True
        )
    ]


def track(
    run: MeterRun, memory: LastGoodGas | None, fresh: GasAtLine | None, inputs: Inputs, tick: Tick
) -> GasInUse:
    flow_m3_s = inputs.values.get("flow_m3_s")
    flowing = flow_m3_s is None or is_flowing(run, flow_m3_s)
    # With no flow a sampling instrument's gas goes stale. With a substituted or frozen reading,
    # each 0.1 % of error in it would move the estimate by 1 %.
    measured = inputs.problems.keys() <= {"flow"}
    # A stale sample is still better than a gas that has gone unwatched for long.
    stale = (
        memory
        and memory.seen_flowing
        and not flowing
        and tick.elapsed_s - memory.good_s < _UNWATCHED_S
    )
    if memory and fresh and run.infers_gas and (stale or not measured):
        memory = replace(memory, good_s=tick.elapsed_s)
        if not stale and _is_consistent(fresh, memory, inputs):
            return GasInUse(fresh.gas, fresh.z, None, memory)
        return _held(run, memory, inputs, None)
    if fresh and fresh.in_range:
        memory = _smoothed(run, memory, fresh, tick.elapsed_s, flowing)
        gas = memory.estimate.gas
        kept = memory if measured or not run.infers_gas else None
        return GasInUse(gas, fresh.z, _uncertainty_problem(run, gas), kept)
    problem = OUTSIDE_MODEL if fresh else NOT_MEASURED
    fallback = run.settings.fallback.gas
    if run.chromatograph and (
        known := _analysed(run.chromatograph.source, inputs.analysis, inputs)
    ):
        return GasInUse(known.gas, known.z, problem, memory)
    if fallback.mode == "last_good":
        if memory and tick.elapsed_s - memory.good_s <= fallback.limit_s:
            return _held(run, memory, inputs, problem)
        if fresh:
            return GasInUse(fresh.gas, fresh.z, problem, memory)
    if run.fallback_source and (known := _analysed(run.fallback_source, fallback.value, inputs)):
        return GasInUse(known.gas, known.z, problem, memory)
    return GasInUse(problem=problem, memory=memory)


def _is_consistent(fresh: GasAtLine, memory: LastGoodGas, inputs: Inputs) -> bool:
    """Whether readings that look frozen may just be steady, so that the gas can still be followed.

    One that is really stuck soon makes the estimate's heat per kilogram run away.
    """
    if not fresh.in_range or any(p != FROZEN for n, p in inputs.problems.items() if n != "flow"):
        return False
    now, then = (g.gross_heat_j_mol / g.molar_mass_kg_mol for g in (fresh.gas, memory.estimate.gas))
    return abs(now / then - 1) < _HEAT_PER_MASS_CHANGE


def _analysed(
    source: GasSource, analysis: Sequence[float] | None, inputs: Inputs
) -> GasAtLine | None:
    if not (analysis and inputs.values.keys() >= {"temperature_k", "pressure_pa"}):
        return None
    rows = [[inputs.values["temperature_k"], inputs.values["pressure_pa"], *analysis]]
    return _unpack(source.estimate_rows(np.array(rows)), rows)[0]


def _smoothed(
    run: MeterRun, memory: LastGoodGas | None, fresh: GasAtLine, now_s: float, flowing: bool
) -> LastGoodGas:
    """Only what depends on the gas alone is smoothed, so Z follows the line at once."""
    if memory is None or not run.settings.smoothing_s:
        return LastGoodGas(fresh, now_s, now_s, flowing)
    last, age_s = memory.estimate, now_s - memory.smoothed_s
    if abs(fresh.pressure_pa / last.pressure_pa - 1) > _PRESSURE_STEP and age_s < _LONGEST_STEP_S:
        return LastGoodGas(replace(fresh, gas=last.gas), memory.smoothed_s, now_s, flowing)
    weight = -math.expm1(-age_s / run.settings.smoothing_s)
    lag = abs(fresh.gas.molar_mass_kg_mol / last.gas.molar_mass_kg_mol - 1)
    if lag > _MOLAR_MASS_LAG:
        weight = max(weight, 1 - _MOLAR_MASS_LAG / lag)
    return LastGoodGas(
        replace(fresh, gas=last.gas.towards(fresh.gas, weight)), now_s, now_s, flowing
    )


def _held(run: MeterRun, memory: LastGoodGas, inputs: Inputs, problem: str | None) -> GasInUse:
    gas, z = memory.estimate.gas, None
    if "temperature_k" in inputs.values and "pressure_pa" in inputs.values:
        z = memory.estimate.z_at(inputs.values["temperature_k"], inputs.values["pressure_pa"])
    return GasInUse(gas, z, problem or _uncertainty_problem(run, gas), memory)


def _uncertainty_problem(run: MeterRun, gas: Gas) -> str | None:
    return TOO_UNCERTAIN if gas.u95_pct > run.settings.max_u95_pct else None

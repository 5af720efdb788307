"""Measured against calculated density, for runs whose gas is known by other means.

With the gas known, the two differ only if pressure, temperature or density is wrong. A change of
gas parts them as well, until a result of the new gas arrives, so a verdict waits for that result.
"""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.metering.monitors.protocol import Findings, Monitor, Observation
from meterd.metering.state import RunState
from meterd.metering.timeline import Tick

_RAISED_AT, _CLEARED_AT = 3.0, 2.0  # standard uncertainties
_EQUATION_OF_STATE = 0.0005  # the standard uncertainty of a calculated density
_SETTLING_S = 60.0  # for sensors that lag
_FIXED_ANALYSIS_S = 600.0  # no result will come, so this only rides out upsets


class Comparison(Struct, frozen=True):
    """One cycle's comparison. Deviation and uncertainties are relative."""

    deviation: float
    uncertainty: float
    molar_mass_kg_mol: float  # of the analysis in use


class DensityCheck(Struct, frozen=True):
    problem: str | None = None
    # Since when, and from which comparison on, the readings have spoken against the verdict.
    since_s: float = 0.0
    first: Comparison | None = None


def density_problem(run: RunState) -> str | None:
    """Says how density contradicted a run's other readings in its last cycle, if it did."""
    check: DensityCheck | None = run.monitors.get(MONITOR.name)
    return check.problem if check else None


def _update(observed: Sequence[Observation], tick: Tick) -> list[Findings]:
    return [Findings(state=_judge(seen, tick.elapsed_s)) for seen in observed]


def _judge(seen: Observation, now_s: float) -> DensityCheck:
    check: DensityCheck = seen.previous.monitors.get(MONITOR.name) or DensityCheck()
    if (now := _compare(seen)) is None:
        return DensityCheck(check.problem)
    apart = abs(now.deviation) > (_CLEARED_AT if check.problem else _RAISED_AT) * now.uncertainty
    if apart == bool(check.problem):
        return DensityCheck(check.problem)
    if check.first is None or (apart and _gas_is_moving(check.first, now)):
        return replace(check, since_s=now_s, first=now)
    if check.problem:
        return DensityCheck() if now_s - check.since_s >= _SETTLING_S else check
    if not _is_confirmed(seen, check.since_s, now_s):
        return check
    suspects = "density, pressure or temperature is suspect"
    suspects += "" if seen.chromatograph else ", or the gas has changed"
    return DensityCheck(f"{suspects}: density is {100 * now.deviation:+.2f} % from calculated")


def _gas_is_moving(first: Comparison, now: Comparison) -> bool:
    changed = abs(now.molar_mass_kg_mol / first.molar_mass_kg_mol - 1) > now.uncertainty
    return changed or first.deviation * now.deviation < 0


def _is_confirmed(seen: Observation, since_s: float, now_s: float) -> bool:
    """Says whether the analysis in use speaks for a time when the readings were already apart."""
    if seen.chromatograph is None:
        return now_s - since_s >= _FIXED_ANALYSIS_S
    settings = seen.run.settings
    if (delay_s := settings.chromatograph_delay_s) is None:
        delay_s = settings.chromatograph_max_age_s
    return seen.chromatograph.arrived_s - delay_s >= since_s + _SETTLING_S


def _compare(seen: Observation) -> Comparison | None:
    """Gives none on substitutes, and none without flow, when a density meter's gas goes stale."""
    sample, stated = seen.sample, seen.run.uncertainties
    inputs, gas, z = sample.inputs, sample.gas, sample.z
    kelvin, pascal = inputs.measured_k, inputs.measured_pa
    measured = inputs.values.get("density_kg_m3")
    if not (gas and z and sample.conversion and kelvin and pascal and measured):
        return None
    if sample.flow_m3_s == 0 or sample.problems.keys() & {"gas", "chromatograph"}:
        return None
    uncertainty = math.hypot(
        stated.pressure(pascal) / z,  # Z - 1 goes about as pressure
        stated.warmth(kelvin, z),
        stated.density_pct / 100,
        gas.calorific_value_u95_pct / 200 / z,  # molar mass strays about as far as heat does
        _EQUATION_OF_STATE,
    )
    # The run's gas is smoothed, but a new result must show at once.
    analysed = float(MOLAR_MASS_KG_MOL @ (inputs.analysis or gas.fractions))
    return Comparison(measured / sample.conversion.mass_kg_m3 - 1, uncertainty, analysed)


def _is_checked(seen: Observation) -> bool:
    return not seen.run.gas_inputs and any(input.name == "density" for input in seen.run.inputs)


MONITOR = Monitor("density", _update, _is_checked)

"""What would restore a hydrate margin, and how long there is to do it."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from meterd.gas.arrays import Floats
from meterd.inference.hydrate_risk import (
    inhibitor_needed,
    injection_kg_h,
    limit_pressure_pa,
    preheat,
)
from meterd.metering.monitors.hydrate.limits import Case, Limit, as_arrays, by_model
from meterd.metering.plan import MeterRun

_TREND_S = (60.0, 900.0)  # for a sudden fall, and for a slow one
_REAL_FALL_K = 0.15  # less may be noise


class Advice(Struct, frozen=True, omit_defaults=True):
    """The remedies for one point. Each is None where nothing in the models' range would do."""

    limit_pressure_pa: float | None
    inhibitor_needed: float | None = 0.0  # mass fraction of the water phase
    injection_kg_h: float | None = None
    preheat_k: float | None = None
    preheat_j_mol: float | None = None


class MarginTrend(Struct, frozen=True):
    """Running means of time and of margin. The line from them to the present has the slope."""

    elapsed_s: float
    means: list[tuple[float, float]]
    time_to_limit_s: float | None = None


def update_trend(trend: MarginTrend | None, margin_k: float, now_s: float) -> MarginTrend:
    """Adds a margin to the running means, and estimates the time until it is zero."""
    if trend is None:
        return MarginTrend(now_s, [(now_s, margin_k)] * len(_TREND_S))
    means, times_s = [], [0.0] if margin_k <= 0 else []
    for window_s, (mean_s, mean_k) in zip(_TREND_S, trend.means, strict=True):
        if mean_k - margin_k > _REAL_FALL_K and margin_k > 0:
            times_s.append(margin_k * (now_s - mean_s) / (mean_k - margin_k))
        weight = -math.expm1((trend.elapsed_s - now_s) / window_s)
        means.append((mean_s + weight * (now_s - mean_s), mean_k + weight * (margin_k - mean_k)))
    return MarginTrend(now_s, means, min(times_s, default=None))


def advise(judged: Sequence[tuple[Case, Limit]]) -> dict[tuple[str, str], Advice]:
    """Works out the advice for each judged point, keyed by run and point."""
    limits = {(case.run.name, case.point): limit for case, limit in judged}

    def kelvin(case: Case) -> float:
        return case.place.temperature_k - limits[case.run.name, case.point].cooling_k

    advice = {}
    for model, batch in by_model([case for case, _ in judged]).items():
        short: dict[tuple[str, float], list[Case]] = defaultdict(list)
        pressures_pa = limit_pressure_pa(model, as_arrays(batch, [*map(kelvin, batch)])).tolist()
        for case, pressure_pa in zip(batch, pressures_pa, strict=True):
            key, wanted_k = (case.run.name, case.point), _wanted_k(case.run)
            advice[key] = Advice(_finite(pressure_pa))
            if kelvin(case) < limits[key].temperature_k + wanted_k:
                short[case.run.settings.hydrate.injection.inhibitor, wanted_k].append(case)
        for (inhibitor, wanted_k), part in short.items():
            arrays = as_arrays(part, [*map(kelvin, part)])
            doses = inhibitor_needed(model, arrays, inhibitor, wanted_k).tolist()
            for case, dose in zip(part, doses, strict=True):
                key, supply = (case.run.name, case.point), case.run.settings.hydrate.injection
                advice[key] = Advice(
                    advice[key].limit_pressure_pa,
                    _finite(dose),
                    _finite(injection_kg_h(supply.water_kg_h, dose, supply.strength)),
                    *_preheat(case, limits[key].temperature_k + wanted_k),
                )
    return advice


def _wanted_k(run: MeterRun) -> float:
    """The margin at which a warning clears."""
    return run.settings.hydrate.warning_k + run.settings.hydrate.deadband_k


def _preheat(case: Case, outlet_k: float) -> tuple[float | None, float | None]:
    place = case.place
    if place.inlet_pa is None:
        return None, None
    inlet, outlet = (place.temperature_k, place.inlet_pa), (outlet_k, place.pressure_pa)
    rise_k, heat_j_mol = preheat(np.array(case.fractions), inlet, outlet)
    return _finite(rise_k), _finite(heat_j_mol)


def _finite(value: float | Floats) -> float | None:
    return float(value) if math.isfinite(value) else None

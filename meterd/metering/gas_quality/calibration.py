"""Estimates samples at a site, and picks the stored readings that go with an analysis."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.inference.estimate import TIME, GasEstimate, GasSource
from meterd.inference.site_model import SiteModel
from meterd.metering.instant import iso_time
from meterd.metering.plan import MeterRun
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.calendar import MINUTE_MS
from meterd.metering.totals.periods import Period

_WINDOW_MS = 2 * MINUTE_MS  # either side of the minute of sampling
WINDOW_S = (2 * _WINDOW_MS + MINUTE_MS) / 1e3
_SHORTEST_S = 10.0
_FLOWING_SHARE = 0.9
# Standard deviations over the window. Sound speed is tightest because it follows the gas alone.
_STEADY_PCT = {"temperature_k": 0.1, "sound_speed_m_s": 0.15}
_OTHERWISE_STEADY_PCT = 0.5


def as_readings(samples: Sequence[Mapping[str, Any]]) -> dict[str, Floats]:
    return {name: np.array([sample[name] for sample in samples]) for name in samples[0]}


def estimate_samples(
    source: GasSource,
    samples: Sequence[Mapping[str, Any]],
    sites: Sequence[SiteModel | None] = (),
    at_ms: int = 0,
) -> GasEstimate:
    """Estimates samples of named readings at once. Each has a site, or none has."""
    readings = as_readings(samples)
    # What analyses teach changes little in a minute, so it is worked out no more often.
    readings[TIME] = np.full(len(samples), math.ceil(at_ms / MINUTE_MS) * MINUTE_MS / 1e3)
    return source.estimate_named(readings, [site for site in sites if site])


def window_ms(sampled_ms: int) -> tuple[int, int]:
    """Gives the start and the end of the minutes whose readings go with a laboratory's sample."""
    start_ms = sampled_ms - sampled_ms % MINUTE_MS
    return start_ms - _WINDOW_MS, start_ms + MINUTE_MS + _WINDOW_MS


def readings_when_sampled(
    run: MeterRun, minutes: Sequence[Period], sampled_ms: int
) -> dict[str, float]:
    """Averages the gas source's readings over the minutes around a sampling time."""
    when = iso_time(sampled_ms)
    own = next((m for m in minutes if m.start_ms <= sampled_ms < m.end_ms), None)
    if own is None:
        raise InputError(
            f"no readings are stored for {when}: check the time and its zone, and that minute "
            "records are kept for long enough"
        )
    if found := own.accumulation.flags & _disqualifying_flags(run):
        raise InputError(f"the readings at {when} were not sound: {', '.join(sorted(found))}")
    return steady_readings(run, [minute.accumulation for minute in minutes], sampled_ms)


def _disqualifying_flags(run: MeterRun) -> set[str]:
    return {f"{input.name}_disturbed" for input in run.inputs} | {"gap", "clock_step"}


def _sound(run: MeterRun, stretches: Sequence[Accumulation]) -> Accumulation:
    disqualifying = _disqualifying_flags(run)
    return sum((s for s in stretches if not s.flags & disqualifying), Accumulation())


def _varied_pct(total: float, weight: float, squares: float) -> float:
    return 100 * math.sqrt(max(squares * weight / total**2 - 1, 0))


def unsteadiness(key: str, total: float, weight: float, squares: float) -> str | None:
    """Says by how much a reading varied, if that is too much for it to go with an analysis."""
    varied_pct = _varied_pct(total, weight, squares)
    limit_pct = _STEADY_PCT.get(key.removeprefix("cell."), _OTHERWISE_STEADY_PCT)
    if varied_pct <= limit_pct:
        return None
    return (
        f"{key} varied by {varied_pct:.2f} % (standard deviation), and the limit is {limit_pct} %"
    )


def gas_varied_pct(run: MeterRun, stretches: Sequence[Accumulation]) -> float:
    """Gives the standard deviation of molar mass, which goes as sound speed to the power -2."""
    key = next(key for key in run.source.inputs if key.endswith("sound_speed_m_s"))
    return 2 * _varied_pct(*_sound(run, stretches).sums[key])


def steady_readings(
    run: MeterRun, stretches: Sequence[Accumulation], sampled_ms: int
) -> dict[str, float]:
    """Averages the gas source's readings over the sound stretches. Raises if they will not do."""
    when, sound = iso_time(sampled_ms), _sound(run, stretches)
    if sound.duration_s < _SHORTEST_S or not (readings := run.source_readings(sound.averages)):
        raise InputError(f"too few readings are stored for {when}")
    if sound.flow_s < _FLOWING_SHARE * sound.duration_s:
        raise InputError(
            f"there was no flow at or near {when}, so the instruments may not have held "
            "the gas that was sampled"
        )
    for key in readings:
        if key in run.declared or key == "carbon_dioxide":  # whose mean may be zero
            continue
        if found := unsteadiness(key, *sound.sums[key]):
            raise InputError(f"the readings were unsteady around {when}: {found}")
    return readings

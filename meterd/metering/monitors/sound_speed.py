"""Measured against calculated sound speed, for runs whose gas is known by other means."""

import math
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from meterd.metering.alarms import AlarmCondition, level_below
from meterd.metering.monitors.protocol import Findings, Monitor, Observation
from meterd.metering.timeline import Tick

_DEADBAND = 0.1  # of the limit
_UNKNOWN = Findings({"sound_speed": AlarmCondition("unknown", "medium", "a reading is missing")})


def _update(observed: Sequence[Observation], _: Tick) -> list[Findings]:
    due, ratios = {}, {}
    for seen in observed:
        gas, inputs = seen.sample.gas, seen.sample.inputs
        read = inputs.measured_k, inputs.measured_pa, inputs.values.get("sound_speed_m_s")
        if gas and all(read):
            due[seen.run.name] = inputs.analysis or gas.fractions, *read
    if due:
        from meterd.gas.gerg2008_grid import z_and_sound_speed  # loads CoolProp

        gases, temperatures_k, pressures_pa, speeds = map(np.array, zip(*due.values(), strict=True))
        calculated = z_and_sound_speed(gases, temperatures_k, pressures_pa)[1]
        ratios = dict(zip(due, (speeds / calculated).tolist(), strict=True))
    return [_judge(seen, 100 * (ratios.get(seen.run.name, math.nan) - 1)) for seen in observed]


def _judge(seen: Observation, deviation_pct: float) -> Findings:
    if not math.isfinite(deviation_pct):
        return _UNKNOWN
    spare = 1 - abs(deviation_pct) / seen.run.settings.max_sound_speed_deviation_pct
    level = level_below(spare, 0, 0, _DEADBAND, seen.previous.alarms.get("sound_speed"))
    cause = f"measured is {deviation_pct:+.2f} % from calculated"
    condition = AlarmCondition(level, "medium", cause)
    return Findings({"sound_speed": condition}, {"sound_speed_deviation_pct": deviation_pct})


MONITOR = Monitor("sound_speed", _update, attrgetter("run.checks_sound_speed"))

"""Measured against calculated sound speed, for runs whose gas is known by other means."""

import math
from collections.abc import Sequence

import numpy as np

from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample


def deviations_pct(runs: Sequence[MeterRun], samples: Sequence[Sample]) -> list[float | None]:
    deviations: list[float | None] = [None] * len(runs)
    due = {}
    for index, (run, sample) in enumerate(zip(runs, samples, strict=True)):
        if run.checks_sound_speed and sample.gas:
            inputs = sample.inputs
            read = inputs.measured_k, inputs.measured_pa, inputs.values.get("sound_speed_m_s")
            if all(read):
                due[index] = sample.gas.fractions, *read
    if due:
        from meterd.gas.gerg2008 import line_state  # other sites should not have to load it

        gases, temperatures_k, pressures_pa, speeds = map(np.array, zip(*due.values(), strict=True))
        ratios = speeds / line_state(gases, temperatures_k, pressures_pa).sound_speed_m_s
        for index, ratio in zip(due, ratios.tolist(), strict=True):
            deviations[index] = 100 * (ratio - 1) if math.isfinite(ratio) else None
    return deviations

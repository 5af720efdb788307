"""Meters in series: the same gas and mass flow, each at its own pressure and temperature."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from meterd.simulator.pipe import Pipe
from meterd.simulator.scenario import Run, Scenario

_STEP = 0.002  # of the ratio of densities, between two points of the flow
_MOMENT_S = 1e-6


def pipes_of(scenario: Scenario) -> dict[str, Pipe]:
    runs = scenario.runs
    pipes = {name: Pipe(name, run) for name, run in runs.items() if not run.in_series_with}
    for name, run in runs.items():
        if first := run.in_series_with:
            stated = {key: getattr(run, key) for key in run.model_fields_set}
            pipes[name] = _in_series(name, runs[first].model_copy(update=stated), pipes[first])
    return pipes


def _in_series(name: str, run: Run, first: Pipe) -> Pipe:
    """Takes a run that still has the line flow of the first, and gives it its own."""
    own = Pipe(name, run)

    def ratio(at_s: float) -> float:
        return first.reading("density_kg_m3", at_s) / own.reading("density_kg_m3", at_s)

    def times_s() -> Iterator[float]:
        cuts_s = sorted({*first.starts_s, *own.starts_s})
        for start_s, end_s in pairwise(cuts_s):
            last_s = max(end_s - _MOMENT_S, start_s)  # before any step
            steps = int(abs(ratio(last_s) / ratio(start_s) - 1) / _STEP)
            yield from np.linspace(start_s, last_s, 2 + min(steps, 100)).tolist()
        yield cuts_s[-1]

    flow = tuple((t, 3600 * first.reading("flow_m3_s", t) * ratio(t)) for t in times_s())
    return Pipe(name, run.model_copy(update={"flow_m3_h": flow}))

"""Names an instrument whose reading has moved in a way that no change of gas explains.

A run's readings are compared with an anchor: the last ones that were believed. The anchor follows
each change of gas once that has settled, and stays behind when an instrument goes wrong.
"""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from meterd.gas.arrays import Floats
from meterd.inference.density_sensors import USUAL_K
from meterd.inference.equation import load_equation
from meterd.metering.inputs.validation import FROZEN, Inputs, is_flowing
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.timeline import Tick
from meterd.metering.watch.explanation import (
    NAMES,
    NO_SUSPECT,
    WATCHED,
    Circumstances,
    explain,
)
from meterd.metering.watch.judgement import Seen, follow, judge
from meterd.metering.watch.movement import Movement
from meterd.metering.watch.state import Anchor, Step, Watch
from meterd.metering.watch.verdict import is_plausible

_NOISE_SHARE = 0.2  # of an instrument's stated uncertainty, in the change of a smoothed reading
_LEAST_STATED = 2e-4  # so that instruments that are stated to be exact may still be noisy
_LOOK_S, _LOOK_AT = 10.0, 0.001  # the time, or the change of the readings, that calls for a look
_CALM, _CALM_S, _CALM_LOOK_S = 2e-4, 600.0, 60.0  # readings so near an anchor so old need fewer
_STEP_ODDS = 5.0  # that a lone jump is a fault, before the other readings have had their say
_watched = itemgetter(*WATCHED.values())


class Watched(Struct, frozen=True):
    """A run as the watch sees it."""

    run: MeterRun
    watch: Watch | None
    inputs: Inputs
    last: Sample
    # What the meter's paths show of an error in sound speed. It is taken off, so that it can pass
    # neither for another instrument's fault nor for a change of gas.
    sound_speed_bias: float = 0.0


def update_watches(runs: Sequence[Watched], tick: Tick) -> list[Watch | None]:
    """Takes in a cycle's readings. A watch waits while one of them is lost or held."""
    watches = [one.watch for one in runs]
    active: dict[int, tuple[Watched, Watch, list[float]]] = {}
    for index, one in enumerate(runs):
        if not (readings := _logarithms(one)):
            watches[index] = one.watch and replace(one.watch, movement=None, held_doubt_pct=0.0)
            continue
        if one.watch:
            if _is_due(one.watch, readings, tick):
                active[index] = one, one.watch, readings
        elif (gas := one.last.gas) and is_plausible(one.last):
            anchor = Anchor(readings, [0.0] * len(readings), tick.elapsed_s)
            watches[index] = Watch(anchor, gas.heat_j_kg)
    if active:
        watched, before, logarithms = zip(*active.values(), strict=True)
        for index, watch in zip(active, _advance(watched, before, logarithms, tick), strict=True):
            watches[index] = watch
    return watches


def _is_due(watch: Watch, readings: list[float], tick: Tick) -> bool:
    """Says whether to look again. A calm run need not be looked at in every cycle."""
    if watch.movement is None or watch.suspect or tick.gap:
        return True
    anchor, every_s = watch.anchor, _LOOK_S
    if tick.elapsed_s - anchor.elapsed_s > _CALM_S and math.dist(readings, anchor.readings) < _CALM:
        every_s = _CALM_LOOK_S
    if tick.elapsed_s // every_s != watch.looked_s // every_s:
        return True
    return math.dist(readings, watch.movement[0].tolist()) > _LOOK_AT


def _logarithms(one: Watched) -> list[float] | None:
    values, problems = one.inputs.values, one.inputs.problems
    if problems and any(
        why != FROZEN and name in one.run.gas_inputs for name, why in problems.items()
    ):
        return None
    if "density_kg_m3" not in one.run.source.inputs:
        return None
    try:
        readings = [*map(math.log, _watched(values))]
    except (KeyError, ValueError):
        return None
    if one.sound_speed_bias:
        readings[NAMES.index("sound_speed")] -= math.log1p(one.sound_speed_bias)
    return readings


def _advance(
    runs: Sequence[Watched], watches: Sequence[Watch], readings: Sequence[list[float]], tick: Tick
) -> Iterator[Watch]:
    earlier, intervals_s = [], []
    for watch, row in zip(watches, readings, strict=True):
        afresh = watch.movement is None or tick.gap
        earlier.append(Movement.starting(np.array(row)) if afresh else watch.movement)
        intervals_s.append(0.0 if afresh else tick.elapsed_s - watch.looked_s)
    movement = Movement(*np.array(earlier).swapaxes(0, 1)).after(
        np.array(readings), np.c_[intervals_s]
    )
    jumps = zip(watches, movement.lone_jump.tolist(), strict=True)
    watches = [_with_jump(watch, jump, tick) for watch, jump in jumps]
    looks = _look(runs, watches, movement, np.array(intervals_s), tick)
    for one, watch, seen, moved in zip(runs, watches, looks, np.stack(movement, 1), strict=True):
        suspect = watch.suspect
        judged = (
            follow(watch, suspect, seen, tick)
            if suspect
            else judge(watch, seen, is_plausible(one.last), tick)
        )
        yield replace(judged, movement=moved, looked_s=tick.elapsed_s)


def _with_jump(watch: Watch, jumps: list[float], tick: Tick) -> Watch:
    """Adds a jump to the step of the same reading, so that a spike leaves none."""
    if not (size := sum(jumps)):
        return watch
    if (step := watch.step) and step.which == jumps.index(size):
        step = replace(step, size=step.size + size)
    else:
        before_s = tick.elapsed_s - watch.looked_s + tick.interval_s
        step = Step(jumps.index(size), size, tick.record_ms - round(1e3 * before_s))
    return replace(watch, step=step)


def _look(
    runs: Sequence[Watched],
    watches: Sequence[Watch],
    movement: Movement,
    intervals_s: Floats,
    tick: Tick,
) -> Iterator[Seen]:
    now, steps = movement.quick.copy(), np.zeros_like(movement.quick)
    suspects = np.full(len(runs), NO_SUSPECT)
    for row, watch in enumerate(watches):
        if watch.suspect:
            suspects[row] = NAMES.index(watch.suspect.input)
            now[row, suspects[row]] -= watch.suspect.error_at_anchor
        elif watch.step:
            steps[row, watch.step.which] = watch.step.size
    then, slack = np.array([(w.anchor.readings, w.anchor.slack) for w in watches]).swapaxes(0, 1)
    usual = load_equation().usual_gas
    fractions = np.array([one.last.gas.fractions if one.last.gas else usual for one in runs])
    stated, weather = _uncertainties(runs, now)
    # An instrument's error may change in proportion to the pressure.
    shares = _NOISE_SHARE**2 + (now - then)[:, 1:2] ** 2
    agreed_ms, agreed = zip(
        *(w.agreed or (tick.record_ms, w.anchor.readings) for w in watches), strict=True
    )
    known = Circumstances(
        noise=np.sqrt(shares * stated**2 + slack**2 + 2 * weather**2),
        agreed=np.array(agreed),
        since_s=np.maximum(tick.record_ms - np.array(agreed_ms), 0) / 1e3,
        stuck=movement.stuck,
        flowing=np.array(
            [is_flowing(o.run, o.inputs.values.get("flow_m3_s", math.inf)) for o in runs]
        ),
        suspect=suspects,
    )
    found = explain(then, now, fractions, known)
    step_chance = np.zeros(len(runs))
    if steps.any():
        gained = explain(then, now - steps, fractions, known).log_evidence - found.log_evidence
        # If the anchor was taken while that reading moved, nothing can speak against the step.
        odds = _STEP_ODDS * (np.abs(steps) > 3 * slack).any(axis=1)
        step_chance = 1 - 1 / (1 + odds * np.exp(gained.clip(max=50)))
    recent = np.abs(movement.last - movement.slow)
    columns = (
        intervals_s,
        now,
        movement.unsettled,
        recent,
        known.stuck,
        stated,
        step_chance,
        *found,
    )
    return map(Seen._make, zip(*(column.tolist() for column in columns), strict=True))


def _uncertainties(runs: Sequence[Watched], now: Floats) -> tuple[Floats, Floats]:
    """Gives the instruments' stated uncertainties, and that of the air on a gauge transmitter."""
    table = np.array(
        [
            (u.temperature_k, u.pressure_pct, u.density_pct, u.sound_speed_pct, u.atmosphere_pa)
            for u in (one.run.uncertainties for one in runs)
        ]
    )
    weather = np.outer(table[:, -1] / np.exp(now[:, 1]), [0, 1, 0, 0])
    return np.maximum(table[:, :-1] / [USUAL_K, 100, 100, 100], _LEAST_STATED), weather

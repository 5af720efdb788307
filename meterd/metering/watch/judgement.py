"""Decides whether to suspect an instrument, to clear it, to move the anchor, or to wait."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from meterd.metering.timeline import Tick
from meterd.metering.watch.explanation import AMPLIFICATION, WATCHED
from meterd.metering.watch.state import Anchor, Step, Suspect, Watch

_NAMES = list(WATCHED)
_FAULT_AT, _SOUND_AT = 3.0, 1.5  # times an instrument's stated uncertainty
_SURE, _CONFIRM_S = 0.9, 10.0
_LAG_MINUTES = (3.0, 2.0, 2.0, 2.0)  # the most that each sound instrument lags behind the others
_QUIET = 2e-4  # a strain that needs no explanation
# What makes the anchor follow: a change of molar mass, temperature or pressure, or age.
_GAS_MOVED, _WARMED, _PRESSED, _OLD_S = 0.003, 0.02, 0.1, 7 * 86_400.0
_SETTLED = 0.25  # of the change, as what is still going on
_LINEAR = 0.01  # the largest error that is worked out in one step
_MOST_OWED = 0.12  # by a lagging instrument
_STEP_WAIT_S, _RESTLESS_S = 60.0, 600.0  # the least wait for a line to settle, and the most
_HELD_AMPLIFICATION = 1.5  # of an error in energy, while the gas does not follow the readings
_U95_PCT = 200.0


class Seen(NamedTuple):
    """What has been worked out for one run in this cycle. The last part is an `Explanation`."""

    readings: list[float]  # smoothed, and without a suspect's error at the anchor
    unsettled: list[float]
    stuck: list[bool]
    stated: list[float]
    step_chance: float  # that the run's step was a fault
    strain: float
    chances: list[float]
    errors: list[float]
    spreads: list[float]
    molar_mass: float
    doubt: float
    log_evidence: float


def judge(watch: Watch, seen: Seen, plausible: bool, tick: Tick) -> Watch:
    """Takes a watch that has no suspect. Only `plausible` readings can become its anchor."""
    agreed = watch.agreed
    if agreed is None or seen.strain < _QUIET:
        agreed = tick.timestamp_ms, seen.readings
    which = seen.chances.index(max(seen.chances))
    error, each = seen.errors[which], zip(seen.chances, seen.errors, seen.stated, strict=True)
    chance = sum(chance for chance, error, stated in each if abs(error) > stated)
    owed = _LAG_MINUTES[which] * max(seen.unsettled)
    least = max(_FAULT_AT * seen.stated[which], owed)
    waited_s = watch.waited_s + tick.interval_s if chance > _SURE and abs(error) > least else 0.0
    since_ms = max(agreed[0], tick.timestamp_ms - round(1e3 * _RESTLESS_S))
    if waited_s > _CONFIRM_S:
        return _suspecting(watch, Suspect(_NAMES[which], since_ms, error, largest=abs(error)))
    doubt, held_doubt = seen.doubt, 0.0
    if since_ms == agreed[0] and abs(error) < min(owed, _MOST_OWED):
        held_doubt = _HELD_AMPLIFICATION * abs(error) * chance + abs(seen.molar_mass)
    lagging = held_doubt > 0 and chance > 0.5 and abs(error) > _SOUND_AT * seen.stated[which]
    if step := watch.step:
        if _has_stood(step, seen, tick):
            if (
                seen.step_chance > 0.5
                and abs(size := step.size) > _FAULT_AT * seen.stated[step.which]
            ):
                return _suspecting(
                    watch, Suspect(_NAMES[step.which], step.at_ms, size, size, abs(size))
                )
            step = None
        else:
            doubt = max(doubt, AMPLIFICATION[step.which] * abs(step.size) * seen.step_chance**0.5)
    elif plausible and chance < 1 - _SURE and _is_behind(watch, seen, tick):
        return _anchored(watch, seen.readings, seen, tick)
    return replace(
        watch,
        agreed=agreed,
        step=step,
        waited_s=waited_s,
        doubt_pct=_U95_PCT * doubt,
        held_doubt_pct=_U95_PCT * held_doubt * (owed > _GAS_MOVED or lagging),
        lagging=lagging,
    )


def follow(watch: Watch, suspect: Suspect, seen: Seen, tick: Tick) -> Watch:
    """Keeps a suspect's error up to date, and clears it once its reading has returned."""
    which = _NAMES.index(suspect.input)
    change = seen.chances[which] * seen.errors[which]
    error = suspect.error_at_anchor + change
    spread = math.hypot(suspect.spread_at_anchor, seen.spreads[which] * seen.chances[which])
    # A change of gas blurs the error, but the blur alone must not clear it.
    near = max(_SOUND_AT * seen.stated[which], min(2 * spread, suspect.largest / 3))
    returned = abs(error) < near and not seen.stuck[which]
    waited_s, readings = returned * (watch.waited_s + tick.interval_s), list(seen.readings)
    # While the others move, it may only be passing through agreement with them.
    others = max(size for index, size in enumerate(seen.unsettled) if index != which)
    if waited_s > (_CONFIRM_S if others < near else 60 * max(_LAG_MINUTES)):
        readings[which] += suspect.error_at_anchor
        return replace(_anchored(watch, readings, seen, tick), suspect=None)
    suspect = replace(suspect, error=error, largest=max(suspect.largest, abs(error)))
    if abs(change) > _LINEAR:
        suspect = replace(suspect, error_at_anchor=error)
    elif _is_behind(watch, seen, tick):
        readings[which] -= change
        watch = _anchored(watch, readings, seen, tick)
        suspect = replace(suspect, error_at_anchor=error, spread_at_anchor=spread)
    doubt_pct = _U95_PCT * spread * AMPLIFICATION[which]
    agreed = watch.agreed or (tick.timestamp_ms, readings)
    return Watch(
        watch.anchor,
        watch.first_heat_j_kg,
        suspect,
        watch.movement,
        agreed,
        waited_s=waited_s,
        doubt_pct=doubt_pct,
    )


def _suspecting(watch: Watch, suspect: Suspect) -> Watch:
    return replace(watch, suspect=suspect, step=None, waited_s=0.0, held_doubt_pct=0.0)


def _anchored(watch: Watch, readings: list[float], seen: Seen, tick: Tick) -> Watch:
    anchor = Anchor(readings, seen.unsettled, tick.elapsed_s)
    return Watch(anchor, watch.first_heat_j_kg, watch.suspect, watch.movement)


def _has_stood(step: Step, seen: Seen, tick: Tick) -> bool:
    """Says whether the other readings have had time to follow a step, and any new gas to arrive."""
    settled = max(seen.unsettled) < _SETTLED * max(abs(step.size), abs(seen.molar_mass) / 2)
    return tick.timestamp_ms - step.at_ms > 1e3 * (_STEP_WAIT_S if settled else _RESTLESS_S)


def _is_behind(watch: Watch, seen: Seen, tick: Tick) -> bool:
    """Says whether the line has settled far from the anchor, or better than it had there."""
    anchor, mass = watch.anchor, abs(seen.molar_mass)
    if (
        mass > _GAS_MOVED
        and watch.agreed
        and tick.timestamp_ms - watch.agreed[0] > 1e3 * _RESTLESS_S
    ):
        return True
    warmed, pressed = (abs(seen.readings[i] - anchor.readings[i]) for i in (0, 1))
    changes = (
        (mass, _GAS_MOVED),
        (warmed, _WARMED),
        (pressed, _PRESSED),
        (max(anchor.slack), _QUIET / 2),
    )
    change = max(size * (size > least) for size, least in changes)
    return max(seen.unsettled) < _SETTLED * change or tick.elapsed_s - anchor.elapsed_s > _OLD_S

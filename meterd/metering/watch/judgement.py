"""Decides whether to suspect an instrument, to clear it, to move the anchor, or to wait."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from meterd.metering.timeline import Tick
from meterd.metering.watch.explanation import AMPLIFICATION, NAMES
from meterd.metering.watch.state import Anchor, Step, Suspect, Watch

_FAULT_AT, _SOUND_AT = 3.0, 1.5  # times an instrument's stated uncertainty
_SURE, _CONFIRM_S = 0.9, 10.0
_LAG_MINUTES = (3.0, 2.0, 2.0, 2.0)  # the most that each sound instrument lags behind the others
_QUIET = 2e-4  # a strain that needs no explanation
# What makes the anchor follow: a change of molar mass, temperature or pressure, or age.
_GAS_MOVED, _WARMED, _PRESSED, _OLD_S = 0.003, 0.02, 0.1, 7 * 86_400.0
_SETTLED = 0.25  # of the change, as what is still going on
_LINEAR = 0.01  # the largest error that is worked out in one step
_MOST_OWED = 0.15  # by a lagging instrument
_STEP_WAIT_S, _RESTLESS_S = 60.0, 600.0  # the least wait for a line to settle, and the most
_HELD_AMPLIFICATION = 1.5  # of an error in energy, while the gas does not follow the readings
_U95_PCT = 200.0


class Seen(NamedTuple):
    """What has been worked out for one run at this look. The last part is an `Explanation`."""

    interval_s: float  # since the last look
    readings: list[float]  # smoothed, and without a suspect's error at the anchor
    unsettled: list[float]
    recent: list[float]  # about what the last minute has added to each, unsmoothed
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
        agreed = tick.record_ms, seen.readings
    which = seen.chances.index(max(seen.chances))
    error, stated = seen.errors[which], seen.stated[which]
    each = zip(seen.chances, seen.errors, seen.stated, strict=True)
    chance = sum(own for own, size, least in each if abs(size) > least)
    owed = _LAG_MINUTES[which] * max(seen.unsettled)
    faulty = chance > _SURE and abs(error) > max(_FAULT_AT * stated, owed)
    if (waited_s := faulty * (watch.waited_s + seen.interval_s)) > _CONFIRM_S:
        since_ms = max(agreed[0], tick.record_ms - round(1e3 * _RESTLESS_S))
        second, name = sorted(zip(seen.chances, NAMES, strict=True))[-2]
        return _suspecting(watch, which, since_ms, error, name if second > 1 - _SURE else "")

    # While new gas arrives, the instruments need not all hold the same.
    doubt = math.hypot(seen.doubt, min(abs(seen.molar_mass), max(seen.unsettled)))
    moved_s = _gas_moved_s(watch, seen)
    if (step := watch.step) and not _has_stood(step, seen, tick):
        doubt = max(doubt, AMPLIFICATION[step.which] * abs(step.size) * seen.step_chance**0.5)
    elif step and seen.step_chance > 0.5 and abs(step.size) > _FAULT_AT * seen.stated[step.which]:
        return _suspecting(watch, step.which, step.at_ms, step.size)
    elif plausible and chance < 1 - _SURE and _is_behind(watch.anchor, seen, moved_s, tick):
        return _anchored(watch, seen.readings, seen, tick)
    else:
        step = None

    lagging = chance > 0.5 and abs(error) > _SOUND_AT * stated
    restless = (
        abs(error) < owed and (lagging or owed > _GAS_MOVED) and max(seen.recent) < _MOST_OWED
    )
    restless_s = restless * (watch.restless_s + seen.interval_s)
    held_doubt = _HELD_AMPLIFICATION * abs(error) * chance + abs(seen.molar_mass)
    return Watch(
        watch.anchor,
        watch.first_heat_j_kg,
        agreed=agreed,
        step=step,
        lagging=lagging,
        held_doubt_pct=_U95_PCT * held_doubt if 0 < restless_s < _RESTLESS_S else 0.0,
        doubt_pct=_U95_PCT * doubt,
        waited_s=waited_s,
        restless_s=restless_s,
        gas_moved_s=moved_s,
    )


def follow(watch: Watch, suspect: Suspect, seen: Seen, tick: Tick) -> Watch:
    """Keeps a suspect's error up to date, and clears it once its reading has returned."""
    which = NAMES.index(suspect.input)
    change = seen.chances[which] * seen.errors[which]
    error = suspect.error_at_anchor + change
    spread = math.hypot(suspect.spread_at_anchor, seen.spreads[which] * seen.chances[which])
    # A change of gas blurs the error, but the blur alone must not clear it.
    near = max(_SOUND_AT * seen.stated[which], min(2 * spread, suspect.largest / 3))
    returned = abs(error) < near and not seen.stuck[which]
    waited_s, readings = returned * (watch.waited_s + seen.interval_s), list(seen.readings)
    # While the others move, it may only be passing through agreement with them.
    others = max(size for index, size in enumerate(seen.unsettled) if index != which)
    if waited_s > (_CONFIRM_S if others < near else 60 * max(_LAG_MINUTES)):
        readings[which] += suspect.error_at_anchor
        return replace(_anchored(watch, readings, seen, tick), suspect=None)

    suspect = replace(suspect, error=error, largest=max(suspect.largest, abs(error)))
    if _is_behind(watch.anchor, seen, moved_s := _gas_moved_s(watch, seen), tick):
        readings[which] -= change
        watch, moved_s = _anchored(watch, readings, seen, tick), 0.0
        suspect = replace(suspect, error_at_anchor=error, spread_at_anchor=spread)
    elif not moved_s or abs(change) > _LINEAR:  # so that the next change of gas cannot absorb it
        suspect = replace(suspect, error_at_anchor=error)
    return Watch(
        watch.anchor,
        watch.first_heat_j_kg,
        suspect,
        agreed=watch.agreed if moved_s else (tick.record_ms, seen.readings),
        doubt_pct=_U95_PCT * spread * AMPLIFICATION[which],
        waited_s=waited_s,
        gas_moved_s=moved_s,
    )


def _suspecting(watch: Watch, which: int, since_ms: int, error: float, or_else: str = "") -> Watch:
    suspect = Suspect(NAMES[which], since_ms, error, error, abs(error), or_else=or_else)
    return Watch(watch.anchor, watch.first_heat_j_kg, suspect)


def _anchored(watch: Watch, readings: list[float], seen: Seen, tick: Tick) -> Watch:
    anchor = Anchor(readings, seen.unsettled, tick.elapsed_s)
    return Watch(anchor, watch.first_heat_j_kg, watch.suspect)


def _gas_moved_s(watch: Watch, seen: Seen) -> float:
    return watch.gas_moved_s + seen.interval_s if abs(seen.molar_mass) > _GAS_MOVED else 0.0


def _has_stood(step: Step, seen: Seen, tick: Tick) -> bool:
    """Says whether the other readings have had time to follow a step, and any new gas to arrive."""
    settled = max(seen.unsettled) < _SETTLED * max(abs(step.size), abs(seen.molar_mass) / 2)
    return tick.record_ms - step.at_ms > 1e3 * (_STEP_WAIT_S if settled else _RESTLESS_S)


def _is_behind(anchor: Anchor, seen: Seen, gas_moved_s: float, tick: Tick) -> bool:
    """Says whether the line has settled far from the anchor, or better than it had there."""
    if gas_moved_s > _RESTLESS_S or tick.elapsed_s - anchor.elapsed_s > _OLD_S:
        return True
    changes = (
        (abs(seen.molar_mass), _GAS_MOVED),
        (abs(seen.readings[0] - anchor.readings[0]), _WARMED),
        (abs(seen.readings[1] - anchor.readings[1]), _PRESSED),
        (max(anchor.slack), _QUIET / 2),
    )
    return max(seen.unsettled) < _SETTLED * max(size * (size > least) for size, least in changes)

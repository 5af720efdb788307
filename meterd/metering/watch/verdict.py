"""What the instruments' watch on each other means for a run's sample."""

import math

from msgspec.structs import replace

from meterd.inference.analyses import InstrumentChange
from meterd.metering.gas_quality.gas import GasAtLine
from meterd.metering.gas_quality.history import History
from meterd.metering.gas_quality.tracking import NOT_MEASURED, OUTSIDE_MODEL, GasInUse
from meterd.metering.inputs.validation import Inputs
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.timeline import Tick
from meterd.metering.watch.explanation import WATCHED
from meterd.metering.watch.state import Anchor, Suspect, Watch

INSTRUMENTS, SETUP, COMPARISON = "instruments", "setup", "comparison"  # among a sample's problems
IN_DISPUTE = "the readings contradict those of the run in series"

_UNSEEN_SHARE, _USUAL_PCT = 0.65, 0.25
_NEGLIGIBLE_PCT, _WORTH_SETTLING_PCT = 0.01, 0.2


def is_plausible(sample: Sample) -> bool:
    """Says whether readings are fit for later ones to be compared with."""
    unknown = sample.gas is None or sample.problems.get("gas") in (OUTSIDE_MODEL, NOT_MEASURED)
    return not unknown and SETUP not in sample.problems


def with_implied(inputs: Inputs, suspect: Suspect) -> Inputs:
    """Puts what the other readings imply beside that of a suspect instrument."""
    if (key := WATCHED[suspect.input]) in inputs.values:
        return replace(inputs, implied={key: inputs.values[key] / math.exp(suspect.error)})
    return inputs


def holds_gas(run: MeterRun, watch: Watch | None, estimate: GasAtLine | None) -> bool:
    """Says whether the readings are out of step for a moment, and so do not describe one state."""
    if not (watch and watch.held_doubt_pct):
        return False
    if watch.lagging or not estimate:
        return True
    uncertain = estimate.gas.calorific_value_u95_pct > run.settings.max_u95_pct
    return uncertain or not estimate.in_range or estimate.contradicted or bool(estimate.mistake)


def with_suspicion(history: History, watch: Watch | None) -> History:
    """Notes that a suspect instrument's error no longer follows from the earlier analyses.

    Of two that it may be, both are noted, so that the error does not outlive the guilty one.
    """
    if not (watch and (suspect := watch.suspect)):
        return history
    since_s = suspect.since_ms / 1e3
    changes = (InstrumentChange(since_s, WATCHED[name], stepped=True) for name in suspect.inputs)
    return replace(history, changes=(*history.changes, *changes))


def settled(watch: Watch | None, history: History, tick: Tick) -> tuple[Watch | None, History]:
    """Hands a suspect's error, or a lesser doubt, over to an analysis sampled since it arose.

    The readings at that sampling become the anchor, so an error that has grown since still shows.
    """
    if not (watch and (newest := history.newest)):
        return watch, history
    doubted = watch.agreed if watch.doubt_pct > _WORTH_SETTLING_PCT else None
    since_ms = watch.suspect.since_ms if watch.suspect else doubted[0] if doubted else math.inf
    if newest.sampled_ms <= since_ms or set(WATCHED.values()) - newest.readings.keys():
        return watch, history
    readings = [math.log(newest.readings[key]) for key in WATCHED.values()]
    anchor = Anchor(readings, [0.0] * len(readings), tick.elapsed_s)
    return Watch(anchor, watch.first_heat_j_kg), with_suspicion(history, watch)


def contradictions(watch: Watch | None, estimate: GasAtLine | None) -> dict[str, str]:
    """Gives a run's problems where readings that each seem sound do not fit together."""
    if watch and (suspect := watch.suspect):
        names = " or ".join(suspect.inputs)
        return {INSTRUMENTS: f"{names} is suspect: the other readings contradict it"}
    if not estimate:
        return {}
    if estimate.contradicted:
        return {INSTRUMENTS: "the readings contradict the run's analyses"}
    # A run that began well has no mistake in its instruments, but hydrogen can come at any time.
    if (mistake := estimate.mistake) and (not watch or mistake.input == "gas"):
        return {SETUP: f"{mistake.input}: {mistake.cause}" if mistake.mixed_up else mistake.cause}
    return {}


def widened(
    tracked: GasInUse, watch: Watch | None, history: History, paths_pct: float, *, held: bool
) -> GasInUse:
    """Adds to a gas's uncertainties what a fault that has not been seen may amount to.

    A slow drift, or a fault during a change of gas, passes for a change in the inert gases. It then
    shows as heat per kilogram moving away from all that the run has been known to carry.
    `paths_pct` is what the meter's paths show of such a drift in its sound speed.
    """
    if not (watch and (gas := tracked.gas)):
        return tracked
    least, most = history.heats_j_kg or (watch.first_heat_j_kg, watch.first_heat_j_kg)
    heat_j_kg = gas.heat_j_kg
    moved_pct = 100 * max(1 - heat_j_kg / least, heat_j_kg / most - 1)
    unexplained_pct = watch.held_doubt_pct if held else watch.doubt_pct
    doubt_pct = max(unexplained_pct, _UNSEEN_SHARE * (moved_pct - _USUAL_PCT), paths_pct)
    if doubt_pct < _NEGLIGIBLE_PCT:
        return tracked
    wider = replace(
        gas,
        calorific_value_u95_pct=math.hypot(gas.calorific_value_u95_pct, doubt_pct),
        energy_u95_pct=math.hypot(gas.energy_u95_pct, doubt_pct),
    )
    return replace(tracked, gas=wider)

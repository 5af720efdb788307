"""Carries stored state over to a configuration that may have changed since."""

from msgspec.structs import replace

from meterd.errors import InputError
from meterd.metering.alarms import AlarmChange, update_alarms
from meterd.metering.cycle import Notice
from meterd.metering.events import Event
from meterd.metering.gas_quality.calibration import CalibrationRecord
from meterd.metering.gas_quality.chromatograph import ChromatographState
from meterd.metering.plan import MeterRun, Site
from meterd.metering.state import RunState, SiteState
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.periods import close_early

_CHANGED = Accumulation(flags=frozenset({"configuration_changed"}))


def reconfigure(site: Site, state: SiteState, changed: bool) -> tuple[SiteState, list[Notice]]:
    """Fits the state to a site. A run that has gone keeps its totals, and closes its periods."""
    if state.tick is None:
        return state, []
    runs: dict[str, RunState] = {}
    notices: list[Notice] = []
    for name, run in state.runs.items():
        if name in site.runs:
            if run.reference != site.reference:
                raise InputError(
                    f"site.reference: the totals of run {name!r} are at {run.reference}, and gas "
                    f"at {site.reference} cannot be added to them. Change it back, or give the "
                    "runs new names to start new totals"
                )
            runs[name] = _changed(run, site.runs[name]) if changed else run
        elif run.sampled_s is None:
            runs[name] = run
        else:
            totaliser, closed = close_early(run.totaliser, state.tick.timestamp_ms, site.calendar)
            notices += (replace(site.record(name, p), reference=run.reference) for p in closed)
            _, ended = update_alarms(run.alarms, {}, state.tick)
            notices += (AlarmChange(name, *item) for item in ended.items())
            runs[name] = RunState(run.reference, totaliser)
    calibrations = {
        name: _still_valid(site.runs[name], history, notices) if name in site.runs else history
        for name, history in state.calibrations.items()
    }
    return replace(state, runs=runs, calibrations=calibrations), notices


def _changed(run: RunState, plan: MeterRun) -> RunState:
    """Flags the open minute, and forgets what was found under the old configuration."""
    results = run.chromatograph
    if results and not _compares_alike(results, plan):
        results = replace(results, calibrated=None, deviation_pct=None, disagreement=None)
    totaliser = replace(run.totaliser, minute=run.totaliser.minute.plus(_CHANGED))
    return replace(run, totaliser=totaliser, chromatograph=results, monitors={})


def _compares_alike(results: ChromatographState, plan: MeterRun) -> bool:
    """Says whether the instruments that a chromatograph has judged are still there."""
    own = results.calibrated
    return bool(plan.gas_inputs) and (own is None or own.instruments == plan.instruments_id)


def _still_valid(
    run: MeterRun, history: list[CalibrationRecord], notices: list[Notice]
) -> list[CalibrationRecord]:
    """Drops calibrations of other instruments. They hold for any models."""
    if history and history[-1].instruments != run.instruments_id:
        notices.append(Event("calibration_dropped", {"reason": "other instruments"}, run.name))
        return []
    return history

"""Carries stored state over to a configuration that may have changed since."""

from msgspec.structs import replace

from meterd.errors import InputError
from meterd.metering.alarms import update_alarms
from meterd.metering.cycle import AlarmChange, Notice
from meterd.metering.events import Event
from meterd.metering.gas_quality.calibration import CalibrationRecord
from meterd.metering.gas_quality.chromatograph import ChromatographState
from meterd.metering.monitors.hydrate.monitor import HydrateState
from meterd.metering.plan import MeterRun, Site
from meterd.metering.state import RunState, SiteState
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.periods import Totaliser, close_early

_CHANGED = Accumulation(flags=frozenset({"configuration_changed"}))


def reconfigure(site: Site, state: SiteState, changed: bool) -> tuple[SiteState, list[Notice]]:
    """A run that has gone keeps its totals, and has its open periods closed."""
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
            totaliser = run.totaliser
            flagged = Totaliser(totaliser.minute.plus(_CHANGED), totaliser.hour, totaliser.day)
            runs[name] = replace(run, totaliser=flagged, hydrate=HydrateState()) if changed else run
            if changed and run.chromatograph:
                runs[name] = replace(
                    runs[name], chromatograph=_carried(run.chromatograph, site.runs[name])
                )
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


def _carried(results: ChromatographState, run: MeterRun) -> ChromatographState:
    """What the chromatograph said of the run's faster instruments goes when they do."""
    own = results.calibrated
    if run.infers_gas and (own is None or own.instruments == run.instruments_id):
        return results
    return ChromatographState(results.last, results.arrived_s, results.problem)


def _still_valid(
    run: MeterRun, history: list[CalibrationRecord], notices: list[Notice]
) -> list[CalibrationRecord]:
    """A calibration holds for any models, but not for another set of instruments."""
    if history and history[-1].instruments != run.instruments_id:
        notices.append(Event("calibration_dropped", {"reason": "other instruments"}, run.name))
        return []
    return history

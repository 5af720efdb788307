"""What an operator may ask of a running site. Each request is audited."""

from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import InputError, require_known
from meterd.metering.alarms import AlarmChange
from meterd.metering.cycle import Notice
from meterd.metering.events import Event
from meterd.metering.gas_quality.calibration import window_ms
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.metering.instant import iso_time
from meterd.metering.plan import Site
from meterd.metering.state import SiteState

_MOST_LISTED = 20
_LONGEST_MAINTENANCE_S = 86400
_FRESH_S = 900.0


class _Signed(Struct, frozen=True, tag=True, kw_only=True):
    by: str = ""


class Calibrate(_Signed, frozen=True):
    run: str
    record: AnalysisRecord
    instruments: dict[str, str]  # of the run, as the sender has it configured
    corrections_pct: dict[str, float]


class UndoCalibration(_Signed, frozen=True):
    run: str


class Acknowledge(_Signed, frozen=True):
    """Acknowledges alarms. None stands for any run or the site, and for any alarm."""

    run: str | None
    alarm: str | None


class Maintain(_Signed, frozen=True):
    run: str
    input: str
    duration_s: float


class EndMaintenance(_Signed, frozen=True):
    run: str
    input: str


Command = Calibrate | UndoCalibration | Acknowledge | Maintain | EndMaintenance


class CommandResult(Struct, frozen=True):
    state: SiteState
    notices: list[Notice]
    answer: str


def apply_command(site: Site, state: SiteState, request: Command) -> CommandResult:
    """Carries out an operator's request, or raises `InputError` if it cannot be done."""
    if request.run is not None:
        require_known("run", request.run, site.runs)
    match request:
        case Calibrate():
            return _calibrate(site, state, request)
        case UndoCalibration():
            return _undo(state, request)
        case Acknowledge():
            return _acknowledge(state, request)
        case Maintain():
            return _maintain(site, state, request)
        case EndMaintenance():
            return _end_maintenance(state, request)


def _acknowledge(state: SiteState, request: Acknowledge) -> CommandResult:
    owners = {None: state.alarms} | {name: run.alarms for name, run in state.runs.items()}
    if request.run:
        owners = {request.run: owners[request.run]}
    if request.alarm:
        require_known("alarm", request.alarm, set().union(*owners.values()))
    notices: list[Notice] = []
    runs, site_alarms, names = dict(state.runs), state.alarms, []
    for run, alarms in owners.items():
        for name, alarm in alarms.items():
            if alarm.acknowledged or request.alarm not in (None, name):
                continue
            seen = replace(alarm, acknowledged=True)
            if run:
                runs[run] = replace(runs[run], alarms=runs[run].alarms | {name: seen})
            else:
                site_alarms = site_alarms | {name: seen}
            detail = {"alarm": name, "state": alarm.state, "by": request.by}
            notices += AlarmChange(run, name, seen), Event("acknowledgement", detail, run)
            names.append(f"{run}/{name}" if run else name)
    listed = ", ".join(names) if len(names) <= _MOST_LISTED else f"{len(names)} alarms"
    answer = f"Acknowledged {listed}." if names else "Nothing awaits acknowledgement."
    return CommandResult(replace(state, runs=runs, alarms=site_alarms), notices, answer)


def _maintain(site: Site, state: SiteState, request: Maintain) -> CommandResult:
    name, run = request.input, state.runs[request.run]
    known = {input.name: input for input in site.runs[request.run].inputs if input.needed}
    require_known("input", name, known)
    if not 0 < request.duration_s <= _LONGEST_MAINTENANCE_S:
        raise InputError(f"maintenance can last up to {_LONGEST_MAINTENANCE_S // 60} minutes")
    now_s, last = run.sampled_s or 0.0, run.sample.inputs.last_good.get(name)
    if last is None or now_s - last.elapsed_s > _FRESH_S:
        raise InputError(f"{name} has no recent good value to hold")
    held = replace(run, maintenance=run.maintenance | {name: now_s + request.duration_s})
    value = {known[name].quantity: last.value}
    detail = {"input": name, "held": value, "duration_s": request.duration_s, "by": request.by}
    return CommandResult(
        replace(state, runs=state.runs | {request.run: held}),
        [Event("maintenance", detail, request.run)],
        f"Holding {known[name].quantity} at {last.value:.6g} for "
        f"{request.duration_s / 60:g} minutes. Gas counts as disturbed meanwhile.",
    )


def _end_maintenance(state: SiteState, request: EndMaintenance) -> CommandResult:
    run = state.runs[request.run]
    if request.input not in run.maintenance:
        raise InputError(f"{request.input} of run {request.run} is not being held")
    left = {name: until_s for name, until_s in run.maintenance.items() if name != request.input}
    return CommandResult(
        replace(state, runs=state.runs | {request.run: replace(run, maintenance=left)}),
        [Event("maintenance_ended", {"input": request.input, "by": request.by}, request.run)],
        f"{request.input} is read from its instrument again.",
    )


def _calibrate(site: Site, state: SiteState, request: Calibrate) -> CommandResult:
    history, record = state.history(request.run), replace(request.record, by=request.by)
    if request.instruments != site.runs[request.run].instruments:
        raise InputError(
            "the daemon is running with other instruments than this configuration names"
        )
    if change := history.changed_between(*window_ms(record.sampled_ms)):
        raise InputError(
            f"the instrument for {change.reading} changed at "
            f"{iso_time(round(1e3 * change.time_s))}, within minutes of the sampling"
        )
    history = history.with_analysis(record)
    detail = _described(history.laboratory[-1]) | {"corrections_pct": request.corrections_pct}
    return CommandResult(
        _with_history(state, request.run, history),
        [Event("calibration", detail | {"by": request.by}, request.run)],
        f"Run {request.run} now uses this analysis.",
    )


def _undo(state: SiteState, request: UndoCalibration) -> CommandResult:
    if not (history := state.history(request.run)).laboratory:
        raise InputError(f"run {request.run} has no calibration to undo")
    undone, history = history.laboratory[-1], replace(history, laboratory=history.laboratory[:-1])
    event = Event("calibration_undone", _described(undone) | {"by": request.by}, request.run)
    now = f"rests on {len(history.records)} analyses" if history.records else "is uncalibrated"
    answer = f"Undid the calibration sampled at {iso_time(undone.sampled_ms)}. The run {now}."
    return CommandResult(_with_history(state, request.run, history), [event], answer)


def _with_history(state: SiteState, name: str, history: History) -> SiteState:
    runs = state.runs | {name: state.runs[name].unsmoothed()}
    return replace(state, runs=runs, histories=state.histories | {name: history})


def _described(record: AnalysisRecord) -> dict[str, object]:
    return {
        "number": record.number,
        "sampled_at": iso_time(record.sampled_ms),
        "analysis": record.composition,
    }

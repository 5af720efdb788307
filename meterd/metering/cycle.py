"""One cycle, as a pure step from state, readings and time to new state and notices."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import astuple, replace

from meterd.inference.site_model import SiteModel
from meterd.metering import timeline
from meterd.metering.alarms import AlarmChange, AlarmCondition, update_alarms
from meterd.metering.catalogue import MONITORS, with_figures
from meterd.metering.comparison.comparison import compare
from meterd.metering.comparison.verdict import Verdict
from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.events import Event
from meterd.metering.flow.flowmeter import measure
from meterd.metering.flow.state import Flow
from meterd.metering.gas_quality import chromatograph, tracking
from meterd.metering.gas_quality.chromatograph import DISAGREES, ChromatographState
from meterd.metering.gas_quality.dew_lines import AnalysedDewLine
from meterd.metering.gas_quality.estimation import Asked, estimate_all
from meterd.metering.gas_quality.gas import GasAtLine
from meterd.metering.gas_quality.history import History
from meterd.metering.inputs import density_meter, validation
from meterd.metering.inputs.readings import FreshPolls, Poll
from meterd.metering.instant import Instant
from meterd.metering.monitors import liquids
from meterd.metering.monitors.density import density_problem
from meterd.metering.monitors.protocol import Observation, run_monitors
from meterd.metering.paths import verdict as path_verdict
from meterd.metering.paths.state import Paths
from meterd.metering.paths.tracking import follow_paths
from meterd.metering.plan import MeterRun, Site
from meterd.metering.sample import build_sample
from meterd.metering.state import RunState, SiteState
from meterd.metering.stations.station import advance_stations
from meterd.metering.timeline import Tick
from meterd.metering.totals.integration import integrate
from meterd.metering.totals.periods import PeriodRecord, accumulate, new_totaliser
from meterd.metering.watch import verdict
from meterd.metering.watch.state import Watch
from meterd.metering.watch.watch import Watched, update_watches

_RESULTS_AT_ONCE, _RESULTS_WITHIN_CYCLES = 4, 200

Notice = PeriodRecord | Adjustment | AlarmChange | Event
"""What must reach the disk, and then the broker."""


class _Validated(Struct):
    """A run's readings, while they are made ready for its gas source."""

    run: MeterRun
    previous: RunState
    inputs: validation.Inputs
    history: History
    flow: Flow
    paths: Paths | None
    chromatograph: ChromatographState | None = None
    watch: Watch | None = None
    compared: Verdict | None = None
    site: SiteModel | None = None


def step(
    site: Site,
    state: SiteState,
    polls: Mapping[str, Poll],
    now: Instant,
    site_conditions: Mapping[str, AlarmCondition],
) -> tuple[SiteState, list[Notice]]:
    """Meters every run for one cycle. Each stage takes all runs, so that its models run once."""
    fresh = FreshPolls(polls, now.boot_s - site.max_age_s)
    for corroborated in False, True:  # again, if a counter has borne out the length of a reboot
        tick, events = timeline.advance(state.tick, now, site.max_age_s, corroborated)
        validated = [_validate(site, state, run, fresh, tick) for run in site.runs.values()]
        if not (tick.untimed and any(read.flow.corroborates for read in validated)):
            break
    notices: list[Notice] = [*events]
    _compare_results(validated, tick)
    _cross_check(validated, compare(site, state, tick), tick)
    estimates = estimate_all([_ask(read, tick) for read in validated], tick.record_ms)
    observed = [
        _observe(read, estimate, state.dew_lines.get(read.run.name), tick)
        for read, estimate in zip(validated, estimates, strict=True)
    ]
    runs = dict(state.runs)
    run_monitors(MONITORS, observed, tick)
    for read, seen in zip(validated, observed, strict=True):
        runs[seen.run.name] = _advance(site, seen, read, tick, notices)
    if site.stations:
        stations, records = advance_stations(site, state.runs, runs, notices, tick)
        runs |= stations
        notices += records
    alarms, changed = update_alarms(state.alarms, site_conditions, tick)
    notices += (AlarmChange(None, *item) for item in changed.items())
    histories = state.histories | {read.run.name: read.history for read in validated}
    return replace(state, tick=tick, runs=runs, alarms=alarms, histories=histories), notices


def _validate(
    site: Site, state: SiteState, run: MeterRun, polls: FreshPolls, tick: Tick
) -> _Validated:
    previous = state.runs.get(run.name)
    if previous is None:
        previous = RunState(site.reference, new_totaliser(site.calendar, tick.record_ms))
    inputs = validation.resolve(run, previous.sample.inputs, previous.maintenance, polls, tick)
    inputs = density_meter.corrected(run, inputs, previous.sample.gas)
    inputs, flow = measure(run, previous, inputs, polls, tick)
    read = _Validated(run, previous, inputs, state.history(run.name), flow, previous.paths)
    if run.paths and "flow" not in previous.maintenance:
        poll = polls.by_device.get(run.paths.device)
        read.paths = follow_paths(run, run.paths, read.paths, poll, tick)
    if analyser := run.chromatograph:
        known = previous.chromatograph or ChromatographState()
        shown = polls.analysis(analyser.device)
        read.chromatograph = chromatograph.update_chromatograph(run, known, shown, tick)
        read.inputs = chromatograph.with_analysis(analyser, inputs, read.chromatograph)
    return read


def _compare_results(validated: list[_Validated], tick: Tick) -> None:
    """Learns from chromatographs' new results, which take turns so that no one cycle is long."""
    due = [
        (r, r.chromatograph) for r in validated if r.chromatograph and r.chromatograph.uncompared
    ]
    for read, results in due[: max(_RESULTS_AT_ONCE, len(validated) // _RESULTS_WITHIN_CYCLES)]:
        read.chromatograph, read.history = chromatograph.compare_result(
            read.run, results, read.history, tick
        )


def _cross_check(validated: list[_Validated], compared: Mapping[str, Verdict], tick: Tick) -> None:
    """Lets each run's instruments watch each other, and puts right the reading of a suspect."""
    watched = []
    for read in validated:
        watch, read.history = verdict.settled(read.previous.watch, read.history, tick)
        bias = path_verdict.bias_of(read.run, read.paths) if read.paths else 0.0
        watched.append(Watched(read.run, watch, read.inputs, read.previous.sample, bias))
    for read, watch in zip(validated, update_watches(watched, tick), strict=True):
        run, paths = read.run, read.paths
        if said := compared.get(run.name):
            watch = said.reviewed(run, watch, tick.elapsed_s)
        if watch and watch.suspect:
            read.inputs = verdict.with_implied(read.inputs, watch.suspect)
        if paths and paths.faults:
            read.inputs = path_verdict.with_median(run, paths, read.inputs, read.history)
        read.watch, read.compared, read.site = watch, said, read.history.site(run.source)


def _ask(read: _Validated, tick: Tick) -> Asked:
    watch, problems = read.watch, read.previous.sample.problems
    due = not watch or watch.looked_s == tick.elapsed_s or verdict.SETUP in problems
    return Asked(read.run, read.inputs, read.site, due)


def _observe(
    read: _Validated, estimate: GasAtLine | None, dew: AnalysedDewLine | None, tick: Tick
) -> Observation:
    run, previous, inputs, history, flow, paths, results, watch, compared, site = astuple(read)
    held = verdict.holds_gas(run, watch, estimate)
    gas = tracking.track(run, previous.last_good_gas, estimate, inputs, tick, lagging=held)
    # Where two instruments that each seem sound contradict one another.
    disagreements = {"gas": DISAGREES} if results and results.disagreement else {}
    disagreements |= verdict.contradictions(watch, None if held else estimate)
    if paths and paths.faults:
        disagreements = path_verdict.problems(run, paths, inputs) | disagreements
    if problem := density_problem(previous):
        disagreements[verdict.INSTRUMENTS] = problem
    if flow.problem:
        disagreements["counter"] = flow.problem
    line = dew and liquids.line_in_force(dew, run, inputs, gas.gas)
    if line and liquids.is_condensing(line, inputs):
        disagreements[liquids.LIQUIDS] = liquids.CONDENSING
    if compared:
        disagreements = compared.problems | disagreements
    paths_pct = path_verdict.doubt_pct(run, paths) if paths else 0.0
    wider = verdict.widened(gas, watch, history, paths_pct, held=held)
    sample = build_sample(run, previous.sample, inputs, wider, disagreements)
    newest = history.newest if site else None
    return Observation(
        run, previous, sample, gas.last_good, results, newest, watch, flow.meter, dew, paths
    )


def _advance(
    site: Site, seen: Observation, read: _Validated, tick: Tick, told: list[Notice]
) -> RunState:
    """Counts a run's gas and updates its alarms. What is to be told is added to `told`."""
    run, previous, results = seen.run, seen.previous, seen.chromatograph
    flow, compared, found = read.flow, read.compared, seen.found
    if compared:
        found.conditions[verdict.COMPARISON] = compared.condition
        found.figures.update(compared.figures)
    sample = with_figures(seen.sample, found.figures)
    analysis = seen.calibration.label if seen.calibration else run.analysis_name
    parts = integrate(run, previous, sample, flow, tick, analysis)
    end_ms = tick.record_ms - flow.meter.unbooked_ms
    totaliser, closed = accumulate(previous.totaliser, parts, end_ms, site.calendar)
    if results and run.gas_inputs:
        results = chromatograph.remember(run, results, parts[0], tick.elapsed_s)
    alarms, changed = update_alarms(previous.alarms, found.conditions, tick)
    held = previous.maintenance
    if flow.events or closed or changed or held:
        told += flow.events
        told += (site.record(run.name, period) for period in closed)
        told += (AlarmChange(run.name, *item) for item in changed.items())
        held = {name: until_s for name, until_s in held.items() if tick.elapsed_s < until_s}
        expired = previous.maintenance.keys() - held
        told += (Event("maintenance_expired", {"input": name}, run.name) for name in expired)
    return RunState(
        reference=site.reference,
        totaliser=totaliser,
        sampled_s=tick.elapsed_s,
        sample=sample,
        last_good_gas=seen.last_good_gas,
        watch=seen.watch,
        flowmeter=flow.meter,
        chromatograph=results,
        monitors=found.state,
        alarms=alarms,
        maintenance=held,
        checks=run.checks,
        comparison=compared.own if compared else None,
        paths=seen.paths,
    )

"""One cycle, as a pure step from state, readings and time to new state and news."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from meterd.metering import alarms, timeline
from meterd.metering.alarms import Alarm, AlarmCondition
from meterd.metering.events import Event
from meterd.metering.gas_quality import chromatograph, tracking
from meterd.metering.gas_quality.calibration import CalibrationRecord, newest
from meterd.metering.gas_quality.chromatograph import DISAGREES, ChromatographState
from meterd.metering.inputs import density_meter, validation
from meterd.metering.inputs.readings import Poll
from meterd.metering.inputs.validation import Inputs
from meterd.metering.instant import Instant
from meterd.metering.monitors import inputs as conditions
from meterd.metering.monitors import sound_speed
from meterd.metering.monitors.hydrate import monitor
from meterd.metering.plan import MeterRun, Site
from meterd.metering.sample import build_sample
from meterd.metering.state import RunState, SiteState
from meterd.metering.timeline import Tick
from meterd.metering.totals import integration
from meterd.metering.totals.counter import COUNTER_DISAGREES
from meterd.metering.totals.periods import PeriodRecord, accumulate, new_totaliser


class AlarmChange(Struct, frozen=True):
    run: str | None
    name: str
    alarm: Alarm


Notice = PeriodRecord | AlarmChange | Event
"""What must reach the disk, and then the broker."""


class _Read(NamedTuple):
    """A run's readings, made ready for its gas source."""

    run: MeterRun
    old: RunState
    inputs: Inputs
    results: ChromatographState | None
    calibrated: CalibrationRecord | None

    @property
    def disagreements(self) -> dict[str, str]:
        """Where two instruments that each seem sound contradict one another."""
        disagreements = {"gas": DISAGREES} if self.results and self.results.disagreement else {}
        for counter in self.old.counters.values():
            if counter.disagrees:
                disagreements["counter"] = COUNTER_DISAGREES
        return disagreements


def step(
    site: Site,
    state: SiteState,
    polls: Mapping[str, Poll],
    now: Instant,
    site_conditions: Mapping[str, AlarmCondition],
) -> tuple[SiteState, list[Notice]]:
    """Each stage takes all runs before the next begins, so that its models run once."""
    tick, events = timeline.advance(state.tick, now, site.max_age_s)
    notices: list[Notice] = [*events]
    read = [_read(site, state, run, polls, tick) for run in site.runs.values()]
    runs, before, given, _, calibrations = zip(*read, strict=True)
    estimates = tracking.estimate_all(runs, given, calibrations, tick.timestamp_ms)
    tracked = [
        tracking.track(r.run, r.old.last_good_gas, estimate, r.inputs, tick)
        for r, estimate in zip(read, estimates, strict=True)
    ]
    samples = [
        build_sample(r.run, r.old.sample, r.inputs, gas, r.disagreements)
        for r, gas in zip(read, tracked, strict=True)
    ]
    hydrates = monitor.update(runs, [o.hydrate for o in before], samples, calibrations, tick)
    deviations = sound_speed.deviations_pct(runs, samples)

    after, recent = dict(state.runs), {}
    for (run, old, _, results, calibrated), gas, sample, hydrate, deviation_pct in zip(
        read, tracked, samples, hydrates, deviations, strict=True
    ):
        passed = integration.integrate(run, old, sample, polls, tick, site.max_age_s)
        totaliser, closed = accumulate(
            old.totaliser, passed.accumulations, tick.timestamp_ms, site.calendar
        )
        if results and run.infers_gas:
            kept = state.recent.get(run.name, ())
            recent[run.name] = chromatograph.remember(
                run, kept, passed.accumulations[-1], tick.elapsed_s
            )
        found = conditions.of_run(
            run, sample, hydrate, deviation_pct, results, calibrated, old.alarms, tick
        )
        run_alarms, changed = alarms.update_alarms(old.alarms, found, tick)
        if passed.events or closed or changed:
            notices += passed.events
            notices += (site.record(run.name, period) for period in closed)
            notices += (AlarmChange(run.name, *item) for item in changed.items())
        after[run.name] = RunState(
            site.reference,
            totaliser,
            tick.elapsed_s,
            sample,
            gas.memory,
            passed.counters,
            hydrate,
            deviation_pct,
            run_alarms,
            _unexpired(run.name, old.maintenance, tick, notices) if old.maintenance else {},
            results,
        )
    site_alarms, changed = alarms.update_alarms(state.alarms, site_conditions, tick)
    notices += (AlarmChange(None, *item) for item in changed.items())
    return SiteState(tick, after, site_alarms, state.calibrations, recent), notices


def _read(
    site: Site, state: SiteState, run: MeterRun, polls: Mapping[str, Poll], tick: Tick
) -> _Read:
    old = state.runs.get(run.name)
    if old is None:
        old = RunState(site.reference, new_totaliser(site.calendar, tick.timestamp_ms))
    given = validation.resolve(run, old.sample.inputs, old.maintenance, polls, tick, site.max_age_s)
    given = density_meter.corrected(run, given, old.sample.gas)
    laboratory = state.laboratory_calibration(run.name)
    if not (analyser := run.chromatograph):
        return _Read(run, old, given, None, laboratory)
    results = chromatograph.update_chromatograph(
        run,
        analyser,
        old.chromatograph or ChromatographState(),
        polls.get(analyser.device),
        state.recent.get(run.name, ()),
        laboratory,
        tick,
        site.max_age_s,
    )
    given = chromatograph.with_analysis(run, given, results)
    return _Read(run, old, given, results, newest(laboratory, results.calibrated))


def _unexpired(
    run: str, maintenance: Mapping[str, float], tick: Tick, notices: list[Notice]
) -> dict[str, float]:
    left = {name: until_s for name, until_s in maintenance.items() if tick.elapsed_s < until_s}
    notices += (
        Event("maintenance_expired", {"input": name}, run) for name in maintenance.keys() - left
    )
    return left

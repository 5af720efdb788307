"""Meters trials as the runs of one site, and notes what the daemon says beside the truth."""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.fault_trials import ANALYSED_S, QUANTITIES, SAMPLED_S, Trial
from meterd.metering.instant import iso_time
from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests.support import write_config

_RUNS_A_SITE = 60  # a bus has unit ids for no more
_LOOK_EVERY_S, _MOST_LOOKS = 30, 500
_DRIVERS = {
    "temperature": "generic-temperature",
    "pressure": "generic-pressure",
    "density": "generic-density",
    "sound_speed": "generic-ultrasonic",
}


class Look(NamedTuple):
    """A run at one moment. With no conversion it has neither error nor bar."""

    elapsed_s: float
    good: bool
    error_pct: float | None  # of the energy in a line cubic metre
    u95_pct: float | None
    problems: dict[str, str]


class Outcome(NamedTuple):
    trial: Trial
    looks: list[Look]  # from the time at which an analysis is given
    refusal: str  # of its analysis, if it was refused


def meter(trials):
    """Gives each trial's outcome, in their order."""
    alike, outcomes = defaultdict(list), {}
    for index, trial in enumerate(trials):
        alike[trial.duration_s, trial.cycle_s, trial.air_pa].append(index)
    for indices in alike.values():
        for start in range(0, len(indices), _RUNS_A_SITE):
            batch = indices[start : start + _RUNS_A_SITE]
            found = _meter_site({f"trial-{index}": trials[index] for index in batch})
            outcomes.update(zip(batch, found, strict=True))
    return [outcomes[index] for index in range(len(trials))]


def bench_for(trials, folder):
    """A site with default settings and a run for each named trial. They share cycle and weather."""
    first = next(iter(trials.values()))
    simulated, devices, runs = [], {}, {}
    for run, trial in trials.items():
        for name, keys in trial.sensors.items():
            is_gauge = trial.air_pa and name == "pressure"
            driver = "generic-gauge-pressure" if is_gauge else _DRIVERS[name]
            device = {"unit": len(devices) + 1, "driver": driver}
            devices[f"{run}-{name}"] = device | {"bus": "field"}
            errors = {key: {QUANTITIES[name]: value} for key, value in keys.items()}
            simulated.append(device | errors | {"run": run})
        runs[run] = {name: f"{run}-{name}" for name in QUANTITIES} | {"flow": f"{run}-sound_speed"}
    settings = {"devices": devices, "runs": runs, "site.cycle_s": first.cycle_s}
    settings |= {"site.commit_interval_s": 600, "mqtt.live_period_s": 600}  # to save time
    scenario = {"runs": {run: trial.line for run, trial in trials.items()}, "devices": simulated}
    scenario |= {"noise_pct": 0.01, "seed": round(first.first("pressure_pa"))}
    if first.air_pa:
        scenario["atmospheric_pressure_pa"] = first.air_pa
        settings["site.atmospheric_pressure"] = "101.325 kPa"
    return Bench(write_config(folder, settings), Scenario.model_validate(scenario))


def give_analysis(site, run, fractions, sampled_ms):
    """Hands in a report as an operator does. Gives the reason if it is refused."""
    report = site.config.with_name("report.csv")
    report.write_text(
        "Component,mol %\n" + "".join(f"{n},{100 * x:.4f}\n" for n, x in fractions.items())
    )
    options = "--run", run, "--analysis", report, "--sampled-at", iso_time(sampled_ms)
    done = site.command("calibrate", *options)
    return done.stderr.strip() if done.returncode else ""


def look(site, run):
    sample, true = site.daemon.state.runs[run].sample, site.station.truth(run)
    error_pct = u95_pct = None
    if sample.conversion:
        true_j_m3 = 1e6 * true.energy_rate_mw / true.flow_m3_s
        error_pct = 100 * (sample.conversion.energy_j_m3 / true_j_m3 - 1)
        u95_pct = sample.gas.energy_u95_pct
    return Look(true.elapsed_s, sample.quality == "good", error_pct, u95_pct, sample.problems)


def _meter_site(trials):
    first = next(iter(trials.values()))
    outcomes = {}
    with TemporaryDirectory() as folder, bench_for(trials, Path(folder)) as site:
        sampled_ms = site.clock.now().wall_ms + 1000 * SAMPLED_S
        site.run(ANALYSED_S)
        for run, trial in trials.items():
            refusal = give_analysis(site, run, trial.report, sampled_ms) if trial.report else ""
            outcomes[run] = Outcome(trial, [], refusal)
        while site.station.elapsed_s() < first.duration_s:
            site.run(max(_LOOK_EVERY_S, first.duration_s / _MOST_LOOKS))
            site.broker.received.clear()  # days of records would fill the memory
            for run, outcome in outcomes.items():
                outcome.looks.append(look(site, run))
    return outcomes.values()

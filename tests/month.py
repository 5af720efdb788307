"""A January at a station with a duty, a standby and a check meter, as the guide tells it."""

import json
import re
import shlex
from datetime import datetime
from random import Random
from typing import NamedTuple

from meterd.clock import DrivenClock
from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests.support import DAY_S, HOUR_S, LEAN, RICH, ROOT, run_coarsely, take_sample, write_config

GUIDE = ROOT / "docs/guides/closing-a-month.md"
START_S = datetime.fromisoformat("2027-01-01T00:00Z").timestamp()
END_S = 31 * DAY_S
HIGH_FROM_S, REPLACED_S = 7 * DAY_S + 10 * HOUR_S, 16 * DAY_S + 10 * HOUR_S
SAMPLED_S = [(1 + 7 * week) * DAY_S + 9 * HOUR_S for week in range(6)]
LATE_S = 5 * DAY_S
STANDBY_S = 20 * DAY_S, 25 * DAY_S
RUNS = {"main": "main", "standby": "standby", "check": "main"}  # and the pipe that each is in
KINDS = {"pt": "pressure", "tt": "temperature", "ft": "ultrasonic", "dt": "density"}
# The standard uncertainties that meterd assumes unless it is told otherwise.
ERRORS_PCT = {
    "pt": ("pressure_pa", 0.05),
    "tt": ("temperature_k", 0.034),
    "dt": ("density_kg_m3", 0.05),
}


class Month(NamedTuple):
    site: Bench
    true_mj: float
    said: dict  # what each of the guide's commands printed


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), flags=re.S)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def scenario(seed):
    random = Random(seed)

    def gas():
        rich, inert = random.uniform(0.2, 0.7), random.uniform(-0.002, 0.002)
        mixed = {name: (1 - rich) * LEAN.get(name, 0) + rich * x for name, x in RICH.items()}
        return mixed | {"nitrogen": mixed["nitrogen"] + inert, "methane": mixed["methane"] - inert}

    days_s = range(0, 45 * DAY_S, 3 * DAY_S)
    line = {
        "gas": [(at_s, gas()) for at_s in days_s],
        "pressure_pa": [(at_s, random.uniform(3.7e6, 4.3e6)) for at_s in days_s],
        "temperature_k": [(at_s, random.uniform(291, 297)) for at_s in days_s],
    }
    start_s, end_s = STANDBY_S
    flows_m3_h = {
        "main": [(at_s, random.uniform(3000, 6000)) for at_s in days_s],
        "standby": [(start_s, 0), (start_s + DAY_S, 2000), (end_s - DAY_S, 2000), (end_s, 0)],
    }
    devices = {}
    for run, pipe in RUNS.items():
        for tag, kind in KINDS.items():
            quantity, spread_pct = ERRORS_PCT.get(tag, ("sound_speed_m_s", 0.03))
            devices[f"{tag}-{run}"] = {
                "unit": len(devices) + 1,
                "driver": f"generic-{kind}",
                "run": pipe,
                "offset_pct": {quantity: random.gauss(0, spread_pct)},
            }
    devices["ft-main"]["offset_pct"]["flow_m3_s"] = 2
    high = [(HIGH_FROM_S, 0), (HIGH_FROM_S, 0.5), (REPLACED_S, 0.5), (REPLACED_S, 0)]
    devices["pt-main"]["drift_pct"] = {"pressure_pa": high}
    runs = {pipe: line | {"flow_m3_h": flow} for pipe, flow in flows_m3_h.items()}
    return Scenario.model_validate(
        {"noise_pct": 0.002, "runs": runs, "devices": [*devices.values()]}
    ), devices


def settings(devices):
    inputs = {
        "pressure": "pt",
        "temperature": "tt",
        "flow": "ft",
        "sound_speed": "ft",
        "density": "dt",
    }
    runs = {run: {name: f"{tag}-{run}" for name, tag in inputs.items()} for run in RUNS}
    for run in runs.values():
        run["flowmeter_u95_pct"] = 0.3
    runs["check"]["checks"] = "main"
    return {
        "site.cycle_s": 10,
        "site.commit_interval_s": 600,
        "devices": {
            name: {"bus": "field", "unit": d["unit"], "driver": d["driver"]}
            for name, d in devices.items()
        },
        "runs": runs,
        "stations.gate.add": ["main", "standby"],
    }


def live_through(folder, seed, cycle_s):
    """Meters the month in cycles of this length, and in usual ones around each event."""
    plan, devices = scenario(seed)
    site = Bench(write_config(folder, settings(devices)), plan, DrivenClock(START_S))
    first_report, replace, look, *closing = commands()
    said, samples, true_mj = {}, {}, 0

    def do(words):
        words = [
            folder / word if word.endswith((".csv", ".zip")) else word for word in map(str, words)
        ]
        done = site.command(*words)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
        return done.stdout

    events = [(HIGH_FROM_S, "high"), (REPLACED_S, "replace"), (END_S, "end")]
    events += [
        (at_s + late_s, kind)
        for at_s in SAMPLED_S
        for late_s, kind in ((0, "sample"), (LATE_S, "report"))
    ]
    for at_s, kind in sorted(events):
        run_coarsely(site, at_s - 180 - site.station.elapsed_s(), cycle_s)
        site.run(180)
        if kind == "sample":
            (own := folder / str(at_s)).mkdir()
            samples[at_s + LATE_S] = take_sample(site, own)[2:]
        elif kind == "report" and at_s == SAMPLED_S[0] + LATE_S:
            samples[at_s][1].rename(folder / "report.csv")
            said["calibrate"] = do(first_report)
        elif kind == "report":
            flowed = STANDBY_S[0] < at_s - LATE_S < STANDBY_S[1]
            for run in ("main", "standby") if flowed else ("main",):
                do(["calibrate", "--run", run, *samples[at_s]])
        elif kind == "replace":
            said |= {words[0]: do(words) for words in (replace, look)}
        elif kind == "end":
            true_mj = sum(site.station.truth(pipe).forward.energy_mj for pipe in plan.runs)
        site.run(180)
    said |= {shlex.join(words): do(words) for words in closing}
    return Month(site, true_mj, said)


def statement(site):
    month = "--by", "month", "--from", "2027-01", "--to", "2027-01"
    done = site.command("report", "--run", "gate", *month, "--format", "json")
    return json.loads(done.stdout)["statements"][0]

"""Memory, threads, descriptors and the database under faults: 20 real minutes, and 30 days."""

import logging
import os
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import median
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from meterd.clock import SystemClock
from meterd.daemon.control import Reload, ask
from meterd.listening import free_port
from meterd.simulator.faults import Faults, parse_shares
from meterd.simulator.scenario import DEFAULT_DRIVERS, Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from tests.support import DAY_S, HOUR_S, LEAN, RICH, daemon_process, eventually, write_config

pytestmark = pytest.mark.timeout(0)

MINUTES, DAYS = int(os.environ.get("SOAK_MINUTES", 20)), int(os.environ.get("SOAK_DAYS", 30))
RUNS = ("main", "second", "third")
PAGES = ("", "healthz", "metrics", "api/live", "api/curve", "api/days", "api/trend", "api/audit")


class Usage(NamedTuple):
    memory_mb: float
    threads: int
    descriptors: int
    database_kb: int  # without the audit log, which is kept for ever
    audit_kb: int


def usage(pid, folder):
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    descriptors = len(list((process / "fd").iterdir()))
    with closing(sqlite3.connect(f"file:{folder}/state/meterd.db?mode=ro", uri=True)) as database:
        whole, audit = database.execute(
            "SELECT (SELECT page_size * page_count FROM pragma_page_size, pragma_page_count),"
            " (SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%audit%')"
        ).fetchone()
    memory_mb = round(int(status["VmRSS"].split()[0]) * 1024 / 1e6, 1)
    return Usage(
        memory_mb, int(status["Threads"]), descriptors, (whole - audit) // 1000, audit // 1000
    )


def assert_flat(samples):
    """The last quarter against the second. In the first, caches and the history fill."""
    quarter = len(samples) // 4
    early, late = (
        Usage(*map(median, zip(*part, strict=True)))
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(f"second quarter: {early}\nlast quarter:   {late}")
    assert late.memory_mb <= early.memory_mb + 1
    assert late.threads <= early.threads
    assert late.descriptors <= early.descriptors + 1  # a link may be down in one of them
    assert late.database_kb <= early.database_kb * 1.1


def several_runs():
    config = {"devices": {}, "runs": {}}
    for index, run in enumerate(RUNS):
        names = pressure, temperature, flow, density = [f"{run}-{n}" for n in range(4)]
        for unit, (name, driver) in enumerate(zip(names, DEFAULT_DRIVERS, strict=True), 1):
            config["devices"][name] = {"bus": "field", "unit": 4 * index + unit, "driver": driver}
        config["runs"][run] = {
            "pressure": pressure,
            "temperature": temperature,
            "flow": flow,
            "sound_speed": flow,
            "density": density,
        }
    return config


def fetch(port, page):
    """What came of a request."""
    try:
        with urlopen(f"http://127.0.0.1:{port}/{page}?run=main", timeout=5) as response:
            return "served" if response.read() else f"{page}: empty"
    except HTTPError as error:
        why = error.read().decode()
        # The right answer while a fault hides the pressure or the temperature.
        return "no curve" if why.startswith("Hydrates cannot be judged") else f"{page}: {why}"
    except OSError as error:
        return f"{page}: {error}"


def test_real_minutes(tmp_path, mosquitto):
    gas = [(0, LEAN), (60 * MINUTES, RICH)]
    runs = {run: {"gas": gas, "pressure_pa": 4e6} for run in RUNS}
    station = Station(Scenario.model_validate({"runs": runs, "noise_pct": 0.01}), SystemClock())
    faults, broker, port = Faults(parse_shares(["all=2"]), seed=1), mosquitto(), free_port()
    subscriber, samples, answers = broker.subscribe(), [], Counter()

    with serve_tcp(station, faults=faults) as server:
        config = several_runs() | {
            "buses.field.url": server.url,
            "mqtt.url": broker.url,
            "http.listen": f"127.0.0.1:{port}",
            "retention.minute_days": 3 / 1440,
        }
        with daemon_process(write_config(tmp_path, config)) as process:
            eventually(lambda: fetch(port, "healthz") == "served", 60)
            start_s = time.monotonic()
            for second in range(60 * MINUTES):
                time.sleep(max(start_s + second - time.monotonic(), 0))
                answers[fetch(port, PAGES[second % len(PAGES)])] += 1
                if second % 120 == 15:
                    broker.stop()
                elif second % 120 == 35:
                    broker.start()
                elif second % 60 == 45:
                    change = {"runs.main.max_flow_m3_h": 50_000 + second}
                    write_config(tmp_path, config | change)
                    ask(tmp_path / "state", Reload())
                if second % 10 == 0:
                    samples.append(usage(process.pid, tmp_path))
                if second % 60 == 0:
                    print(f"minute {second // 60}: {samples[-1]}", flush=True)
            assert process.poll() is None

    numbers = {payload["seq"] for _, payload in subscriber.messages if payload.get("seq")}
    print(f"{faults.injected.total()} faults, {len(numbers)} outbox messages, {dict(answers)}")
    assert_flat(samples)
    assert numbers == set(range(1, max(numbers) + 1))
    assert len(numbers) >= len(RUNS) * (MINUTES - 1)
    assert set(answers) <= {"served", "no curve"}
    assert "Traceback" not in process.log.read_text()


def test_driven_days(bench, tmp_path, monkeypatch):
    log = logging.getLogger("meterd")  # pytest would keep every record
    monkeypatch.setattr(log, "propagate", False)
    monkeypatch.setattr(log, "handlers", [logging.NullHandler()])
    config = {
        "site.cycle_s": 10,
        "site.commit_interval_s": 60,
        "retention": {"minute_days": 1, "hour_days": 2, "day_days": 3},
    }
    site = bench(
        config,
        scenario={"noise_pct": 0.01},
        gas=[(day * DAY_S, (LEAN, RICH)[day % 2]) for day in range(DAYS + 1)],
        temperature_k=[(n * DAY_S / 2, (293, 279)[n % 2]) for n in range(2 * DAYS + 1)],
        pressure_pa=4e6,
    )
    random, samples, messages = Random(1), [], 0
    for hour in range(24 * DAYS):
        unit, fault_s = random.randint(1, 4), 10 * random.randint(1, 30)
        site.broker.set_online(hour % 24 not in (3, 4, 5))
        if hour % 2:
            site.station.set_online(unit, False)
        else:
            site.station.override(4, "density_kg_m3", float("nan"))
        site.run(fault_s)
        site.station.set_online(unit, True)
        site.station.override(4, "density_kg_m3", None)
        site.run(HOUR_S - fault_s)
        messages += len(site.broker.received)
        site.broker.received.clear()  # the stand-in's own memory is not on trial
        if hour % 24 == 12:
            write_config(tmp_path, config | {"runs.main.max_flow_m3_h": 50_000 + hour})
            site.reload()
        if hour % 24 == 23:
            samples.append(usage(os.getpid(), tmp_path))
            print(f"day {len(samples)}: {samples[-1]}", flush=True)

    print(f"{messages} messages, {time.process_time():.0f} s of CPU")
    assert_flat(samples)
    assert messages > DAYS * 1440

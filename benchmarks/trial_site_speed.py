"""The commands and the page: on a usual site, on ten times its runs or time, and at extremes."""

import shutil
import time
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from statistics import median
from urllib.request import urlopen

import pytest
from msgspec.structs import replace

from benchmarks.stopwatch import call_s, time_command
from meterd.clock import DrivenClock, SystemClock
from meterd.listening import free_port
from meterd.metering.totals.periods import accumulate
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from meterd.store import ledger, records
from meterd.store.database import transaction
from meterd.web.routes import Routes
from tests.support import (
    DAY_S,
    RICH,
    alike_runs,
    daemon_process,
    eventually,
    is_listening,
    meterd,
    run_coarsely,
    stored_periods,
    take_sample,
    write_config,
)
from tests.web.conftest import browser, page, serve  # noqa: F401

pytestmark = pytest.mark.timeout(0)

DAYS = 365
GAS = {"gas": RICH, "pressure_pa": 4e6}
KEEP = {"retention.minute_days": DAYS + 1}
ROUTES = (
    "api/live?",
    "api/days?",
    "api/curve?",
    "api/trend?range=month",
    "api/history?",
    "api/analyses?",
    "api/adjustments?",
    "api/statement?month=2026-01",
    "api/audit?",
    "records.csv?by=hour&from=2026-01&to=2026-01",
    "metrics?",
)


def live_through(site, months, folder):
    """Meters in long cycles, with an analysis of `main` a week, and restates every run's months."""

    def do(*arguments):
        done = site.command(*arguments)
        assert done.returncode == 0, done.stderr

    for _ in range(round(months * 31 / 7) + 1):
        run_coarsely(site, 7 * DAY_S, 7 * DAY_S)
        site.run(360)
        site.clock.step(-180)  # so that there are readings on both sides of the sample
        sample = take_sample(site, folder)
        site.clock.step(180)
        site.totals()
        do("calibrate", *sample)
        site.broker.received.clear()
    whole = "--from", "2026-01", "--to", f"2026-{months:02}"
    for run in site.daemon.site.runs:
        do("restate", "--run", run, *whole, "--error", "flow=1%", "--reason", "Proving")
    return whole


@pytest.mark.parametrize(("runs", "months"), [(3, 1), (30, 1), (3, 10)])
def test_a_station(runs, months, bench, tmp_path, monkeypatch):
    keys = alike_runs(runs)
    keys |= {"stations.gate.add": list(keys["runs"]), "site.cycle_s": 10}
    site = bench(keys, scenario={"noise_pct": 0.01}, **GAS)
    whole = live_through(site, months, tmp_path)
    print(f"\n{runs} runs, {months} months")

    monkeypatch.setattr("meterd.web.throttle._CPU_SHARE", 1)
    routes = Routes(lambda: site.daemon.snapshot, site.clock)
    for target in ROUTES:
        answer = partial(routes.answer, f"/{target}&run=main")
        assert answer().status == 200
        print(f"{target:48}{1e3 * call_s(answer):7.1f} ms of CPU")

    start_s = time.process_time()
    assert site.command("replace", "--run", "main", "--input", "density").returncode == 0
    print(f"{'replace, in this process':48}{1e3 * (time.process_time() - start_s):7.1f} ms of CPU")

    site.stop()
    package, copy = tmp_path / "package.zip", tmp_path / "copy.db"
    statements = "report", "--by", "month", *whole, "--format"
    for label, arguments in {
        "status": ["status"],
        "report": ["report", *whole],
        "report --by hour, CSV": ["report", *whole, "--by", "hour", "--format", "csv"],
        **{f"statements, {form}": [*statements, form] for form in ("table", "csv", "json", "html")},
        "audit": ["audit"],
        "export": ["export", *whole, "--out", package],
        "verify PACKAGE --config": ["verify", package],
        "verify": ["verify"],
        "restate, one run": ["restate", "--run", "main", *whole, "--dry-run"],
        "calibrate --list": ["calibrate", "--run", "main", "--list"],
        "registers": ["registers"],
        "backup": ["backup", "--out", copy],
        "restore": ["restore", copy],
    }.items():
        time_command(label, *arguments, "--config", site.config, repeats=1)


def add_a_year(site):
    """Books one metered minute again and again, as metering them all would take hours."""
    database, state = site.daemon.database, site.daemon.state
    *_, record, _ = stored_periods(site, "minute")
    run, tick = state.runs["main"], state.tick
    totaliser, end_ms = run.totaliser, tick.timestamp_ms
    with transaction(database):
        for _ in range(DAYS):
            end_ms += 1000 * DAY_S
            day = [record.period.accumulation] * 1440
            totaliser, closed = accumulate(totaliser, day, end_ms, site.daemon.site.calendar)
            for period in closed:
                records.add(database, replace(record, period=period), keep=1440 * (DAYS + 1))
        site.clock.advance(DAYS * DAY_S)
        tick = replace(tick, instant=site.clock.now(), timestamp_ms=end_ms)
        later = replace(state, tick=tick, runs={"main": replace(run, totaliser=totaliser)})
        ledger.save(database, later, state)


def time_reports(config):
    year, month = (("report", "--from", date.today() - timedelta(days)) for days in (DAYS, 34))
    for label, arguments in {
        "status": ["status"],
        "report": ["report"],
        "report, 365 days": year,
        "report, a year's statements": [*year, "--by", "month"],
        "report, 8,760 hours": [*year, "--by", "hour"],
        "report, 8,760 hours, CSV": [*year, "--by", "hour", "--format", "csv"],
        "report, 8,760 hours, JSON": [*year, "--by", "hour", "--format", "json"],
        "report, the last hour's minutes": ["report", "--by", "minute"],
        "report, 35 days of minutes, CSV": [*month, "--by", "minute", "--format", "csv"],
        "report --plot, 365 days": [*year, "--plot", config.with_name("year.png")],
        "check": ["check"],
    }.items():
        time_command(label, *arguments, "--config", config)
    for label, arguments in {
        "report, 525,600 minutes, CSV": [*year, "--by", "minute", "--format", "csv"],
        "verify": ["verify"],
        "backup": ["backup", "--out", config.with_name("copy.db")],
    }.items():
        time_command(label, *arguments, "--config", config, repeats=1)


def wall_s(call):
    def once():
        start_s = time.perf_counter()
        call()
        return time.perf_counter() - start_s

    return median(once() for _ in range(3))


def time_page(page, url):  # noqa: F811
    def load():
        page.goto("about:blank")
        page.goto(f"{url}#run=main")
        page.wait_for_selector("#curve canvas")
        page.wait_for_selector("#trends canvas")

    def fetch(target):
        with closing(urlopen(f"{url}{target}&run=main")) as response:
            assert response.read()

    print(f"{'the page, until its charts are drawn':48}{wall_s(load):7.2f} s")
    page.goto("about:blank")
    for target in "api/trend?range=day", "api/trend?range=month", "metrics?":
        print(f"{target:48}{wall_s(lambda target=target: fetch(target)):7.3f} s")


def test_a_year(bench, tmp_path, page):  # noqa: F811
    clock = DrivenClock(time.time() // 60 * 60 - DAYS * DAY_S - 180)
    site = bench(KEEP, clock=clock, scenario={"noise_pct": 0.01}, **GAS)
    site.run(180)
    add_a_year(site)
    site.clock.step(-300)  # so that there are readings on both sides of the sample
    sample = take_sample(site, tmp_path)
    site.crash()
    print(f"\n{(tmp_path / 'state/meterd.db').stat().st_size / 1e6:.0f} MB")
    assert meterd("report", "--config", site.config).stdout.count("forward") > 31
    time_reports(site.config)

    station = Station(Scenario.model_validate({"runs": {"main": GAS}}), SystemClock())
    with serve_tcp(station) as server:
        port = free_port()
        served = {"buses.field.url": server.url, "http.listen": f"127.0.0.1:{port}"}
        config = write_config(tmp_path, KEEP | served)
        time_command("probe --config", "probe", "--config", config)
        with daemon_process(config):
            eventually(lambda: is_listening(port))
            time_page(page, f"http://127.0.0.1:{port}/")
            time_command("reload", "reload", "--config", config)
            time_command("ack", "ack", "--all", "--config", config, repeats=1)
            time_command("calibrate", "calibrate", *sample, "--config", config, repeats=1)
            maintain = "--run", "main", "--input", "pressure", "--minutes", 1
            time_command("maintain", "maintain", *maintain, "--config", config, repeats=1)
    shutil.rmtree(tmp_path)  # over a gigabyte


def test_a_thousand_runs(bench, page, serve):  # noqa: F811
    run = {"pressure": "pt1", "temperature": "tt1", "flow": "ft1"}
    run |= {"sound_speed": "ft1", "density": "dt1"}
    runs = dict.fromkeys(["main", *(f"run-{n}" for n in range(999))], run)
    site = bench({"runs": runs, "site.cycle_s": 10}, scenario={"noise_pct": 0.01}, **GAS)
    site.run(130)
    print()
    for name in "status", "report", "check", "verify":
        time_command(f"{name}, 1,000 runs", name, "--config", site.config)
    time_page(page, serve(site).url)

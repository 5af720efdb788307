"""A station's figures are its runs', on every output."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterd.daemon.config.file import load_config
from meterd.errors import InputError
from meterd.metering.stations.netting import netted
from meterd.metering.totals.amounts import NOTHING, Counts, Totals
from meterd.web.metrics import exposition
from meterd.web.routes import Routes
from tests.support import LEAN, assert_totaliser_agrees, stored_periods, write_config

GATE = "stations/gate"
RUNS = {"main": 10, "standby": 20, "fuel": 30}  # the first of each one's units
KINDS = {"pressure": "pressure", "temperature": "temperature", "flow": "ultrasonic-counter"}


def wiring(**gate):
    config = {"site.cycle_s": 10, "devices": {}, "runs": {}}
    for run, first in RUNS.items():
        config["runs"][run] = {key: f"{run}-{key}" for key in KINDS} | {"analysis": LEAN}
        for unit, (key, kind) in enumerate(KINDS.items(), first):
            device = {"bus": "field", "unit": unit, "driver": f"generic-{kind}"}
            config["devices"][f"{run}-{key}"] = device
    return config | ({"stations": {"gate": gate}} if gate else {})


@pytest.fixture
def gate(bench):
    def make(flows=(10_000, 4_000, 1_000), tick_m3=None, **station):
        devices = [
            {"unit": unit, "driver": f"generic-{kind}", "run": run}
            for run, first in RUNS.items()
            for unit, kind in enumerate(KINDS.values(), first)
        ]
        if tick_m3:
            devices[-1]["resolution"] = {"forward_volume_m3": tick_m3}
        runs = {run: {"flow_m3_h": q, "gas": LEAN} for run, q in zip(RUNS, flows, strict=True)}
        scenario = {"runs": runs, "devices": devices, "noise_pct": 0.002}
        return bench(wiring(**station), scenario=scenario)

    return make


def totals(site, run):
    return site.daemon.state.runs[run].totaliser.totals


def net(amounts):
    return amounts.forward - amounts.reverse


def closed(site, run, span):
    periods = (record.period for record in stored_periods(site, span, run) if record.closed)
    return {(period.start_ms, period.end_ms): period.accumulation.totals for period in periods}


def change(site, **station):
    write_config(site.config.parent, wiring(**station))
    site.reload()


def assert_verified(site):
    done = site.command("verify")
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_equals_its_runs_while_one_waits_for_its_flowmeter(gate):
    site = gate(add=["main", "standby"], subtract=["fuel"])
    site.run(90)
    site.crash()
    site.clock.advance(3700)
    site.station.set_online(12, False)
    site.start()
    site.run(60)
    assert site.daemon.state.runs["main"].flowmeter.unbooked_ms
    site.station.set_online(12, True)
    site.run(120)
    for span in "minute", "hour":
        main, standby, fuel = (closed(site, run, span) for run in RUNS)
        forward = {at: main[at].forward + standby[at].forward - fuel[at].forward for at in main}
        assert {at: one.forward for at, one in closed(site, GATE, span).items()} == forward
    main, standby, fuel = (totals(site, run).forward for run in RUNS)
    assert (totals(site, GATE).forward, totals(site, GATE).reverse) == (
        main + standby - fuel,
        NOTHING,
    )
    assert_totaliser_agrees(site, GATE)
    assert_verified(site)


@pytest.mark.parametrize(
    ("flows", "tick_m3"),
    [((1_000, 0, 3_000), None), ((3_000, 0, 2_000), 20), ([[[60, 3_000], [150, 0]], 0, 900], None)],
    ids=["larger", "coarse", "overtaken"],
)
def test_subtracting_keeps_the_net_and_never_lowers_a_total(gate, flows, tick_m3):
    site = gate(flows, tick_m3, add=["main"], subtract=["fuel"])
    for _ in range(24):
        site.run(10)
        assert net(totals(site, GATE)) == net(totals(site, "main")) - net(totals(site, "fuel"))
    heard = site.broker.payloads(f"{GATE}/totals")
    for part in Totals.__struct_fields__:
        energies = [message[part]["energy_mj"] for message in heard]
        assert energies == sorted(energies)
    assert heard[-1]["reverse"]["energy_mj"] > 0
    assert any("netted" in r["flags"] for r in site.broker.payloads(f"{GATE}/records/minute"))
    assert_totaliser_agrees(site, GATE)
    assert_verified(site)


@settings(max_examples=60)
@given(*[st.integers(-99, 99)] * 4, *[st.integers(0, 99)] * 2)
def test_netting_adds_no_more_than_it_must(forward, reverse, low, lower, doubted, doubted_back):
    signed = Totals(*map(Counts, (forward, reverse, doubted, doubted_back)))
    found = netted(signed, Totals(Counts(low), Counts(lower)))
    ahead, back = found.forward.energy_uj, found.reverse.energy_uj
    assert ahead - back == forward - reverse
    assert min(ahead - max(forward, low, 0), back - max(reverse, lower, 0)) == 0
    assert 0 <= found.forward_disturbed.energy_uj <= ahead
    assert 0 <= found.reverse_disturbed.energy_uj <= back


def test_a_late_station_takes_over_its_runs_totals_and_open_periods(gate):
    site = gate()
    site.run(150)
    change(site, add=["main", "standby"])
    site.clock.advance(86_400)
    site.run(60)
    assert totals(site, GATE) == totals(site, "main") + totals(site, "standby")
    for span in "minute", "hour", "day":
        own, main, standby = (closed(site, run, span) for run in (GATE, "main", "standby"))
        assert own == {at: main[at] + standby[at] for at in own} != {}
    assert_verified(site)


def test_changed_removed_and_brought_back_its_totals_carry_on(gate):
    site, expected = gate(add=["main"]), NOTHING
    for signs in {"main": 1, "fuel": -1}, {"standby": 1, "fuel": 1}, {}, {"main": 1}:
        expected = totals(site, GATE).forward
        before = {run: totals(site, run).forward for run in signs}
        parts = {"add": 1, "subtract": -1} if signs else {}
        change(site, **{key: [r for r in signs if signs[r] == s] for key, s in parts.items()})
        site.run(80)
        for run, sign in signs.items():
            expected += (totals(site, run).forward - before[run]).times(sign)
        assert totals(site, GATE).forward == expected
        assert site.live(GATE)["quality"] == ("good" if signs else "bad")
    assert_totaliser_agrees(site, GATE)
    assert_verified(site)


def test_only_a_run_that_may_be_flowing_affects_the_quality(gate):
    site = gate((10_000, 0, 5_000), add=["main", "standby"], subtract=["fuel"])
    site.station.set_online(20, False)
    site.run(130)
    live, main = site.live(GATE), site.live()
    assert (site.live("standby")["quality"], live["quality"]) == ("disturbed", "good")
    assert live["energy_rate_mw"] == pytest.approx(main["energy_rate_mw"] / 2, rel=1e-3)
    assert live["energy_u95_pct"] == pytest.approx(3 * main["energy_u95_pct"], rel=1e-3)
    record = site.broker.payloads(f"{GATE}/records/minute")[-1]
    assert record["flags"] == []
    assert record["averages"]["energy_u95_pct"] == pytest.approx(live["energy_u95_pct"], rel=1e-3)
    site.station.set_online(22, False)
    site.run(60)
    assert site.live(GATE)["quality"] == "disturbed"
    assert "flow: no reply" in site.live(GATE)["problems"]["standby"]


def test_every_output_has_it_and_no_sum_counts_it(gate):
    site = gate(add=["main", "standby"])
    site.run(130)

    def sums(*options):
        report = site.command("report", "--by", "minute", "--format", "json", *options)
        return {r["run"]: r["forward"]["energy_mj"] for r in json.loads(report.stdout)["sums"]}

    everything = sums()
    assert everything[None] == pytest.approx(sum(everything[run] for run in RUNS))
    assert sums("--station", "gate") == sums("--run", "gate") == {GATE: everything[GATE]}
    assert "unknown station 'main'" in site.command("report", "--station", "main").stderr
    status = json.loads(site.command("status", "--format", "json").stdout)
    assert status["runs"].keys() == RUNS.keys()
    assert status["stations"]["gate"]["live"] == site.live(GATE)
    assert "Station gate: good" in site.command("status").stdout
    metrics = exposition(site.daemon.snapshot, site.clock.boot_s()).decode()
    assert 'meterd_station_energy_joules_total{direction="forward",station="gate"}' in metrics
    assert GATE not in metrics
    routes = Routes(lambda: site.daemon.snapshot, site.clock)
    assert json.loads(routes.answer(f"/api/live?run={GATE}").body)["run"]["name"] == GATE
    for page in "api/days", "api/trend", "records.csv":
        assert routes.answer(f"/{page}?run={GATE}").status == 200


def test_a_run_may_be_called_stations(bench):
    run = {"pressure": "pt1", "temperature": "tt1", "flow": "ft1", "analysis": LEAN}
    site = bench({"runs.stations": run, "stations.live.add": ["stations"]})
    site.run(2)
    assert site.totals("stations") == site.totals("stations/live")
    assert site.live("stations")["energy_rate_mw"] == site.live("stations/live")["energy_rate_mw"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stations.gate.add": ["mian"]}, "unknown run 'mian'; did you mean 'main'"),
        ({"stations.gate.add": []}, "add names no run"),
        ({"stations.gate.subtract": ["main"]}, "'main' is named 2 times"),
        ({"runs.main.checks": "fuel"}, "main is a check meter"),
        ({"stations.fuel.add": ["main"]}, "a run has this name too"),
        ({"stations.alarms.add": ["main"]}, "would pass for the alarms"),
        ({"runs.fuel.checks": "fuel"}, "cannot check itself"),
        ({"runs.fuel.checks": "standby", "runs.standby.checks": "main"}, "a check meter itself"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_config(write_config(tmp_path, wiring(add=["main"]) | changes))

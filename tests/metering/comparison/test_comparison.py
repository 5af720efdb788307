"""A check meter and its run confirm or doubt each other."""

import json

import pytest

from meterd.daemon.config.file import load_config
from meterd.errors import InputError
from meterd.simulator.scenario import Scenario
from meterd.web.metrics import exposition
from meterd.web.trend import trend
from tests import series
from tests.support import LEAN, RICH, take_sample, write_config

QUICK = {"runs.check.comparison.window_s": 200}
# Ethane takes the place of carbon dioxide so that, of the readings, density moves nearly alone.
INERT = {"methane": 0.93, "ethane": 0.03, "nitrogen": 0.02, "carbon_dioxide": 0.02}
SWAPPED = {"methane": 0.924, "ethane": 0.048, "nitrogen": 0.02, "carbon_dioxide": 0.008}


@pytest.fixture
def pair(bench):
    def make(*errors, config=QUICK, check=None, **main):
        main = {"pressure_pa": 4.5e6, "gas": LEAN} | main
        scenario = series.scenario(main, check or {"pressure_pa": 4.4e6}, *errors)
        return bench(series.settings() | config, scenario=scenario)

    return make


def step(run, name, size_pct, at_s=250, until_s=1e6):
    return run, name, "drift_pct", [(at_s, 0), (at_s, size_pct), (until_s, size_pct), (until_s, 0)]


def alarm(site, run="check"):
    return site.broker.retained(f"{run}/alarms/comparison")


def qualities(site):
    return site.live()["quality"], site.live("check")["quality"]


def test_sound_meters_agree_across_a_regulator_while_everything_changes(pair):
    site = pair(
        config={},
        check={"pressure_pa": 2e6, "temperature_k": 283},
        pressure_pa=[(100, 4.5e6), (300, 5e6)],
        flow_m3_h=[(200, 10_000), (230, 4_000)],
        gas=[(350, LEAN), (450, RICH)],
    )
    site.run(660)
    assert [m["state"] for m in site.broker.payloads("main/alarms/comparison")] == [
        "unknown",
        "normal",
    ]
    assert alarm(site)["acknowledged"]
    live, record = site.live("check"), site.broker.payloads("check/records/minute")[-1]
    assert live["line_flow_m3_h"] > 2 * site.live()["line_flow_m3_h"]
    for subject, most_pct in (
        ("flow", 0.15),
        ("sound_speed", 0.05),
        ("density", 0.1),
        ("calorific_value", 1),
    ):
        key = f"check_{subject}_deviation_pct"
        assert max(abs(live[key]), abs(record["averages"][key])) < most_pct
        assert site.live()[key] is None


def test_a_flowmeter_that_jumps_is_named_through_a_restart_until_it_returns(pair):
    site = pair(step("main", "flow", 2, until_s=560))
    site.run(500)
    assert site.live("check")["check_flow_deviation_pct"] == pytest.approx(-1.96, abs=0.05)
    assert "main is suspect" in alarm(site)["cause"] == alarm(site, "main")["cause"]
    site.stop()
    site.start()
    assert qualities(site) == ("disturbed", "good")
    assert site.live()["problems"] == {"comparison": "differs from check in flow"}
    site.run(300)
    assert (qualities(site), alarm(site)["state"]) == (("good", "good"), "normal")


@pytest.mark.parametrize(
    ("error", "flow_m3_h"),
    [
        (("main", "flow", "offset_pct", 2), 10_000),
        (("main", "flow", "drift_pct", [(150, 0), (350, 3)]), 10_000),
        (("main", "flow", "stuck_from_s", 150), [(250, 10_000), (250, 11_000)]),
    ],
    ids=["from the start", "creeping", "stuck while the flow steps"],
)
def test_without_evidence_neither_is_good(pair, error, flow_m3_h):
    site = pair(error, flow_m3_h=flow_m3_h)
    site.run(520)
    assert (qualities(site), alarm(site)["state"]) == (("disturbed", "disturbed"), "alarm")


def test_a_fault_shows_although_it_first_cancels_a_standing_difference(pair):
    site = pair(("check", "flow", "offset_pct", 0.9), step("main", "flow", 2.2, at_s=150))
    site.run(380)
    assert abs(site.live("check")["check_flow_deviation_pct"]) < 1.3
    assert (qualities(site), alarm(site)["state"]) == (("disturbed", "good"), "alarm")


def test_a_check_meter_that_is_shut_off_leaves_its_run_good(pair):
    site = pair(("check", "flow", "fixed", 0))
    site.run(150)
    assert (qualities(site), alarm(site)["state"]) == (("good", "disturbed"), "alarm")


@pytest.mark.parametrize(
    "error",
    [step("main", "pressure", 0.5), ("main", "pressure", "drift_pct", [(150, 0), (400, 0.5)])],
    ids=["step", "drift"],
)
def test_a_pressure_that_moves_is_named(pair, error):
    site = pair(error)
    site.run(520)
    assert site.live("check")["check_density_deviation_pct"] == pytest.approx(0.55, abs=0.03)
    assert alarm(site)["cause"].startswith("density: check is +0.")
    assert "pressure" in site.live()["problems"]["instruments"]
    assert qualities(site) == ("disturbed", "good")


def test_readings_are_still_compared_when_a_fault_puts_the_gas_out_of_range(pair):
    site = pair(("main", "pressure", "offset_pct", 1.5))
    site.run(150)
    assert site.live()["problems"]["gas"] == "outside the model's range"
    assert site.live("check")["check_flow_deviation_pct"] is None
    assert "main is suspect" in alarm(site)["cause"]
    assert site.live("check")["quality"] == "good"


def test_an_analysis_vouches_for_its_run(pair, tmp_path):
    site = pair(("check", "pressure", "offset_pct", 0.45))
    site.run(400)
    assert qualities(site) == ("disturbed", "disturbed")
    assert site.broker.retained("main/alarms/hydrate")["state"] == "unknown"
    site.totals()
    done = site.command("calibrate", *take_sample(site, tmp_path))
    assert done.returncode == 0, done.stderr
    site.run(20)
    assert (qualities(site), alarm(site)["state"]) == (("good", "disturbed"), "alarm")


def test_there_is_no_verdict_at_low_flow_or_on_a_substitute(pair):
    site = pair(step("main", "flow", 9, at_s=210), flow_m3_h=[(200, 10_000), (200, 300)])
    site.run(130)
    assert alarm(site)["state"] == "normal"
    site.station.set_online(5, False)
    site.run(40)
    assert (alarm(site)["state"], alarm(site)["cause"]) == (
        "unknown",
        "check has a substitute in use",
    )
    site.station.set_online(5, True)
    site.run(250)
    assert (alarm(site)["cause"], qualities(site)) == ("the flow is too low", ("good", "good"))
    assert site.live("check")["check_flow_deviation_pct"] is None


@pytest.mark.parametrize(
    ("config", "cleared"),
    [({}, True), ({"runs.check.checks": None}, False), ({"runs.check.density": "dt1"}, False)],
    ids=["checked", "alone", "with one density meter"],
)
def test_a_change_that_both_see_is_the_gas(pair, config, cleared):
    site = pair(config=config, check={"pressure_pa": 4.5e6}, gas=[(200, INERT), (200, SWAPPED)])
    site.run(350)
    raised = [
        m["cause"] for m in site.broker.payloads("main/alarms/instruments") if m["state"] == "alarm"
    ]
    assert (not raised) == cleared, raised
    if cleared:
        live, true_mw = site.live(), site.station.truth("main").energy_rate_mw
        assert live["quality"] == "good"
        assert 100 * abs(live["energy_rate_mw"] / true_mw - 1) < live["energy_u95_pct"]


def test_it_is_trended_and_in_no_sum(pair):
    site = pair(config=QUICK | {"runs.second": series.settings()["runs.check"]})
    site.run(190)
    site.totals()
    report = json.loads(site.command("report", "--by", "minute", "--format", "json").stdout)
    assert [row["run"] for row in report["sums"]] == ["check", "main", "second"]
    snapshot = site.daemon.snapshot
    lines = exposition(snapshot, site.clock.boot_s()).decode().splitlines()
    totals = [line for line in lines if line.startswith("meterd_energy_joules_total")]
    assert ['run="main"' in line for line in totals] == [True, True]
    assert any(line.startswith('meterd_check_flow_deviation_ratio{run="check"}') for line in lines)
    drawn = trend(site.daemon.database, snapshot, "check", "hour").lines[4]
    assert drawn.title == "Flow against its run, %"
    assert abs(drawn.values[-1]) < 0.1


def test_limits_belong_to_a_check_meter(tmp_path):
    with pytest.raises(InputError, match="belongs to the run that has `checks`"):
        load_config(write_config(tmp_path, {"runs.main.comparison.flow_pct": 1}))


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"in_series_with": "mian"}, "did you mean 'main'"),
        ({"in_series_with": "check"}, "a flow of its own"),
        ({"in_series_with": "main", "flow_m3_h": 5}, "takes neither"),
    ],
)
def test_a_scenario_in_series_is_checked(check, cause):
    with pytest.raises(ValueError, match=cause):
        Scenario.model_validate({"runs": {"main": {}, "check": check}})

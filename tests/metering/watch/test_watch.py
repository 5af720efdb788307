"""The instruments watch each other, through the whole daemon."""

import pytest

from tests.support import DENSITY, HOUR_S, LEAN, RICH, instruments, take_sample

SLOW = {"site.cycle_s": 5, "site.commit_interval_s": 600}
DEVICES = {
    "temperature": ("temperature", "temperature_k"),
    "pressure": ("pressure", "pressure_pa"),
    "density": ("density", "density_kg_m3"),
    "sound_speed": ("ultrasonic", "sound_speed_m_s"),
}


def sensors(**by_input):
    """A scenario whose sensors have these keys, such as `drift_pct`."""
    changed = {
        DEVICES[name][0]: {key: {DEVICES[name][1]: value} for key, value in keys.items()}
        for name, keys in by_input.items()
    }
    return {"devices": instruments(**changed), "noise_pct": 0.004}


def stepping(name, size_pct, at_s=500, until_s=1e6):
    steps = [(at_s, 0), (at_s, size_pct), (until_s, size_pct), (until_s, 0)]
    return sensors(**{name: {"drift_pct": steps}})


def error_pct(site):
    return 100 * (site.live()["energy_rate_mw"] / site.station.truth().energy_rate_mw - 1)


def alarm(site, name="instruments"):
    return site.broker.retained(f"main/alarms/{name}")["state"]


def suspect(site):
    return site.live()["problems"].get("instruments", "nothing ").split()[0]


def analyse(site, folder):
    site.run(400)
    site.totals()
    done = site.command("calibrate", *take_sample(site, folder))
    assert done.returncode == 0, done.stderr


def assert_never_misleads(site, seconds):
    for _ in range(seconds // 10):
        site.run(10)
        live = site.live()
        assert live["quality"] != "good" or abs(error_pct(site)) < 2 * live["energy_u95_pct"]


@pytest.mark.parametrize(("name", "size_pct"), [*zip(DEVICES, (-0.4, 0.5, 0.3, -0.2), strict=True)])
def test_a_step_is_named_and_not_amplified_until_it_returns(bench, tmp_path, name, size_pct):
    site = bench(SLOW, scenario=stepping(name, size_pct, until_s=900), pressure_pa=4.5e6)
    analyse(site, tmp_path)
    assert_never_misleads(site, 400)
    assert (suspect(site), site.live()["quality"], alarm(site)) == (name, "disturbed", "alarm")
    assert abs(error_pct(site)) < 0.2
    assert (alarm(site, "hydrate") == "unknown") == (name in ("temperature", "pressure"))
    assert_never_misleads(site, 400)
    assert (site.live()["problems"], alarm(site)) == ({}, "normal")


def test_a_stuck_density_meter_shows_when_pressure_drifts(bench):
    stuck = sensors(density={"stuck_from_s": 200})
    site = bench(SLOW, scenario=stuck, pressure_pa=[(200, 4e6), (200 + HOUR_S, 4.04e6)])
    site.run(100)
    before_pct = error_pct(site)
    assert_never_misleads(site, 1500)
    assert suspect(site) == "density"
    assert error_pct(site) == pytest.approx(before_pct, abs=0.2)


def test_a_stuck_thermometer_on_a_shut_in_line_that_cools(bench):
    site = bench(
        SLOW,
        scenario=sensors(temperature={"stuck_from_s": 150}),
        pressure_pa=7e6,
        flow_m3_h=[(120, 10_000), (130, 0)],
        temperature_k=[(200, 298.15), (1400, 275.15)],
    )
    site.run(1600)
    live = site.live()
    assert (suspect(site), alarm(site, "hydrate")) == ("temperature", "unknown")
    assert live["hydrate_margin_k"] == pytest.approx(275.15 - live["hydrate_temperature_k"], abs=1)


@pytest.mark.parametrize("change_s", [470, 900])
def test_a_change_of_gas_neither_hides_a_fault_nor_clears_it(bench, change_s):
    gases = [(change_s, LEAN), (change_s + 120, RICH)]
    site = bench(SLOW, scenario=stepping("sound_speed", 0.5), gas=gases)
    site.run(1500)
    assert suspect(site) == "sound_speed"


def test_a_swap_in_an_outage_is_seen_and_ends_with_replace(bench, tmp_path):
    site = bench(SLOW, scenario=stepping("density", 0.3, 0, 450))
    analyse(site, tmp_path)
    site.station.set_online(DENSITY, False)
    site.run(100)
    site.station.set_online(DENSITY, True)
    site.run(120)
    assert suspect(site) == "density"
    assert abs(error_pct(site)) < 0.4
    site.stop()
    site.start()
    site.run(10)
    assert suspect(site) == "density"
    assert site.command("replace", "--run", "main", "--input", "density").returncode == 0
    assert_never_misleads(site, 200)
    assert (site.live()["quality"], alarm(site)) == ("good", "normal")


@pytest.mark.parametrize(("name", "size_pct"), [("pressure", 0.6), ("density", -0.6)])
def test_an_error_of_either_of_two_instruments_ends_with_the_guilty_one(
    bench, tmp_path, name, size_pct
):
    drift = [(500, 0), (1700, size_pct), (2700, size_pct), (2700, 0)]
    line = [(450, 1e6), (1700, 1.1e6)]
    site = bench(SLOW, scenario=sensors(**{name: {"drift_pct": drift}}), pressure_pa=line)
    analyse(site, tmp_path)
    site.run(1500)
    assert " or " in site.live()["problems"]["instruments"]
    analyse(site, tmp_path)
    site.run(2710 - round(site.station.elapsed_s()))
    assert site.command("replace", "--run", "main", "--input", name).returncode == 0
    site.run(200)
    assert abs(error_pct(site)) < site.live()["energy_u95_pct"]
    analyse(site, tmp_path)
    site.run(60)
    assert abs(error_pct(site)) < 0.1


def test_an_analysis_settles_a_suspect(bench, tmp_path):
    site = bench(SLOW, scenario=stepping("pressure", 0.8))
    analyse(site, tmp_path)
    site.run(300)
    assert suspect(site) == "pressure"
    analyse(site, tmp_path)
    site.run(300)
    assert (site.live()["quality"], alarm(site)) == ("good", "normal")
    assert abs(error_pct(site)) < min(0.2, site.live()["energy_u95_pct"])


@pytest.mark.parametrize(
    "line",
    [
        {"gas": [(302, LEAN), (302, RICH)]},
        {"gas": [(300, RICH), (900, LEAN)]},
        {"pressure_pa": [(302, 4e6), (302, 4.3e6), (600, 4.3e6), (620, 3.9e6)]},
        {"temperature_k": [(300, 288), (330, 295)]},
    ],
)
def test_no_false_alarm_with_lagging_sensors(bench, line):
    lagging = sensors(density={"lag_s": 15}, temperature={"lag_s": 60}, sound_speed={"lag_s": 2})
    site = bench(SLOW, scenario=lagging, **line)
    assert_never_misleads(site, 1300)
    totals = site.totals()
    assert totals["forward_disturbed"]["energy_mj"] < 0.01 * totals["forward"]["energy_mj"]
    told = [m.payload["state"] for m in site.broker.received if m.topic.endswith("instruments")]
    assert set(told) == {"normal"}


@pytest.mark.parametrize(
    "scenario",
    [sensors(temperature={"resolution": 0.1, "noise": 0.001}), {"noise_pct": 0}],
    ids=["coarse thermometer", "no noise at all"],
)
def test_a_still_thermometer_is_not_blamed_for_a_change_of_gas(bench, scenario):
    warming, gases = [(0, 288.0), (300, 289.0)], [(1100, LEAN), (1700, RICH)]
    site = bench(SLOW, scenario=scenario, temperature_k=warming, gas=gases)
    site.run(2000)
    assert site.totals()["forward_disturbed"]["energy_mj"] == 0


def test_the_bar_covers_a_drift_that_is_not_seen(bench, tmp_path):
    """Each change of gas hides the little that has drifted since the last."""
    near = {name: 0.9 * LEAN.get(name, 0) + 0.1 * RICH.get(name, 0) for name in LEAN | RICH}
    gases = [(n * 300, near if n % 2 else LEAN) for n in range(2, 10)]
    site = bench(SLOW, scenario=sensors(density={"drift_pct": [(600, 0), (2700, 0.3)]}), gas=gases)
    analyse(site, tmp_path)
    assert_never_misleads(site, 2400)
    assert site.live()["quality"] == "good"
    assert 1 < abs(error_pct(site)) < 2 * site.live()["energy_u95_pct"]


def test_gauge_pressure_taken_for_absolute_is_not_good(bench):
    site = bench(SLOW, scenario=sensors(pressure={"offset": -101_325}), pressure_pa=6.5e6)
    site.run(60)
    live = site.live()
    assert (live["quality"], alarm(site)) == ("disturbed", "alarm")
    assert "gauge pressure" in live["problems"]["setup"]


def test_a_low_calorific_gas_is_cleared_by_its_first_analysis(bench, tmp_path):
    gas = {"methane": 0.86, "ethane": 0.01, "nitrogen": 0.12, "carbon_dioxide": 0.01}
    site = bench(SLOW, scenario=sensors(), pressure_pa=6e6, gas=gas)
    site.run(30)
    assert "setup" in site.live()["problems"]
    analyse(site, tmp_path)
    site.run(60)
    assert (site.live()["quality"], alarm(site)) == ("good", "normal")

import statistics

import pytest

from tests.support import DENSITY, FLOWMETER, LEAN, RICH

NOISY = {"noise_pct": 0.02}
FIXED = {
    "runs.main.density": None,
    "runs.main.analysis": {"CH4": 96, "C2": 2, "C3": 0.5, "N2": 0.8, "CO2": 0.7},
}


def heats(site, seconds):
    found = []
    for _ in range(seconds):
        site.run(1)
        found.append(site.live()["calorific_value_mj_m3"])
    return found


def test_noise_averages_out(bench):
    raw = bench({"site.state_dir": "raw", "runs.main.smoothing_s": 0}, scenario=NOISY, gas=RICH)
    smooth = bench(scenario=NOISY, gas=RICH)
    spread_raw, spread_smooth = (statistics.stdev(heats(s, 400)[100:]) for s in (raw, smooth))
    assert spread_smooth < spread_raw / 4


def test_a_pressure_step_moves_z_at_once_and_leaves_the_gas(bench):
    site = bench(gas=RICH, pressure_pa=[(60.5, 4e6), (60.5, 5e6)])
    before = heats(site, 60)[-1]
    assert heats(site, 1) == [before]
    assert site.live()["z"] == pytest.approx(site.station.truth().z, rel=0.002)
    assert heats(site, 60)[-1] == pytest.approx(before, rel=0.002)
    assert site.totals()["forward_disturbed"]["energy_mj"] == 0


def test_a_gas_change_shows_within_a_minute(bench):
    site = bench(pressure_pa=4e6, gas=[(30, LEAN), (30, RICH)])
    found = heats(site, 300)
    change = found[-1] - found[0]
    assert change > 2
    assert found[31] == pytest.approx(found[-1], abs=0.15 * change)
    assert found[89] == pytest.approx(found[-1], abs=0.01 * change)


def test_with_no_flow_the_gas_is_held_without_limit(bench):
    site = bench(
        {"site.cycle_s": 10},
        flow_m3_h=[(60, 500), (60, 0), (7200, 0), (7200, 500)],
        gas=[(100, LEAN), (100, RICH)],
        pressure_pa=[(100, 4e6), (200, 4.4e6)],
    )
    site.run(60)
    held = site.live()["calorific_value_mj_m3"]
    site.run(7000)
    assert (site.live()["calorific_value_mj_m3"], site.live()["quality"]) == (held, "good")
    site.run(200)
    assert site.live()["calorific_value_mj_m3"] > held + 2


def test_a_held_gas_follows_the_pressure(bench):
    site = bench(gas=RICH, pressure_pa=[(10, 4e6), (20, 5e6)])
    site.station.set_online(DENSITY, False)
    site.run(30)
    assert site.live()["z"] == pytest.approx(site.station.truth().z, rel=0.003)
    assert site.live()["quality"] == "disturbed"


def test_too_uncertain_counts_as_disturbed(bench):
    site = bench({"runs.main.max_u95_pct": 0.5})
    site.run(5)
    assert site.live()["problems"] == {"gas": "too uncertain"}
    assert site.totals()["forward_disturbed"] == site.totals()["forward"]


def test_declared_hydrogen_is_allowed_for(bench):
    blend = {name: 0.85 * share for name, share in LEAN.items()} | {"hydrogen": 0.15}
    site = bench({"runs.main.hydrogen": 0.15}, gas=blend, pressure_pa=4e6)
    assert site.live()["quality"] == "good"
    true_mw = site.station.truth().energy_rate_mw
    assert site.live()["energy_rate_mw"] == pytest.approx(true_mw, rel=0.01)


def test_a_fixed_analysis_is_exact(bench):
    site = bench(FIXED | {"runs.main.sound_speed": None}, gas=LEAN, pressure_pa=6e6)
    site.run(10)
    true = site.station.truth().forward
    assert site.totals()["forward"]["energy_mj"] == pytest.approx(
        true.energy_mj, rel=2e-6
    )  # R differs
    assert site.totals()["forward"]["mass_kg"] == pytest.approx(true.mass_kg, rel=1e-4)


def test_sound_speed_shows_when_the_gas_leaves_its_analysis(bench):
    site = bench(FIXED, gas=[(20, LEAN), (20, RICH)], pressure_pa=4e6)
    assert site.live()["sound_speed_deviation_pct"] == pytest.approx(0, abs=1e-3)
    site.run(40)
    site.station.override(FLOWMETER, "sound_speed_m_s", 0)
    site.run(5)
    alarms = site.broker.payloads("main/alarms/sound_speed")
    assert [alarm["state"] for alarm in alarms] == ["normal", "alarm", "unknown"]
    assert site.live()["quality"] == "good"


@pytest.mark.parametrize(
    ("stuck", "change", "within"),
    [
        (False, {"gas": [(200, LEAN), (300, RICH)], "pressure_pa": 4e6}, 0.01),
        (True, {"gas": LEAN, "pressure_pa": [(200, 4e6), (300, 3.96e6)]}, 0.005),
    ],
)
def test_a_steady_pressure_still_follows_the_gas_and_a_stuck_one_does_not(
    bench, stuck, change, within
):
    site = bench({"runs.main.frozen_after_s": 100}, **change)
    site.station.override(1, "pressure_pa", 4e6 if stuck else None)
    site.run(400)
    live, true = site.live(), site.station.truth()
    assert (live["quality"], live["problems"]["pressure"]) == ("disturbed", "frozen")
    assert live["calorific_value_mj_m3"] == pytest.approx(true.calorific_value_mj_m3, rel=within)

import pytest

from tests.support import (
    DAY_S,
    LEAN,
    RICH,
    TEMPERATURE,
    instruments,
    take_sample,
    write_config,
)

OFFSETS = instruments(
    pressure={"offset_pct": {"pressure_pa": -0.04}},
    temperature={"offset": {"temperature_k": 0.1}},
    ultrasonic={"offset_pct": {"sound_speed_m_s": 0.06}},
    density={"offset_pct": {"density_kg_m3": 0.05}},
)
FIELD = {"devices": OFFSETS, "noise_pct": 0.002}
SLOW = {"site.cycle_s": 10, "site.commit_interval_s": 600}


def error_pct(site):
    site.run(120)
    return 100 * (site.live()["energy_rate_mw"] / site.station.truth().energy_rate_mw - 1)


def changes_announced(site):
    events = site.broker.payloads("events")
    return [e["detail"]["reading"] for e in events if e["kind"] == "instrument_changed"]


def test_calibrate_days_later_and_undo(bench, tmp_path):
    site = bench({"site.cycle_s": 2}, scenario=FIELD, gas=RICH, pressure_pa=4e6)
    site.run(200)
    options = take_sample(site, tmp_path)
    assert abs(before := error_pct(site)) > 1
    site.stop()
    site.clock.advance(3 * DAY_S)
    site.start()

    assert site.command("calibrate", *options, "--dry-run").returncode == 0
    assert error_pct(site) == pytest.approx(before, abs=0.2)
    result = site.command("calibrate", *options)
    assert result.returncode == 0, result.stderr
    assert all(word in result.stdout for word in ("density", "before", "after", "now uses"))
    assert abs(error_pct(site)) < 0.15
    site.crash()
    site.start()
    assert abs(error_pct(site)) < 0.15

    assert "is uncalibrated" in site.command("calibrate", "--run", "main", "--undo").stdout
    assert error_pct(site) == pytest.approx(before, abs=0.2)
    assert "no calibration" in site.command("calibrate", "--run", "main", "--undo").stderr
    kinds = [event["kind"] for event in site.broker.payloads("events")]
    assert [kind for kind in kinds if "calib" in kind] == ["calibration", "calibration_undone"]


def test_an_old_calibration_is_less_certain_and_raises_a_reminder(bench, tmp_path):
    site = bench(SLOW, scenario=FIELD, gas=RICH, pressure_pa=4e6)
    uncalibrated = site.live()["calorific_value_u95_pct"]
    site.run(200)
    site.command("calibrate", *take_sample(site, tmp_path))
    site.run(60)
    fresh = site.live()["calorific_value_u95_pct"]
    assert site.broker.retained("main/alarms/calibration")["state"] == "normal"
    site.clock.step(91 * DAY_S)
    site.run(120)
    assert fresh * 1.1 < site.live()["calorific_value_u95_pct"] < uncalibrated
    assert site.broker.retained("main/alarms/calibration")["state"] == "warning"


def test_a_calibration_survives_a_change_of_models(bench, tmp_path):
    site = bench(SLOW, scenario=FIELD, gas=RICH, pressure_pa=4e6)
    site.run(200)
    site.command("calibrate", *take_sample(site, tmp_path))
    site.stop()
    write_config(tmp_path, SLOW | {"runs.main.models": "paper"})
    site.start()
    assert abs(error_pct(site)) < 0.3


GAUGE = {"devices": instruments(pressure={"offset": {"pressure_pa": -101_325}})}


@pytest.mark.parametrize(
    ("station", "cause"),
    [
        ({"flow_m3_h": 0}, "no flow"),
        ({"pressure_pa": [(150, 4e6), (300, 4.2e6)]}, "unsteady"),
        ({"gas": [(150, LEAN), (300, RICH)]}, "unsteady"),
        ({"pressure_pa": 6e6, "scenario": GAUGE}, "gauge"),
    ],
)
def test_refusals_name_the_cause(bench, tmp_path, station, cause):
    site = bench(SLOW, **station)
    site.run(200)
    options = take_sample(site, tmp_path)
    site.run(200)
    site.totals()
    result = site.command("calibrate", *options)
    assert result.returncode == 2
    assert cause in result.stderr
    assert not site.daemon.state.history("main").records


def test_substituted_or_absent_readings_are_refused(bench, tmp_path):
    site = bench(SLOW)
    site.run(100)
    site.station.set_online(TEMPERATURE, False)
    site.run(100)
    *options, time = take_sample(site, tmp_path)
    site.totals()
    assert "temperature_disturbed" in site.command("calibrate", *options, time).stderr
    assert "no readings" in site.command("calibrate", *options, "2020-01-01T00:00Z").stderr


def test_says_so_if_no_daemon_is_running(bench, tmp_path):
    site = bench(SLOW)
    site.run(200)
    options = take_sample(site, tmp_path)
    site.stop()
    result = site.command("calibrate", *options)
    assert (result.returncode, "no daemon is running" in result.stderr) == (1, True)


def test_a_calibration_is_not_applied_to_another_instrument(bench, tmp_path):
    spare = {"unit": 6, "driver": "generic-density"}
    site = bench(SLOW, scenario=FIELD | {"devices": [*OFFSETS, spare]})
    site.run(200)
    site.command("calibrate", *take_sample(site, tmp_path))
    write_config(tmp_path, SLOW | {"devices.dt1.unit": 6})
    site.reload()
    history = site.daemon.state.history("main")
    assert len(history.records) == 1
    assert [change.reading for change in history.changes] == ["density_kg_m3"]
    assert changes_announced(site) == ["density_kg_m3"]

import pytest

from meterd.metering.instant import iso_time
from tests.support import (
    DAY_S,
    DENSITY,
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


def give(site, folder, *options, gas=None, after_s=400):
    """Waits, takes a sample and gives its report, or that of another gas."""
    site.run(after_s)
    site.totals()
    sample = take_sample(site, folder)
    if gas:
        sample[3].write_text("".join(f"{name},{100 * x}\n" for name, x in gas.items()))
    return site.command("calibrate", *sample, *options)


def on_main(site, command, *options):
    return site.command(command, "--run", "main", *options)


def numbers(site):
    return [record.number for record in site.daemon.state.history("main").laboratory]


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
    site.clock.advance(91 * DAY_S)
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


def test_another_stations_report_is_refused_after_three_right_ones(bench, tmp_path):
    site = bench(SLOW, scenario=FIELD, gas=LEAN, pressure_pa=4e6)
    assert [give(site, tmp_path).returncode for _ in range(3)] == [0, 0, 0]
    # Its molar mass is within 0.1 % of the line's, and its calorific value is 2.5 % lower.
    other = {"methane": 0.96, "ethane": 0.0105, "propane": 0.002, "nitrogen": 0.0235}
    other["carbon_dioxide"] = 0.004
    refused = give(site, tmp_path, gas=other)
    assert (refused.returncode, "--accept" in refused.stderr) == (2, True)
    assert abs(error_pct(site)) < 0.15

    accepted = give(site, tmp_path, "--accept", gas=other)
    assert (accepted.returncode, "\nWarning: " in accepted.stdout) == (0, True)
    assert "4 was accepted over" in on_main(site, "calibrate", "--list").stdout
    assert error_pct(site) < -1
    assert on_main(site, "calibrate", "--withdraw", "4").returncode == 0
    assert abs(error_pct(site)) < 0.15


@pytest.mark.parametrize("earlier", [0, 1])
def test_air_in_the_bottle_is_refused(bench, tmp_path, earlier):
    site = bench(SLOW, scenario=FIELD, gas=LEAN, pressure_pa=4e6)
    for _ in range(earlier):
        give(site, tmp_path)
    aired = {name: 0.99 * x for name, x in LEAN.items()} | {"oxygen": 0.0021}
    aired["nitrogen"] += 0.0079
    result = give(site, tmp_path, gas=aired)
    assert (result.returncode, "air in the sample bottle" in result.stderr) == (2, True)
    assert len(numbers(site)) == earlier


def honest(site):
    return abs(error_pct(site)) < site.daemon.state.runs["main"].sample.gas.energy_u95_pct


def test_a_sample_from_before_a_replacement_does_not_correct_the_new_instrument(bench, tmp_path):
    site = bench(SLOW, gas=LEAN, pressure_pa=4e6)
    site.station.override(DENSITY, "density_kg_m3", site.live()["density_kg_m3"] * 1.003)
    site.run(400)
    early = take_sample(site, tmp_path)
    site.run(400)
    site.station.override(DENSITY, "density_kg_m3", None)
    swapped = iso_time(site.clock.now().wall_ms)
    site.run(60)
    assert on_main(site, "replace", "--input", "density", "--at", swapped).returncode == 0
    assert changes_announced(site) == ["density_kg_m3"]
    site.crash()
    site.start()
    assert "partly from before" in site.command("calibrate", *early[:-1], swapped).stderr
    assert site.command("calibrate", *early).returncode == 0
    assert abs(error_pct(site)) < 0.2
    assert honest(site)


GAUGED = SLOW | {"devices.pt1.driver": "generic-gauge-pressure"}


@pytest.mark.parametrize("key", ["site.atmospheric_pressure", "devices.pt1.atmospheric_pressure"])
def test_a_sample_from_before_a_change_of_atmosphere_belongs_to_the_old_one(bench, tmp_path, key):
    scenario = {"devices": instruments(pressure={"driver": "generic-gauge-pressure"})}
    site = bench(GAUGED | {key: "99.3 kPa"}, scenario=scenario, gas=LEAN, pressure_pa=6e5)
    site.run(400)
    early = take_sample(site, tmp_path)
    site.run(400)
    write_config(tmp_path, GAUGED | {key: "101.325 kPa"})
    site.reload()
    assert changes_announced(site) == ["pressure_pa"]
    assert site.command("calibrate", *early).returncode == 0
    assert abs(error_pct(site)) < 0.5
    assert honest(site)


def test_the_atmosphere_is_nothing_to_an_absolute_transmitter(bench, tmp_path):
    site = bench(SLOW, scenario=FIELD, gas=RICH, pressure_pa=4e6)
    give(site, tmp_path)
    write_config(tmp_path, SLOW | {"site.atmospheric_pressure": "95 kPa"})
    site.reload()
    assert changes_announced(site) == []
    assert abs(error_pct(site)) < 0.15


def test_an_accepted_analysis_counts_though_the_others_contradict_it(bench, tmp_path):
    site = bench(SLOW, gas=LEAN, pressure_pa=4e6)
    give(site, tmp_path)
    site.station.override(DENSITY, "density_kg_m3", site.live()["density_kg_m3"] * 1.01)
    assert give(site, tmp_path, "--accept").returncode == 0
    assert "outvoted" not in on_main(site, "calibrate", "--list").stdout
    site.run(60)
    assert site.live()["quality"] == "good"
    assert honest(site)


def test_a_sample_counts_once_and_numbers_last(bench, tmp_path):
    site = bench(SLOW, scenario=FIELD, gas=LEAN, pressure_pa=4e6)
    papers = "--certificate", "0042/É", "--note", "=1+1; {bottle} 7", "--u95", "0.25"
    assert "analysis 1" in give(site, tmp_path, *papers).stdout
    assert "has this already" in give(site, tmp_path, *papers, after_s=0).stdout
    assert "same minute" in give(site, tmp_path, after_s=0).stderr
    assert "has that certificate" in give(site, tmp_path, *papers).stderr
    assert "in place of 1" in give(site, tmp_path, *papers, "--accept").stdout
    give(site, tmp_path)
    on_main(site, "calibrate", "--undo")
    give(site, tmp_path)
    assert numbers(site) == [2, 4]
    site.stop()
    lines = on_main(site, "calibrate", "--list").stdout.splitlines()
    assert all(word in lines[1] for word in papers[1::2])
    (row,) = (line.split() for line in lines if line.startswith("sound_speed_m_s"))
    assert 0 < float(row[1]) == pytest.approx(0.06, abs=float(row[2]))


def test_mistaken_options_are_named(bench, tmp_path):
    site = bench(SLOW)
    assert "no laboratory analyses" in on_main(site, "calibrate", "--list").stdout
    give(site, tmp_path)
    sample = take_sample(site, tmp_path)[2:]
    for options, cause in [
        (("calibrate", "--withdraw", "7"), "no analysis '7'"),
        (("calibrate", "--withdraw", "chromatograph"), "no results"),
        (("calibrate", "--undo", "--dry-run"), "alone"),
        (("calibrate", *sample, "--u95", "nan"), "--u95 is nan"),
        (("calibrate", *sample, "--note", "a\nb"), "one line"),
        (("replace", "--input", "densty"), "density"),
        (("replace", "--input", "density", "--at", "2099-01-01T00:00Z"), "future"),
    ]:
        result = on_main(site, *options)
        assert (result.returncode, cause in result.stderr) == (2, True), result
    assert numbers(site) == [1]

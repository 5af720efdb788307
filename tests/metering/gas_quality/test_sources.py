"""A sensor cell, a CO2 reading and a chromatograph, through the whole cycle."""

import statistics

import pytest

import meterd
from meterd.daemon.config.file import load_config
from meterd.errors import InputError
from tests.sources import CHROMATOGRAPH, DRY, EXACT, EXTRA, NO_DENSITY, WETTER, with_device
from tests.support import DENSITY, LEAN, RICH, alike_runs, instruments, take_sample, write_config

QUICKER = {"site.cycle_s": 5}
OFFSETS = instruments(
    ultrasonic={"offset_pct": {"sound_speed_m_s": 0.06}},
    density={"offset_pct": {"density_kg_m3": 0.05}},
)


def error_pct(site):
    return 100 * (
        site.live()["calorific_value_mj_m3"] / site.station.truth().calorific_value_mj_m3 - 1
    )


def alarm(site):
    return site.broker.retained("main/alarms/chromatograph")


@pytest.mark.parametrize(
    ("driver", "within_pct"),
    [("generic-conductivity-cell-hot", 0.2), ("generic-conductivity-cell", 2)],
)
def test_a_cell_in_place_of_a_density_meter(bench, driver, within_pct):
    config, scenario = with_device("cell", driver=driver, noise_pct=0)
    config |= NO_DENSITY | QUICKER | {"runs.main.instruments": EXACT}
    config["runs.main.max_u95_pct"] = 4  # with one conductivity, the richer gas has a U95 of 3.2
    site = bench(config, scenario=scenario, gas=[(0, DRY), (600, WETTER)], pressure_pa=5e6)
    site.run(900)
    assert site.live()["quality"] == "good"
    assert abs(error_pct(site)) < min(within_pct, site.live()["calorific_value_u95_pct"])
    true_mj = site.station.truth().forward.energy_mj
    assert site.totals()["forward"]["energy_mj"] == pytest.approx(true_mj, rel=within_pct / 100)
    site.station.set_online(EXTRA, False)
    site.run(5)
    assert site.live()["quality"] == "disturbed"


def test_a_cell_is_calibrated_like_any_other_source(bench, tmp_path):
    offsets = {"thermal_conductivity_w_m_k": 0.3, "hot_thermal_conductivity_w_m_k": 0.1}
    config, scenario = with_device("cell", offset_pct=offsets)
    site = bench(config | NO_DENSITY | QUICKER, scenario=scenario, gas=WETTER, pressure_pa=5e6)
    site.run(200)
    before = error_pct(site)
    result = site.command("calibrate", *take_sample(site, tmp_path))
    assert result.returncode == 0, result.stderr
    site.run(60)
    assert abs(error_pct(site)) < 0.05 < abs(before)


def test_a_co2_reading_sharpens_the_estimate_and_may_be_lost(bench):
    gas = {
        "methane": 0.89,
        "ethane": 0.03,
        "propane": 0.005,
        "nitrogen": 0.005,
        "carbon_dioxide": 0.07,
    }
    config, scenario = with_device("carbon_dioxide")
    site = bench(
        config | {"runs.main.instruments": EXACT}, scenario=scenario, gas=gas, pressure_pa=7e6
    )
    read = site.live()["calorific_value_u95_pct"], abs(error_pct(site))
    site.station.set_online(EXTRA, False)
    site.run(120)
    assert read[0] < site.live()["calorific_value_u95_pct"]
    assert read[1] < abs(error_pct(site))
    assert site.live()["quality"] == "good"


@pytest.fixture
def alone(bench):
    config, scenario = with_device("chromatograph")
    return bench(config | NO_DENSITY | QUICKER, scenario=scenario, gas=[(250, LEAN), (250, RICH)])


def test_a_chromatograph_alone_is_exact_but_late(alone):
    assert error_pct(alone) == pytest.approx(0, abs=1e-3)
    alone.run(530)
    assert error_pct(alone) < -5
    alone.run(130)
    assert error_pct(alone) == pytest.approx(0, abs=0.01)
    assert alone.totals()["forward_disturbed"]["energy_mj"] == 0


@pytest.mark.parametrize(
    ("harm", "wait_s", "cause"),
    [
        (lambda station: setattr(station.chromatograph(CHROMATOGRAPH), "scale", 0.9), 20, "90.0 %"),
        (lambda station: station.set_updating(CHROMATOGRAPH, False), 1230, "too old"),
        (lambda station: station.set_status(CHROMATOGRAPH, "status", 1), 20, ""),
        (lambda station: station.set_online(CHROMATOGRAPH, False), 20, "no reply"),
    ],
)
def test_sum_age_and_status_are_checked(alone, harm, wait_s, cause):
    harm(alone.station)
    alone.run(wait_s)
    assert alone.live()["quality"] == "disturbed"
    assert cause in alone.live()["problems"]["chromatograph"]
    assert alarm(alone)["state"] == "warning"


@pytest.mark.parametrize("fixed", [False, True])
def test_an_analysed_gas_has_the_transmitters_and_the_weather_in_its_bar(bench, fixed):
    config, scenario = with_device("chromatograph")
    config = NO_DENSITY | ({"runs.main.analysis": LEAN} if fixed else config)
    config |= {"runs.main.analysis_u95_pct": 0, "site.atmospheric_pressure": "101325 Pa"}
    config |= {"devices.pt1.driver": "generic-gauge-pressure"}
    config |= {"runs.main.instruments": EXACT | {"pressure_pct": 0.15}}
    scenario["devices"][0]["driver"] = "generic-gauge-pressure"
    site = bench(config, scenario=scenario, pressure_pa=5e5)
    # The weather is 0.2 % of this pressure, which makes 0.25 % with the transmitter.
    assert site.live()["energy_u95_pct"] == pytest.approx(2 * 0.25, rel=0.02)


@pytest.fixture
def beside(bench):
    def make(**run):
        config, scenario = with_device("chromatograph", usual=OFFSETS)
        return bench(
            config | QUICKER, scenario=scenario, **({"pressure_pa": 4e6, "gas": LEAN} | run)
        )

    return make


def test_beside_a_density_meter_it_removes_the_offsets_and_is_never_late(beside, bench):
    change = [(900, LEAN), (1500, RICH)]
    site = beside(gas=change)
    config, scenario = with_device("chromatograph")
    late = bench(
        config | NO_DENSITY | QUICKER | {"site.state_dir": "a"}, scenario=scenario, gas=change
    )
    assert abs(error_pct(site)) > 1
    errors = {site: [], late: []}
    for each, found in errors.items():
        each.run(600)
        for _ in range(160):
            each.run(10)
            found.append(abs(error_pct(each)))
    assert errors[site][0] < 0.02
    assert errors[site][-1] < 0.02
    assert statistics.mean(errors[site]) < statistics.mean(errors[late]) / 5
    assert site.totals()["forward_disturbed"]["energy_mj"] == 0
    assert [a["state"] for a in site.broker.payloads("main/alarms/chromatograph")] == ["normal"]


def test_one_odd_result_raises_the_alarm_and_is_not_followed(beside):
    site = beside()
    site.run(835)
    site.station.chromatograph(CHROMATOGRAPH).falsify(
        LEAN | {"methane": 0.956, "ethane": 0.026, "nitrogen": 0.006, "carbon_dioxide": 0.005}
    )
    site.run(60)
    assert (alarm(site)["state"], site.live()["quality"]) == ("alarm", "disturbed")
    assert abs(error_pct(site)) < 0.02
    site.station.chromatograph(CHROMATOGRAPH).falsify(None)
    site.run(300)
    assert (alarm(site)["state"], site.live()["quality"]) == ("normal", "good")


def test_a_density_meter_that_has_gone_wrong_is_not_corrected_away(beside):
    site = beside()
    site.run(600)
    learned = site.daemon.state.history("main")
    site.station.override(DENSITY, "density_kg_m3", site.live()["density_kg_m3"] * 1.01)
    site.run(900)
    assert alarm(site)["state"] == "alarm"
    assert learned.chromatograph
    assert site.daemon.state.history("main") == learned
    assert site.live()["quality"] == "disturbed"


@pytest.mark.parametrize("factor", [1.004, 0.996])
def test_a_second_odd_result_that_agrees_is_followed(beside, factor):
    site = beside()
    site.run(700)
    site.station.override(DENSITY, "density_kg_m3", site.live()["density_kg_m3"] * factor)
    site.run(500)
    assert alarm(site)["state"] == "alarm"
    site.run(600)
    assert (alarm(site)["state"], site.live()["quality"]) == ("normal", "good")
    assert abs(error_pct(site)) < 0.05


@pytest.mark.parametrize("air", [{"nitrogen": 0.79, "oxygen": 0.21}, {"nitrogen": 1}])
def test_results_with_air_are_not_followed_though_they_agree(beside, air):
    site = beside()
    site.run(600)
    learned = site.daemon.state.history("main")
    leaky = {name: 0.995 * LEAN.get(name, 0) + 0.005 * air.get(name, 0) for name in LEAN | air}
    site.station.chromatograph(CHROMATOGRAPH).falsify(leaky)
    site.run(600)
    assert site.daemon.state.history("main") == learned
    assert (alarm(site)["state"], site.live()["quality"]) == ("alarm", "disturbed")
    assert "of air" in alarm(site)["cause"]


def test_answers_say_what_the_chromatograph_has_taught(beside, tmp_path):
    site = beside()
    site.run(600)
    assert (
        "from its chromatograph" in site.command("calibrate", *take_sample(site, tmp_path)).stdout
    )
    assert "from its chromatograph" in site.command("calibrate", "--run", "main", "--undo").stdout
    cleared = site.command("calibrate", "--run", "main", "--withdraw", "chromatograph")
    assert "is uncalibrated" in cleared.stdout
    site.run(10)
    assert abs(error_pct(site)) > 1


def test_a_lost_poll_is_forgotten_while_another_stream_shows(bench):
    keys = {"address_base": 0, "order": "ABCD", "share_unit": "mol%", "stream": 2}
    keys["codes"] = {"7": "ethane", "8": "propane"}
    config, scenario = with_device("chromatograph", driver="daniel-2251", **keys)
    config["devices.extra"] |= keys
    alone = bench(config | NO_DENSITY | QUICKER, scenario=scenario)
    alone.station.chromatograph(CHROMATOGRAPH).stream += 1
    for online, quality in (False, "disturbed"), (True, "good"):
        alone.station.set_online(CHROMATOGRAPH, online)
        alone.run(30)
        assert alone.live()["quality"] == quality


def test_either_instrument_covers_for_the_other(beside):
    site = beside(gas=[(700, LEAN), (800, RICH)])
    site.run(600)
    site.crash()
    site.start()
    site.station.set_online(DENSITY, False)
    site.run(2000)
    assert (site.live()["quality"], round(error_pct(site), 2)) == ("disturbed", 0)
    site.station.set_online(DENSITY, True)
    site.station.set_online(CHROMATOGRAPH, False)
    site.run(60)
    assert (site.live()["quality"], alarm(site)["state"]) == ("good", "warning")
    assert abs(error_pct(site)) < 0.5


WELL = {
    "temperature": "60 °C",
    "pressure": "150 bar",
    "brine_t": 1e6,
    "hydrogen": 0.1,
    "nacl_mol_kg": 2,
}


def test_a_storage_wells_loss_is_published_and_never_metered(bench):
    flow = [(60, 3000), (60, -1000)]
    plain, site = (
        bench({"site.state_dir": name} | keys, flow_m3_h=flow)
        for name, keys in (("a", {}), ("b", {"runs.main.storage": WELL}))
    )
    for each in plain, site:
        each.run(120)
    totals, storage = site.totals(), site.broker.retained("main/storage")
    assert totals == plain.totals()
    assert (
        storage["net_injected_energy_mj"]
        == totals["forward"]["energy_mj"] - totals["reverse"]["energy_mj"]
    )
    mol_kg = meterd.brine_solubility_mol_kg(333.15, 15e6, 0.1, 2, 0)
    assert storage["solubility_mol_kg"] == pytest.approx(mol_kg)
    water_kg = 1e9 / (1 + 2 * 0.05844)
    assert storage["dissolved_base_volume_m3"] == pytest.approx(
        mol_kg * water_kg * 0.02403, rel=0.003
    )
    assert 0.286 < storage["dissolved_energy_mj"] / (mol_kg * water_kg) < 0.891  # H2 and CH4


def test_a_reservoir_pressure_from_a_device(bench):
    gauge = {"unit": EXTRA, "driver": "generic-pressure"}
    site = bench(
        {
            "devices.well": gauge | {"bus": "field"},
            "runs.main.storage": WELL | {"pressure": "well"},
        },
        scenario={"devices": [*instruments(), gauge | {"fixed": {"pressure_pa": 2e7}}]},
    )
    assert site.broker.retained("main/storage")["reservoir_pressure_pa"] == 2e7
    site.station.set_online(EXTRA, False)
    site.run(20)
    assert site.broker.retained("main/storage")["dissolved_energy_mj"] is None
    assert site.live()["quality"] == "good"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"runs.main.density": None}, "one way of knowing the gas"),
        ({"runs.main.analysis": LEAN}, "one way of knowing the gas"),
        ({"runs.main.chromatograph": "pt1"}, "pt1 gives no analysis"),
        (
            with_device("chromatograph")[0] | {"runs.main.chromatograph_delay_s": None},
            "delay_s is required",
        ),
        (NO_DENSITY | {"runs.main.cell": "dt1"}, "dt1 gives no meter_temperature_k"),
        (with_device("cell")[0] | NO_DENSITY | {"runs.main.models": "paper"}, "holds density"),
        (
            {"runs.main.storage": WELL | {"nacl_mol_kg": 200}},
            "outside the solubility model's range",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        load_config(write_config(tmp_path, keys))


def test_a_disagreement_goes_with_the_density_meter(beside, tmp_path):
    site = beside()
    site.station.override(DENSITY, "density_kg_m3", site.live()["density_kg_m3"] * 1.02)
    site.run(600)
    assert alarm(site)["state"] == "alarm"
    write_config(tmp_path, with_device("chromatograph")[0] | NO_DENSITY | QUICKER)
    site.reload()
    site.run(20)
    assert (alarm(site)["state"], site.live()["quality"]) == ("normal", "good")


def test_an_analysed_gas_is_held_though_the_pressure_was_lost_first(alone):
    for unit in 1, CHROMATOGRAPH:
        alone.station.set_online(unit, False)
        alone.run(10)
    assert alone.live()["quality"] == "disturbed"


def test_results_that_arrive_together_are_all_learned_from_with_their_own_time(bench):
    config, scenario = with_device("chromatograph", period_s=100, delay_s=40)
    runs = alike_runs(10)["runs"]
    for run in runs.values():
        run |= {"chromatograph": "extra", "chromatograph_delay_s": 40}
    site = bench({"devices.extra": config["devices.extra"], "runs": runs}, scenario=scenario)
    site.run(145)
    learned = [site.daemon.state.history(name).chromatograph for name in runs]
    assert learned[0]
    assert all(results == learned[0] for results in learned)

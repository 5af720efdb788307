"""The whole cycle, on fake devices and a driven clock."""

import math

import pytest

from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests.changing_gas import meter_changing_gas
from tests.support import (
    DENSITY,
    FLOWMETER,
    HOUR_S,
    LEAN,
    PRESSURE,
    RICH,
    TEMPERATURE,
    write_config,
)


@pytest.mark.long
def test_a_days_changes_of_gas_in_two_hours(bench):
    meter_changing_gas(bench, hours=2)


def test_runs_are_kept_apart(tmp_path):
    drivers = ("pressure", "temperature", "ultrasonic", "density")
    devices = {
        f"devices.{name}": {"bus": "field", "unit": unit, "driver": f"generic-{name}"}
        for unit, name in enumerate(drivers, 5)
    }
    back = {"pressure": "pressure", "temperature": "temperature", "density": "density"}
    back |= {"flow": "ultrasonic", "sound_speed": "ultrasonic"}
    runs = {"main": {"gas": LEAN}, "back": {"gas": RICH, "flow_m3_h": -50, "pressure_pa": 6e6}}
    with Bench(write_config(tmp_path, devices | {"runs.back": back}), Scenario(runs=runs)) as site:
        site.run(30)
        for run, way, other in ("main", "forward", "reverse"), ("back", "reverse", "forward"):
            true_mj = getattr(site.station.truth(run), way).energy_mj
            assert site.totals(run)[way]["energy_mj"] == pytest.approx(true_mj, rel=0.01)
            assert site.totals(run)[other]["energy_mj"] == 0


@pytest.mark.parametrize(
    ("unit", "quantity", "value", "input"),
    [
        (PRESSURE, "pressure_pa", math.nan, "pressure"),
        (PRESSURE, "pressure_pa", -5e4, "pressure"),
        (PRESSURE, "pressure_pa", 3e5, "gas"),  # gauge, taken for absolute
        (TEMPERATURE, "temperature_k", 1000, "temperature"),
        (FLOWMETER, "flow_m3_s", math.inf, "flow"),
        (FLOWMETER, "flow_m3_s", 1e6, "flow"),
        (FLOWMETER, "sound_speed_m_s", 0, "sound_speed"),
        (DENSITY, "density_kg_m3", 4.0, "gas"),
    ],
)
def test_an_unusable_reading_is_never_counted_as_good(bench, unit, quantity, value, input):
    site = bench()
    site.run(5)
    before, good = site.totals(), site.live()
    site.station.override(unit, quantity, value)
    site.run(5)
    after, live = site.totals(), site.live()
    assert live["quality"] == "disturbed"
    assert input in live["problems"]
    assert live["calorific_value_mj_m3"] == pytest.approx(good["calorific_value_mj_m3"])
    counted_mj = after["forward"]["energy_mj"] - before["forward"]["energy_mj"]
    assert after["forward_disturbed"]["energy_mj"] == pytest.approx(counted_mj)
    assert counted_mj > 0


def test_a_steady_site_logs_nothing(bench, caplog):
    site = bench()
    site.station.set_online(DENSITY, False)
    caplog.set_level("INFO")
    site.run(HOUR_S)
    assert 0 < len(caplog.records) < 8

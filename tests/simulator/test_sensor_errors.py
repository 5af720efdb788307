import math
import struct

import pytest
from pydantic import ValidationError

from meterd.clock import DrivenClock
from meterd.field.modbus.request import Request
from meterd.simulator.scenario import Scenario
from meterd.simulator.station import Station
from tests.support import TEMPERATURE, instruments

STEP = [(100, 293.15), (100, 303.15)]
RAMP = [(100, 293.15), (1100, 303.15)]


def celsius(temperature_k, after_s, **keys):
    errors = {key: {"temperature_k": value} for key, value in keys.items()}
    run = {"temperature_k": temperature_k}
    scenario = {"runs": {"main": run}, "devices": instruments(temperature=errors)}
    clock = DrivenClock()
    station = Station(Scenario.model_validate(scenario), clock)
    clock.advance(after_s)
    return struct.unpack(">f", station.read(Request(TEMPERATURE, 3, 0, 2)))[0]


@pytest.mark.parametrize(
    ("line", "after_s", "keys", "expected"),
    [
        (STEP, 100, {"lag_s": 20}, 20),
        (STEP, 120, {"lag_s": 20}, 30 - 10 / math.e),
        (RAMP, 600, {"lag_s": 20}, 24.8),
        (RAMP, 1120, {"lag_s": 20}, 30 - 0.2 / math.e),
        (RAMP, 300, {"stuck_from_s": 400}, 22),
        (RAMP, 900, {"stuck_from_s": 400}, 23),
        (RAMP, 333, {"resolution": 0.1}, 22.3),
        (300, 50, {"drift_pct": [(0, 0), (100, 1)]}, 28.35),
    ],
)
def test_a_sensor_errs_as_the_scenario_says(line, after_s, keys, expected):
    assert celsius(line, after_s, **keys) == pytest.approx(expected, abs=1e-4)


def test_a_stuck_sensor_has_no_noise():
    assert len({celsius(RAMP, after_s, stuck_from_s=5, noise=1) for after_s in (6, 7, 900)}) == 1


@pytest.mark.parametrize("key", ["lag_s", "resolution", "stuck_from_s", "drift_pct"])
def test_an_error_in_a_quantity_that_the_device_lacks_is_refused(key):
    with pytest.raises(ValidationError, match="has no density_kg_m3"):
        Scenario.model_validate({"devices": instruments(pressure={key: {"density_kg_m3": 1}})})

import re

import pytest

from meterd.testing import run_command
from tests.support import LEAN, instruments, write_config

ABSOLUTE, GAUGE = "generic-pressure", "generic-gauge-pressure"


@pytest.fixture
def probe(served, tmp_path):
    """Probes a site at 1,500 m, where the standard atmosphere would explain nothing."""

    def run(real, configured, **keys):
        barometer = {"unit": 9, "driver": "generic-barometer"}
        devices = [*instruments(pressure={"driver": real}), barometer | keys]
        scenario = {"atmospheric_pressure_pa": 84_000, "devices": devices}
        changes = {
            "buses.field.url": served(scenario=scenario, gas=LEAN, pressure_pa=5e5),
            "site.atmospheric_pressure": "baro1",
            "devices.baro1": barometer | {"bus": "field"},
            "devices.pt1.driver": configured,
        }
        return run_command("probe", "--config", write_config(tmp_path, changes))

    return run


def test_pressure_is_shown_as_absolute(probe):
    result = probe(GAUGE, GAUGE)
    assert re.search(r"baro1 +pressure +84 +kPa absolute +ok", result.stdout)
    assert re.search(r"pt1 +pressure +500 +kPa absolute +ok", result.stdout)
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("real", "configured", "cause"),
    [
        (GAUGE, ABSOLUTE, "pt1 gives gauge pressure, and is configured as absolute"),
        (ABSOLUTE, GAUGE, "pt1 gives absolute pressure, and is configured as gauge"),
    ],
)
def test_mistakes_are_tried_with_the_barometers_reading(probe, real, configured, cause):
    result = probe(real, configured)
    assert cause in result.stdout
    assert result.returncode == 1


def test_an_implausible_barometer_is_named(probe):
    result = probe(ABSOLUTE, ABSOLUTE, fixed={"pressure_pa": 8_400})
    assert "barometer baro1: out of range" in result.stdout
    assert result.returncode == 1

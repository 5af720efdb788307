"""A density meter beside a known gas checks pressure and temperature."""

import pytest

from tests.sources import with_device
from tests.support import DENSITY, LEAN, RICH, instruments

CHECKING = {"site.cycle_s": 10, "runs.main.sound_speed": None}
FAULT_PCT = [(100, 0), (100, 0.8), (900, 0.8), (900, 0)]


@pytest.fixture
def analysed(bench):
    def make(gas=LEAN, pressure_pa=4e6, changes=None, **errors):
        config, scenario = with_device("chromatograph", usual=instruments(**errors), noise_pct=0.01)
        config |= CHECKING | (changes or {})
        return bench(config, scenario=scenario, gas=gas, pressure_pa=pressure_pa)

    return make


def qualities(site, seconds):
    return {site.run(10) or site.live()["quality"] for _ in range(seconds // 10)}


@pytest.mark.parametrize(
    ("device", "key"),
    [("pressure", "pressure_pa"), ("temperature", "temperature_k"), ("density", "density_kg_m3")],
)
def test_a_fault_disturbs_from_the_next_result_until_it_ends(analysed, device, key):
    site = analysed(**{device: {"drift_pct": {key: FAULT_PCT}}})
    site.run(600)
    assert device in site.live()["problems"]["instruments"]
    assert qualities(site, 300) == {"disturbed"}
    site.run(100)
    assert site.live()["quality"] == "good"


@pytest.mark.parametrize(
    "gas",
    [
        [(290, LEAN), (290, RICH)],
        [(310, LEAN), (310, RICH)],
        [(100, LEAN), (1300, RICH)],
        [(100, LEAN), (500, RICH), (900, LEAN)],
    ],
)
def test_a_change_of_gas_awaits_its_result(analysed, gas):
    assert qualities(analysed(gas), 1500) == {"good"}


def test_a_pressure_step_beside_a_slow_density_meter_is_no_fault(analysed):
    site = analysed(
        pressure_pa=[(280, 4e6), (280, 4.4e6)], density={"lag_s": {"density_kg_m3": 20}}
    )
    assert qualities(site, 900) == {"good"}


def test_the_limit_follows_the_stated_uncertainties(analysed):
    rough = {"runs.main.instruments.pressure_pct": 0.5}
    site = analysed(changes=rough, pressure={"drift_pct": {"pressure_pa": FAULT_PCT}})
    assert qualities(site, 800) == {"good"}


@pytest.mark.parametrize(
    "meter", [None, {"device_applies": ["temperature", "sound_speed", "transfer"]}]
)
def test_a_lost_density_meter_disturbs_nothing(analysed, meter):
    site = analysed(changes={"runs.main.density_meter": meter})
    site.station.set_online(DENSITY, False)
    assert qualities(site, 100) == {"good"}


def test_a_fixed_analysis_may_itself_be_what_is_wrong(bench):
    site = bench(CHECKING | {"runs.main.analysis": LEAN}, gas=[(100, LEAN), (100, RICH)])
    assert qualities(site, 650) == {"good"}
    site.run(100)
    assert "or the gas has changed" in site.live()["problems"]["instruments"]

"""A thermometer is judged frozen by the resolution that it has shown."""

import pytest

from tests.support import TEMPERATURE, instruments

QUICK = {"site.cycle_s": 10, "runs.main.frozen_after_s": 30}
SETTLING = [(0, 288.15), (50, 288.35)]


@pytest.fixture
def thermometer(bench):
    def make(line_k, step_k):
        keys = {"resolution": {"temperature_k": step_k}, "noise": {"temperature_k": 0.001}}
        scenario = {"noise_pct": 0.01, "devices": instruments(temperature=keys)}
        return bench(QUICK, scenario=scenario, temperature_k=line_k)

    return make


@pytest.mark.parametrize(("line_k", "step_k"), [(288.35, 0.1), (SETTLING, 0.1), (SETTLING, 1 / 8)])
def test_a_coarse_one_may_stay_the_same_for_long_but_not_for_ever(thermometer, line_k, step_k):
    site = thermometer(line_k, step_k)
    site.run(200)
    site.stop()
    site.start()
    site.run(350)
    assert site.live()["quality"] == "good"
    site.run(300)
    assert site.live()["problems"]["temperature"] == "frozen"


@pytest.mark.parametrize("stuck_k", [288.35, 288.45, 288.3617])
def test_a_fine_one_that_sticks_is_frozen_even_on_a_round_value(thermometer, stuck_k):
    site = thermometer(288.35, 1e-5)
    site.run(60)
    site.station.override(TEMPERATURE, "temperature_k", stuck_k)
    site.run(50)
    assert site.live()["problems"]["temperature"] == "frozen"


def test_one_that_never_moved_is_taken_for_fine_if_its_digits_say_so(bench):
    site = bench(QUICK, temperature_k=288.3617)
    site.run(50)
    assert site.live()["problems"]["temperature"] == "frozen"

import numpy as np
import pytest

from meterd.gas.composition import to_fractions
from meterd.gas.gerg2008 import line_state
from meterd.gas.gerg2008_grid import z_and_sound_speed
from tests.support import LEAN, RICH

HEAVY = {"methane": 0.75, "ethane": 0.15, "propane": 0.07, "n_butane": 0.03}


@pytest.mark.parametrize(
    ("gas", "kelvin", "pascal"),
    [
        (LEAN, (250, 335), (1e5, 10e6)),
        (RICH, (200, 450), (1e5, 35e6)),
        (HEAVY, (215, 250), (3e6, 9e6)),  # about its critical point
    ],
)
def test_it_stays_with_the_exact_solution(gas, kelvin, pascal):
    rng = np.random.default_rng(0)
    state = (
        np.tile(to_fractions(gas), (150, 1)),
        rng.uniform(*kelvin, 150),
        rng.uniform(*pascal, 150),
    )
    exact, (z, speed_m_s) = line_state(*state), z_and_sound_speed(*state)
    assert z == pytest.approx(exact.z, rel=1e-5, nan_ok=True)
    assert speed_m_s == pytest.approx(exact.sound_speed_m_s, rel=1e-4, nan_ok=True)


def test_an_impossible_state_has_no_solution():
    kelvin, pascal = np.array([[0, 4e6], [290, -1], [np.nan, 4e6], [290, np.inf]]).T
    assert np.isnan(z_and_sound_speed(np.tile(to_fractions(LEAN), (4, 1)), kelvin, pascal)).all()

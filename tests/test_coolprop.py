import os
import subprocess
import sys

import pytest

from meterd.coolprop import NO_SATURATION_CURVES

PROPERTIES = """
import numpy as np
from meterd.gas.composition import COMPONENTS
from meterd.gas.conductivity import thermal_conductivity_w_m_k
from meterd.gas.gerg2008 import line_state

rng, pure = np.random.default_rng(0), np.eye(len(COMPONENTS))
gases = np.vstack([pure, rng.dirichlet(0.1 + 20 * pure[0], 40)])
kelvin, pascal = rng.uniform(200, 450, len(gases)), 10 ** rng.uniform(4, 7.7, len(gases))
print(np.array(line_state(gases, kelvin, pascal)).tolist())
print(thermal_conductivity_w_m_k(gases, kelvin).tolist())
"""


@pytest.mark.long
def test_without_saturation_curves_the_output_is_the_same_to_the_last_digit():
    plain = {name: value for name, value in os.environ.items() if name != NO_SATURATION_CURVES}
    full, quick = (
        subprocess.check_output([sys.executable, "-c", PROPERTIES], env=environment)
        for environment in (plain, plain | {NO_SATURATION_CURVES: "1"})
    )
    assert quick == full

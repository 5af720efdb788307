import numpy as np
import pytest

from meterd.calc.energy.known_gas import KnownGas
from meterd.gas import gerg2008
from meterd.gas.composition import to_fractions
from meterd.inference.analysed import AnalysedGas
from meterd.inference.estimate import ANALYSIS
from meterd.inference.instruments import Instruments
from tests.support import RICH

ROWS = 300


@pytest.mark.parametrize(
    ("gas", "kelvin", "pascal"),
    [
        (RICH, (281, 299), (5e6, 6e6)),
        (RICH, (445, 455), (3.4e7, 3.6e7)),
        ({"carbon_dioxide": 0.98, "nitrogen": 0.02}, (300, 309), (7e6, 8.5e6)),
    ],
    ids=["a pipeline", "the end of the range", "a critical point"],
)
def test_each_row_is_as_if_it_were_solved(gas, kelvin, pascal):
    rng, fractions = np.random.default_rng(0), to_fractions(gas)
    line = {"temperature_k": rng.uniform(*kelvin, ROWS), "pressure_pa": rng.uniform(*pascal, ROWS)}
    line["pressure_pa"][7] = np.nan
    found = KnownGas(fractions, "15/15", Instruments()).estimate_named(line)
    solved = AnalysedGas("15/15", 1).estimate_named(
        line | {ANALYSIS: np.tile(fractions, (ROWS, 1))}
    )
    assert np.array_equal(found.in_range, solved.in_range)
    for name in "z", "line_energy_mj_m3", "energy_u95_pct", "calorific_value_mj_m3":
        np.testing.assert_allclose(getattr(found, name), getattr(solved, name), rtol=1e-8)


def test_a_long_table_is_solved_at_few_states(monkeypatch):
    solves, solve = [], gerg2008._solve
    monkeypatch.setattr(gerg2008, "_solve", lambda *state: solves.append(solve(*state)))
    line = {
        "temperature_k": np.linspace(281, 289, 5000),
        "pressure_pa": np.linspace(5e6, 5.1e6, 5000),
    }
    assert KnownGas(to_fractions(RICH), "15/15", Instruments()).estimate_named(line).in_range.all()
    assert 0 < len(solves) < 100

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterd.gas.composition import to_fractions
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.inference.analyser import Analyser
from meterd.inference.instruments import Instruments
from tests.gases import EXACT, GASES, WORKED_EXAMPLE, gas, heat_error_pct, named, truth

pytestmark = pytest.mark.filterwarnings("error")


def test_worked_example():
    found = Analyser().estimate(*WORKED_EXAMPLE)
    energy_mj = 4e5 / 101_325 * found.ideal_calorific_value_mj_m3 / found.z * 10_000
    assert found.in_range
    assert found.z == pytest.approx(0.99217, abs=0.0006)
    assert energy_mj == pytest.approx(1_459_918.7, rel=0.01)


@pytest.mark.parametrize("name", GASES)
def test_each_kind_of_gas(name):
    readings, z = truth(gas(name), [[278], [303]], [0.4e6, 2e6, 5e6])
    found = Analyser(instruments=EXACT).estimate_named(named(readings))
    assert found.in_range.all()
    assert found.z == pytest.approx(z, rel=0.003)
    assert heat_error_pct(found, gas(name)).mean() < 0.6


@pytest.mark.parametrize("reference", ["0/0", "15/15", "25/0", "20/20", "60F/60F"])
def test_equivalent_gas_has_the_estimated_properties(reference):
    readings = np.vstack([truth(gas(name), 288, 4e6)[0] for name in GASES])
    found = Analyser(reference=reference).estimate_named(named(readings))
    equivalent = properties(found.fractions, parse_reference(reference))
    assert found.fractions.min() >= 0
    assert found.fractions.sum(axis=1) == pytest.approx(1, abs=1e-12)
    for name in ("molar_mass_kg_mol", "calorific_value_mj_m3", "net_calorific_value_mj_m3"):
        assert getattr(found, name) == pytest.approx(getattr(equivalent, name), rel=0.002)


def test_references_differ_as_in_iso_6976():
    readings, _ = truth(gas(), 288, 4e6)
    found = [Analyser(reference=name).estimate_named(named(readings)) for name in ("0/0", "25/20")]
    true = [properties(to_fractions(gas()), estimate.reference) for estimate in found]
    ratios = [a.calorific_value_mj_m3 / b.calorific_value_mj_m3 for a, b in (found, true)]
    assert ratios[0] == pytest.approx(ratios[1], rel=2e-5)


@pytest.mark.parametrize("name", ["pipeline", "low calorific"])
@pytest.mark.parametrize("temperature_k", [260, 288])
def test_no_step_at_the_switches(name, temperature_k):
    readings, z = truth(gas(name), temperature_k, np.arange(3e6, 10e6, 5e3))
    found = Analyser().estimate_named(named(readings))
    assert z.min() < 0.8542 < z.max()
    # Where the readings say little, the estimate moves fast without any switch, and U95 is wide.
    allowed = 0.01 * found.calorific_value_u95_pct[1:] / 100
    trusted = found.calorific_value_u95_pct[1:] < 3
    for values in (found.z / z, found.calorific_value_mj_m3):
        steps = np.abs(np.diff(np.log(values)))
        assert (steps < allowed)[trusted].all()
        assert (steps < 20 * allowed).all()


@pytest.mark.parametrize("hydrogen", [0.05, 0.2])
def test_declared_hydrogen(hydrogen):
    blend = gas(hydrogen=hydrogen)
    readings, z = truth(blend, 288, [0.4e6, 4e6, 7e6])
    found = Analyser(instruments=EXACT).estimate(*readings.T, hydrogen=hydrogen)
    assert found.in_range.all()
    assert found.z == pytest.approx(z, rel=0.002)
    assert heat_error_pct(found, blend).max() < 0.6
    assert found.composition["hydrogen"] == pytest.approx(hydrogen)


def test_a_carbon_dioxide_reading_helps():
    unusual = gas(carbon_dioxide=0.05)
    readings, _ = truth(unusual, 288, 7e6)
    found = Analyser(instruments=EXACT).estimate(
        *readings[0], carbon_dioxide=[np.nan, unusual["carbon_dioxide"]]
    )
    without, measured = heat_error_pct(found, unusual)
    assert measured < without / 2
    assert found.composition["carbon_dioxide"][1] == pytest.approx(0.061, abs=0.003)


@pytest.mark.parametrize("scale", [1, 4])
def test_uncertainty_covers_the_stated_instrument_error(scale):
    rng = np.random.default_rng(0)
    analyser = Analyser(instruments=Instruments(sound_speed_pct=0.05 * scale))
    covered = []
    for name in GASES:
        readings = truth(gas(name), 288, [0.4e6, 2e6, 5e6])[0].repeat(200, axis=0)
        readings *= 1 + rng.normal(size=readings.shape) * [0.1 / 288, 5e-4, 5e-4, 5e-4 * scale]
        found = analyser.estimate_named(named(readings))
        covered.append(heat_error_pct(found, gas(name)) <= found.calorific_value_u95_pct)
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize(
    ("temperature_k", "pressure_pa", "inside"),
    [
        (250, 0.1e6, True),
        (335, 10e6, True),
        (250, 10e6, True),
        (245, 1e6, False),
        (340, 1e6, False),
        (288, 0.08e6, False),
        (288, 10.5e6, False),
    ],
)
def test_range_of_states(temperature_k, pressure_pa, inside):
    readings, z = truth(gas("lean"), temperature_k, pressure_pa)
    found = Analyser().estimate(*readings[0])
    assert found.in_range == inside
    assert found.z == pytest.approx(z[0], rel=0.01)


@pytest.mark.parametrize("pressure_pa", [0.3e6, 1e6, 2e6])
def test_gauge_pressure_is_out_of_range(pressure_pa):
    readings, _ = truth(gas(), 288, pressure_pa)
    found = Analyser().estimate_named(named(readings - [0, 101_325, 0, 0]))
    assert not found.in_range.any()
    assert found.calorific_value_u95_pct.min() >= 20


@pytest.mark.parametrize(
    "added", [{"nitrogen": 0.99}, {"nitrogen": 0.4}, {"carbon_dioxide": 0.4}, {"propane": 0.3}]
)
def test_uncovered_gas_is_out_of_range(added):
    readings, _ = truth(gas(**added), 300, [0.4e6, 2e6])
    assert not Analyser().estimate_named(named(readings)).in_range.any()


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("value", [np.nan, 0, -1, np.inf, -np.inf, 1e300])
def test_an_unusable_reading_gives_no_figure_and_spoils_no_other_row(column, value):
    readings = np.array([WORKED_EXAMPLE] * 2)
    readings[0, column] = value
    found = Analyser().estimate_named(named(readings))
    assert found.in_range.tolist() == [False, True]
    assert np.isnan(found.z).tolist() == [True, False]
    assert np.isnan(found.wobbe_index_mj_m3).tolist() == [True, False]


@pytest.mark.parametrize("share", ["hydrogen", "carbon_dioxide"])
@pytest.mark.parametrize("value", [-0.01, 0.25, 2, np.inf])
def test_impossible_shares_are_out_of_range(share, value):
    assert not Analyser().estimate(*WORKED_EXAMPLE, **{share: value}).in_range


@given(st.lists(st.floats(), min_size=6, max_size=6))
def test_any_numbers_give_an_estimate_without_warnings(row):
    found = Analyser().estimate(*row)
    assert not found.in_range or 20 < found.wobbe_index_mj_m3 < 60
    assert not found.calorific_value_mj_m3 < 0


def test_shapes_broadcast():
    analyser = Analyser()
    one = analyser.estimate(*WORKED_EXAMPLE)
    many = analyser.estimate(np.full((3, 1), 293.15), np.full(700, 4e5), *WORKED_EXAMPLE[2:])
    assert isinstance(one.z, float)
    assert many.in_range.shape == many.composition["ethane"].shape == (3, 700)
    assert many.calorific_value_mj_m3 == pytest.approx(one.calorific_value_mj_m3, rel=1e-5)
    assert analyser.estimate_named(named(np.empty((0, 4)))).z.shape == (0,)


def test_needs_no_training_library():
    script = (
        "import sys; from meterd.inference.analyser import Analyser;"
        f"Analyser().estimate{WORKED_EXAMPLE};"
        "sys.exit(str({'CoolProp', 'onnx', 'sklearn', 'scipy'} & set(sys.modules) or '') or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

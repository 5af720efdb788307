import csv

import numpy as np
import pytest

from meterd import ConductivityAnalyser, Instruments
from meterd.errors import InputError
from meterd.gas.composition import COMPONENTS, to_fractions
from meterd.gas.gerg2008 import line_state
from meterd.gas.iso6976 import properties
from meterd.inference.conductivity import cell_readings
from meterd.training.evaluation import EXACT
from meterd.training.prior import covered

LEAN = {
    "methane": 0.95,
    "nitrogen": 0.015,
    "carbon_dioxide": 0.005,
    "ethane": 0.022,
    "propane": 0.008,
}
RICH = {
    "methane": 0.85,
    "nitrogen": 0.01,
    "carbon_dioxide": 0.015,
    "ethane": 0.09,
    "propane": 0.035,
}
INERT = {"methane": 0.82, "nitrogen": 0.14, "carbon_dioxide": 0.01, "ethane": 0.03}
BIAS = np.array([1, 1, 1.0005, 1.02, 1, 1.015])


def read(gas, kelvin=293.15, pascal=110e3):
    return cell_readings(to_fractions(gas), kelvin, pascal)[:-1]


def error_pct(found, fractions):
    true = properties(fractions, found.reference).calorific_value_mj_m3
    return 100 * np.abs(found.calorific_value_mj_m3 / true - 1)


@pytest.mark.parametrize("gas", [LEAN, RICH, INERT])
@pytest.mark.parametrize("cell", [(274, 85e3), (310, 195e3)])
def test_two_conductivities_give_heat_and_z_at_the_line(gas, cell):
    found = ConductivityAnalyser(instruments=EXACT).estimate(*read(gas, *cell), 283.15, 6e6)
    assert found.in_range
    assert error_pct(found, to_fractions(gas)) < 1
    assert found.z == pytest.approx(line_state(to_fractions(gas), 283.15, 6e6).z, rel=4e-3)


@pytest.mark.parametrize("instruments", [EXACT, Instruments()])
@pytest.mark.parametrize("count", [5, 6])
def test_real_gases_get_no_confident_wrong_number(shared, instruments, count):
    with (shared / "data" / "gases.csv").open() as file:
        rows = list(csv.DictReader(file))
    gases = to_fractions({n: [float(row.get(n, 0)) for row in rows] for n in COMPONENTS})
    gases = gases[covered(gases)]
    readings = cell_readings(gases, 293.15, 110e3)[:count]
    found = ConductivityAnalyser(instruments=instruments).estimate(*readings)
    errors, u95 = error_pct(found, gases), found.calorific_value_u95_pct
    assert np.mean(errors <= u95) > 0.9
    assert errors[u95 < 3].max(initial=0) < 3


def test_only_a_calibration_and_a_second_conductivity_make_a_real_cell_certain():
    raw = ConductivityAnalyser()
    tuned = raw.calibrated(LEAN, *read(LEAN) * BIAS)
    assert raw.estimate(*read(LEAN)).calorific_value_u95_pct > 2
    assert tuned.estimate(*(read(LEAN) * BIAS)[:-1]).calorific_value_u95_pct > 2
    assert error_pct(tuned.estimate(*read(LEAN) * BIAS), to_fractions(LEAN)) < 0.02
    for gas in (LEAN, RICH, INERT):
        found = tuned.estimate(*read(gas) * BIAS)
        assert error_pct(found, to_fractions(gas)) < found.calorific_value_u95_pct < 3


def test_a_hot_conductivity_that_the_calibration_lacked_is_not_used():
    readings = read(LEAN) * BIAS
    tuned = ConductivityAnalyser().calibrated(LEAN, *readings[:-1])
    both, one = tuned.estimate(*readings), tuned.estimate(*readings[:-1])
    assert both.calorific_value_mj_m3 == one.calorific_value_mj_m3


@pytest.mark.parametrize(
    ("row", "factor", "words"), [(3, 1.1, "thermal_cond"), (3, 1e3, "mW"), (4, np.nan, "carbon")]
)
def test_a_calibration_refuses_a_faulty_reading(row, factor, words):
    readings = read(LEAN)
    readings[row] *= factor
    with pytest.raises(InputError, match=words):
        ConductivityAnalyser().calibrated(LEAN, *readings)


@pytest.mark.parametrize(
    "readings",
    [
        lambda: read(LEAN, pascal=1e6),
        lambda: read(LEAN, kelvin=340),
        lambda: read({"methane": 0.85, "ethane": 0.05, "hydrogen": 0.1}),
        lambda: read({"methane": 0.6, "propane": 0.4}),
        lambda: read({"nitrogen": 1}),
    ],
)
def test_what_is_not_covered_is_out_of_range(readings):
    found = ConductivityAnalyser().estimate(*readings())
    assert not found.in_range
    assert found.calorific_value_u95_pct >= 20


@pytest.mark.parametrize("value", [np.nan, np.inf, -1.0])
def test_rows_never_raise(value):
    analyser, row = ConductivityAnalyser(), np.r_[283.15, 6e6, read(LEAN)]
    names = analyser.inputs + analyser.optional_inputs
    rows = dict(zip(names, np.where(np.eye(8)[:7], value, row).T, strict=True))
    analysis = analyser.analysis(to_fractions(LEAN), dict(zip(names, row, strict=True)), 0)
    assert not analyser.estimate_named(rows).in_range.any()
    assert not analyser.estimate_named(rows, [analyser.learn([analysis])] * 7).in_range.any()
    assert analyser.estimate_named({name: rows[name][:0] for name in names}).z.shape == (0,)

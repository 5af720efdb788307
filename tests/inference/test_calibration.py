import subprocess
import sys

import msgspec
import numpy as np
import pytest

from meterd.errors import InputError
from meterd.gas.composition import to_fractions
from meterd.gas.iso6976 import properties
from meterd.gas.units import ATMOSPHERE_PA, FOOT_M, GAS_CONSTANT_J_MOL_K, POUND_KG
from meterd.inference.analyser import KIND, Analyser
from meterd.inference.calibration import Calibration
from meterd.inference.instruments import Instruments
from meterd.inference.model_set import read_card
from meterd.resources import shipped
from tests.gases import EXACT, GASES, gas, heat_error_pct, named, truth

pytestmark = pytest.mark.filterwarnings("error")

FOLDERS = sorted(card.parent for card in shipped("models").glob("*/card.json"))
SETS = [folder.name for folder in FOLDERS if read_card(folder).kind == KIND]
OFFSETS = np.array([1.0003, 0.9995, 1.001, 1.0008])  # 1 to 2 standard uncertainties each
YEAR_S = 365 * 86_400


def read(composition, kelvin=288.0, pascal=4e6):
    return truth(composition, kelvin, pascal)[0][0] * OFFSETS


def learned(analyser, composition, row):
    return analyser.learn([analyser.analysis(to_fractions(composition), named(row), 0.0)])


@pytest.mark.parametrize("models", SETS)
@pytest.mark.parametrize("name", GASES)
@pytest.mark.parametrize(
    ("reference", "offsets", "tolerance"), [("20/20", 1, 5e-5), ("25/0", OFFSETS, 5e-4)]
)
def test_the_sample_itself_comes_out_as_analysed(models, name, reference, offsets, tolerance):
    """Readings that disagree move it by under half the laboratory's own 0.1 %."""
    analysis = gas(name, hydrogen=0.0003)
    exact = truth(analysis, 288.0, 4e6)[0][0]
    row = exact * offsets
    site = learned(Analyser(models, "15/15"), analysis, row)
    found = Analyser(models, reference).estimate_named(named(row[None]), [site])
    wanted = properties(to_fractions(analysis), found.reference)
    for figure in ("calorific_value_mj_m3", "net_calorific_value_mj_m3", "wobbe_index_mj_m3"):
        assert getattr(found, figure) == pytest.approx(getattr(wanted, figure), rel=tolerance)
    assert found.fractions[0] == pytest.approx(to_fractions(analysis), abs=2 * tolerance)
    assert found.in_range.all()
    # Z takes up the errors of pressure and temperature, as far as the analysis tells them apart.
    molar_density = row[1] / (found.z * GAS_CONSTANT_J_MOL_K * row[0])
    assert molar_density * wanted.molar_mass_kg_mol == pytest.approx(exact[2], rel=5e-4)


def test_corrections_undo_the_offsets():
    row = truth(gas(), 288.0, 4e6)[0][0] / [1, 1, 1.002, 0.999]
    corrections = Analyser().calibration(to_fractions(gas()), named(row)).corrections_pct
    assert corrections == pytest.approx({"density_kg_m3": 0.2, "sound_speed_m_s": -0.1}, abs=0.005)


def test_it_helps_when_gas_and_state_have_moved():
    tuned = Analyser().calibrated(gas(), *read(gas()))
    later = {name: 0.8 * share + 0.2 * gas("LNG")[name] for name, share in gas().items()}
    row = read(later, 283.0, 4.5e6)
    found = tuned.estimate(*row)
    assert heat_error_pct(Analyser().estimate(*row), later) > 1
    assert heat_error_pct(found, later) < min(0.15, found.calorific_value_u95_pct)
    assert found.composition["propane"] == pytest.approx(later["propane"], rel=0.1)


@pytest.mark.parametrize("name", GASES)
def test_the_equivalent_gas_still_has_the_estimated_properties(name):
    found = Analyser().calibrated(gas(), *read(gas())).estimate(*read(gas(name)))
    assert found.fractions.min() >= 0
    assert found.fractions.sum() == pytest.approx(1)
    own = properties(found.fractions, found.reference)
    assert own.calorific_value_mj_m3 == pytest.approx(found.calorific_value_mj_m3, rel=2e-3)


def test_uncertainty_grows_with_distance_and_age():
    analyser, row = Analyser(), read(gas())
    tuned = analyser.calibrated(gas(), *row)

    def u95(row, age_s=0):
        return tuned.estimate(*row, time_s=age_s).calorific_value_u95_pct

    uncalibrated = analyser.estimate(*row).calorific_value_u95_pct
    assert 0.1 == u95(row) < uncalibrated / 4  # the laboratory's own
    states = [tuned.estimate(*read(gas(), pascal=p)).energy_u95_pct for p in (4e6, 4.5e6, 7e6)]
    assert states[0] < states[1] < states[2]
    assert u95(row) < u95(read(gas(nitrogen=0.005))) < u95(read(gas(nitrogen=0.05)))
    assert u95(row) < u95(row, YEAR_S / 12) < u95(row, YEAR_S)
    assert u95(row, -YEAR_S / 12) == pytest.approx(u95(row, YEAR_S / 12), rel=1e-4)
    # The instruments are unknown again, but the kind of gas at the site is not.
    assert 0.65 * uncalibrated < u95(row, 20 * YEAR_S) < uncalibrated
    aged = analyser.calibrated(gas(), *row, age_days=365).estimate(*row)
    assert aged.calorific_value_u95_pct == pytest.approx(u95(row, YEAR_S), rel=1e-4)


@pytest.mark.parametrize(("then", "now"), [(None, None), (0.1, 0.1), (0.08, 0.08), (None, 0.1)])
def test_hydrogen_in_the_analysis_counts_once(then, now):
    blend = gas(hydrogen=0.1)
    tuned = Analyser().calibrated(blend, *read(blend), hydrogen=then)
    found = tuned.estimate(*read(blend, 284.0, 4.4e6), hydrogen=now)
    assert found.in_range
    assert heat_error_pct(found, blend) < 0.1
    assert found.composition["hydrogen"] == pytest.approx(0.1, abs=1e-3)


def test_a_carbon_dioxide_reading_is_corrected_and_may_be_lost():
    reading = gas()["carbon_dioxide"] + 0.001
    tuned = Analyser().calibrated(gas(), *read(gas()), carbon_dioxide=reading)
    row = read(gas(), 284.0, 4.4e6)
    assert heat_error_pct(tuned.estimate(*row, carbon_dioxide=reading), gas()) < 0.05
    lost = tuned.estimate(*row)
    assert heat_error_pct(lost, gas()) < lost.calorific_value_u95_pct
    with pytest.raises(InputError, match="instrument for carbon_dioxide"):
        Analyser().calibrated(gas(), *row, carbon_dioxide=reading + 0.01)


def test_each_row_of_a_batch_has_its_own_calibration():
    analyser = Analyser()
    rows = np.array([read(gas(name)) for name in GASES])
    made = [learned(analyser, gas(name), row) for name, row in zip(GASES, rows, strict=True)]
    found = analyser.estimate_named(named(np.tile(rows, (200, 1))), made * 200)
    for index, name in enumerate(GASES):
        alone = analyser.calibrated(gas(name), *rows[index]).estimate(*rows[index])
        assert found.gross_heat_j_mol[index :: len(GASES)] == pytest.approx(alone.gross_heat_j_mol)
        assert heat_error_pct(alone, gas(name)) < 0.04
    with pytest.raises(InputError, match="for each row"):
        analyser.estimate_named(named(rows), made[:2])


def test_bad_readings_stay_out_of_range():
    tuned = Analyser().calibrated(gas(), *read(gas()))
    rows = read(gas()) * np.array([[1, 1, np.nan, 1], [1, 0, 1, 1], [1, 1, 1.2, 1], [1, 1, 1, 1]])
    found = tuned.estimate_named(named(rows))
    assert found.in_range.tolist() == [False, False, False, True]
    assert np.isnan(found.z[:2]).all()
    assert found.calorific_value_u95_pct[2] >= 20
    assert tuned.estimate_named(named(np.empty((0, 4)))).z.shape == (0,)


def test_a_stored_calibration_is_applied_without_coolprop():
    row = np.append(read(gas()), np.nan)
    calibration = Analyser().calibration(to_fractions(gas()), named(row))
    text = msgspec.json.encode(calibration)
    assert msgspec.json.decode(text, type=Calibration) == calibration
    script = (
        "import sys, msgspec, numpy, meterd, meterd.inference.calibration as c\n"
        "stored = msgspec.json.decode(sys.stdin.read(), type=c.Calibration)\n"
        "rows = {name: numpy.array([value]) for name, value in stored.readings.items()}\n"
        "source = meterd.Analyser()\n"
        "analysis = source.analysis(numpy.array(stored.fractions), stored.readings, 0)\n"
        "found = source.with_analyses([analysis]).estimate_named(rows)\n"
        "assert found.in_range and 'CoolProp' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], input=text, check=True)


def test_instruments_declared_exact_can_be_calibrated():
    row = truth(gas(), 288.0, 4e6)[0][0] * [1, 1, 1.001, 1.001]
    found = Analyser(instruments=EXACT).calibrated(gas(), *row).estimate(*row)
    assert heat_error_pct(found, gas()) < 0.005 < found.calorific_value_u95_pct


@pytest.mark.parametrize(
    ("pascal", "pressure_pct"), [(0.15e6, 0.05), (4e6, 0.05), (10e6, 0.05), (7e6, 0.3)]
)
def test_gauge_pressure_is_refused_by_name(pascal, pressure_pct):
    row = read(gas(), pascal=pascal) - [0, ATMOSPHERE_PA, 0, 0]
    with pytest.raises(InputError, match="gauge"):
        Analyser(instruments=Instruments(pressure_pct=pressure_pct)).calibrated(gas(), *row)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (read(gas()) - [273.15, 0, 0, 0], "°C taken for K"),
        (read(gas()) / [1, 100, 1, 1], "unit of pressure"),
        (read(gas()) / [1, 1, POUND_KG / FOOT_M**3, 1], "lb/ft³ taken for kg/m³"),
        (read(gas()) / [1, 1, 1, FOOT_M], "ft/s taken for m/s"),
        (read(gas()) * [1, 1, 1, 1.01], "instrument for sound_speed_m_s"),
        (read(gas("lean")), "another gas"),
        (read(gas(), pascal=12e6), "pressure_pa .* outside the models' range"),
        (read(gas()) * [1, 1, np.nan, 1], "density_kg_m3 is nan"),
        ([*read(gas()), 10], "not mol %"),
        ([[288, 289], *read(gas())[1:]], "one value of each"),
    ],
)
def test_a_refusal_names_the_cause(row, message):
    with pytest.raises(InputError, match=message):
        Analyser().calibrated(gas(), *row)

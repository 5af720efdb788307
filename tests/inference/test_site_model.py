import time

import numpy as np
import pytest
from msgspec.structs import replace

from meterd import Analyser, Analysis, ConductivityAnalyser, Instruments
from meterd.errors import InputError
from meterd.gas.composition import to_composition, to_fractions
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL, properties
from meterd.gas.units import ATMOSPHERE_PA
from meterd.inference.analyses import InstrumentChange
from meterd.inference.conductivity import READINGS, cell_readings
from meterd.inference.mixture import half_width_95
from tests.gases import gas, heat_error_pct, named, truth

pytestmark = pytest.mark.filterwarnings("error")

DAY_S = 86_400.0
OFFSETS = np.array([1.0002, 0.9996, 1.0005, 1.0004])
DENSER = np.array([1, 1, 1.004, 1])


def blend(share):
    return {name: (1 - share) * x + share * gas("LNG")[name] for name, x in gas().items()}


def read(composition, pascal=4e6):
    return truth(composition, 288.0, pascal)[0][0] * OFFSETS


def sample(day, share=0.0, factors=1.0, pascal=4e6):
    row = read(blend(share), pascal) * factors
    return Analysis(time_s=day * DAY_S, composition=blend(share), **named(row))


def history(days=range(0, 120, 15)):
    return [sample(day, 0.15 + 0.1 * np.sin(day)) for day in days]


def energy_error_pct(found, composition, pascal=4e6):
    fractions, density = to_fractions(composition), truth(composition, 288.0, pascal)[0][0, 2]
    heat_j_mol = properties(fractions, found.reference).gross_heat_j_mol
    true_mj_m3 = density / (fractions @ MOLAR_MASS_KG_MOL) * heat_j_mol / 1e6
    return 100 * np.abs(found.line_energy_mj_m3 / true_mj_m3 - 1)


def test_the_order_of_analyses_does_not_matter():
    analyses = [*history(), sample(30, 0.2), sample(50, factors=DENSER**3)]  # a tie and an outlier
    shuffled = [analyses[index] for index in np.random.default_rng(0).permutation(len(analyses))]
    first, *others = (
        Analyser().with_analyses(given).estimate(*read(blend(0.3)), time_s=DAY_S * np.arange(150))
        for given in (analyses, analyses[::-1], shuffled)
    )
    for found in others:
        assert np.array_equal(found.line_energy_mj_m3, first.line_energy_mj_m3)
        assert np.array_equal(found.energy_u95_pct, first.energy_u95_pct)


def test_a_later_analysis_narrows_the_past():
    live, restated = (
        Analyser().with_analyses(given).estimate(*read(blend(0.2)), time_s=130 * DAY_S)
        for given in (history(), history(range(0, 150, 15)))
    )
    assert energy_error_pct(restated, blend(0.2)) < restated.energy_u95_pct
    assert restated.energy_u95_pct < 0.7 * live.energy_u95_pct


def test_a_poor_laboratory_widens_the_bar():
    found = Analyser().with_analyses([replace(sample(0), u95_pct=0.5)]).estimate(*read(gas()))
    assert found.energy_u95_pct >= 0.5


@pytest.mark.parametrize("name", ["lean", "low calorific", "rich", "biomethane"])
def test_a_new_supply_is_no_fault(name):
    found = Analyser().with_analyses(history()).estimate(*read(gas(name)))
    assert found.in_range
    assert energy_error_pct(found, gas(name)) < found.energy_u95_pct


def test_the_models_answer_for_a_gas_unlike_the_sites():
    tuned = (Analyser(name).with_analyses([sample(0)]) for name in ("default", "paper"))
    default, paper = (one.estimate(*read(gas("low calorific"))).gross_heat_j_mol for one in tuned)
    assert abs(paper / default - 1) > 1e-4


@pytest.mark.parametrize("factors", [[1, 1.005, 1, 1], [1, 1, 0.995, 1], [1, 1, 1, 1.005]])
def test_a_reading_that_no_gas_of_the_site_explains_is_a_fault(factors):
    tuned = Analyser().with_analyses(history(range(0, 360, 15)))
    found = tuned.estimate(*(read(blend(0.15)) * [np.ones(4), factors]).T)
    assert found.fault[0] < 0.01 < 0.5 < found.fault[1]
    assert found.in_range.tolist() == [True, False]


def test_a_replaced_instrument_is_unknown_again_but_the_gas_is_not():
    row, times_s = read(blend(0.15)), DAY_S * np.array([105, 107])
    change = InstrumentChange(106 * DAY_S, "density_kg_m3")
    kept, replaced = (
        Analyser()
        .with_analyses(history(), changes)
        .estimate(*row * [1, 1, 0.999, 1], time_s=times_s)
        for changes in ((), [change])
    )
    errors = energy_error_pct(replaced, blend(0.15))
    assert errors[1] < energy_error_pct(kept, blend(0.15))[1] / 2
    assert errors[1] < replaced.energy_u95_pct[1] < Analyser().estimate(*row).energy_u95_pct / 3


def test_an_analysis_belongs_to_the_instrument_that_was_there():
    analyses = [sample(0, factors=DENSER), sample(10, factors=DENSER), sample(20)]
    site = Analyser().learn(analyses, [InstrumentChange(15 * DAY_S, "density_kg_m3")])
    before, after = site.drift.at(DAY_S * np.array([14, 16])).mean
    assert not site.doubted
    assert before - after == pytest.approx([0, 0, 0.004, 0, 0], abs=4e-4)


@pytest.mark.parametrize(("column", "reading"), list(enumerate(named(np.ones(4)))))
def test_the_others_meter_on_when_one_instrument_is_known_to_be_wrong(column, reading):
    tuned = Analyser().with_analyses(history(), [InstrumentChange(106 * DAY_S, reading, True)])
    row = read(blend(0.08)) * (1 + 0.013 * np.eye(4)[column])
    found = tuned.estimate(*row, time_s=107 * DAY_S)
    assert energy_error_pct(found, blend(0.08)) < min(0.3, found.energy_u95_pct)


@pytest.mark.parametrize("day", [-10, 50, 130])
def test_an_outlier_is_doubted_and_changes_nothing(day):
    wrong = replace(sample(day), composition=gas("lean"))
    assert Analyser().learn([*history(), wrong]).doubted == [wrong]
    clean, found = (
        Analyser().with_analyses(given).estimate(*read(gas()), time_s=day * DAY_S)
        for given in (history(), [*history(), wrong])
    )
    assert found.line_energy_mj_m3 == pytest.approx(clean.line_energy_mj_m3, rel=1e-9)


def test_two_analyses_that_agree_establish_a_step():
    analyses = [*history(), *(sample(day, 0.15, DENSER**2) for day in (110, 115))]
    assert not Analyser().learn(analyses).doubted
    found = Analyser().with_analyses(analyses).estimate(*read(blend(0.15)) * DENSER**2)
    assert found.in_range
    assert heat_error_pct(found, blend(0.15)) < 0.1
    # Which instrument it was stays open, and that shows in the bar on energy.
    assert energy_error_pct(found, blend(0.15)) < found.energy_u95_pct


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"time_s": np.nan}, "time_s is nan"),
        ({"time_s": "2026-01-01"}, "Unix time"),
        ({"composition": {"methane": 95, "ethane": 5}}, "add up to 100"),
        ({"composition": {"methan": 1}}, "methan"),
        ({"composition": {"methane": [1, 1]}}, "one mole fraction for each"),
        ({"density_kg_m3": None}, "density_kg_m3 is missing"),
        ({"sound_speed_m_s": np.nan}, "sound_speed_m_s is nan"),
        ({"pressure_pa": 0}, "pressure_pa is 0; .* above zero"),
        ({"temperature_k": -5.0}, "temperature_k is -5"),
        ({"temperature_k": np.array([288, 289])}, "one number"),
        ({"density_kg_m3": 1e300}, "not those of any gas"),
        ({"carbon_dioxide": 1.2}, "not mol %"),
        ({"hydrogen": 10}, "not mol %"),
        ({"u95_pct": 0}, "u95_pct is 0"),
        ({"u95_pct": np.inf}, "u95_pct is inf"),
        ({"pressure_pa": read(gas())[1] - ATMOSPHERE_PA}, "gauge"),
        ({"pressure_pa": read(gas())[1] / 1e5}, "unit of pressure"),
    ],
)
def test_a_bad_analysis_is_refused_with_its_cause(changes, words):
    with pytest.raises(InputError, match=f"the analysis with time_s .*{words}"):
        Analyser().with_analyses([replace(sample(0), **changes)])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (InstrumentChange(0, "density"), "density_kg_m3"),
        (InstrumentChange(np.nan, "pressure_pa"), "Unix"),
    ],
)
def test_a_bad_change_of_instrument_is_refused(change, words):
    with pytest.raises(InputError, match=words):
        Analyser().with_analyses([sample(0)], [change])


def test_thousands_of_analyses_take_linear_time():
    analyser, one = Analyser(), sample(0)

    def cost_s(count):
        analyses = [replace(one, time_s=300.0 * index) for index in range(count)]
        started_s = time.process_time()
        found = analyser.with_analyses(analyses).estimate(*read(gas()))
        assert energy_error_pct(found, gas()) < 0.1 <= found.energy_u95_pct
        return time.process_time() - started_s

    assert cost_s(2000) < 3 * 8 * cost_s(250)


@pytest.mark.parametrize("analyses", [1, 8])
@pytest.mark.parametrize("weather_pa", [-2000, 2000])
def test_weather_on_a_gauge_transmitter_is_not_amplified(analyses, weather_pa):
    analyser = Analyser(instruments=Instruments(atmosphere_pa=1000))
    tuned = analyser.with_analyses([sample(15 * index, pascal=5e5) for index in range(analyses)])
    row = read(gas(), 5e5) + np.array([0, weather_pa, 0, 0])
    found = tuned.estimate(*row, time_s=15 * analyses * DAY_S)
    assert found.in_range
    assert energy_error_pct(found, gas(), 5e5) < min(0.6, found.energy_u95_pct)


def test_a_sensor_cell_gains_from_many_analyses():
    rng = np.random.default_rng(0)
    gases = to_fractions(blend(rng.uniform(0, 0.8, 120)))
    rows = cell_readings(gases, 293.15, 110e3)[:5].T * [1, 1, 1.0005, 1.02, 1]
    rows *= 1 + rng.normal(size=rows.shape) * [3e-5, 5e-5, 5e-5, 1e-4, 0]
    cell, times_s = ConductivityAnalyser(), 3 * DAY_S * np.arange(len(rows))
    analyses = [
        Analysis(
            time_s=times_s[i],
            composition=to_composition(gases[i]),
            **dict(zip(READINGS, rows[i], strict=False)),
        )
        for i in range(0, 100, 5)
    ]
    errors, bars = [], []
    for given in analyses[-1:], analyses:
        found = cell.with_analyses(given).estimate(*rows[100:].T, time_s=times_s[100:])
        true = properties(gases[100:], found.reference).gross_heat_j_mol
        errors.append(100 * np.abs(found.gross_heat_j_mol / true - 1))
        bars.append(found.calorific_value_u95_pct)
    assert np.all(np.less(errors, bars))
    assert errors[1].mean() < errors[0].mean() / 2
    assert bars[1].mean() < bars[0].mean() / 2


@pytest.mark.parametrize(
    ("share", "mean", "deviation"), [(0, 0, 1), (0.01, 0, 10), (0.3, 0, 10), (0.2, 8, 1)]
)
def test_the_bar_holds_95_percent_of_a_mixture(share, mean, deviation):
    rng = np.random.default_rng(0)
    drawn = rng.normal(size=100_000)
    drawn = np.where(rng.random(len(drawn)) < share, mean + deviation * drawn, drawn)
    mixture = np.array([[[0, mean]], [[1, deviation**2]], [[1 - share, share]]], float)
    assert np.mean(np.abs(drawn) < half_width_95(*mixture)) == pytest.approx(0.95, abs=0.02)

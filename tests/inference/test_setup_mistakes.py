import numpy as np
import pytest

from meterd import Analyser, ConductivityAnalyser
from meterd.gas.composition import INDEX, to_fractions
from meterd.gas.units import ATMOSPHERE_PA, FOOT_M, POUND_KG, PSI_PA
from meterd.inference.setup_mistakes import find_mistakes
from meterd.training.gases.samples import simulate, with_hydrogen
from meterd.training.prior import draw_gases, shipped_prior
from tests.support import LEAN, RICH

LNG = {"methane": 0.89, "ethane": 0.075, "propane": 0.025, "n_butane": 0.009, "nitrogen": 0.001}
HEAVY = {"methane": 0.8, "ethane": 0.12, "propane": 0.05, "n_butane": 0.015, "nitrogen": 0.015}
BIOMETHANE = {"methane": 0.97, "carbon_dioxide": 0.025, "nitrogen": 0.005}
LOW_CALORIFIC = {"methane": 0.82, "ethane": 0.03, "nitrogen": 0.14, "carbon_dioxide": 0.01}
GAUGE = "gauge pressure seems to be taken for absolute"


def read(gas, pressure_pa=4e6, temperature_k=288.15, hydrogen=0.0):
    fractions = with_hydrogen(to_fractions(gas)[None], np.array([hydrogen]))
    exact = simulate(fractions, np.array([temperature_k]), np.array([pressure_pa])).readings
    return dict(zip(Analyser.inputs, exact, strict=False))


def judged(readings, gauge=False):
    source = Analyser()
    return find_mistakes(source, readings, source.estimate_named(readings), gauge=gauge)


@pytest.mark.parametrize("gas", [LEAN, RICH, LNG, HEAVY, BIOMETHANE])
@pytest.mark.parametrize("pressure_pa", [4e5, 2.5e6, 7e6])
@pytest.mark.parametrize("temperature_k", [268.0, 288.0, 303.0])
def test_right_readings_have_no_mistake(gas, pressure_pa, temperature_k):
    readings = read(gas, pressure_pa, temperature_k)
    assert judged(readings) == judged(readings, gauge=True) == [None]


def test_low_calorific_gas_passes_where_an_atmosphere_would_be_too_much():
    assert judged(read(LOW_CALORIFIC, 1.6e6)) == [None]


@pytest.mark.parametrize("pressure_pa", [4e5, 2.5e6, 4e6, 7e6])
@pytest.mark.parametrize(
    ("gauge", "error_pa", "cause"),
    [
        (False, -ATMOSPHERE_PA, GAUGE),
        (True, ATMOSPHERE_PA, "absolute pressure seems to be taken for gauge"),
    ],
)
def test_one_atmosphere(pressure_pa, gauge, error_pa, cause):
    readings = read(RICH, pressure_pa)
    readings["pressure_pa"] += error_pa
    assert judged(readings, gauge)[0][:2] == ("pressure", cause)


@pytest.mark.parametrize(
    ("name", "misread", "input", "right", "wrong"),
    [
        ("temperature_k", lambda _: 273.15 + 59, "temperature", "°F", "°C"),
        ("temperature_k", lambda kelvin: kelvin + 273.15, "temperature", "K", "°C"),
        ("pressure_pa", lambda pascal: pascal / 100, "pressure", "bar", "kPa"),
        ("pressure_pa", lambda pascal: pascal / PSI_PA * 1e3, "pressure", "psi", "kPa"),
        ("density_kg_m3", lambda si: si * FOOT_M**3 / POUND_KG, "density", "lb/ft³", "kg/m³"),
        ("sound_speed_m_s", lambda si: si / FOOT_M, "sound_speed", "ft/s", "m/s"),
    ],
)
def test_another_unit(name, misread, input, right, wrong):
    readings = read(LEAN, 1.6e6)
    readings[name][:] = misread(readings[name])
    assert judged(readings) == [(input, f"{right} seems to be taken for {wrong}", (right, wrong))]


def test_another_unit_of_gauge_pressure():
    readings = read(LEAN)
    readings["pressure_pa"] = (readings["pressure_pa"] - ATMOSPHERE_PA) / 100 + ATMOSPHERE_PA
    assert judged(readings, gauge=True)[0].mixed_up == ("bar", "kPa")


@pytest.mark.parametrize("share", [0.1, 0.15, 0.2])
def test_hydrogen_is_a_mistake_until_it_is_declared(share):
    readings = read(LEAN, hydrogen=share)
    (mistake,) = judged(readings | {"hydrogen": np.array([np.nan])})
    assert mistake[:2] == ("gas", "the gas seems to hold hydrogen that is not declared")
    assert judged(readings | {"hydrogen": np.array([share])}) == [None]


def test_each_row_is_judged_alone_whatever_its_values():
    readings = {name: values.repeat(7) for name, values in read(RICH).items()}
    readings["pressure_pa"][:] = [4e6, np.nan, 0, 4e6 - ATMOSPHERE_PA, np.inf, -1, 3e6]
    assert [one and one.cause for one in judged(readings)] == [*[None] * 3, GAUGE, *[None] * 3]
    assert judged({name: values[:0] for name, values in readings.items()}) == []


def test_ordinary_readings_do_not_run_the_models(monkeypatch):
    source, readings = Analyser(), read(LEAN)
    estimate = source.estimate_named(readings)
    monkeypatch.setattr(source, "estimate_named", None)
    assert find_mistakes(source, readings, estimate, gauge=False) == [None]


def test_other_sources_are_not_judged():
    source = ConductivityAnalyser()
    readings = {name: np.ones(1) for name in source.inputs}
    assert find_mistakes(source, readings, source.estimate_named(readings), gauge=False) == [None]


@pytest.mark.parametrize(
    ("lowest_pa", "error_pa", "least", "most"),
    [(0.4e6, 0.0, 0.98, 1.0), (2.5e6, -ATMOSPHERE_PA, 0.0, 0.02)],
)
def test_share_that_passes_with_field_instruments(lowest_pa, error_pa, least, most):
    rng = np.random.default_rng(21)
    gases = draw_gases(shipped_prior(), 1500, rng)
    gases = gases[gases[:, INDEX["methane"]] > 0.88]
    count = len(gases)
    table = simulate(gases, rng.uniform(278, 303, count), rng.uniform(lowest_pa, 7e6, count))
    exact = table.readings[:4]
    misread = exact * rng.normal(1, 5e-4, exact.shape)
    misread[0] = rng.normal(exact[0], 0.1)
    misread[1] += error_pa
    readings = dict(zip(Analyser.inputs, misread, strict=True))
    gas = Analyser().estimate_named(readings)
    clear = np.array([one is None for one in judged(readings)])
    assert least <= np.mean(gas.in_range & (gas.calorific_value_u95_pct <= 3) & clear) <= most

import numpy as np
import pytest
from msgspec.structs import replace

from meterd.errors import InputError
from meterd.gas.composition import to_fractions
from meterd.gas.hydrate.water import water_fraction
from meterd.inference.hydrate import HydrateModel
from meterd.inference.hydrate_risk import (
    Cases,
    best_pressure_pa,
    inhibitor_needed,
    injection_kg_h,
    limit_pressure_pa,
    limits,
)

pytestmark = pytest.mark.filterwarnings("error")

MODEL = HydrateModel("physical")
GAS = to_fractions(
    {"methane": 0.932, "ethane": 0.0425, "propane": 0.0161, "carbon_dioxide": 0.0051}
    | {"nitrogen": 0.0043}
)


def cases(kelvin=280.0, pascal=4.82e6, water=np.nan, gas_k=0.0, **inhibitors):
    kelvin, pascal, water, gas_k, *shares = (
        np.array(values, dtype=float)
        for values in np.broadcast_arrays(
            [*np.ravel(kelvin)], pascal, water, gas_k, *inhibitors.values()
        )
    )
    gases = np.tile(GAS, (len(kelvin), 1))
    return Cases(gases, kelvin, pascal, dict(zip(inhibitors, shares, strict=True)), water, gas_k)


def test_the_limit_lies_above_a_measured_point():
    found = limits(MODEL, cases(gas_k=[0, 0.7]))
    assert found.best_k == pytest.approx(286.7, abs=0.7)
    assert 286.7 < found.limit_k[0] < found.limit_k[1] < 289
    assert not found.bounded.any()


def test_an_inhibitor_lowers_the_limit_and_widens_the_allowance():
    found = limits(MODEL, cases(meg=[0, 0.2, 0.4]))
    assert (np.diff(found.limit_k) < 0).all()
    assert (np.diff(found.allowance_k) > 0).all()


def test_dry_gas_forms_hydrate_a_few_kelvin_above_its_dew_point():
    dew_k = np.array([250.0, 263.0, 275.0])
    found = limits(MODEL, cases(water=water_fraction(dew_k, 4.82e6)))
    assert ((found.best_k > dew_k + 1) & (found.best_k < dew_k + 8)).all()
    assert (found.allowance_k > limits(MODEL, cases()).allowance_k).all()


def test_the_limit_rises_with_water_up_to_that_of_free_water():
    water = np.r_[0, np.geomspace(1e-6, 1e-2, 200), np.nan, -1e-6]
    found = limits(MODEL, cases(water=water))
    assert (np.diff(found.limit_k) > -1e-6).all()
    assert found.limit_k[-3] == pytest.approx(found.limit_k[-2])
    assert found.bounded[0]


def test_dryness_and_inhibitor_are_not_credited_twice():
    water, methanol = water_fraction(263.0, 4.82e6), [0.1, 0.45]
    both = limits(MODEL, cases(water=water, methanol=methanol)).limit_k
    alone = [limits(MODEL, one).limit_k for one in (cases(water=water), cases(methanol=methanol))]
    assert both == pytest.approx([alone[0][0], alone[1][1]])


def test_below_the_range_is_a_bound_and_a_bad_row_is_not_judged():
    found = limits(MODEL, cases(pascal=[5e4, np.nan, 2e8, -1], water=[np.nan, 1e-5, 1e-5, 1e-5]))
    assert found.bounded.tolist() == [True, False, False, False]
    assert 245 < found.limit_k[0] < 248
    assert np.isnan(found.limit_k[1:]).all()


def test_the_limit_pressure_meets_the_limit():
    given = cases([265, 280, 280, 275], water=[np.nan, np.nan, np.nan, 1e-4], meg=[0, 0, 0.3, 0])
    pascal = limit_pressure_pa(MODEL, given)
    at_limit = limits(MODEL, replace(given, pressure_pa=pascal))
    assert at_limit.limit_k == pytest.approx(given.temperature_k, abs=1e-3)
    assert (best_pressure_pa(MODEL, given) > pascal).all()


def test_no_limit_pressure_for_a_warm_dry_line_and_none_known_for_a_cold_one():
    pascal = limit_pressure_pa(MODEL, cases([290, 240, np.nan], water=1e-5))
    np.testing.assert_equal(pascal, [np.inf, np.nan, np.nan])


@pytest.mark.parametrize("name", ["methanol", "meg"])
def test_the_dose_restores_the_margin(name):
    given = cases([295, 285, 275, 240, np.nan], nacl=0.03, **{name: 0.1})
    needed = inhibitor_needed(MODEL, given, name, 3.0)
    assert needed[0] == 0
    assert np.isnan(needed[3:]).all()
    dosed = cases([285, 275], nacl=0.03, **{name: needed[1:3]})
    assert dosed.temperature_k - limits(MODEL, dosed).limit_k == pytest.approx(3, abs=1e-3)


def test_dry_gas_needs_no_dose():
    assert inhibitor_needed(MODEL, cases(275, water=2e-5), "methanol", 3.0) == [0]


def test_an_unknown_inhibitor_is_refused():
    with pytest.raises(InputError, match="did you mean 'methanol'"):
        inhibitor_needed(MODEL, cases(), "metanol", 3.0)


def test_injection_balances_the_water_phase():
    # 1 kg of water and 1 kg of 80 % glycol make 2 kg of 40 %.
    np.testing.assert_allclose(injection_kg_h(1.0, [0.4, 0, 0.8], 0.8), [1, 0, np.nan])

import numpy as np
import pytest

from meterd.gas import srk
from meterd.gas.composition import COMPONENTS, INDEX, to_fractions
from meterd.gas.gerg2008 import line_state

GAS = to_fractions(
    {"methane": 0.88, "ethane": 0.05, "propane": 0.02, "nitrogen": 0.03, "carbon_dioxide": 0.02}
)


def fugacities_pa(fractions, temperature_k, pressure_pa):
    """Each component's fugacity, from the coefficient of the species that it counts as."""
    by_species = srk.fluid(srk.to_species(fractions), temperature_k, pressure_pa)
    coefficients = by_species.fugacity_coefficients @ srk.to_species(np.eye(len(COMPONENTS))).T
    return fractions * np.expand_dims(pressure_pa, -1) * coefficients


@pytest.mark.parametrize(("pressure_pa", "within"), [(1e5, 2e-4), (4e6, 0.01), (10e6, 0.035)])
def test_compressibility_is_near_gerg_2008(pressure_pa, within):
    kelvin = [260.0, 288.0, 320.0]
    exact = line_state(GAS, kelvin, pressure_pa).z
    assert srk.compressibility(GAS, kelvin, pressure_pa) == pytest.approx(exact, rel=within)


@pytest.mark.parametrize("name", COMPONENTS)
def test_every_component_is_carried(name):
    gas = to_fractions({"methane": 0.998, name: 0.002} if name != "methane" else {name: 1})
    exact = line_state(gas, 300.0, 2e6).z
    assert srk.compressibility(gas, 300.0, 2e6) == pytest.approx(exact, rel=0.003)
    assert fugacities_pa(gas, 300.0, 10.0) == pytest.approx(10 * gas, rel=1e-4)


def test_fugacities_agree_with_the_integral_of_z():
    """ln φ = ∫ (Z - 1) dP/P for the mixture, and ln φᵢ = ∂(n ln φ)/∂nᵢ."""
    nodes, weights = np.polynomial.legendre.leggauss(40)

    def n_ln_phi(moles):
        z = srk.compressibility(moles / moles.sum(), 280.0, 8e6 * (nodes + 1) / 2)
        return moles.sum() * weights @ ((z - 1) / (nodes + 1))

    present = np.flatnonzero(GAS)
    steps = 1e-5 * np.eye(len(COMPONENTS))[present]
    slopes = [(n_ln_phi(GAS + step) - n_ln_phi(GAS - step)) / 2e-5 for step in steps]
    found_pa = fugacities_pa(GAS, 280.0, 8e6)[present]
    assert np.log(found_pa / (8e6 * GAS[present])) == pytest.approx(slopes, abs=1e-6)


def test_propane_condenses_at_its_vapour_pressure():
    """That is 0.47 MPa at 0 °C."""
    propane = to_fractions({"propane": 1})
    vapour, liquid = srk.compressibility(propane, 273.15, [0.46e6, 0.49e6])
    assert vapour > 0.85
    assert liquid < 0.03
    below, above = fugacities_pa(propane, 273.15, [0.47e6, 0.6e6])[:, INDEX["propane"]]
    assert above == pytest.approx(below, rel=0.03)


@pytest.mark.filterwarnings("error")
def test_impossible_state_is_nan_and_spares_the_rest():
    z = srk.compressibility(GAS, [288, -1, 0, np.nan, 288], [4e6, 4e6, 4e6, 4e6, -1])
    assert np.isnan(z).tolist() == [False, True, True, True, True]

"""Hydrogen and methane dissolved in brine at equilibrium, by Henry's law.

For each gas, ln(m / f) = ln H(T) - V(T) P / RT - ln(activity coefficient): the molality m over the
fugacity f, with Poynting's correction and salting out. The gases dissolve independently.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas import srk
from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import INDEX
from meterd.gas.hydrate.water import water_fraction
from meterd.gas.iso6976 import Properties, component_terms
from meterd.gas.reference import Reference
from meterd.gas.units import GAS_CONSTANT_J_MOL_K

MIN_TEMPERATURE_K, MAX_TEMPERATURE_K = 273.15, 425.0
MIN_PRESSURE_PA, MAX_PRESSURE_PA = 1e5, 1e8
MAX_SALT_MOL_KG = 6.0  # of NaCl, or its equivalent; it saturates just above this

_NACL_KG_MOL, _CACL2_KG_MOL = 58.44e-3, 110.98e-3
_PIVOT_K = 323.15
_HYDROGEN, _METHANE = srk.SPECIES.index("hydrogen"), srk.SPECIES.index("methane")


class Solute(NamedTuple):
    """A gas in fresh water. Polynomials are in 323.15 K / T - 1, and H is in mol/kg per MPa."""

    ln_henry: float
    ln_henry_slope: float
    ln_henry_curvature: float
    volume_cm3_mol: float
    volume_slope: float


class Constants(NamedTuple):
    hydrogen: Solute
    methane: Solute
    hydrogen_salting: tuple[float, float]  # of the salt's molality, and of its square


# From benchmarks/solubility_refit.py.
FITTED = Constants(
    hydrogen=Solute(-4.9593, -0.1899, 8.4919, 23.4826, -20.9148),
    methane=Solute(-4.5842, 2.8259, 11.7934, 40.491, -20.0562),
    hydrogen_salting=(0.1724, 0.0056),
)


class Conditions(NamedTuple):
    """The state of a brine under dry hydrogen and methane. Salts are per kg of water."""

    temperature_k: Floats
    pressure_pa: Floats
    hydrogen_fraction: Floats
    nacl_mol_kg: Floats
    cacl2_mol_kg: Floats

    @classmethod
    def of(cls, *values: ArrayLike) -> "Conditions":
        return cls(*np.broadcast_arrays(*(np.asarray(value, dtype=float) for value in values)))

    @property
    def salt_mol_kg(self) -> Floats:
        """The salinity as NaCl, with each cation counted by its charge."""
        return self.nacl_mol_kg + 2 * self.cacl2_mol_kg

    @np.errstate(all="ignore")
    def requirements(self) -> dict[str, Bools]:
        """The model's range: each rule, and where it is met."""
        kelvin, pascal, hydrogen, nacl, cacl2 = self
        mild = (kelvin >= MIN_TEMPERATURE_K) & (kelvin <= MAX_TEMPERATURE_K)
        pressed = (pascal >= MIN_PRESSURE_PA) & (pascal <= MAX_PRESSURE_PA)
        boils = mild & pressed & (water_fraction(kelvin, pascal) >= 1)
        soluble = (np.minimum(nacl, cacl2) >= 0) & (self.salt_mol_kg <= MAX_SALT_MOL_KG)
        megapascals = f"{MIN_PRESSURE_PA / 1e6:g} to {MAX_PRESSURE_PA / 1e6:g} MPa"
        return {
            f"temperature: must be {MIN_TEMPERATURE_K:g} to {MAX_TEMPERATURE_K:g} K": mild,
            f"pressure: must be {megapascals} absolute": pressed,
            "pressure: so low that water boils at this temperature": ~boils,
            "hydrogen: must be 0 to 100 mol %": (hydrogen >= 0) & (hydrogen <= 1),
            f"salts: each must be 0 or more, and NaCl plus twice CaCl2 at most "
            f"{MAX_SALT_MOL_KG:g} mol/kg": soluble,
        }

    def require_in_range(self) -> None:
        if broken := [rule for rule, met in self.requirements().items() if not met.all()]:
            raise InputError("; ".join(broken))


class Dissolved(Struct, frozen=True):
    """The dissolved gas, per kg of water."""

    hydrogen_mol_kg: Floats
    methane_mol_kg: Floats

    @property
    def total_mol_kg(self) -> Floats:
        return self.hydrogen_mol_kg + self.methane_mol_kg


class Held(Struct, frozen=True):
    base_volume_m3: Floats
    energy_j: Floats  # gross


@np.errstate(all="ignore")
def equilibrium(conditions: Conditions, constants: Constants = FITTED) -> Dissolved:
    """The gas that dissolves at equilibrium, or NaN outside the model's range."""
    kelvin, pascal, hydrogen, *_ = conditions
    pascal = np.where(np.all([*conditions.requirements().values()], axis=0), pascal, np.nan)
    species = np.zeros((*kelvin.shape, len(srk.SPECIES)))
    species[..., _HYDROGEN], species[..., _METHANE] = hydrogen, 1 - hydrogen
    dry_mpa = pascal * (1 - water_fraction(kelvin, pascal)) / 1e6
    coefficients = srk.fluid(species, kelvin, pascal).fugacity_coefficients
    fugacities_mpa = species * coefficients * dry_mpa[..., None]
    cold, salt = _PIVOT_K / kelvin - 1, conditions.salt_mol_kg

    def molality(index: int, gas: Solute, salting: Floats) -> Floats:
        ln_henry = gas.ln_henry + cold * (gas.ln_henry_slope + cold * gas.ln_henry_curvature)
        volume_m3_mol = 1e-6 * (gas.volume_cm3_mol + cold * gas.volume_slope)
        poynting = volume_m3_mol * pascal / (GAS_CONSTANT_J_MOL_K * kelvin)
        found: Floats = fugacities_mpa[..., index] * np.exp(ln_henry - poynting - salting)
        return found

    linear, square = constants.hydrogen_salting
    return Dissolved(
        molality(_HYDROGEN, constants.hydrogen, salt * (linear + salt * square)),
        molality(_METHANE, constants.methane, _methane_salting(kelvin, salt)),
    )


def _methane_salting(kelvin: Floats, salt_mol_kg: Floats) -> Floats:
    """The logarithm of methane's activity coefficient in brine.

    From Duan and Mao (2006), doi 10.1016/j.gca.2006.03.018, as quoted by BrineProp. Their weak
    pressure terms are held at 200 bar, so that salt cannot turn the rise with pressure.
    """
    bar = 200.0
    pair = -0.81222036 + 1.0635172e-3 * kelvin + 188.94036 / kelvin
    pair = pair + 4.4105635e-5 * bar - 4.6797718e-11 * bar**2 * kelvin
    return salt_mol_kg * (2 * pair - 2.9903571e-3 * salt_mol_kg)


def brine_solubility_mol_kg(
    temperature_k: ArrayLike,
    pressure_pa: ArrayLike,
    hydrogen_fraction: ArrayLike,
    nacl_mol_kg: ArrayLike,
    cacl2_mol_kg: ArrayLike,
) -> Floats:
    """All the gas that dissolves in a kg of water, under dry gas of hydrogen and methane.

    The pressure is absolute. Raises `InputError`, a `ValueError`, outside 273.15 to 425 K, 0.1 to
    100 MPa, or 0 to 6 mol/kg of NaCl plus twice CaCl2, and where water boils.
    """
    given = Conditions.of(temperature_k, pressure_pa, hydrogen_fraction, nacl_mol_kg, cacl2_mol_kg)
    given.require_in_range()
    return equilibrium(given).total_mol_kg


def held(
    dissolved: Dissolved,
    brine_kg: float | Floats,
    nacl_mol_kg: float | Floats,
    cacl2_mol_kg: float | Floats,
    reference: Reference,
) -> Held:
    """The gas in so much brine, which is weighed with its salt and without the gas. By ISO 6976."""
    water_kg = brine_kg / (1 + nacl_mol_kg * _NACL_KG_MOL + cacl2_mol_kg * _CACL2_KG_MOL)
    total = dissolved.total_mol_kg
    share = dissolved.hydrogen_mol_kg / np.where(total > 0, total, 1)
    hydrogen, methane = component_terms(reference)[[INDEX["hydrogen"], INDEX["methane"]]]
    sums = (one + share * (other - one) for one, other in zip(methane, hydrogen, strict=True))
    gas: Properties[Floats] = Properties(reference, *sums)
    moles = total * water_kg
    return Held(moles / gas.reference_mol_m3, moles * gas.gross_heat_j_mol)

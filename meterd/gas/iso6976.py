"""Calorific value, density and Wobbe index at reference conditions, by ISO 6976:2016."""

from functools import cache
from typing import Generic

import numpy as np
from msgspec import Struct

from meterd.gas import iso6976_table as table
from meterd.gas.arrays import Floats, Number
from meterd.gas.composition import COMPONENTS
from meterd.gas.reference import Reference

MOLAR_MASS_KG_MOL = np.array([table.MOLECULES[name][0] for name in COMPONENTS]) / 1e3
# A carbon balance: each atom leaves the flame as CO2, that of the gas's own CO2 included.
EMITTED_CO2_KG_MOL = tuple(
    table.MOLECULES[name][2] * table.MOLECULES["carbon_dioxide"][0] / 1e3 for name in COMPONENTS
)


class Properties(Struct, Generic[Number], frozen=True):
    """Four sums over the composition, and what follows from them. Volumes are of real gas.

    Each sum is linear in the mole fractions, so averaging the sums is mixing the gases.
    """

    reference: Reference
    molar_mass_kg_mol: Number
    gross_heat_j_mol: Number
    net_heat_j_mol: Number
    summation_factor: Number

    @property
    def reference_z(self) -> Number:
        return 1 - self.reference.atmospheres * self.summation_factor * self.summation_factor

    @property
    def reference_mol_m3(self) -> Number:
        return self.reference.ideal_mol_m3 / self.reference_z

    @property
    def ideal_calorific_value_mj_m3(self) -> Number:
        return self.gross_heat_j_mol * self.reference.ideal_mol_m3 / 1e6

    @property
    def calorific_value_mj_m3(self) -> Number:
        return self.gross_heat_j_mol * self.reference_mol_m3 / 1e6

    @property
    def net_calorific_value_mj_m3(self) -> Number:
        return self.net_heat_j_mol * self.reference_mol_m3 / 1e6

    @property
    def reference_density_kg_m3(self) -> Number:
        return self.molar_mass_kg_mol * self.reference_mol_m3

    @property
    def relative_density(self) -> Number:
        return self.molar_mass_kg_mol * self.reference.air_z_mol_kg / self.reference_z

    @property
    def wobbe_index_mj_m3(self) -> Number:
        root: Number = self.relative_density**0.5
        return self.calorific_value_mj_m3 / root


@cache
def component_terms(reference: Reference) -> Floats:
    """Each component's term in the four sums of `Properties`: a row a component."""
    combustion = table.COMBUSTION_C.index(reference.combustion_c)
    metering = table.METERING_C.index(reference.metering_c)
    gross = 1e3 * np.array([table.GROSS_HEAT_KJ_MOL[name][combustion] for name in COMPONENTS])
    water_formed = np.array([table.MOLECULES[name][1] for name in COMPONENTS]) / 2
    net = gross - water_formed * 1e3 * table.GROSS_HEAT_KJ_MOL["water"][combustion]
    summation = [table.SUMMATION_FACTORS[name][metering] for name in COMPONENTS]
    return np.column_stack([MOLAR_MASS_KG_MOL, gross, net, summation])


def properties(fractions: Floats, reference: Reference) -> Properties[Floats]:
    sums = fractions @ component_terms(reference)
    return Properties(reference, *sums.transpose(-1, *range(sums.ndim - 1)))

"""One run's gas, alone and at a state of the line."""

from operator import mul

import numpy as np
from msgspec import Struct

from meterd.gas import srk
from meterd.gas.composition import INDEX
from meterd.gas.iso6976 import EMITTED_CO2_KG_MOL, Properties, component_terms
from meterd.inference.setup_mistakes import Mistake


class Gas(Properties[float], frozen=True):
    """One run's gas."""

    calorific_value_u95_pct: float
    fractions: list[float]
    energy_u95_pct: float

    @property
    def heat_j_kg(self) -> float:
        """Leaves out hydrogen, which is declared or measured, and so says nothing of a fault."""
        if not (share := self.fractions[INDEX["hydrogen"]]):
            return self.gross_heat_j_mol / self.molar_mass_kg_mol
        mass, heat = component_terms(self.reference)[INDEX["hydrogen"], :2].tolist()
        return float(
            (self.gross_heat_j_mol - share * heat) / (self.molar_mass_kg_mol - share * mass)
        )

    @property
    def emitted_co2_kg_m3(self) -> float:
        kg_mol: float = sum(map(mul, self.fractions, EMITTED_CO2_KG_MOL))
        return kg_mol * self.reference_mol_m3

    def towards(self, other: "Gas", weight: float) -> "Gas":
        """Mixes in a share of another gas."""
        keep, fractions = 1 - weight, other.fractions
        if fractions != self.fractions:
            fractions = [
                keep * a + weight * b for a, b in zip(self.fractions, fractions, strict=True)
            ]
        return Gas(
            other.reference,
            keep * self.molar_mass_kg_mol + weight * other.molar_mass_kg_mol,
            keep * self.gross_heat_j_mol + weight * other.gross_heat_j_mol,
            keep * self.net_heat_j_mol + weight * other.net_heat_j_mol,
            keep * self.summation_factor + weight * other.summation_factor,
            keep * self.calorific_value_u95_pct + weight * other.calorific_value_u95_pct,
            fractions,
            keep * self.energy_u95_pct + weight * other.energy_u95_pct,
        )


class GasAtLine(Struct, frozen=True):
    """A gas, and its Z at one state."""

    gas: Gas
    z: float
    temperature_k: float
    pressure_pa: float
    in_range: bool = True
    contradicted: bool = False  # by the run's analyses, so an instrument has surely failed
    mistake: Mistake | None = None  # of setting up

    def z_at(self, temperature_k: float, pressure_pa: float) -> float:
        """Carries Z to another state. A cubic equation is too rough for Z, but not its change."""
        here, there = srk.compressibility(
            np.array([self.gas.fractions] * 2),
            np.array([self.temperature_k, temperature_k]),
            np.array([self.pressure_pa, pressure_pa]),
        ).tolist()
        return float(self.z * there / here)

"""The van der Waals-Platteeuw model: is water more stable as hydrate than as liquid or ice?"""

from functools import lru_cache

import numpy as np

from meterd.gas import srk
from meterd.gas.arrays import Floats
from meterd.gas.hydrate.parameters import Langmuir, Parameters
from meterd.gas.units import ATMOSPHERE_PA, GAS_CONSTANT_J_MOL_K, ZERO_CELSIUS_K

WATER_MOL_KG = 55.508
BAR_PA = 1e5
HENRY_REFERENCE_K = 298.15
_NO_GUEST = Langmuir(0, 0)


class Stability:
    """One set of parameters, laid out as arrays."""

    def __init__(self, parameters: Parameters) -> None:
        structures = parameters.structures
        cages = [(s.small, s.large) for s in structures]
        langmuir = np.array(
            [[[c.guests.get(g, _NO_GUEST) for g in srk.SPECIES] for c in pair] for pair in cages]
        )
        self.a_k_pa = langmuir[..., 0] / ATMOSPHERE_PA
        self.b_k = langmuir[..., 1].copy()
        self.cages_per_water = np.array([[c.per_water_molecule for c in pair] for pair in cages])

        # The lattice's cost is linear in the terms that `_lattice_cost` stacks.
        phases = [[s.from_liquid for s in structures], [s.from_ice for s in structures]]
        enthalpy, volume, heat_capacity = np.moveaxis(np.array(phases), -1, 0)
        factors = [heat_capacity * ZERO_CELSIUS_K - enthalpy, -heat_capacity, volume]
        self.from_liquid, self.from_ice = np.stack(factors, axis=1) / GAS_CONSTANT_J_MOL_K
        potentials = np.array([s.chemical_potential_j_mol for s in structures])
        self.cost_at_zero_celsius = potentials / (GAS_CONSTANT_J_MOL_K * ZERO_CELSIUS_K)

        self.soluble = np.array([srk.SPECIES.index(name) for name in parameters.dissolved], int)
        henry = np.reshape(list(parameters.dissolved.values()), (-1, 3))
        self.solubility, self.solubility_slope_k, self.dissolved_volume = henry.T

    def driving_force(
        self, species: Floats, temperature_k: Floats, pressure_pa: Floats, ln_water_activity: Floats
    ) -> Floats:
        """The fall in water's μ/RT on forming the better structure: positive where hydrate forms.

        Arguments broadcast, and `species` is from `srk.to_species`.
        """
        coefficients = srk.fluid(species, temperature_k, pressure_pa).fugacity_coefficients
        fugacities_pa = species * coefficients * pressure_pa[..., None]
        molality = self._molality(fugacities_pa, temperature_k, pressure_pa)
        ln_activity = ln_water_activity - np.log1p(molality / WATER_MOL_KG)
        gain = self._gain_from_guests(fugacities_pa, temperature_k)
        force: Floats = (gain - self._lattice_cost(temperature_k, pressure_pa, ln_activity)).max(-1)
        return force

    def _gain_from_guests(self, fugacities_pa: Floats, temperature_k: Floats) -> Floats:
        """Σ ν ln(1 + Σ C f), over cages and guests, for each structure."""
        per_k = 1 / temperature_k[..., None, None]
        affinities = self.a_k_pa * np.exp(self.b_k * per_k[..., None])
        filled_to_empty = np.vecdot(affinities, fugacities_pa[..., None, None, :]) * per_k
        gain: Floats = np.vecdot(np.log1p(filled_to_empty), self.cages_per_water)
        return gain

    def _lattice_cost(
        self, temperature_k: Floats, pressure_pa: Floats, ln_activity: Floats
    ) -> Floats:
        """Δμ/RT of each empty lattice over the more stable of the liquid and ice."""
        mean_k = (temperature_k + ZERO_CELSIUS_K) / 2
        compression = pressure_pa / mean_k
        terms = np.empty((*compression.shape, 3))
        terms[..., 0] = 1 / ZERO_CELSIUS_K - 1 / temperature_k
        terms[..., 1] = np.log(temperature_k / ZERO_CELSIUS_K)
        terms[..., 2] = compression
        over_liquid = terms @ self.from_liquid - ln_activity[..., None]
        cost: Floats = self.cost_at_zero_celsius + np.maximum(over_liquid, terms @ self.from_ice)
        return cost

    def _molality(
        self, fugacities_pa: Floats, temperature_k: Floats, pressure_pa: Floats
    ) -> Floats:
        """All dissolved gas in mol/kg, by Henry's law with the Poynting correction."""
        cooling = 1 / temperature_k - 1 / HENRY_REFERENCE_K
        compression = (pressure_pa - BAR_PA) / (GAS_CONSTANT_J_MOL_K * temperature_k)
        solubility = self.solubility * np.exp(
            self.solubility_slope_k * cooling[..., None]
            - self.dissolved_volume * compression[..., None]
        )
        molality: Floats = np.vecdot(solubility, fugacities_pa[..., self.soluble]) / BAR_PA
        return molality


stability = lru_cache(maxsize=8)(Stability)

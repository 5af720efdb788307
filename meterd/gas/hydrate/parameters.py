"""The constants of the hydrate model, as published and as refitted to measurements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple


class Langmuir(NamedTuple):
    """How strongly a cage holds a guest: C = (A / T) exp(B / T)."""

    a_k_atm: float
    b_k: float


class Cage(NamedTuple):
    per_water_molecule: float
    guests: Mapping[str, Langmuir]


class LatticeChange(NamedTuple):
    """The empty lattice less a phase of pure water, at 0 °C."""

    enthalpy_j_mol: float
    volume_m3_mol: float
    heat_capacity_j_mol_k: float


class Structure(NamedTuple):
    chemical_potential_j_mol: float  # of the empty lattice over ice or water, at 0 °C
    from_liquid: LatticeChange
    from_ice: LatticeChange
    small: Cage
    large: Cage


class Henry(NamedTuple):
    """How much of a gas dissolves in water."""

    solubility_mol_kg_bar: float  # at 25 °C
    slope_k: float  # of its logarithm against 1/T
    volume_m3_mol: float


@dataclass(frozen=True, eq=False)
class Parameters:
    """The model's constants, by `srk.SPECIES`. To change one, make a new record: each is cached."""

    structures: tuple[Structure, ...]
    dissolved: Mapping[str, Henry]


# Munck, Skjold-Jørgensen and Rasmussen, Chem. Eng. Sci. 43 (1988) 2661, as quoted by
# open-darts-flash, slugshydratescomputer and ThermoDock. Pentanes and hydrogen only dilute the gas.
_STRUCTURE_I = Structure(
    chemical_potential_j_mol=1264,
    from_liquid=LatticeChange(-4858, 4.6e-6, -39.16),
    from_ice=LatticeChange(1151, 3.0e-6, 0),
    small=Cage(
        1 / 23,
        {
            "methane": Langmuir(0.7228e-3, 3187),
            "nitrogen": Langmuir(1.617e-3, 2905),
            "carbon_dioxide": Langmuir(0.2474e-3, 3410),
            "hydrogen_sulfide": Langmuir(0.0250e-3, 4568),
        },
    ),
    large=Cage(
        3 / 23,
        {
            "methane": Langmuir(23.35e-3, 2653),
            "ethane": Langmuir(3.039e-3, 3861),
            "nitrogen": Langmuir(6.078e-3, 2431),
            "carbon_dioxide": Langmuir(42.46e-3, 2813),
            "hydrogen_sulfide": Langmuir(16.34e-3, 3737),
        },
    ),
)
_STRUCTURE_II = Structure(
    chemical_potential_j_mol=883,
    from_liquid=LatticeChange(-5201, 5.0e-6, -39.16),
    from_ice=LatticeChange(808, 3.4e-6, 0),
    small=Cage(
        2 / 17,
        {
            "methane": Langmuir(0.2207e-3, 3453),
            "nitrogen": Langmuir(0.1742e-3, 3082),
            "carbon_dioxide": Langmuir(0.0845e-3, 3615),
            "hydrogen_sulfide": Langmuir(0.0298e-3, 4878),
        },
    ),
    large=Cage(
        1 / 17,
        {
            "methane": Langmuir(100.0e-3, 1916),
            "ethane": Langmuir(240.0e-3, 2967),
            "propane": Langmuir(5.455e-3, 4638),
            "isobutane": Langmuir(189.3e-3, 3800),
            "n_butane": Langmuir(30.51e-3, 3699),
            "nitrogen": Langmuir(18.00e-3, 1728),
            "carbon_dioxide": Langmuir(851.0e-3, 2025),
            "hydrogen_sulfide": Langmuir(87.20e-3, 2633),
        },
    ),
)
# Sander's compilation and Wilhelm et al., as quoted by slugshydratescomputer.
_DISSOLVED = {
    "methane": Henry(1.4e-3, 1600, 37e-6),
    "carbon_dioxide": Henry(3.4e-2, 2400, 33e-6),
    "hydrogen_sulfide": Henry(1.0e-1, 2100, 35e-6),
}
MUNCK = Parameters((_STRUCTURE_I, _STRUCTURE_II), _DISSOLVED)


class Refit(NamedTuple):
    """Changes to the published constants. All zero leaves them as they are."""

    potential_i_j_mol: float = 0.0
    potential_ii_j_mol: float = 0.0
    volume_i_cm3_mol: float = 0.0
    volume_ii_cm3_mol: float = 0.0
    enthalpy_ii_j_mol: float = 0.0
    # Logarithms of factors on a guest's Langmuir constants.
    propane_and_butanes: float = 0.0
    carbon_dioxide: float = 0.0
    hydrogen_sulfide: float = 0.0
    # Logarithms of factors on an inhibitor's ln a_w.
    methanol: float = 0.0
    glycols: float = 0.0
    nacl: float = 0.0


def refitted(refit: Refit) -> Parameters:
    """Munck's constants with these changes."""
    sour = {"carbon_dioxide": refit.carbon_dioxide, "hydrogen_sulfide": refit.hydrogen_sulfide}
    heavy = dict.fromkeys(("propane", "isobutane", "n_butane"), refit.propane_and_butanes)
    lattice_i = LatticeChange(0, 1e-6 * refit.volume_i_cm3_mol, 0)
    lattice_ii = LatticeChange(refit.enthalpy_ii_j_mol, 1e-6 * refit.volume_ii_cm3_mol, 0)
    structures = (
        _changed(_STRUCTURE_I, refit.potential_i_j_mol, lattice_i, sour),
        _changed(_STRUCTURE_II, refit.potential_ii_j_mol, lattice_ii, sour | heavy),
    )
    return replace(MUNCK, structures=structures)


def _changed(
    old: Structure, potential_j_mol: float, shift: LatticeChange, ln_factors: Mapping[str, float]
) -> Structure:
    def lattice(change: LatticeChange) -> LatticeChange:
        return LatticeChange(*(value + step for value, step in zip(change, shift, strict=True)))

    def cage(cage: Cage) -> Cage:
        guests = {
            name: Langmuir(a_k_atm * math.exp(ln_factors.get(name, 0)), b_k)
            for name, (a_k_atm, b_k) in cage.guests.items()
        }
        return Cage(cage.per_water_molecule, guests)

    return Structure(
        old.chemical_potential_j_mol + potential_j_mol,
        lattice(old.from_liquid),
        lattice(old.from_ice),
        cage(old.small),
        cage(old.large),
    )


# Both come from benchmarks/hydrate_refit.py; docs/validation/hydrate-models.md names the data.
REFIT = Refit(
    potential_i_j_mol=-10.528,
    potential_ii_j_mol=10.622,
    volume_i_cm3_mol=0.21,
    volume_ii_cm3_mol=-0.042,
    enthalpy_ii_j_mol=170.518,
    propane_and_butanes=0.186,
    carbon_dioxide=-0.07,
    hydrogen_sulfide=-0.001,
    methanol=-0.056,
    glycols=-0.113,
    nacl=-0.027,
)
UNCERTAINTY_K = 0.78  # standard, in fresh water: the root mean square error on studies left out
FITTED = refitted(REFIT)

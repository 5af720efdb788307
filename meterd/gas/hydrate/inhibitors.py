"""How far inhibitors lower the activity of water.

The correlations are those of Hu, Lee and Sum (AIChE J. 63 (2017) 5111, and doi 10.1002/aic.16369),
as quoted by p2f-hydratecalclib, each scaled by a factor that was fitted to measurements.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats
from meterd.gas.hydrate.parameters import REFIT, Refit
from meterd.gas.hydrate.stability import WATER_MOL_KG

Inhibitors = Mapping[str, ArrayLike]
"""Mass fractions of the water phase, by name."""


class Inhibitor(NamedTuple):
    molar_mass_kg_mol: float
    particles: int  # that a molecule gives in solution
    series: tuple[float, ...]  # ln a_w, in rising powers of the particles' mole fraction
    max_mass_fraction: float
    refitted_as: str  # a field of `Refit`; TEG has no measurements, and follows MEG


INHIBITORS = {
    "methanol": Inhibitor(32.04e-3, 1, (0, -1.07931, -0.69338), 0.6, "methanol"),
    "meg": Inhibitor(62.07e-3, 1, (0, -0.99971, -2.21514), 0.7, "glycols"),
    "teg": Inhibitor(150.17e-3, 1, (0, -1.26323, -5.94438), 0.5, "glycols"),
    "nacl": Inhibitor(58.44e-3, 2, (0, -1.06152, 3.25726, -37.2263), 0.26, "nacl"),  # saturated
}
CREDIT_UNCERTAINTY: Mapping[str, float] = {"methanol": 0.13, "meg": 0.16, "teg": 0.25, "nacl": 0.1}
"""The standard uncertainty of each inhibitor's temperature depression, as a share of it.

Rounded up from the errors on studies left out of the fit. That of TEG is a judgement.
"""


def ln_water_activity(inhibitors: Inhibitors, refit: Refit = REFIT) -> Floats:
    """The logarithm of water's activity: zero if fresh, plus a negative term for each inhibitor."""
    return sum(ln_activity_terms(inhibitors, refit).values(), np.zeros(()))


def ln_activity_terms(inhibitors: Inhibitors, refit: Refit = REFIT) -> dict[str, Floats]:
    """Each inhibitor's term of `ln_water_activity`."""
    terms, share_of_limits = {}, np.zeros(())
    for name, given in inhibitors.items():
        require_known("inhibitor", name, INHIBITORS)
        inhibitor, share = INHIBITORS[name], np.asarray(given, dtype=float)
        limit = inhibitor.max_mass_fraction
        if (wrong := share[~((share >= 0) & (share <= limit))]).size:
            raise InputError(
                f"{name} is {wrong[0]:g}; it must be a mass fraction of the water phase, "
                f"from 0 to {limit:g}"
            )
        # The rest counts as water, even in a mixture, which errs toward less protection.
        particles_mol_kg = share * inhibitor.particles / inhibitor.molar_mass_kg_mol
        mole_fraction = particles_mol_kg / (particles_mol_kg + (1 - share) * WATER_MOL_KG)
        factor = np.exp(getattr(refit, inhibitor.refitted_as))
        terms[name] = factor * polyval(mole_fraction, inhibitor.series)
        share_of_limits = share_of_limits + share / limit
    if np.count_nonzero(share_of_limits > 1 + 1e-9):
        limits = " + ".join(f"{name}/{INHIBITORS[name].max_mass_fraction:g}" for name in inhibitors)
        raise InputError(f"the inhibitors are too strong together: {limits} must be at most 1")
    return terms

"""Gas compositions: by name at the edge, as a vector of mole fractions inside."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats

COMPONENTS = (
    "methane",
    "nitrogen",
    "carbon_dioxide",
    "ethane",
    "propane",
    "isobutane",
    "n_butane",
    "isopentane",
    "n_pentane",
    "hexane",
    "heptane",
    "octane",
    "nonane",
    "decane",
    "hydrogen",
    "oxygen",
    "carbon_monoxide",
    "water",
    "hydrogen_sulfide",
    "helium",
    "argon",
    "neopentane",
)
INDEX = {name: index for index, name in enumerate(COMPONENTS)}
HEXANES_PLUS = COMPONENTS[INDEX["hexane"] : INDEX["decane"] + 1]
IS_DRY = np.array(COMPONENTS) != "water"
SUM_TOLERANCE = 0.01  # rounding in a report stays well inside this; a missing component may not

Composition = Mapping[str, ArrayLike]


def to_fractions(composition: Composition) -> Floats:
    """Normalised mole fractions, with `COMPONENTS` along the last axis."""
    shape = np.broadcast_shapes(*(np.shape(share) for share in composition.values()))
    fractions = np.zeros((*shape, len(COMPONENTS)))
    for name, share in composition.items():
        require_known("component", name, INDEX)
        fractions[..., INDEX[name]] = share
        if not np.all(fractions[..., INDEX[name]] >= 0):
            raise InputError(f"the mole fraction of {name} must be a number, zero or more")
    total = fractions.sum(axis=-1, keepdims=True)
    if (wrong := total[np.abs(total - 1) > SUM_TOLERANCE]).size:
        raise InputError(f"the mole fractions add up to {wrong[0]:.6g}; they must add up to 1")
    normalised: Floats = fractions / total
    return normalised


def to_composition(fractions: Floats) -> dict[str, Floats]:
    """The components that are present, by name."""
    by_name = zip(COMPONENTS, np.moveaxis(fractions, -1, 0), strict=True)
    return {name: share for name, share in by_name if np.any(share)}

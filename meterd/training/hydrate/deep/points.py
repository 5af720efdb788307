"""The deep-learning paper's nine inputs: from measurements, or drawn for the physical model."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import HEXANES_PLUS, to_fractions
from meterd.gas.hydrate.equilibrium import MAX_PRESSURE_PA, formation_pressure_pa
from meterd.gas.hydrate.parameters import FITTED, Parameters
from meterd.inference.card import ValidRange
from meterd.training.hydrate.model_set import PRESSURE_RANGE, members
from meterd.training.measurements import Equilibria, read_equilibria

KELVIN = (273.15, 305.0)  # the paper's data, which have no ice
LEAST_METHANE = 0.5


class InputGroup(NamedTuple):
    components: tuple[str, ...]  # draws use the first
    valid_to: float
    drawn_to: float  # further where the physical model, of one gas phase, is no longer trusted


GROUPS = (  # beside methane
    InputGroup(("ethane",), 0.2, 0.25),
    InputGroup(("propane",), 0.1, 0.3),
    InputGroup(("isobutane",), 0.03, 0.05),
    InputGroup(("n_butane",), 0.03, 0.09),
    InputGroup(("n_pentane", "isopentane", "neopentane", *HEXANES_PLUS), 0.01, 0.03),
    InputGroup(("carbon_dioxide",), 0.2, 0.5),
    InputGroup(("nitrogen",), 0.15, 0.2),
)
MEMBERS = members([("methane",), *(group.components for group in GROUPS)])
VALID = (
    ValidRange("temperature_k", *KELVIN),
    PRESSURE_RANGE,
    ValidRange("methane", LEAST_METHANE, 1.0),
    *(ValidRange(name, 0.0, group.valid_to) for group in GROUPS for name in group.components),
)
_LEAST_POINTS = 20  # so that the holdout has two
_USABLE = (
    f"in fresh water, from {KELVIN[0]:g} to {KELVIN[1]:g} K, with at least {LEAST_METHANE:.0%} "
    "methane and nothing but alkanes, CO2 and N2"
)
_PRESENT = 0.65  # the chance of each group in a draw, so that simple gases are drawn too


class Points(NamedTuple):
    fractions: Floats
    temperature_k: Floats
    pressure_pa: Floats

    @property
    def size(self) -> int:
        return len(self.pressure_pa)

    @property
    def shares(self) -> Floats:
        return self.fractions @ MEMBERS.T

    def take(self, rows: Bools | NDArray[np.intp]) -> "Points":
        return Points(*(part[rows] for part in self))


def usable(measured: Equilibria) -> Bools:
    """Which points are in range, in fresh water, and of gases that the network has inputs for."""
    shares, kelvin = measured.fractions @ MEMBERS.T, measured.temperature_k
    covered = np.isclose(shares.sum(axis=1), 1) & (shares[:, 0] > LEAST_METHANE - 1e-9)
    warm = (kelvin >= KELVIN[0]) & (kelvin <= KELVIN[1])
    return np.asarray(measured.fresh & covered & warm & (measured.pressure_pa <= MAX_PRESSURE_PA))


def draw_points(
    count: int, rng: np.random.Generator, parameters: Parameters = FITTED, *, valid: bool = False
) -> Points:
    """Draws up to `count` points of the physical model; with `valid`, within the set's range."""
    highest = np.array([group.valid_to if valid else group.drawn_to for group in GROUPS])
    shape = (count, len(GROUPS))
    # Mostly small shares, where the pressure changes fastest.
    shares = highest * rng.random(shape) ** 3 * (rng.random(shape) < _PRESENT)
    shares = shares[shares.sum(axis=1) <= 1 - LEAST_METHANE]
    gas = {group.components[0]: share for group, share in zip(GROUPS, shares.T, strict=True)}
    fractions = to_fractions({"methane": 1 - shares.sum(axis=1), **gas})
    kelvin = rng.uniform(*KELVIN, len(fractions))
    pascal = formation_pressure_pa(fractions, kelvin, parameters=parameters)
    return Points(fractions, kelvin, pascal).take(np.isfinite(pascal))


def read_points(path: Path) -> tuple[Points, NDArray[np.str_], str]:
    """Returns a file's usable points, their studies, and a sentence that counts them."""
    given = read_equilibria(path)
    kept = given.take(usable(given))
    counts = f"{len(kept.study)} of the {len(given.study)} points given are usable: {_USABLE}"
    if len(kept.study) < _LEAST_POINTS:
        raise InputError(f"{path}: only {counts}; at least {_LEAST_POINTS} are needed")
    points = Points(kept.fractions, kept.temperature_k, kept.pressure_pa)
    return points, kept.study, f"{counts}. Studies: {len(set(kept.study))}."

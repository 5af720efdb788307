"""The LSSVR paper's states of methane, ethane and propane, labelled by the physical model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats
from meterd.gas.composition import to_fractions
from meterd.gas.hydrate.equilibrium import formation_pressure_pa

GASES = ("methane", "ethane", "propane")
KELVIN, METHANE = (253.0, 303.0), (0.9, 1.0)
_DISTINGUISHING = 0.5  # the usual coefficient of grey relational analysis

Limits = tuple[float, float]


class Grid(NamedTuple):
    inputs: Floats  # a row a state: the temperature in K, then the mole fractions of `GASES`
    pressure_pa: Floats


def fractions_of(inputs: Floats) -> Floats:
    return to_fractions(dict(zip(GASES, inputs.T[1:], strict=True)))


def training_grid() -> Grid:
    """The states of table 2: 21 gases at 26 temperatures."""
    states = [
        (kelvin, ethane / 100, (heavy - ethane) / 100)
        for heavy in range(0, 11, 2)
        for ethane in range(heavy, -1, -2)
        for kelvin in range(253, 304, 2)
    ]
    return labelled(*np.transpose(states))


def testing_grid() -> Grid:
    """The test states, after table 3 (95 % methane): propane replaces ethane as the gas warms."""
    heavy, step = np.meshgrid([0.09, 0.07, 0.05, 0.03, 0.01], np.arange(11), indexing="ij")
    return labelled(264 + 2 * step, heavy * (1 - step / 10), heavy * step / 10)


def draw_states(kelvin: Limits, methane: Limits, count: int, rng: np.random.Generator) -> Grid:
    heavy = 1 - rng.uniform(*methane, count)
    ethane = heavy * rng.random(count)
    return labelled(rng.uniform(*kelvin, count), ethane, heavy - ethane)


def add_instrument_error(inputs: Floats, noise: float, rng: np.random.Generator) -> Floats:
    """Adds error with a standard deviation of `noise` in K, and in mol % of ethane and propane."""
    kelvin, _, ethane, propane = rng.normal(inputs, noise * np.array([1, 0, 0.01, 0.01])).T
    return _inputs(kelvin, ethane.clip(0), propane.clip(0))


def grey_grades(inputs: Floats, target: Floats) -> Floats:
    """Each column's grey relational grade (equations 2 to 4); 1 if it follows the target."""
    table = np.column_stack([target, inputs])
    scaled = (table - table.min(axis=0)) / np.ptp(table, axis=0)
    gaps = np.abs(scaled[:, 1:] - scaled[:, :1])
    floor = _DISTINGUISHING * gaps.max()
    return np.asarray(((gaps.min() + floor) / (gaps + floor)).mean(axis=0))


def _inputs(kelvin: ArrayLike, ethane: Floats, propane: Floats) -> Floats:
    return np.column_stack([np.ravel(x) for x in (kelvin, 1 - ethane - propane, ethane, propane)])


def labelled(kelvin: ArrayLike, ethane: Floats, propane: Floats) -> Grid:
    """The states with the physical model's pressures, less those that it cannot answer."""
    inputs = _inputs(kelvin, ethane, propane)
    pascal = formation_pressure_pa(fractions_of(inputs), inputs[:, 0])
    return Grid(inputs[np.isfinite(pascal)], pascal[np.isfinite(pascal)])

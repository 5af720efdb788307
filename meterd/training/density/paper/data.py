"""The data set of section 2.2: made-up gases, each at the 50 states of table 2."""

from itertools import product

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.training.gases.samples import Samples, simulate

REFERENCE = parse_reference("20/20")
TEMPERATURES_K = (253, 273, 293, 313, 333)
PRESSURES_MPA = (0.1, 0.2, 0.4, 0.8, 1.6, 2.5, 4.0, 6.0, 8.0, 10.0)

# Figure 5 takes its ranges from GB/T 17747.2, the Chinese edition of ISO 12213-2. These are that
# standard's limits for pipeline gas, each with a power that skews a uniform draw toward zero. The
# powers, and 12 % for each inert gas in place of 20 %, give the calorific values that table 8
# implies: a mean of 36.0 MJ/m³ (MAE over MAPE) and a standard deviation of 2.0 (RMSE and R²).
_LEAST_METHANE = 0.7
_RANGES = {
    ("nitrogen",): (0.12, 3),
    ("carbon_dioxide",): (0.12, 3),
    ("ethane",): (0.1, 5),
    ("propane",): (0.035, 5),
    ("n_butane", "isobutane"): (0.015, 5),
    ("n_pentane", "isopentane", "neopentane"): (0.005, 5),
    ("hexane",): (0.001, 5),
}


def draw_grid(count: int, rng: np.random.Generator) -> Samples:
    gases = np.array([_draw_gas(rng) for _ in range(count)])
    states = np.array(list(product(TEMPERATURES_K, PRESSURES_MPA)))
    kelvin, mpa = np.tile(states, (count, 1)).T
    return simulate(gases.repeat(len(states), axis=0), kelvin, 1e6 * mpa)


def split_rows(samples: Samples, rng: np.random.Generator) -> tuple[Samples, Samples]:
    """Splits by row, 80 % for training and 20 % for testing, so both parts have the same gases."""
    training, testing = np.split(rng.permutation(len(samples.z)), [len(samples.z) * 4 // 5])
    return samples.select(training), samples.select(testing)


def calorific_value_mj_m3(samples: Samples) -> Floats:
    return properties(samples.fractions.T, REFERENCE).ideal_calorific_value_mj_m3


def _draw_gas(rng: np.random.Generator) -> Floats:
    while True:
        gas = np.zeros(len(COMPONENTS))
        for isomers, (most, power) in _RANGES.items():
            shares = rng.dirichlet(np.ones(len(isomers)))
            gas[[INDEX[name] for name in isomers]] = most * rng.random() ** power * shares
        gas[INDEX["methane"]] = 1 - gas.sum()
        if gas[INDEX["methane"]] >= _LEAST_METHANE:
            return gas

"""Which gases a model should expect. Two readings cannot fix a composition, so this matters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct, json
from sklearn.mixture import GaussianMixture

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import COMPONENTS, HEXANES_PLUS, INDEX
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.inference.model_set import read_model_file

PRIOR_FILE = "prior.json"
MIN_GASES = 10
MIN_METHANE = 0.65
MAX_MOLAR_MASS_KG_MOL = 0.0245
BROAD_SHARE = 0.15
_MAX_CLUSTERS, _GASES_A_CLUSTER = 3, 25
_EXTRA_VARIANCE = 0.04  # of a logarithm: no cluster is narrower than 20 % in any direction
_LEAST_SCATTER, _SCATTER_OF_ONE = 0.02, 0.15  # relative, in each group of a site's gas
_BLENDING = 0.25  # standard deviation of the step from one analysis toward another


class Group(NamedTuple):
    members: tuple[str, ...]
    floor: float  # added before the logarithm, since less than this makes no difference
    most: float


# Everything but methane. Minor components go with the one that they most resemble.
GROUPS = {
    "nitrogen": Group(("nitrogen", "oxygen", "argon", "carbon_monoxide"), 2e-3, 0.22),
    "carbon_dioxide": Group(("carbon_dioxide",), 2e-3, 0.20),
    "ethane": Group(("ethane",), 3e-3, 0.17),
    "propane": Group(("propane",), 1e-3, 0.08),
    "butanes": Group(("n_butane", "isobutane"), 5e-4, 0.03),
    "pentanes": Group(("isopentane", "n_pentane", "neopentane"), 3e-4, 0.01),
    "hexanes_plus": Group(HEXANES_PLUS, 3e-4, 0.005),
    "light_traces": Group(("helium", "hydrogen"), 2e-4, 0.005),
}
_FLOORS = np.array([group.floor for group in GROUPS.values()])
_MOST = np.array([group.most for group in GROUPS.values()])
_MEMBERSHIP = np.array([[name in g.members for g in GROUPS.values()] for name in COMPONENTS])


class Cluster(Struct, frozen=True):
    weight: float
    mean: list[float]
    covariance: list[list[float]]


class Prior(Struct, frozen=True):
    """A Gaussian mixture over the logarithms of the mole fractions of `GROUPS`."""

    groups: list[str]
    gases_fitted: int
    clusters: list[Cluster]


def covered(fractions: Floats) -> Bools:
    """Whether each gas is sweet, dry, and within the limits of every group."""
    groups, methane = fractions @ _MEMBERSHIP, fractions[:, INDEX["methane"]]
    within: Bools = (
        np.all(groups <= _MOST, axis=1)
        & (methane >= MIN_METHANE)
        & (methane + groups.sum(axis=1) > 0.998)
        & (fractions @ MOLAR_MASS_KG_MOL <= MAX_MOLAR_MASS_KG_MOL)
    )
    return within


def usable(fractions: Floats) -> Bools:
    """Which gases are covered. Refuses a collection with too few of them."""
    within = covered(fractions)
    if (count := within.sum()) < MIN_GASES:
        raise InputError(
            f"a prior needs at least {MIN_GASES} analyses within the models' limits of "
            f"composition, and {count} of these {len(fractions)} are"
        )
    return within


def shipped_prior() -> Prior:
    return json.decode(read_model_file("default", PRIOR_FILE), type=Prior)


def fit_prior(fractions: Floats, seed: int) -> Prior:
    """Fits a prior to gases of many sources. This is how the shipped prior was made."""
    groups = fractions[usable(fractions)] @ _MEMBERSHIP
    mixture = GaussianMixture(
        int(np.clip(len(groups) // _GASES_A_CLUSTER, 1, _MAX_CLUSTERS)),
        reg_covar=_EXTRA_VARIANCE,
        n_init=10,
        random_state=seed,
    ).fit(np.log(groups + _FLOORS))
    parameters = (mixture.weights_, mixture.means_, mixture.covariances_)
    clusters = list(map(Cluster, *(values.round(5).tolist() for values in parameters)))
    return Prior(list(GROUPS), len(groups), clusters)


def draw_gases(prior: Prior, count: int, rng: np.random.Generator) -> Floats:
    """Mole fractions of gases with no hydrogen added: most as fitted, some far more varied."""

    def groups() -> Floats:
        broad = rng.random((count, 1)) < BROAD_SHARE
        return np.where(broad, _broad(count, rng), _fitted(prior, count, rng))

    return _draw_covered(groups, count, rng)


def draw_like(history: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Gases like these covered analyses: each is one of them, moved to or from another.

    Supplies mix linearly, so this follows a site's blends without fitting anything, and needs no
    variety in the history. The scatter stands for what it has not shown, more so if it is short.
    """
    analyses = history @ _MEMBERSHIP
    scatter = _LEAST_SCATTER + _SCATTER_OF_ONE / np.sqrt(len(history))

    def groups() -> Floats:
        one, other = analyses[rng.integers(len(analyses), size=(2, count))]
        blends = one + rng.normal(0, _BLENDING, (count, 1)) * (other - one)
        scattered: Floats = blends + rng.normal(0, scatter, blends.shape) * (blends + _FLOORS)
        return scattered.clip(min=0)

    return _draw_covered(groups, count, rng)


def _draw_covered(groups: Callable[[], Floats], count: int, rng: np.random.Generator) -> Floats:
    gases = np.empty((0, len(COMPONENTS)))
    while len(gases) < count:
        drawn = _split(groups(), rng)
        gases = np.vstack([gases, drawn[covered(drawn)]])
    return gases[:count]


def _fitted(prior: Prior, count: int, rng: np.random.Generator) -> Floats:
    weights = np.array([cluster.weight for cluster in prior.clusters])
    sizes = rng.multinomial(count, weights / weights.sum())
    logarithms = [
        rng.multivariate_normal(cluster.mean, cluster.covariance, size, method="cholesky")
        for cluster, size in zip(prior.clusters, sizes, strict=True)
    ]
    groups: Floats = np.exp(rng.permutation(np.vstack(logarithms))) - _FLOORS
    return groups.clip(min=0)


def _broad(count: int, rng: np.random.Generator) -> Floats:
    """Pipeline gas from lean to rich, LNG, low-calorific gas and biomethane, to their limits."""

    def up_to(most: float, skew: float = 1) -> Floats:
        return most * rng.random(count) ** skew

    def chain(ethane: Floats, tail: float) -> list[Floats]:
        """Draws ethane's heavier alkanes, each as a share of the one before."""
        ratios = rng.uniform([0.08, 0.15, 0.05, 0.1], [0.55, 0.55, 0.45, 1.0], (count, 4))
        return [ethane, *(ethane * np.cumprod(ratios * [1, 1, tail, 1], axis=1).T)]

    none = np.zeros(count)
    propane = up_to(0.08) * (rng.random(count) < 0.5)  # added to biomethane to enrich it
    families = [
        [up_to(0.12, 3), up_to(0.05, 2), *chain(up_to(0.17), 1), up_to(0.002, 6)],
        [up_to(0.015, 2), none, *chain(up_to(0.15), 0.1), none],
        [up_to(0.22), up_to(0.2, 4), *chain(up_to(0.08), 1), up_to(0.002, 4)],
        [up_to(0.03, 2), up_to(0.04), none, propane, propane * up_to(0.1), none, none, none],
    ]
    family = rng.choice(len(families), count, p=[0.45, 0.15, 0.25, 0.15])
    return np.array(families)[family, :, np.arange(count)]


def _split(groups: Floats, rng: np.random.Generator) -> Floats:
    """Turns groups into components: few for each, as every one slows the equation of state."""
    fractions = np.zeros((len(groups), len(COMPONENTS)))
    fractions[:, [INDEX[group.members[0]] for group in GROUPS.values()]] = groups
    for source, other, shares in (
        ("n_butane", "isobutane", (0.3, 0.6)),
        ("hexane", "heptane", (0.0, 0.8)),
    ):
        moved = fractions[:, INDEX[source]] * rng.uniform(*shares, len(groups))
        fractions[:, INDEX[source]] -= moved
        fractions[:, INDEX[other]] = moved
    fractions[:, INDEX["methane"]] = 1 - groups.sum(axis=1)
    return fractions

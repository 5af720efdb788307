"""Searches for the least cost within a box, without gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from meterd.gas.arrays import Floats

# Yields points of the unit cube, one a row, and is sent their costs.
Search = Generator[Floats, Floats, None]
_INERTIA = (0.6, 0.9)  # of a particle: the least and the most
_MUTATION_RATE = 0.2
_WORST = 1e100  # stands in for a cost that is not finite, so that costs can still be averaged


class Optimum(NamedTuple):
    point: Floats
    cost: float
    history: Floats  # the least cost so far, at the start and after each round


@dataclass(frozen=True)
class Tuner(ABC):
    size: int = 20  # points a round
    rounds: int = 50

    def minimise(
        self, cost: Callable[[Floats], float], bounds: ArrayLike, rng: np.random.Generator
    ) -> Optimum:
        """Searches for the least cost. `bounds` has each coordinate's lowest and highest value."""
        lowest, highest = np.asarray(bounds, dtype=float).T
        span = highest - lowest
        search = self._search(rng.random((self.size, len(span))), span, rng)
        best, costs, history = lowest, np.empty(0), [np.inf]
        for done in range(self.rounds + 1):
            points = lowest + span * (search.send(costs) if done else next(search))
            costs = np.fmin([cost(point) for point in points], _WORST)
            if costs.min() < history[-1]:
                best = points[costs.argmin()]
            history.append(min(history[-1], costs.min()))
        if history[-1] == _WORST:
            raise ValueError("no point that was tried has a finite cost")
        return Optimum(best, history[-1], np.array(history[1:]))

    @abstractmethod
    def _search(self, points: Floats, span: Floats, rng: np.random.Generator) -> Search: ...


@dataclass(frozen=True)
class Swarm(Tuner):
    """PSO, with the settings of the hydrate LSSVR paper (equations 11 and 12, section 3.4)."""

    max_speed: float = np.inf  # a round, in the bounds' units

    def _search(self, points: Floats, span: Floats, rng: np.random.Generator) -> Search:
        limit = np.minimum(self.max_speed / span, 0.2)  # swarms that fly faster hit the walls
        speeds = rng.uniform(-limit, limit, points.shape)
        own_best, own_costs = points.copy(), np.full(self.size, np.inf)
        for progress in np.linspace(0, 1, self.rounds + 1):
            costs = yield points
            better = costs < own_costs
            own_best[better], own_costs[better] = points[better], costs[better]
            inertia, own, social = self.weights(costs, progress)
            speeds = (
                inertia[:, None] * speeds
                + own * rng.random(points.shape) * (own_best - points)
                + social * rng.random(points.shape) * (own_best[own_costs.argmin()] - points)
            ).clip(-limit, limit)
            points = (points + speeds).clip(0, 1)

    def weights(self, costs: Floats, progress: float) -> tuple[Floats, float, float]:
        """Each particle's inertia, and the pulls of its own best point and of the swarm's."""
        least, most = _INERTIA
        return np.full(len(costs), most - (most - least) * progress), 2.0, 2.0


class ImprovedSwarm(Swarm):
    """IPSO: good particles slow down, and the swarm's pull grows (equations 13 and 14)."""

    def weights(self, costs: Floats, progress: float) -> tuple[Floats, float, float]:
        excess = costs - costs.min()
        inertia = np.interp(excess / (excess.mean() or 1), (0, 1), _INERTIA)
        return inertia, 2.5 - 2 * progress, 0.5 + 2 * progress


class Genetic(Tuner):
    """A real-coded GA: tournaments of two, blend crossover, Gaussian mutation and one elite."""

    def _search(self, points: Floats, span: Floats, rng: np.random.Generator) -> Search:
        for spread in np.geomspace(0.2, 0.01, self.rounds + 1):
            costs = yield points
            first, second = rng.integers(self.size, size=(2, 2, self.size))
            mothers, fathers = points[np.where(costs[first] < costs[second], first, second)]
            children = mothers + rng.uniform(-0.5, 1.5, points.shape) * (fathers - mothers)
            mutated = rng.random(points.shape) < _MUTATION_RATE
            children += mutated * rng.normal(0, spread, points.shape)
            children[0] = points[costs.argmin()]
            points = children.clip(0, 1)


class CoupledAnnealing(Tuner):
    """CSA with variance control, after Xavier-de-Souza, Suykens, Vandewalle and Bollé (2010).

    The chains share one chance of accepting a worse point, most of which goes to the worst chain.
    """

    def _search(self, points: Floats, span: Floats, rng: np.random.Generator) -> Search:
        costs = yield points
        temperature = float(np.median(costs - costs.min())) or 1.0
        wanted_variance = 0.99 * (self.size - 1) / self.size**2
        for step in np.geomspace(0.2, 0.002, self.rounds):
            probes = (points + step * rng.standard_cauchy(points.shape)).clip(0, 1)
            probe_costs = yield probes
            chances = softmax(costs / temperature)
            accepted = (probe_costs < costs) | (rng.random(self.size) < chances)
            points = np.where(accepted[:, None], probes, points)
            costs = np.where(accepted, probe_costs, costs)
            temperature *= 0.95 if chances.var() < wanted_variance else 1.05

"""ANFIS (Jang, 1993): first-order Sugeno rules with bell-shaped memberships."""

from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats
from meterd.training.estimators.tuners import Tuner
from meterd.training.graph import Value, linear, op, stack

_CENTRE, _WIDTH, _STEEPNESS = (0.0, 1.0), (0.2, 2.0), (1.0, 3.0)
_RIDGE = 1e-3  # overlapping rules, and inputs that move together, leave the lines undetermined


class Anfis(NamedTuple):
    """Fitted rules for inputs from 0 to 1. Each array has a row a rule, and a column an input."""

    centres: Floats
    widths: Floats
    steepness: Floats
    lines: Floats  # each rule's slopes, then its offset

    def predict(self, x: Floats) -> Floats:
        return _terms(x, self.centres, self.widths, self.steepness) @ self.lines.ravel()

    def graph(self, inputs: Value) -> Value:
        strengths = []
        for rule in zip(self.centres, self.widths, self.steepness, strict=True):
            centre, width, steepness = (values[:, None] for values in rule)
            distance = (inputs - centre) / width
            grades = 1 / (1 + op("Pow", distance * distance, steepness))
            strengths.append(op("Exp", linear(np.ones(len(centre)), op("Log", grades))))
        firing, every = stack(*strengths), np.ones(len(strengths))
        outputs = linear(self.lines[:, :-1], inputs, self.lines[:, -1])
        return linear(every, firing * outputs) / linear(every, firing)


def fit_anfis(x: Floats, y: Floats, rules: int, tuner: Tuner, rng: np.random.Generator) -> Anfis:
    """Fits the memberships by the tuner and, at each of its points, the lines by least squares."""

    def solved(point: Floats) -> tuple[Anfis, float]:
        centres, widths, steepness = point.reshape(3, rules, -1)
        terms = _terms(x, centres, widths, steepness)
        lines = np.linalg.solve(terms.T @ terms + _RIDGE * np.eye(terms.shape[1]), terms.T @ y)
        error = float(np.square(terms @ lines - y).mean())
        return Anfis(centres, widths, steepness, lines.astype(float).reshape(rules, -1)), error

    bounds = np.repeat([_CENTRE, _WIDTH, _STEEPNESS], rules * x.shape[1], axis=0)
    return solved(tuner.minimise(lambda point: solved(point)[1], bounds, rng).point)[0]


def _terms(x: Floats, centres: Floats, widths: Floats, steepness: Floats) -> Floats:
    """What multiplies each of the lines' coefficients: a row a sample."""
    firing = (1 / (1 + np.square((x[:, None] - centres) / widths) ** steepness)).prod(axis=2)
    shares = firing / firing.sum(axis=1, keepdims=True)
    terms: Floats = shares[:, :, None] * np.column_stack([x, np.ones(len(x))])[:, None]
    return terms.reshape(len(x), -1)

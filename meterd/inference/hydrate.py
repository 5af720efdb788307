"""The hydrate curve from a model set, with the physical model behind it.

A set of kind `KIND` holds `TEMPERATURE_FILE`, `PRESSURE_FILE` or both. A missing one is found by
inverting the other.

- A graph has one input, `GRAPH_INPUT`: float64, a column a sample. Its rows are the mole fractions
  of `COMPONENTS`, then the condition (Pa for the temperature graph, K for the pressure graph), then
  the logarithm of the water's activity.
- It has one output, of shape (1, samples), in K or Pa. NaN leaves a sample to the physical model.
  The temperature graph may give -inf for "below 245 K".
- The card's `inputs` give the range, of answers as well: `temperature_k` and `pressure_pa`, each
  component that the set covers, and `ln_water_activity`. What is not listed must be zero, so a set
  that knows no inhibitors leaves those rows to the physical model.
- The card's `scores[UNCERTAINTY_TRIAL][UNCERTAINTY_FIGURE]` is the standard uncertainty of the
  temperature in fresh water, against measurements.
"""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, SUM_TOLERANCE
from meterd.gas.hydrate import equilibrium
from meterd.gas.hydrate.parameters import FITTED, UNCERTAINTY_K
from meterd.gas.hydrate.roots import first_crossing
from meterd.inference.model_set import ModelSet, load_model_set

KIND = "hydrate"
PHYSICAL = "physical"
TEMPERATURE_FILE, PRESSURE_FILE = "temperature.onnx", "pressure.onnx"
GRAPH_INPUT = "rows"
CONDITION_ROW, ACTIVITY_ROW = len(COMPONENTS), len(COMPONENTS) + 1
UNCERTAINTY_TRIAL, UNCERTAINTY_FIGURE = "fresh water", "uncertainty_k"

_BLOCK_ROWS = 512  # keeps a graph's work in the cache
_SCAN_POINTS = 12


class HydrateModel:
    """The hydrate curve of a gas, with no safety allowance.

    `models` is a shipped name, a folder, or "physical". Arguments broadcast, with `COMPONENTS`
    along the last axis of `fractions`.
    """

    def __init__(self, models: str | Path = "hydrate") -> None:
        self._temperature: _Curve | None = None
        self._pressure: _Curve | None = None
        self.digest = sha256(repr(FITTED).encode()).hexdigest()
        self.uncertainty_k = UNCERTAINTY_K
        if str(models) != PHYSICAL:
            model_set = load_model_set(models, KIND)
            self._temperature = _Curve(model_set, finds_temperature=True)
            self._pressure = _Curve(model_set, finds_temperature=False)
            self.digest = model_set.digest
            # The physical model answers some rows, so no set can claim to be better.
            stated = model_set.card.scores.get(UNCERTAINTY_TRIAL, {}).get(UNCERTAINTY_FIGURE, 0.0)
            self.uncertainty_k = max(stated, UNCERTAINTY_K)

    def temperature_k(
        self, fractions: Floats, pressure_pa: ArrayLike, ln_water_activity: ArrayLike = 0.0
    ) -> Floats:
        """The formation temperature: -inf if under 245 K; NaN if over 305 K or not judged."""
        physical = equilibrium.formation_temperature_k
        return _answer(self._temperature, physical, fractions, pressure_pa, ln_water_activity)

    def pressure_pa(
        self, fractions: Floats, temperature_k: ArrayLike, ln_water_activity: ArrayLike = 0.0
    ) -> Floats:
        """The lowest pressure with stable hydrate: inf if over 100 MPa; NaN if not judged."""
        physical = equilibrium.formation_pressure_pa
        return _answer(self._pressure, physical, fractions, temperature_k, ln_water_activity)


def graph_rows(fractions: Floats, condition: ArrayLike, ln_water_activity: ArrayLike) -> Floats:
    """A graph's input, with the samples in the arguments' broadcast shape after the first axis."""
    shape = np.broadcast(fractions[..., 0], condition, ln_water_activity).shape
    rows = np.empty((ACTIVITY_ROW + 1, *shape))
    rows.transpose(*range(1, rows.ndim), 0)[..., :CONDITION_ROW] = fractions
    rows[CONDITION_ROW], rows[ACTIVITY_ROW] = condition, ln_water_activity
    return rows


class _Curve:
    """One direction of a set. It gives NaN outside the set's range."""

    def __init__(self, model_set: ModelSet, *, finds_temperature: bool) -> None:
        limits = {one.name: (one.lowest, one.highest) for one in model_set.card.inputs}
        directions = [("temperature_k", TEMPERATURE_FILE), ("pressure_pa", PRESSURE_FILE)]
        (found, own), (given, other) = directions if finds_temperature else directions[::-1]
        if not {found, given} <= limits.keys():
            raise InputError(f"{model_set.folder}: the card gives no range of {found} and {given}")
        ranges = [limits.get(name, (0, 0)) for name in (*COMPONENTS, given, "ln_water_activity")]
        ranges.append((1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE))
        # A test a row: each input and the fractions' sum, from below and from above.
        each = np.eye(ACTIVITY_ROW + 1)
        each = np.vstack([each, each[:CONDITION_ROW].sum(axis=0)])
        lowest, highest = np.array(ranges, dtype=float).T
        self._tests, self._limits = np.vstack([each, -each]), np.r_[lowest, -highest][:, None]
        self._lowest, self._highest = limits[found]
        self._inverts = own not in model_set.card.sha256
        self._session = model_set.session(other if self._inverts else own)

    def __call__(self, rows: Floats) -> Floats:
        if rows.shape[1] > _BLOCK_ROWS:
            starts = range(_BLOCK_ROWS, rows.shape[1], _BLOCK_ROWS)
            return np.concatenate([self(block) for block in np.split(rows, starts, axis=1)])
        found = self._invert(rows) if self._inverts else self._run(rows)
        with np.errstate(invalid="ignore"):
            holds = (self._tests @ rows >= self._limits).all(axis=0)
        holds &= (found <= self._highest) & ((found >= self._lowest) | (found == -np.inf))
        return np.where(holds, found, np.nan)

    def _run(self, rows: Floats) -> Floats:
        found: Floats = self._session.run(None, {GRAPH_INPUT: rows})[0][0]
        return found

    def _invert(self, rows: Floats) -> Floats:
        """Solves the other graph, which rises and is nearly straight in logarithms."""

        def residual(ln_trial: Floats) -> Floats:
            trials = graph_rows(rows[:CONDITION_ROW].T, np.exp(ln_trial), rows[ACTIVITY_ROW])
            found = self._run(trials.reshape(len(rows), -1)).reshape(trials.shape[1:])
            ln_ratio: Floats = np.log(np.maximum(found, 1.0) / rows[CONDITION_ROW])
            return ln_ratio

        grid = np.linspace(np.log(self._lowest), np.log(self._highest), _SCAN_POINTS)
        return np.exp(first_crossing(residual, grid))


def _answer(
    curve: _Curve | None,
    physical: Callable[[Floats, ArrayLike, ArrayLike], Floats],
    fractions: Floats,
    condition: ArrayLike,
    ln_water_activity: ArrayLike,
) -> Floats:
    shaped = graph_rows(fractions, condition, ln_water_activity)
    if curve is None or not shaped.size:
        return physical(fractions, condition, ln_water_activity)
    rows = shaped.reshape(len(shaped), -1)
    found = curve(rows)
    if np.count_nonzero(left := np.isnan(found)):
        rest = rows[:, left]
        found[left] = physical(rest[:CONDITION_ROW].T, rest[CONDITION_ROW], rest[ACTIVITY_ROW])
    return found.reshape(shaped.shape[1:])[()]

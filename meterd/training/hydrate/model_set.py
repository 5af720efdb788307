"""Turns a model of the formation pressure into a hydrate set, and scores the set as it is used."""

from collections.abc import Sequence

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.gas.hydrate.equilibrium import MAX_PRESSURE_PA
from meterd.gas.hydrate.parameters import UNCERTAINTY_K
from meterd.inference import hydrate
from meterd.inference.card import Scores, ValidRange
from meterd.inference.hydrate import ACTIVITY_ROW, CONDITION_ROW, GRAPH_INPUT, HydrateModel
from meterd.training.evaluation import error_figures
from meterd.training.graph import Value, linear, placeholder

PRESSURE_RANGE = ValidRange("pressure_pa", 1e4, MAX_PRESSURE_PA)
_ROWS = placeholder(GRAPH_INPUT, (ACTIVITY_ROW + 1, None))


def members(groups: Sequence[Sequence[str]]) -> Floats:
    """A matrix that adds up mole fractions, with a row for each group of components."""
    return np.array([[name in group for name in INDEX] for group in groups], dtype=float)


def graph_inputs(groups: Floats) -> tuple[Value, Value]:
    """The temperature and the groups' shares, normalised: a sum may be off by a percent."""
    fractions = _ROWS.rows(range(CONDITION_ROW))
    total = linear(np.ones(CONDITION_ROW), fractions)
    return _ROWS.row(CONDITION_ROW), linear(groups, fractions) / total


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.square(errors).mean()))


def score_set(
    model: HydrateModel, fractions: Floats, temperature_k: Floats, pressure_pa: Floats
) -> dict[str, float]:
    """Scores a set in both directions at points on the curve, less those that it cannot answer."""
    errors_k = model.temperature_k(fractions, pressure_pa) - temperature_k
    errors_pct = 100 * (model.pressure_pa(fractions, temperature_k) / pressure_pa - 1)
    answered = np.isfinite(errors_k + errors_pct)
    return {
        "points": int(answered.sum()),
        **error_figures("error_pct", errors_pct[answered]),
        "rms_error_k": round(rms(errors_k[answered]), 3),
        "worst_error_k": round(float(np.abs(errors_k[answered]).max()), 3),
    }


def uncertainty_scores(distance: dict[str, float], least_k: float = 0.0) -> Scores:
    """The card's uncertainty: the physical model's and the `distance` from it, in quadrature."""
    kelvin = max(least_k, float(np.hypot(UNCERTAINTY_K, distance["rms_error_k"])))
    return {hydrate.UNCERTAINTY_TRIAL: {hydrate.UNCERTAINTY_FIGURE: round(kelvin, 3)}}

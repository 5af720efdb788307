"""Gas dissolved in brine from a model set, with the physical model behind it.

A set of kind `KIND` holds `GRAPH_FILE`. Its input, `GRAPH_INPUT`, is float64, with a row for each
field of `Conditions` and a column a sample. Its output, of shape (1, samples), is all the dissolved
gas in mol per kg of water. The card's `inputs` give the range of each field.
"""

from hashlib import sha256
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.solubility import FITTED, Conditions, Dissolved, equilibrium
from meterd.inference.model_set import load_model_set

KIND = "solubility"
PHYSICAL = "physical"
GRAPH_FILE, GRAPH_INPUT = "solubility.onnx", "rows"

_BLOCK_ROWS = 512  # a kernel model's memory grows with samples times training points
# Studies differ by far less. Beyond it, a set is in a corner of its range that had no data.
_CREDIBLE_FACTOR = 2.0
_ROUNDING = 1e-9  # so that 45 °C is within a range that starts at 318.15 K


class SolubilityModel:
    """The solubility of gas in brine. `models` is "physical", or the folder of a trained set."""

    def __init__(self, models: str | Path = PHYSICAL) -> None:
        self.digest = sha256(repr(FITTED).encode()).hexdigest()
        self._session = None
        if str(models) != PHYSICAL:
            model_set = load_model_set(models, KIND)
            limits = {one.name: (one.lowest, one.highest) for one in model_set.card.inputs}
            if missing := [name for name in Conditions._fields if name not in limits]:
                raise InputError(f"{model_set.folder}: the card gives no range of {missing[0]}")
            self._limits = [limits[name] for name in Conditions._fields]
            self._session = model_set.session(GRAPH_FILE)
            self.digest = model_set.digest

    def dissolved(self, *state: ArrayLike) -> Dissolved:
        """The gas dissolved at the fields of `Conditions`, which broadcast. NaN out of range."""
        return self.answer(Conditions.of(*state))[0]

    def answer(self, conditions: Conditions) -> tuple[Dissolved, Bools]:
        """The dissolved gas, and where the trained set gave its total. The split is physical."""
        physical = equilibrium(conditions)
        if self._session is None:
            return physical, np.zeros(conditions.pressure_pa.shape, dtype=bool)
        scale = self._trained_total(conditions) / physical.total_mol_kg
        trained = (scale >= 1 / _CREDIBLE_FACTOR) & (scale <= _CREDIBLE_FACTOR)
        scale = np.where(trained, scale, 1.0)
        return Dissolved(scale * physical.hydrogen_mol_kg, scale * physical.methane_mol_kg), trained

    def _trained_total(self, conditions: Conditions) -> Floats:
        """The trained set's total in mol/kg, or NaN outside its range."""
        assert self._session
        rows = np.reshape(conditions, (len(conditions), -1))
        lowest, highest = np.array(self._limits).T[..., None]
        within = (rows >= lowest * (1 - _ROUNDING)) & (rows <= highest * (1 + _ROUNDING))
        asked, total = np.flatnonzero(within.all(axis=0)), np.full(rows.shape[1], np.nan)
        for start in range(0, len(asked), _BLOCK_ROWS):
            block = asked[start : start + _BLOCK_ROWS]
            total[block] = self._session.run(None, {GRAPH_INPUT: rows.take(block, axis=1)})[0][0]
        return total.reshape(conditions.pressure_pa.shape)

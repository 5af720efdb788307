"""One known gas at very many states, with GERG-2008 solved at few of them.

Z is smooth, so a polynomial stands in for it on each tile of temperature and pressure. Where that
does not converge, as near the critical point or past the equation's range, each row is solved.
"""

from collections import Counter
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from meterd.gas.arrays import Floats
from meterd.gas.dew_point import DewLine
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.inference.estimate import ANALYSIS, GasEstimate, Readings, Sites, at_line
from meterd.inference.instruments import Instruments
from meterd.metering.gas_quality.assumptions import FIXED_U95_PCT

_TILE_K, _TILE_LN_PA = 10.0, 0.25
_NODES = chebyshev.chebpts2(8)  # from -1 to 1, so a tile's corners are among them
_TO_TERMS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_MOST_LAST_TERM = 1e-9  # of Z, which is written to eight decimals


class KnownGas:
    """Estimates as `AnalysedGas` does."""

    def __init__(self, fractions: Floats, reference: str, instruments: Instruments) -> None:
        from meterd.inference.analysed import AnalysedGas  # loads CoolProp

        self.dew_line = DewLine.of(fractions.tolist())
        self._fractions, self._reference = fractions, parse_reference(reference)
        self._exact = AnalysedGas(reference, FIXED_U95_PCT, instruments)
        self._terms = cache(self._fitted)
        self._rows_on: Counter[complex] = Counter()  # a tile is fitted once that pays

    def estimate_named(self, readings: Readings, sites: Sites = ()) -> GasEstimate:
        kelvin, pascal = readings["temperature_k"], readings["pressure_pa"]
        z, in_range = np.full(len(kelvin), np.nan), np.zeros(len(kelvin), dtype=bool)
        # As one complex number, a place is quick to sort by.
        places = kelvin / _TILE_K + 1j * (np.log(pascal) / _TILE_LN_PA)
        tiles = np.floor(places.real) + 1j * np.floor(places.imag)
        for tile in np.unique(tiles[np.isfinite(tiles)]).tolist():
            rows = np.flatnonzero(tiles == tile)
            self._rows_on[tile] += len(rows)
            terms = self._terms(tile) if self._rows_on[tile] > len(_NODES) ** 2 else None
            if terms is None:
                solved = self._solved(kelvin[rows], pascal[rows])
                z[rows], in_range[rows] = solved.z, solved.in_range
            else:
                within = 2 * (places[rows] - tile) - (1 + 1j)
                x, y = (chebyshev.chebvander(v, len(terms) - 1) for v in (within.real, within.imag))
                z[rows], in_range[rows] = (x @ terms * y).sum(axis=1), True
        fractions = np.tile(self._fractions, (len(z), 1))
        gas, u95_pct = properties(fractions, self._reference), np.full(len(z), FIXED_U95_PCT)
        return at_line(gas, z, u95_pct, in_range, fractions, readings, self._exact.instruments)

    def _fitted(self, tile: complex) -> Floats | None:
        """Gives a tile's Chebyshev terms, if they have converged."""
        shares = (_NODES + 1) / 2
        axes = (tile.real + shares) * _TILE_K, np.exp((tile.imag + shares) * _TILE_LN_PA)
        kelvin, pascal = np.meshgrid(*axes, indexing="ij")
        solved = self._solved(kelvin.ravel(), pascal.ravel())
        terms: Floats = _TO_TERMS @ solved.z.reshape(kelvin.shape) @ _TO_TERMS.T
        last = np.abs([terms[-1], terms[:, -1]]).max()
        return terms if solved.in_range.all() and last <= _MOST_LAST_TERM else None

    def _solved(self, kelvin: Floats, pascal: Floats) -> GasEstimate:
        gases = np.tile(self._fractions, (len(kelvin), 1))
        readings = {"temperature_k": kelvin, "pressure_pa": pascal, ANALYSIS: gases}
        return self._exact.estimate_named(readings)

"""What is wrong with each row of a chunk."""

import numpy as np

from meterd.gas.arrays import Bools, Floats
from meterd.tables.reader import OVERLONG, Cells, Chunk


class Reasons:
    """The faults of each row. A `bad` row gets no results; a `doubtful` one does."""

    def __init__(self, chunk: Chunk) -> None:
        self.bad = np.zeros(len(chunk), dtype=bool)
        self.doubtful = self.bad.copy()
        self.texts = [""] * len(chunk)
        self.reject(chunk.overlong, OVERLONG)

    def reject(self, rows: Bools, reason: str) -> None:
        self.bad |= rows
        self._note(rows, reason)

    def doubt(self, rows: Bools, reason: str) -> None:
        rows = rows & ~self.bad
        self.doubtful |= rows
        self._note(rows, reason)

    def sound(self, values: Floats) -> Floats:
        """Puts NaN in the bad rows."""
        return np.where(self.bad, np.nan, values)

    def _note(self, rows: Bools, reason: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.texts[row] += f"; {reason}" if self.texts[row] else reason


def blanks(cells: Cells, values: Floats) -> Bools:
    """Which cells gave no value because they are empty."""
    blank = np.isnan(values)
    blank[blank] = [not cells[row].strip() for row in np.flatnonzero(blank).tolist()]
    return blank

"""What the tables of `meterd hydrate` and `meterd solubility` share."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping

import numpy as np

from meterd.calc.options import StateOptions
from meterd.gas.arrays import Floats
from meterd.tables.columns import Column, in_si
from meterd.tables.numbers import NumberColumns
from meterd.tables.reader import Cells, Chunk, Table
from meterd.tables.reasons import Reasons, blanks
from meterd.tables.writer import text_cells

NO_STATE = "no column such as 'pressure (bar)' or 'temperature (°C)'"


class StateColumns:
    """Reads a table's states in SI. An empty cell is NaN, and rejects its row unless `optional`."""

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, Column],
        options: StateOptions,
        optional: Container[str],
    ) -> None:
        self._columns, self._optional, self._atmosphere_pa = columns, optional, options.atmosphere
        self._numbers = NumberColumns(table.separator, options.decimal)

    def read(self, chunk: Chunk, reasons: Reasons) -> dict[str, Floats]:
        cells = {name: chunk.columns[column.index] for name, column in self._columns.items()}
        values = {}
        for name, written in self._numbers.read(cells).items():
            left_out = blanks(cells[name], written) & (name in self._optional)
            reasons.reject(np.isnan(written) & ~left_out, f"{name}: not a number")
            values[name] = in_si(written, self._columns[name], self._atmosphere_pa)
        return values


def quality_cells(reasons: Reasons) -> dict[str, Cells]:
    quality = np.where(reasons.bad, "bad", "good").tolist()
    return {"quality": quality, "reason": text_cells(reasons.texts)}


def summary(table: Table, read: Iterable[int], qualities: Counter[str]) -> str:
    """Names the columns that were read, and counts the rows."""
    headings = ", ".join(repr(table.header[index]) for index in read)
    return f"Read {headings}\nRows: {qualities['good']} good, {qualities['bad']} bad"

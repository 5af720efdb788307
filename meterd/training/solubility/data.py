"""Reads measured solubilities of hydrogen and methane in brine."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.solubility import Conditions
from meterd.tables.brine import CONDITIONS, find_brine_columns, in_si
from meterd.tables.columns import ColumnSpec, header_score
from meterd.tables.numbers import NumberColumns
from meterd.tables.reader import open_table

MAX_POINTS = 1000  # tuning an LSSVM takes thousands of solves, each cubic in this
_MAX_MOL_KG = 2.0  # twice what dissolves anywhere in range, so the unit must be wrong
_COLUMNS = (
    *CONDITIONS,
    ColumnSpec("solubility", None, "solubility (mol/kg)"),
    ColumnSpec("study", None, "study", ("source",), required=False),
)


class Solubilities(NamedTuple):
    """A row a measured point."""

    study: NDArray[np.str_]
    inputs: Floats  # a column for each field of `Conditions`
    total_mol_kg: Floats

    @property
    def conditions(self) -> Conditions:
        return Conditions(*self.inputs.T)

    def take(self, rows: Bools | NDArray[np.intp]) -> "Solubilities":
        return Solubilities(self.study[rows], self.inputs[rows], self.total_mol_kg[rows])


def read_solubilities(path: Path) -> Solubilities:
    """Every point must lie in the physical model's range."""
    with open_table(path, partial(header_score, _COLUMNS)) as table:
        columns, width = find_brine_columns(_COLUMNS, table.header), len(table.header)
        rows: list[list[str]] = []
        lines = []
        for row in table.rows:
            if len(rows) == MAX_POINTS:
                raise InputError(f"more than the limit of {MAX_POINTS:,} points")
            if any(map(str.strip, row[width:])):
                raise InputError(f"line {table.line}: more cells than the header has")
            rows.append([*row, *[""] * (width - len(row))])
            lines.append(table.line)
        if not rows:
            raise InputError("no points below the header")
        cells = {name: [row[column.index] for row in rows] for name, column in columns.items()}
        studies = [name.strip() or path.stem for name in cells.pop("study", [""] * len(rows))]
        numbers = NumberColumns(table.separator).read(dict(cells))
        values = {name: in_si(written, columns[name]) for name, written in numbers.items()}
        conditions = Conditions.of(*(values.get(one.name, 0.0) for one in CONDITIONS))
        total = values["solubility"]
        rules = {f"{name}: not a number": ~np.isnan(column) for name, column in values.items()}
        rules |= conditions.requirements()
        possible = (total > 0) & (total <= _MAX_MOL_KG)
        rules[f"solubility: must be above 0 and at most {_MAX_MOL_KG:g} mol/kg"] = possible
        for rule, met in rules.items():
            if not met.all():
                raise InputError(f"line {lines[met.argmin()]}: {rule}")
        return Solubilities(np.array(studies), np.column_stack(conditions), total)

"""Reads a user's measurements: hydrate equilibria, and solubilities of gas in brine.

Rows that name no `study` or `source` count as one study, named after the file.
"""

import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.hydrate.inhibitors import INHIBITORS, ln_water_activity
from meterd.gas.solubility import Conditions
from meterd.tables.brine import CONDITIONS, find_brine_columns
from meterd.tables.columns import Column, ColumnSpec, find_columns, header_score, in_si
from meterd.tables.history import take_units
from meterd.tables.numbers import NumberColumns
from meterd.tables.reader import Record, Table, open_table
from meterd.tables.shares import Layout

MAX_EQUILIBRIA = 50_000
_STUDY = ColumnSpec("study", None, "study", ("source",), required=False)
_EQUILIBRIUM_COLUMNS = (
    ColumnSpec("temperature", "temperature", "temperature_k", ("temp", "t")),
    ColumnSpec("pressure", "pressure", "pressure_mpa", ("p",)),
    _STUDY,
)
_STATE = {"temperature": (150, 350), "pressure": (1e3, 2e9)}  # beyond, the unit must be wrong
_WEIGHT_PERCENT = re.compile(r"(wt|weight|mass)(%|pct|percent)?")

MAX_SOLUBILITIES = 1000  # tuning an LSSVM takes thousands of solves, each cubic in this
_MAX_MOL_KG = 2.0  # twice what dissolves anywhere in range, so the unit must be wrong
_SOLUBILITY_COLUMNS = (*CONDITIONS, ColumnSpec("solubility", None, "solubility (mol/kg)"), _STUDY)


class Equilibria(NamedTuple):
    """Measured hydrate equilibria, a row a point."""

    study: NDArray[np.str_]
    fractions: Floats  # `COMPONENTS` along the last axis
    temperature_k: Floats
    pressure_pa: Floats
    inhibitors: dict[str, Floats]  # mass fractions of the water phase, for all of `INHIBITORS`

    @property
    def fresh(self) -> Bools:
        fresh: Bools = ln_water_activity(self.inhibitors) == 0
        return fresh

    def take(self, rows: Bools | NDArray[np.intp]) -> "Equilibria":
        inhibitors = {name: shares[rows] for name, shares in self.inhibitors.items()}
        state = self.temperature_k[rows], self.pressure_pa[rows]
        return Equilibria(self.study[rows], self.fractions[rows], *state, inhibitors)


def read_equilibria(path: Path) -> Equilibria:
    """Reads temperature, pressure, components, and inhibitors in weight percent, as `meg_wt`."""
    with open_table(path, partial(header_score, _EQUILIBRIUM_COLUMNS)) as table:
        take_units(table)
        columns = find_columns(_EQUILIBRIUM_COLUMNS, table.header)
        columns |= _inhibitor_columns(table.header)
        layout = _layout(table, columns)
        rows = _read_rows(table, MAX_EQUILIBRIA)
        gases = np.array([_gas(row, layout) for row in rows])
        studies, cells = _studies_and_cells(path, rows, columns)
        for name in cells.keys() & INHIBITORS:
            cells[name] = [cell.strip() or "0" for cell in cells[name]]
        numbers = NumberColumns(table.separator).read(dict(cells))

        def checked(name: str, values: Floats, lowest: float, highest: float) -> Floats:
            if (wrong := np.flatnonzero(~((values >= lowest) & (values <= highest)))).size:
                raise InputError(
                    f"{rows[wrong[0]].place}: {name} is {cells[name][wrong[0]]!r}, which is "
                    "not a number in range; check it and the unit in the header"
                )
            return values

        shares = {name: numbers.get(name, np.zeros(len(rows))) / 100 for name in INHIBITORS}
        for name, inhibitor in INHIBITORS.items():
            checked(name, shares[name], 0, inhibitor.max_mass_fraction)
        ln_water_activity(shares)  # refuses a mixture that is too strong
        kelvin, pascal = (checked(n, in_si(numbers[n], columns[n]), *_STATE[n]) for n in _STATE)
        return Equilibria(studies, gases, kelvin, pascal, shares)


class Solubilities(NamedTuple):
    """Measured solubilities in brine, a row a point."""

    study: NDArray[np.str_]
    inputs: Floats  # a column for each field of `Conditions`
    total_mol_kg: Floats

    @property
    def conditions(self) -> Conditions:
        return Conditions(*self.inputs.T)

    def take(self, rows: Bools | NDArray[np.intp]) -> "Solubilities":
        return Solubilities(self.study[rows], self.inputs[rows], self.total_mol_kg[rows])


def read_solubilities(path: Path) -> Solubilities:
    """Reads solubilities and their conditions, which must lie in the physical model's range."""
    with open_table(path, partial(header_score, _SOLUBILITY_COLUMNS)) as table:
        columns = find_brine_columns(_SOLUBILITY_COLUMNS, table.header)
        rows = _read_rows(table, MAX_SOLUBILITIES)
        studies, cells = _studies_and_cells(path, rows, columns)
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
                raise InputError(f"{rows[met.argmin()].place}: {rule}")
        return Solubilities(studies, np.column_stack(conditions), total)


def _inhibitor_columns(header: list[str]) -> dict[str, Column]:
    """Finds the inhibitors' columns, refusing any unclear one, lest it pass for fresh water."""
    columns = {}
    for index, heading in enumerate(header):
        name, *rest = re.findall(r"[a-z0-9]+|%", heading.lower()) or [""]
        in_weight_percent = _WEIGHT_PERCENT.fullmatch("".join(rest))
        if name in INHIBITORS and in_weight_percent and name not in columns:
            columns[name] = Column(index, heading)
        elif name in INHIBITORS or in_weight_percent:
            known = ", ".join(f"{name}_wt" for name in INHIBITORS)
            raise InputError(f"column {heading!r}: give each inhibitor once, in weight %: {known}")
    return columns


def _layout(table: Table, used: dict[str, Column]) -> Layout:
    taken = {column.index for column in used.values()}
    # Tables of equilibria lump the heavy end, which forms no hydrate.
    labels = [re.sub(r"(?i)^c5[ _]?(plus|\+)", "n_pentane", label) for label in table.header]
    layout = Layout(["" if at in taken else label for at, label in enumerate(labels)])
    if not layout.columns:
        raise InputError("no components, such as methane or CH4, are named in the header")
    layout.refuse_other_basis(table.title)
    return layout


def _gas(row: Record, layout: Layout) -> Floats:
    try:
        return layout.read(row.cells)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None


def _read_rows(table: Table, most: int) -> list[Record]:
    rows = list(islice(table.records(), most + 1))
    if len(rows) > most:
        raise InputError(f"{rows[-1].place}: more than the limit of {most:,} points")
    if not rows:
        raise InputError("no points below the header")
    return rows


def _studies_and_cells(
    path: Path, rows: list[Record], columns: dict[str, Column]
) -> tuple[NDArray[np.str_], dict[str, list[str]]]:
    cells = {name: [row.cells[one.index] for row in rows] for name, one in columns.items()}
    studies = [" ".join(name.split()) or path.stem for name in cells.pop("study", [""] * len(rows))]
    return np.array(studies), cells

"""Reads measured hydrate equilibria."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.hydrate.inhibitors import INHIBITORS, ln_water_activity
from meterd.gas.units import ATMOSPHERE_PA
from meterd.tables.columns import Column, ColumnSpec, find_columns, header_score
from meterd.tables.numbers import NumberColumns
from meterd.tables.reader import Table, open_table
from meterd.tables.shares import Entry, component_in, to_analysis

MAX_POINTS = 50_000
_COLUMNS = (
    ColumnSpec("temperature", "temperature", "temperature_k", ("temp", "t")),
    ColumnSpec("pressure", "pressure", "pressure_mpa", ("p",)),
    ColumnSpec("study", None, "study", ("source",), required=False),
)
_KELVIN, _PASCAL = (150, 350), (1e3, 2e9)  # beyond these, the unit must be wrong
_WEIGHT_PERCENT = re.compile(r"(wt|weight|mass)(%|pct|percent)?")


class Equilibria(NamedTuple):
    """A row a measured point."""

    study: NDArray[np.str_]
    fractions: Floats  # `COMPONENTS` along the last axis
    temperature_k: Floats
    pressure_pa: Floats
    inhibitors: dict[str, Floats]  # mass fractions of the water phase, for all of `INHIBITORS`

    @property
    def ln_water_activity(self) -> Floats:
        return ln_water_activity(self.inhibitors)

    @property
    def fresh(self) -> Bools:
        fresh: Bools = self.ln_water_activity == 0
        return fresh

    def take(self, rows: Bools | NDArray[np.intp]) -> "Equilibria":
        inhibitors = {name: shares[rows] for name, shares in self.inhibitors.items()}
        state = self.temperature_k[rows], self.pressure_pa[rows]
        return Equilibria(self.study[rows], self.fractions[rows], *state, inhibitors)


def read_equilibria(path: Path) -> Equilibria:
    """Temperature and pressure, components, and inhibitors in weight percent, as `meg_wt`.

    Rows that name no `study` or `source` count as one study, named after the file.
    """
    with open_table(path, partial(header_score, _COLUMNS)) as table:
        columns = find_columns(_COLUMNS, table.header)
        inhibitors = _inhibitor_columns(table.header)
        rows, lines, gases = _read_rows(table, [*columns.values(), *inhibitors.values()])
        study = columns.pop("study", None)
        studies = [" ".join(row[study.index].split()) if study else "" for row in rows]
        cells = {name: [row[column.index] for row in rows] for name, column in columns.items()}
        for name, column in inhibitors.items():
            cells[name] = [row[column.index].strip() or "0" for row in rows]
        numbers = NumberColumns(table.separator).read(dict(cells))

        def checked(name: str, values: Floats, lowest: float, highest: float) -> Floats:
            if (wrong := np.flatnonzero(~((values >= lowest) & (values <= highest)))).size:
                raise InputError(
                    f"line {lines[wrong[0]]}: {name} is {cells[name][wrong[0]]!r}, which is not a "
                    "number in range; check it and the unit in the header"
                )
            return values

        kelvin, pascal = (_to_si(numbers[n], columns[n]) for n in ("temperature", "pressure"))
        shares = {name: numbers.get(name, np.zeros(len(rows))) / 100 for name in INHIBITORS}
        for name, inhibitor in INHIBITORS.items():
            checked(name, shares[name], 0, inhibitor.max_mass_fraction)
        ln_water_activity(shares)  # refuses a mixture that is too strong
        return Equilibria(
            np.array([name or path.stem for name in studies]),
            np.array(gases),
            checked("temperature", kelvin, *_KELVIN),
            checked("pressure", pascal, *_PASCAL),
            shares,
        )


def _inhibitor_columns(header: list[str]) -> dict[str, Column]:
    """One that is passed over would make inhibited points look like fresh water."""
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


def _read_rows(table: Table, used: list[Column]) -> tuple[list[list[str]], list[int], list[Floats]]:
    """The cells, the line number and the gas of each point."""
    # Tables of equilibria lump the heavy end, which forms no hydrate.
    names = [re.sub(r"(?i)^c5[ _]?(plus|\+)", "n_pentane", cell) for cell in table.header]
    others = sorted(set(range(len(names))) - {column.index for column in used})
    if not any(component_in(names[at]) for at in others):
        raise InputError("no components, such as methane or CH4, are named in the header")
    rows: list[list[str]] = []
    lines, gases = [], []
    for given in table.rows:
        row = [*given, *[""] * (len(names) - len(given))]
        try:
            if len(rows) == MAX_POINTS:
                raise InputError(f"more than the limit of {MAX_POINTS:,} points")
            if any(map(str.strip, row[len(names) :])):
                raise InputError("more cells than the header has")
            gases.append(to_analysis(Entry(names[at], row[at]) for at in others))
        except InputError as error:
            raise InputError(f"line {table.line}: {error}") from None
        rows.append(row)
        lines.append(table.line)
    if not rows:
        raise InputError("no points below the header")
    return rows, lines, gases


def _to_si(values: Floats, column: Column) -> Floats:
    return (column.unit.to_si(values) if column.unit else values) + column.gauge * ATMOSPHERE_PA

"""Streams a table of gases and states through the hydrate model."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np
from msgspec.structs import asdict

from meterd.calc.hydrate.answers import Answers, Point, answer
from meterd.calc.hydrate.options import BY_MASS, HydrateOptions
from meterd.calc.hydrate.states import states
from meterd.calc.rows import NO_STATE, StateColumns, quality_cells, summary
from meterd.errors import InputError, unknown
from meterd.gas.analysis import NoGasError
from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS
from meterd.gas.hydrate.inhibitors import INHIBITORS
from meterd.inference.hydrate import HydrateModel
from meterd.tables.columns import (
    PRESSURE,
    TEMPERATURE,
    ColumnSpec,
    find_columns,
    header_score,
    with_headings,
)
from meterd.tables.history import take_units
from meterd.tables.labels import component_in, other_basis_in
from meterd.tables.reader import Cells, Chunk, Table, open_table
from meterd.tables.reasons import Reasons
from meterd.tables.shares import Layout
from meterd.tables.writer import extend, number_cells

_OTHER_NAMES = {"methanol": ("meoh",)}
_optional = partial(ColumnSpec, required=False)
_COLUMNS = (
    *(
        replace(one, aliases=(*one.aliases, f"inlet {one.name}"), required=False)
        for one in (TEMPERATURE, PRESSURE)
    ),
    _optional("outlet_pressure", "pressure", "outlet pressure (bar)", ("downstream pressure",)),
    _optional("dew_point", "temperature", "dew point (°C)", ("water dew point",)),
    _optional("water_content", "fraction", "water content (ppm)", ("moisture",)),
    *(
        _optional(name, "fraction", f"{name} (wt %)", _OTHER_NAMES.get(name, ()))
        for name in INHIBITORS
    ),
)
_DECIMALS = 4
_BLOCK_ROWS = 500  # bounds memory, as a search tries dozens of pressures for each row at once


def write_table(path: Path, out: TextIO, model: HydrateModel, options: HydrateOptions) -> str:
    """Writes the rows with their results, and returns a summary."""
    wanted = with_headings(_COLUMNS, options.column)

    def score(cells: Cells) -> int:
        return header_score(wanted, cells) + sum(bool(component_in(cell)) for cell in cells)

    with open_table(path, score) as table:
        take_units(table)
        rows = _CaseColumns(table, wanted, options)
        qualities = extend(table, partial(rows.results, model), out)
    return summary(table, rows.read, qualities)


class _CaseColumns:
    def __init__(self, table: Table, wanted: list[ColumnSpec], options: HydrateOptions) -> None:
        self._columns = find_columns(wanted, [BY_MASS.sub("%", cell) for cell in table.header])
        self._states = StateColumns(table, self._columns, options, optional=self._columns)
        self._options = options.model_copy(update={"dose": options.dosed(self._columns)})
        taken = [column.index for column in self._columns.values()]
        labels = ["" if index in taken else cell for index, cell in enumerate(table.header)]
        self._layout = Layout(labels, of_hydrates=True)
        self.read = sorted(taken + self._layout.columns)
        self._reduces = "outlet_pressure" in self._columns or options.outlet_pressure is not None
        self._check(table)

    def _check(self, table: Table) -> None:
        options = self._options
        if bool(self._layout.columns) == bool(options.gas):
            raise InputError("give the gas once: in columns such as CH4 and C2H6, or with --gas")
        is_given = options.pressure is not None or options.temperature is not None
        if not (is_given or self._columns.keys() & {"pressure", "temperature"}):
            raise InputError(NO_STATE)
        for name, column in self._columns.items():
            heading = table.header[column.index]
            if name in INHIBITORS and column.unit and column.unit.symbol != "%":
                raise InputError(f"column {heading!r}: give the strength in % by mass")
            if name == "water_content" and BY_MASS.search(heading):
                raise InputError(f"column {heading!r}: give the water content in ppm by mole")
        for heading in (cell for index, cell in enumerate(table.header) if index not in self.read):
            name = heading.partition("(")[0].strip()
            if BY_MASS.search(heading) or ("%" in heading and other_basis_in(heading)):
                raise InputError(unknown("inhibitor", name, INHIBITORS))
        self._layout.refuse_other_basis(table.title)

    def results(self, model: HydrateModel, chunk: Chunk) -> dict[str, Cells]:
        reasons = Reasons(chunk)
        gases, values = self._gases(chunk, reasons), self._states.read(chunk, reasons)
        cases, outlet_pa = states(gases, values, self._options, reasons)
        columns: defaultdict[str, np.ndarray] = defaultdict(lambda: np.empty(len(chunk), object))
        for asked in np.array_split(np.flatnonzero(~reasons.bad), len(chunk) // _BLOCK_ROWS + 1):
            outlets_pa = outlet_pa[asked] if self._reduces else None
            answers = answer(model, cases.take(asked), outlets_pa, self._options)
            for reason, rows in answers.problems().items():
                reasons.reject(np.isin(np.arange(len(chunk)), asked[rows]), reason)
            for name, cells in self._cells(answers).items():
                columns[name][asked] = cells
        results: dict[str, Cells] = {
            name: np.where(reasons.bad, "", column).tolist() for name, column in columns.items()
        }
        return results | quality_cells(reasons)

    def _gases(self, chunk: Chunk, reasons: Reasons) -> Floats:
        if self._options.gas:
            return np.tile(self._options.gas, (len(chunk), 1))
        gases = np.full((len(chunk), len(COMPONENTS)), np.nan)
        faults: defaultdict[str, list[int]] = defaultdict(list)
        for row, cells in enumerate(zip(*chunk.columns, strict=True)):
            try:
                gases[row] = self._layout.read(cells)
            except NoGasError as error:
                faults[f"gas: {error}"].append(row)
        for reason, rows in faults.items():
            reasons.reject(np.bincount(rows, minlength=len(chunk)) > 0, reason)
        return gases

    def _cells(self, answers: Answers) -> dict[str, Cells]:
        cells = self._point_cells(answers.line)
        for given in ("temperature_k", "pressure_pa"):
            del cells[given]
        if answers.outlet:
            cells |= {f"outlet_{n}": c for n, c in self._point_cells(answers.outlet).items()}
            del cells["outlet_pressure_pa"]
        for name, values in asdict(answers.advice).items():
            heading = name.replace("needed", f"needed_{self._options.dosed()}")
            cells[heading] = number_cells(values, _DECIMALS)
        return cells

    def _point_cells(self, point: Point) -> dict[str, Cells]:
        cells: dict[str, Cells] = {}
        for name, values in asdict(point).items():
            if name == "bounded":
                cells[name] = np.where(values, "true", "false").tolist()
            else:
                written = number_cells(values, 0 if name.endswith("_pa") else _DECIMALS)
                cells[name] = np.where(values == np.inf, "inf", written).tolist()
        return cells | {"verdict": point.verdicts(self._options.margin_k)}

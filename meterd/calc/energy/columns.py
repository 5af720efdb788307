"""From a table's cells to readings in SI units that can be believed."""

import re
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meterd.calc.energy import headings
from meterd.calc.energy.clock import TIME_COLUMNS, Clock
from meterd.calc.energy.options import CalcSettings
from meterd.calc.energy.passage import PASSAGE_COLUMNS
from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.units import ATMOSPHERE_PA, Unit
from meterd.metering.catalogue import plausible
from meterd.metering.inputs.validation import OUT_OF_RANGE
from meterd.tables.columns import (
    ColumnSpec,
    find_columns,
    header_score,
    in_si,
    without_units,
)
from meterd.tables.marks import QualityColumns, is_code
from meterd.tables.numbers import NumberColumns
from meterd.tables.pivot import TAG_COLUMNS, widen
from meterd.tables.reader import Cells, Chunk, Table, open_table
from meterd.tables.reasons import Reasons, blanks

_LOOKED_AT_ROWS = 200
_USUALLY_STANDARD = re.compile(r"(Ccf|Mcf|MMcf)\b")
_AT_THE_LINE = re.compile(r"actual|line|uncorrected|flowing", re.IGNORECASE)


def open_readings(path: Path, settings: CalcSettings) -> AbstractContextManager[Table]:
    known = [*headings.every_column(settings.columns).values(), *TAG_COLUMNS]
    return open_table(path, partial(header_score, known))


class Readings(NamedTuple):
    """A chunk's columns, in SI."""

    by_name: dict[str, Floats]
    time_s: Floats
    ahead_s: Floats  # the times of the next chunk


class ReadingColumns:
    """The columns of one table. Time is read only for gas to integrate, or for analyses."""

    def __init__(self, table: Table, settings: CalcSettings) -> None:
        every = headings.every_column(settings.columns)
        clocks = [every[one.name] for one in TIME_COLUMNS]
        if not any(map(every["pressure"].split, table.header)):
            widen(table, clocks)
        header, first_rows = table.header, table.first_rows(_LOOKED_AT_ROWS)
        self.of_cell = not settings.analysis and headings.is_of_cell(every, header)
        inferred_from = headings.CELL_COLUMNS if self.of_cell else headings.DENSITY_COLUMNS
        gas_columns = headings.LINE_COLUMNS if settings.analysis else inferred_from
        others = [headings.HYDROGEN] if self.of_cell else []  # only to warn of a blend
        usual = [*gas_columns.values(), *others, *PASSAGE_COLUMNS, *TIME_COLUMNS]
        self._wanted = headings.wanted_of(every, usual)
        passages = [self._wanted[one.name] for one in PASSAGE_COLUMNS]
        readings = [one for one in self._wanted.values() if one.dimension and one not in passages]
        self.numeric = find_columns(readings, header, first_rows)
        missing = [one for one in readings if one.name not in self.numeric]
        headings.refuse_unread_shares(missing, header)
        self.notes: list[str] = []
        self.passage = self._find_passage(passages, header, first_rows)
        if ("cell_temperature" in self.numeric) != ("cell_pressure" in self.numeric):
            raise InputError("give both a cell temperature and a cell pressure column, or neither")
        # With one temperature and pressure, the cell is at the line's.
        names = {
            key: one.name if one.name in self.numeric else one.name.removeprefix("cell_")
            for key, one in gas_columns.items()
        }
        self.source_inputs = {key: name for key, name in names.items() if name in self.numeric}
        found = find_columns(clocks, header) if self.passage or settings.analyses else {}
        is_timed = found.keys() & {"time", "date"}
        self.clock = Clock(found, table.separator, settings) if is_timed else None
        if settings.analyses and not self.clock:
            raise InputError("--analyses needs a time column; see --column time=HEADING")
        self.used = [*self.numeric.values(), *(self.clock.columns if self.clock else ())]
        self.marks = QualityColumns(header, [column.index for column in self.used], first_rows)
        self._numbers = NumberColumns(table.separator, settings.decimal)
        self._atmosphere_pa = settings.atmosphere or ATMOSPHERE_PA
        gauge = any(self.numeric[name].gauge for name in self.source_inputs.values())
        self.assumes_atmosphere = gauge and not settings.atmosphere
        self._limits = {one.name: plausible(key, settings.run) for key, one in gas_columns.items()}
        self._limits["hydrogen"] = plausible("hydrogen", settings.run)
        self._limits["flow"] = plausible("flow_m3_s", settings.run)

    def _find_passage(
        self, passages: list[ColumnSpec], header: Cells, first_rows: list[list[str]]
    ) -> str | None:
        """Names the column of the gas that passed: the user's choice, or else a rate if it can."""
        errors = {}
        for wanted in [one for one in passages if one.heading] or passages:
            try:
                if found := find_columns([wanted], header, first_rows):
                    self.numeric |= found
                    return wanted.name
            except InputError as error:
                errors[wanted] = error
        for wanted, problem in errors.items():
            if wanted.name == "flow" or wanted.heading:
                raise problem
            self.notes.append(f"No energy is worked out from {problem}")
        return None

    @property
    def passage_doubt(self) -> str | None:
        """In the gas trade Mcf is standard volume, which is some fifty times the line's."""
        column = self.numeric.get(self.passage or "")
        if not (column and column.unit and _USUALLY_STANDARD.match(column.unit.symbol)):
            return None
        if _AT_THE_LINE.search(column.heading + self._wanted[str(self.passage)].heading):
            return None
        return f"{column.unit.symbol} is taken at line conditions (if it is, head it actual)"

    def source_readings(self, readings: dict[str, Floats], reasons: Reasons) -> dict[str, Floats]:
        """Names the readings as the gas source does, with NaN in the bad rows."""
        return {key: reasons.sound(readings[name]) for key, name in self.source_inputs.items()}

    def read(self, chunk: Chunk, reasons: Reasons) -> Readings:
        cells = {name: chunk.columns[column.index] for name, column in self.numeric.items()}
        other_units: dict[str, dict[int, Unit]] = {}
        for name, column in self.numeric.items():
            if column.in_cells and (dimension := self._wanted[name].dimension):
                cells[name], other_units[name] = without_units(column, dimension, cells[name])
        readings = {}
        for name, written in self._numbers.read(cells).items():
            column = self.numeric[name]
            values = readings[name] = in_si(written, column, self._atmosphere_pa)
            for row, unit in other_units.get(name, {}).items():
                values[row] = in_si(written[row], replace(column, unit=unit), self._atmosphere_pa)
            self._judge(name, cells[name], written, values, reasons)
        self.marks.judge(chunk, reasons)
        if not self.clock:
            return Readings(readings, np.empty(0), np.empty(0))
        time_s, ahead_s = self.clock.read(chunk)
        reasons.reject(np.isnan(time_s), "time: not a time like those of the other rows")
        return Readings(readings, time_s, ahead_s)

    def _judge(
        self, name: str, cells: Cells, written: Floats, values: Floats, reasons: Reasons
    ) -> None:
        blank = blanks(cells, values)
        # The estimate does without this one, and its uncertainty says so.
        dispensable = "hot_conductivity" if self.of_cell else "carbon_dioxide"
        if name == "hydrogen":
            reasons.doubt(blank, "hydrogen: empty, taken as none")
        elif name != dispensable:
            reasons.reject(blank, f"{name}: empty")
        reasons.reject(np.isnan(values) & ~blank, f"{name}: not a number")
        lowest, highest = self._limits.get(name, (-np.inf, np.inf))
        reasons.reject(outside := (values < lowest) | (values > highest), f"{name}: {OUT_OF_RANGE}")
        coded = is_code(written, or_minus_one=name == self.passage)
        reasons.reject(coded & ~outside, f"{name}: a logger's code for no value")

"""Streams the rows of a table, whatever its separator and whatever stands above its header."""

import csv
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Bools
from meterd.gas.units import is_unit

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 100
MAX_LINE_CHARS = 100_000
MAX_COLUMNS = 2_000
OVERLONG = "more cells than the header has"
_CHUNK_CELLS = 24_000

Cells = Sequence[str]


class Record(NamedTuple):
    place: str  # such as `line 7`
    cells: Cells


@dataclass(frozen=True)
class Chunk:
    """Some rows, held by column."""

    columns: list[Cells]
    overlong: Bools  # more cells than the header has, so its values may have shifted
    following: "Chunk | None" = None  # for a look ahead

    def __len__(self) -> int:
        return len(self.overlong)


class Table:
    """A CSV file that is being read. Its header is the first row with the highest `score`."""

    def __init__(
        self, lines: Iterator[str], score: Callable[[Cells], float], separators: str = SEPARATORS
    ) -> None:
        head = list(islice(lines, HEADER_WITHIN_LINES))
        if not "".join(head).strip():
            raise InputError("the file is empty")
        if "\0" in head[0]:
            raise InputError("not UTF-8 text; save it as CSV UTF-8, or as .xlsx")
        split = [(n, s, _split(line, s)) for n, line in enumerate(head) for s in separators]
        self._start, self.separator, _ = max(
            split,
            key=lambda found: (score(found[2]) if any(found[2]) else -1, -found[0], len(found[2])),
        )
        self.title = [_split(line, self.separator) for line in head[: self._start]]
        self._reader = csv.reader(
            chain(head[self._start :], lines),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,  # or a quote that is never closed would swallow the rest of the file
        )
        self.rows: Iterator[list[str]] = self._filled_rows()
        self.header = [cell.strip() for cell in next(self.rows, [])]
        if len(self.header) > MAX_COLUMNS:
            raise InputError(f"more than the limit of {MAX_COLUMNS} columns")
        self._take_units_row()

    @property
    def line(self) -> int:
        """The number of the line that was read last."""
        return self._start + self._reader.line_num

    def first_rows(self, count: int) -> list[list[str]]:
        """Looks ahead, and leaves the rows to be read."""
        rows = list(islice(self.rows, count))
        self.rows = chain(rows, self.rows)
        return list(map(self._fitted, rows))

    def records(self) -> Iterator[Record]:
        """Gives each row with as many cells as the header has. One with more is refused."""
        for row in self.rows:
            if self._is_overlong(row):
                raise InputError(f"line {self.line}: {OVERLONG}")
            yield Record(f"line {self.line}", self._fitted(row))

    def chunks(self) -> Iterator[Chunk]:
        for chunk, following in pairwise(chain(self._chunks(), [None])):
            if chunk:
                yield Chunk(chunk.columns, chunk.overlong, following)

    def _chunks(self) -> Iterator[Chunk]:
        width = len(self.header)
        while rows := list(islice(self.rows, max(_CHUNK_CELLS // width, 100))):
            overlong = np.zeros(len(rows), dtype=bool)
            if set(map(len, rows)) != {width}:
                overlong[:] = list(map(self._is_overlong, rows))
                rows = list(map(self._fitted, rows))
            yield Chunk(list(zip(*rows, strict=True)), overlong)

    def _is_overlong(self, row: list[str]) -> bool:
        return any(map(str.strip, row[len(self.header) :]))

    def _fitted(self, row: list[str]) -> list[str]:
        if len(row) <= (width := len(self.header)):
            return row + [""] * (width - len(row))
        return [*row[: width - 1], self.separator.join(row[width - 1 :]).rstrip(self.separator)]

    def _filled_rows(self) -> Iterator[list[str]]:
        read = 0
        try:
            for row in self._reader:
                read = self._reader.line_num
                if row and (row[0].strip() or any(map(str.strip, row))):
                    yield row
        except csv.Error:
            line = self._start + read + 1
            raise InputError(f"line {line}: a quotation mark is misplaced or not closed") from None

    def _take_units_row(self) -> None:
        """Merges a row of units, as historians often write one, into the header."""
        row = next(self.rows, None)
        if row is None:
            return
        cells = [cell.strip().strip("[]") for cell in row]
        numbers = (cell.lstrip("-<").replace(",", "").replace(".", "") for cell in self.header)
        has_values = any(c[:1].isdigit() for c in cells) or any(map(str.isdigit, numbers))
        only_dashes = not "".join(cells).strip("-")
        if only_dashes or (any(map(is_unit, cells)) and not has_values):
            for index, cell in enumerate(cells[: len(self.header)]):
                self.header[index] += f" ({cell})" if cell.strip("-") else ""
        else:
            self.rows = chain([row], self.rows)


@contextmanager
def open_table(path: Path, score: Callable[[Cells], float]) -> Iterator[Table]:
    """Opens a CSV or .xlsx file, or standard input for `-`. An `InputError` gains its name."""
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            from meterd.tables.workbook import sheet_lines  # slow to load

            with sheet_lines(path, score, HEADER_WITHIN_LINES) as lines:
                yield Table(lines, score, separators=",")
        else:
            with _opened(path) as file:
                yield Table(_lines(file), score)
    except InputError as error:
        raise InputError(f"{'standard input' if str(path) == '-' else path}: {error}") from None


def _opened(path: Path) -> TextIO:
    piped = str(path) == "-"
    try:
        # Bytes that are not UTF-8 are carried as they are, and make a unit or a name unknown.
        return open(
            sys.stdin.fileno() if piped else path,
            encoding="utf-8-sig",
            errors="surrogateescape",
            newline="",
            closefd=not piped,
        )
    except OSError as error:
        raise InputError(str(error.strerror)) from None


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARS):
        if len(line) == MAX_LINE_CHARS:
            raise InputError(f"a line is longer than the limit of {MAX_LINE_CHARS} characters")
        yield line


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells[:MAX_COLUMNS]]

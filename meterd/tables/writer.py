"""Writes CSV, with commas and decimal points, in which text stays text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, TextIO

import msgspec
import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.tables.reader import Cells, Chunk, Table

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_NUMBER = re.compile(r" *[-+][\d.,]*\d[.,]?(?:[eE][-+]?\d+)? *")
_CHUNK_ROWS = 2_000
_QUOTED = '",;\t\r\n'
_NEEDS_QUOTES = re.compile(f"[{_QUOTED}]")
# For a whole column at once, with a NUL on both sides of each cell.
_ANY_FORMULA = re.compile(r"\0\s*(?:[=+@]|-(?![\d.,]*\d\0))")

Results = Mapping[str, Cells | Floats]  # columns for `write_columns`, by heading


def text_cells(cells: Cells) -> Cells:
    """Texts as CSV cells. What a spreadsheet would run as a formula gains an apostrophe."""
    joined = "\0" + "\0".join(cells) + "\0"
    marks = "".join(mark for mark in _QUOTED if mark in joined)
    if marks in ("", ",") and not _ANY_FORMULA.search(joined):  # as in any column of numbers
        return [f'"{cell}"' if "," in cell else cell for cell in cells] if marks else cells
    escaped = {cell: _escaped(cell) for cell in set(cells)}
    return [escaped[cell] for cell in cells]


def rounded(values: Floats, decimals: int) -> Floats:
    return np.round(values, decimals) + 0.0  # no negative zero


def number_cells(values: Floats, decimals: int) -> Cells:
    """Rounded numbers as CSV cells. NaN is an empty cell."""
    return _printed(rounded(values, decimals))[1:-1].split(",") if len(values) else []


def _printed(values: Floats) -> str:
    # A JSON encoder prints floats several times faster than `format` does.
    return msgspec.json.encode(values.tolist()).decode().replace("null", "")


def write_header(out: TextIO, copied: Cells, added: Iterable[str] = ()) -> None:
    """Writes the header row. A copied heading that is the same as an added one gains `input_`."""
    results = list(added)
    taken = {*results, *(heading.lower() for heading in copied)}
    headings = []
    for heading in copied:
        if heading.lower() in results:
            while heading.lower() in taken:
                heading = f"input_{heading}"
        headings.append(heading)
    out.write(",".join(text_cells(headings + results)) + "\n")


def write_columns(out: TextIO, columns: Sequence[Cells | Floats]) -> None:
    """Writes rows from columns, as `text_cells`, `number_cells` or `rounded` gives them."""
    parts: list[Any] = []
    for are_numbers, adjacent in groupby(columns, lambda column: isinstance(column, np.ndarray)):
        if are_numbers:  # as one text for each row, which is far cheaper than one for each cell
            parts.append(_printed(np.column_stack([*adjacent]))[2:-2].split("],["))
        else:
            parts += adjacent
    if rows := list(map(",".join, zip(*parts, strict=True))):
        out.write("\n".join(rows) + "\n")


def write_rows(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a table of any values. Floats are rounded to six decimals, and None is empty."""
    write_header(out, list(header))
    rows = iter(rows)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        write_columns(out, [_column(column) for column in zip(*chunk, strict=True)])


def _column(column: Sequence[object]) -> Cells | Floats:
    if set(map(type, column)) <= {float, type(None)}:
        return rounded(np.array(column, float), 6)
    return text_cells(["" if value is None else str(value) for value in column])


def extend(table: Table, results: Callable[[Chunk], Results], out: TextIO) -> Counter[str]:
    """Copies a table with columns added, one of them `quality`, and counts the qualities."""
    qualities: Counter[str] = Counter()
    for chunk in table.chunks():
        added = results(chunk)
        if not qualities:  # only now, so that a file that is refused writes nothing
            write_header(out, table.header, added)
        write_columns(out, [*map(text_cells, chunk.columns), *added.values()])
        qualities.update(added["quality"])
    if not qualities:
        raise InputError("no readings below the header")
    return qualities


def _escaped(cell: str) -> str:
    if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        cell = "'" + cell
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell

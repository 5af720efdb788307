"""Writes CSV, with commas and decimal points, in which text stays text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TextIO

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


def text_cells(cells: Cells) -> Cells:
    """Texts as CSV cells. What a spreadsheet would run as a formula gains an apostrophe."""
    joined = "\0" + "\0".join(cells) + "\0"
    marks = "".join(mark for mark in _QUOTED if mark in joined)
    if marks in ("", ",") and not _ANY_FORMULA.search(joined):  # as in any column of numbers
        return [f'"{cell}"' if "," in cell else cell for cell in cells] if marks else cells
    escaped = {cell: _escaped(cell) for cell in set(cells)}
    return [escaped[cell] for cell in cells]


def number_cells(values: Floats, decimals: int) -> Cells:
    """Rounded numbers as CSV cells. NaN is an empty cell."""
    # A JSON encoder prints floats several times faster than `format` does.
    rounded = np.round(values, decimals) + 0.0  # no negative zero
    listed = msgspec.json.encode(rounded.tolist()).decode()
    return listed[1:-1].replace("null", "").split(",") if len(values) else []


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


def write_columns(out: TextIO, columns: Sequence[Cells]) -> None:
    """Writes rows from columns, each of which comes from `text_cells` or `number_cells`."""
    if rows := list(map(",".join, zip(*columns, strict=True))):
        out.write("\n".join(rows) + "\n")


def write_rows(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a table of any values. Floats are rounded to six decimals, and None is empty."""
    write_header(out, list(header))
    rows = iter(rows)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        write_columns(out, [_cells(column) for column in zip(*chunk, strict=True)])


def _cells(column: Sequence[object]) -> Cells:
    if set(map(type, column)) <= {float, type(None)}:
        return number_cells(np.array(column, float), 6)
    return text_cells(["" if value is None else str(value) for value in column])


def extend(table: Table, results: Callable[[Chunk], dict[str, Cells]], out: TextIO) -> Counter[str]:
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

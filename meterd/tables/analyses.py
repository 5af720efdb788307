"""Reads gas analyses: one laboratory report, or a history with a row for each gas."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.settings.base import MAX_FILE_BYTES, read_toml
from meterd.tables.analysis_rows import TOTAL, components_in, header_score, refuse_other_basis
from meterd.tables.reader import Cells, Table, open_table
from meterd.tables.shares import Entry, component_in, share_in, states_unit, to_analysis

MAX_HISTORY_BYTES = 50_000_000  # years of a chromatograph's results
MAX_REPORT_ROWS = 1_000
MAX_REPORT_COLUMNS = 50
_MOLAR = re.compile(r"mol(?!\w*\.? (mass|w))(?!ecular)", re.IGNORECASE)


def read_analysis(path: Path) -> Floats:
    """The mole fractions of one gas, over `COMPONENTS`."""
    gases = read_analyses(path)
    if len(gases) > 1:
        raise InputError(f"{path}: holds {len(gases)} analyses; keep only the one that is meant")
    fractions: Floats = gases[0]
    return fractions


def read_analyses(path: Path) -> Floats:
    """The mole fractions of every gas in a file, with a row for each gas."""
    if path.suffix.lower() in (".toml", ".json"):
        return _from_document(path)[None]
    with open_table(path, header_score) as table:
        if path.is_file() and path.stat().st_size > MAX_HISTORY_BYTES:
            raise InputError(f"larger than the limit of {MAX_HISTORY_BYTES // 10**6} MB")
        count = len(components_in(table.header))
        if not count:
            raise InputError(
                "no components, such as methane or CH4, are named; give a name and a value on "
                "each row, or the names as a header"
            )
        return _history(table) if count > 1 else _report(table)[None]


def _from_document(path: Path) -> Floats:
    document = read_toml(path) if path.suffix.lower() == ".toml" else None
    try:
        if document is None:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
            pairs = json.loads(path.read_bytes(), object_pairs_hook=tuple)  # keeps repeats
        else:
            pairs = tuple(document.items())
        if not isinstance(pairs, tuple) or any(isinstance(v, tuple | dict) for _, v in pairs):
            raise InputError("expected one flat table of components and their shares")
        texts = [(name, str(value)) for name, value in pairs]
        refuse_other_basis([text for text in texts if not component_in(text[0])])
        return to_analysis(Entry(*text) for text in texts)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _history(table: Table) -> Floats:
    labels = [found for label in table.header if (found := component_in(label))]
    if not all(unit for _, unit in labels):
        refuse_other_basis(table.title)
    gases = []
    for row in table.rows:
        try:
            if any(map(str.strip, row[len(table.header) :])):
                raise InputError("more cells than the header has")
            entries = [Entry(*pair) for pair in zip_longest(table.header, row, fillvalue="")]
            refuse_other_basis([[entry.value for entry in entries]])
            has_values = any(entry.value.strip() for entry in entries if component_in(entry.name))
            if has_values and not TOTAL.match(row[0]):  # not a footnote, nor a sum of the rows
                gases.append(to_analysis(entries))
        except InputError as error:
            raise InputError(f"line {table.line}: {error}") from None
    if not gases:
        raise InputError("no gases below the header")
    return np.array(gases)


def _report(table: Table) -> Floats:
    rows = [*table.title, table.header, *islice(table.rows, MAX_REPORT_ROWS)]
    width = max(map(len, rows))
    if next(table.rows, None) or width > MAX_REPORT_COLUMNS:
        raise InputError(
            f"a report may have up to {MAX_REPORT_ROWS} rows and {MAX_REPORT_COLUMNS} columns"
        )
    rows = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows if any(row)]
    name_at = max(range(width), key=lambda at: sum(bool(component_in(row[at])) for row in rows))
    named = [number for number, row in enumerate(rows) if components_in(row)]
    first, end = named[0], named[-1] + 1
    # Rows with unknown names next to the known ones may be components too.
    while first and any(share_in(cell)[0] > 0 for cell in rows[first - 1][name_at + 1 :]):
        first -= 1
    while end < len(rows) and not any(map(TOTAL.match, rows[end])):
        end += 1
    headings = rows[first - 1] if first else [""] * width
    if table.separator == "," and first and any(headings[1:]):
        _refuse_split_decimals(headings, rows[first:end])
    columns = {
        at: list(_entries(rows[first:end], name_at, at, headings[at]))
        for at in range(width)
        if at != name_at and any(share_in(rows[number][at])[0] > 0 for number in named)
    }
    molar = [at for at in columns if _MOLAR.search(headings[at])]
    if not molar and not any(_MOLAR.search(cell) for n in named for cell in rows[n]):
        refuse_other_basis(rows[:first])
    return _only_analysis([columns[at] for at in molar or columns])


def _entries(rows: list[list[str]], name_at: int, value_at: int, heading: str) -> Iterator[Entry]:
    tails = (heading[word.start() :] for word in re.finditer(r"\w+|%", heading))
    column_unit = next(filter(states_unit, tails), "")
    for row in rows:
        name = next(filter(component_in, (row[name_at], *row)), row[name_at])
        beside = row[value_at + 1 :] + row[:value_at][::-1]
        units = (c for c in beside if c != name and not c[:1].isdigit() and states_unit(c))
        yield Entry(name, row[value_at], next(units, column_unit))


def _only_analysis(columns: list[list[Entry]]) -> Floats:
    """Of a report's columns of numbers, the one that adds up."""
    if not columns:
        raise InputError("the components have no values beside them")
    found = []
    for column in columns:
        with suppress(InputError):
            found.append(to_analysis(column))
    if not found:  # the likeliest column has the most telling error
        return to_analysis(min(columns, key=_distance_from_whole))
    if np.ptp(found, axis=0).max() > 1e-4:  # more than the rounding of a normalised copy
        raise InputError("more than one column could be the analysis; head only that one mol %")
    return found[0]


def _distance_from_whole(column: list[Entry]) -> float:
    total = np.nansum([share_in(entry.value)[0] for entry in column if component_in(entry.name)])
    return float(min(abs(total - 1), abs(total / 100 - 1)))


def _refuse_split_decimals(headings: Cells, rows: list[list[str]]) -> None:
    for row in rows:
        if not headings[-1] and row[-1].isdigit() and row[-2].isdigit():
            raise InputError(f"in {','.join(row)!r} a comma is both separator and decimal mark")

"""Reads many analyses under one set of labels, and leaves out those of an outage."""

import logging
import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from meterd.errors import InputError
from meterd.gas.analysis import NoGasError
from meterd.gas.arrays import Floats
from meterd.tables.labels import component_in, is_just, is_summary, like_a_unit
from meterd.tables.reader import Cells, Record, Table
from meterd.tables.shares import Layout, share_in

log = logging.getLogger(__name__)


def take_units(table: Table) -> None:
    """Puts a row of the components' units, above or below the header, into it, known or not."""
    named = [at for at, label in enumerate(table.header) if component_in(label)]

    def merged(row: Cells, *, surely: bool) -> bool:
        units = {at: row[at].strip() for at in named if at < len(row) and row[at].strip()}
        if not units or not all(math.isnan(share_in(unit)[0]) for unit in units.values()):
            return False
        if not (surely or all(map(like_a_unit, units.values()))):
            return False
        for at, unit in units.items():
            table.header[at] += f" ({unit})"
        return True

    if table.title and (sum(map(bool, table.title[-1])) > 1 or not any(table.title[-1][:1])):
        merged(table.title[-1], surely=False)
    if row := next(table.rows, None):
        beside = [cell for at, cell in enumerate(row) if at not in named and cell.strip()]
        surely = all(is_just("unit", cell) for cell in beside) and len(named) < len(table.header)
        if not merged(row, surely=surely):
            table.rows = chain([row], table.rows)


def read_history(
    path: Path, labels: Cells, title: list[list[str]], records: Iterable[Record], *, strict: bool
) -> Iterator[tuple[Record, Floats]]:
    """Each record that holds a gas. The others are noted, or refused if `strict` or half of all."""
    layout = Layout(labels)
    layout.refuse_other_basis(title)
    good, empty, faults, first_fault = 0, 0, 0, ""
    for place, cells in records:
        try:
            if not any(cells[at].strip() for at in layout.columns):
                layout.refuse_other_basis([cells])  # a footnote
                empty += any(cell.strip()[:1].isdigit() for cell in cells)
            elif not (good and cells[0][:1].isalpha() and is_summary(cells[0])):
                yield Record(place, cells), layout.read(cells)
                good += 1
        except NoGasError as error:
            layout.refuse_other_basis([[cells[at]] for at in layout.columns])
            faults, first_fault = faults + 1, first_fault or f"{place}: {error}"
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    if faults and (strict or faults >= good):
        count = f" ({faults} of {faults + good} analyses cannot be used)" if faults > 1 else ""
        raise InputError(first_fault + count)
    if not good:
        raise InputError("no gases below the header: the components have no values")
    if (left := faults + empty) and not strict:
        example = f", such as {first_fault}" if faults else ", which are empty"
        log.warning("%s: left out %d of %d analyses%s", path, left, left + good, example)

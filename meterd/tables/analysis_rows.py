"""Recognises the rows of a table of analyses: its header, its totals and its basis."""

import re
from collections.abc import Sequence

from meterd.errors import InputError
from meterd.gas.names import split_of
from meterd.tables.reader import Cells
from meterd.tables.shares import NOT_MOLAR, component_in

TOTAL = re.compile(r"\W*(totals?|sum)\b", re.IGNORECASE)


def components_in(cells: Cells) -> set[tuple[str, ...]]:
    """The distinct components that a row names. It may give both name and formula."""
    return {tuple(split_of(found[0]) or ()) for cell in cells if (found := component_in(cell))}


def header_score(cells: Cells) -> float:
    """Ranks a row as a header: best a history's, or else a report's first component."""
    count = len(components_in(cells))
    return count if count > 1 or len(cells) > 1 else 0


def refuse_other_basis(rows: Sequence[Cells]) -> None:
    for row in rows:
        if found := NOT_MOLAR.search(" ".join(row).replace("g/", "")):
            raise InputError(f"it says {found[0]!r}; give the analysis in mol %, or mole fractions")

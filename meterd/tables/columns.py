"""Finds the columns that a command wants, and the units that their headings name."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats
from meterd.gas.units import ATMOSPHERE_PA, Dimension, Unit, find_unit, split_gauge, unit
from meterd.tables.reader import Cells

# What may stand around a name without changing its meaning: PT-101, but not "ambient".
_QUALIFIER = r"line|gas|static|actual|measured|flowing|process|absolute|abs|gauge|avg|average"
_TAG = r"[a-z]{1,4}[-_ ]?\d+[a-z]?"
_GAP = r"[\s_.,:/-]"
_LIKE_A_UNIT = re.compile(r"^$|[(\[/%]|m3|m³|scf|mol|vol|kg|(?<![a-z])(gj|mj|mw)")
_HUMP = re.compile(r"(?<=[a-z]{3})(?=[A-Z][a-z])")
_WITH_UNIT = re.compile(
    r"\s*([-+−]?\d[\d.,'’ \u00a0\u202f]*?(?:[eE][-+]?\d+)?)\s*([^\d\s.,'’].*?)\s*"
)
_NUMBER = re.compile(r"[-+−\d\s.,'’]*(?:[eE][-+]?\d+)?\s*")
_NO_OTHER_THING = r"\W*(utc|gmt|local)\W*|[(\[].*"
_GAUGE = re.compile(r"gau?ge|(ü|ue|over)(ber)?dru|overpress|\brel|manom", re.IGNORECASE)
_LAST_PART = re.compile(r"[(\[].*|(?<=[\s_])[^\s_]+$")  # of a chosen heading, which may be a unit
_MAX_HEADING_CHARS = 120
_FLAGS = re.DOTALL | re.IGNORECASE


@dataclass(frozen=True)
class ColumnSpec:
    """A column that a command reads. One with no dimension is text."""

    name: str
    dimension: Dimension | None
    example: str  # a heading that would do
    aliases: tuple[str, ...] = ()
    required: bool = True
    bare_unit: str = ""  # of a heading that is just `name`
    heading: str = ""  # chosen by the user, in place of the names

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if self.heading:
            return re.compile(rf"({re.escape(self.heading)})(?!\w)(.*)", _FLAGS)
        names = sorted((self.name, *self.aliases), key=len, reverse=True)
        either = "|".join(f"{_GAP}*".join(re.split("[ _]", name)) for name in names)
        return re.compile(
            rf"(?:{_TAG}{_GAP}+)?((?:(?:{_QUALIFIER}){_GAP}*)*(?:{either})"
            rf"(?:{_GAP}*(?:{_QUALIFIER})(?![a-z]))*)(?![a-z0-9])(.*)",
            _FLAGS,
        )

    def split(self, heading: str) -> tuple[str, str] | None:
        """The name in a heading and what follows it, as written, if the heading is of this kind."""
        if len(heading) > _MAX_HEADING_CHARS:
            return None
        if self.heading and (unit := self._unit_given_for(heading)):
            return heading, unit
        words = heading if self.heading else _HUMP.sub(" ", heading.lstrip("_"))
        found = self._pattern.match(words.replace("₂", "2"))
        return (found[1], found[2].strip(" _,")) if found else None

    def _unit_given_for(self, heading: str) -> str | None:
        """The unit that the user's choice adds to a heading, as in `PT101 (bar)` or `PT101:bar`."""
        if heading and self.dimension and self.heading.lower().startswith(heading.lower()):
            added = self.heading[len(heading) :]
            return added.lstrip(" :,=@") if re.match(r"[ :,=@(\[]", added) else None
        return None


TEMPERATURE = ColumnSpec("temperature", "temperature", "temperature (°C)", ("temp", "t"))
PRESSURE = ColumnSpec("pressure", "pressure", "pressure (bar)", ("press", "pres", "p"))


@dataclass(frozen=True)
class Column:
    index: int
    heading: str
    unit: Unit | None = None
    gauge: bool = False
    in_cells: str = ""  # the unit, as its first cells spell it


@np.errstate(over="ignore")
def in_si(values: Floats, column: Column, atmosphere_pa: float = ATMOSPHERE_PA) -> Floats:
    """A column's values in SI, and absolute if they are gauge pressures."""
    si = column.unit.to_si(values) if column.unit else values
    return si + (atmosphere_pa if column.gauge else 0.0)


def header_score(wanted: Sequence[ColumnSpec], cells: Cells) -> int:
    """How many of the wanted columns a row names, as a score for `open_table`."""
    every = list(enumerate(cells))
    # Most rows that are tried are of numbers, and each name of meterd's own starts with a letter.
    worded = [(at, cell) for at, cell in every if cell.lstrip("_")[:1].isalpha()]
    named = {
        next((at for at, cell in (every if one.heading else worded) if one.split(cell)), None)
        for one in wanted
    }
    return len(named - {None})


def with_headings(wanted: Sequence[ColumnSpec], choices: Sequence[str]) -> list[ColumnSpec]:
    """Applies the user's `NAME=HEADING` choices. A chosen heading may end in its unit."""
    by_name = {one.name: one for one in wanted}
    for choice in choices:
        name, _, heading = (part.strip() for part in choice.partition("="))
        require_known("column", name, by_name)
        if not heading:
            raise InputError(f"write --column {name}=HEADING")
        by_name[name] = replace(by_name[name], heading=heading, required=True)
    return list(by_name.values())


def find_columns(
    wanted: Sequence[ColumnSpec], header: Cells, first_rows: Sequence[Cells] = ()
) -> dict[str, Column]:
    """The wanted columns, by name. One `InputError` lists all that are missing or ambiguous.

    A caller that can read units in cells gives the first rows.
    """
    columns, problems = {}, []
    for one in wanted:
        try:
            if column := _find(one, header, first_rows):
                columns[one.name] = column
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n  ".join(problems))
    return columns


def _find(wanted: ColumnSpec, header: Cells, first_rows: Sequence[Cells]) -> Column | None:
    found, refusals = [], []
    for index, heading in enumerate(header):
        if parts := wanted.split(heading):
            try:
                in_cells = _unit_in([row[index] for row in first_rows])
                found.append(_column(wanted, index, heading, *parts, in_cells))
            except InputError as error:
                # `Flow (Sm3/h)` is meant as the flow, and `Flow status` is not.
                if wanted.required or (wanted.dimension and _LIKE_A_UNIT.search(parts[1].lower())):
                    refusals.append(f"column {heading!r}: {error}")
    if len(found) > 1:
        raise InputError(
            f"{' and '.join(repr(column.heading) for column in found)} could each be the "
            f"{wanted.name}; choose with --column {wanted.name}=HEADING, or rename one"
        )
    if found:
        return found[0]
    if refusals:
        raise InputError(refusals[0])
    if wanted.required:
        raise InputError(f"no {wanted.name} column, such as {wanted.heading or wanted.example!r}")
    return None


def _unit_in(cells: Cells) -> str:
    """Gives the commonest unit, if most of the cells that hold a number hold one too."""
    numbers = [cell for cell in cells if re.match(r"\s*[-+−]?\d", cell)]
    found = (_WITH_UNIT.fullmatch(cell) for cell in numbers if not _NUMBER.fullmatch(cell))
    spellings = Counter(one[2] for one in found if one)
    return spellings.most_common(1)[0][0] if 2 * spellings.total() > len(numbers) else ""


def _column(
    wanted: ColumnSpec, index: int, heading: str, name: str, rest: str, in_cells: str
) -> Column:
    if wanted.dimension is None:
        duration = find_unit("duration", rest)
        if rest and not duration and not re.fullmatch(_NO_OTHER_THING, rest.lower()):
            raise InputError(f"is not the {wanted.name}")
        return Column(index, heading, duration)
    if wanted.heading and not (rest or in_cells) and (own := _LAST_PART.search(name)):
        rest = own[0] if find_unit(wanted.dimension, split_gauge(own[0])[0]) else ""
    is_bare = wanted.bare_unit and name.lower().replace(" ", "_") == wanted.name
    if not (rest or in_cells or is_bare):
        if wanted.heading:
            raise InputError(f"names no unit; give --column '{wanted.name}={heading} (UNIT)'")
        raise InputError(f"names no unit; write it like {wanted.example!r}")
    # A unit in the cells comes first, but the heading's must be understood too.
    spellings = [split_gauge(text) for text in (in_cells, rest) if text]
    spellings = spellings or [(wanted.bare_unit, False)]
    found, *_ = [unit(wanted.dimension, spelling.strip("()[]")) for spelling, _ in spellings]
    named_gauge = wanted.dimension == "pressure" and _GAUGE.search(name)
    gauge = any(gauge for _, gauge in spellings) or bool(named_gauge)
    return Column(index, heading, found, gauge, in_cells)


def without_units(
    column: Column, dimension: Dimension, cells: Cells
) -> tuple[Cells, dict[int, Unit]]:
    """Gives the numbers of cells that hold their unit, and the rows whose unit is another.

    Dashboards change the prefix with the size. A number with no unit gives no number.
    """
    numbers, others = [cell.removesuffix(column.in_cells).rstrip() for cell in cells], {}
    for row, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
        if number[-1:].isdigit() and cell.endswith(column.in_cells):
            continue
        if _NUMBER.fullmatch(cell) or not (found := _WITH_UNIT.fullmatch(cell)):
            numbers[row] = cell.strip() and "?"
            continue
        spelling, gauge = split_gauge(found[2])
        if gauge != split_gauge(column.in_cells)[1]:
            raise InputError(f"column {column.heading!r} has both {column.in_cells} and {found[2]}")
        try:
            numbers[row], others[row] = found[1], unit(dimension, spelling)
        except InputError as error:
            raise InputError(f"column {column.heading!r}: {error}") from None
    return numbers, others

"""Turns a table with one tag to a row into one with a column for each tag."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from meterd.errors import InputError
from meterd.tables.columns import ColumnSpec, find_columns
from meterd.tables.reader import MAX_COLUMNS, Table

_TAGS = ("tag name", "name", "point", "point name", "item", "variable", "signal", "field", "metric")
TAG_COLUMNS = (
    ColumnSpec("tag", None, "tag", (*_TAGS, "channel", "parameter", "tag path"), required=False),
    ColumnSpec("value", None, "value", ("val", "reading", "wert"), required=False),
)
_UNIT = ColumnSpec(
    "unit", None, "unit", ("units", "uom", "eng unit", "eng units", "einheit"), False
)
_QUALITY = ColumnSpec("quality", None, "quality", ("status", "flag"), required=False)
_MOST_TIMES = 1.5  # for each of the commonest tag's

_Moment = tuple[tuple[str, ...], int]  # as written, and how often before, as in an autumn's hour


def widen(table: Table, clocks: Sequence[ColumnSpec]) -> None:
    """Rewrites the table if it has that form. All of it is then held in memory."""
    if not all(any(map(spec.split, table.header)) for spec in TAG_COLUMNS):
        return
    found = find_columns([*TAG_COLUMNS, _UNIT, _QUALITY, *clocks], table.header)
    times = [found[spec.name] for spec in clocks if spec.name in found]
    if not (times and found.keys() >= {"tag", "value"}):
        return
    cells: dict[str, dict[_Moment, tuple[str, str]]] = defaultdict(dict)
    repeats: Counter[tuple[str, tuple[str, ...]]] = Counter()
    units: dict[str, str] = {}
    for place, row in table.records():
        own = {name: row[column.index].strip() for name, column in found.items()}
        tag, when = own["tag"], tuple(row[column.index].strip() for column in times)
        if (unit := own.get("unit")) and units.setdefault(tag, unit) != unit:
            raise InputError(f"{place}: {tag!r} is in {unit!r}, and before in {units[tag]!r}")
        if (when, 0) in cells[tag]:
            repeats[tag, when] += 1
        cells[tag][when, repeats[tag, when]] = own["value"], own.get("quality", "")
        if len(cells) > MAX_COLUMNS // 2:
            raise InputError(f"more than the limit of {MAX_COLUMNS // 2} tags")
    width = 2 if "quality" in found else 1
    table.header = [column.heading for column in times]
    for tag in cells:
        table.header += [f"{tag} ({units[tag]})" if tag in units else tag, f"{tag} quality"][:width]
    table.rows = _rows(list(cells.values()), width)


def _rows(tags: list[dict[_Moment, tuple[str, str]]], width: int) -> Iterator[list[str]]:
    fullest_first = sorted(tags, key=len, reverse=True)
    moments = dict.fromkeys(moment for tag in fullest_first for moment in tag)
    if tags and len(moments) > _MOST_TIMES * len(fullest_first[0]):
        raise InputError("the tags are logged at different times; export them at one interval")
    return (
        [*moment[0], *(cell for tag in tags for cell in tag.get(moment, ("", ""))[:width])]
        for moment in moments
    )

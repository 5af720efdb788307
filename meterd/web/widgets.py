"""The pieces that the page is made of. Figures are sent as text, so that it only has to show it."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from msgspec import Struct

from meterd.metering.instant import to_datetime
from meterd.outputs.snapshot import Snapshot

MAX_ROWS = 50

Severity = Literal["", "warning", "alarm"]
WORST_FIRST: tuple[Severity, ...] = ("alarm", "warning", "")
_Item = TypeVar("_Item")


class PageRow(Struct, frozen=True):
    cells: Sequence[str]
    level: Severity = ""
    run: str | None = None  # what the cell under "Run" links to


class PageTable(Struct, frozen=True):
    head: Sequence[str]
    rows: Sequence[PageRow]
    note: str = ""


class Tile(Struct, frozen=True):
    label: str
    value: str
    unit: str
    note: str = ""
    level: Severity = ""


def top(head: Sequence[str], ranked: Sequence[_Item], row: Callable[[_Item], PageRow]) -> PageTable:
    """Makes a table of the first few, with a word on the rest."""
    note = "" if ranked else "Nothing matches."
    if len(ranked) > MAX_ROWS:
        note = f"The first {MAX_ROWS} of {len(ranked):,}, worst first. Search to see others."
    return PageTable(head, [row(item) for item in ranked[:MAX_ROWS]], note)


def worst(*levels: Severity) -> Severity:
    return min(levels, key=WORST_FIRST.index, default="")


def site_time(snapshot: Snapshot, wall_ms: int) -> str:
    return f"{to_datetime(wall_ms).astimezone(snapshot.site.calendar.zone):%Y-%m-%d %H:%M:%S %Z}"

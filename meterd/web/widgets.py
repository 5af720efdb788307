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
    run: str | None = None  # what the first cell links to


class PageTable(Struct, frozen=True):
    head: Sequence[str]
    rows: Sequence[PageRow]
    note: str = ""
    title: str = ""
    figures: Sequence[int] = ()  # the columns that are set to the right


class Tile(Struct, frozen=True):
    label: str
    value: str
    unit: str
    note: str = ""
    level: Severity = ""


class TrendLine(Struct, frozen=True):
    """One chart's values, in display units. NaN, which is sent as null, is a gap."""

    title: str
    values: list[float]
    low: list[float] | None = None
    high: list[float] | None = None


class Trend(Struct, frozen=True):
    zone: str
    start_s: float
    end_s: float
    times_s: list[float]
    lines: list[TrendLine]
    disturbed_s: list[tuple[float, float]]
    note: str


class Section(Struct, frozen=True):
    """What a part of the page shows once it is opened."""

    tables: list[PageTable]
    trend: Trend | None = None
    older: int = 0  # what to ask for as `before`; 0 if there is no more


class Download(Struct, frozen=True):
    name: str
    body: bytes


def top(
    head: Sequence[str],
    ranked: Sequence[_Item],
    row: Callable[[_Item], PageRow],
    total: int,
    figures: Sequence[int],
) -> PageTable:
    """Makes a table of the first few that a search leaves of `total`, with a word on the rest."""
    notes = []
    if len(ranked) > MAX_ROWS:
        notes.append(f"The first {MAX_ROWS} of {len(ranked):,}, worst first. Search to see others.")
    if len(ranked) < total:
        notes.append(f"The search hides {total - len(ranked):,} of {total:,}.")
    rows = [row(item) for item in ranked[:MAX_ROWS]]
    return PageTable(head, rows, " ".join(notes), figures=figures)


def counted(count: int, what: str) -> str:
    """Words "1 alarm" or "2 alarms"."""
    return f"{count:,} {what}{'s' * (count != 1)}"


def worst(*levels: Severity) -> Severity:
    return min(levels, key=WORST_FIRST.index, default="")


def site_time(snapshot: Snapshot, wall_ms: int) -> str:
    return f"{to_datetime(wall_ms).astimezone(snapshot.site.calendar.zone):%Y-%m-%d %H:%M:%S %Z}"

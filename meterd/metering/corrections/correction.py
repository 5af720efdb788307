"""A correction as it is shown to an operator, before it is booked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.corrections.adjustment import Adjustment, Piece
from meterd.metering.corrections.cells import Cell
from meterd.metering.totals.amounts import NOTHING, Counts
from meterd.metering.totals.calendar import Calendar

T = TypeVar("T")


class CorrectedDay(Struct, frozen=True):
    """The part of a gas day that lies in the range. Amounts are net."""

    gas_day: date
    before: Counts  # as metered, with earlier adjustments
    pieces: tuple[Piece, ...]  # to be booked; none if nothing changes
    before_u95_pct: float | None = None
    after_u95_pct: float | None = None
    left_uj: dict[str, int] = {}  # gas that could not be worked out again, by the reason

    @property
    def change(self) -> Counts:
        return sum((piece.forward - piece.reverse for piece in self.pieces), NOTHING)


class Correction(Struct, frozen=True):
    days: list[CorrectedDay]
    basis: Adjustment  # what all its days have in common

    @property
    def drafts(self) -> list[Adjustment]:
        return [
            replace(
                self.basis,
                start_ms=min(piece.start_ms for piece in day.pieces),
                end_ms=max(piece.end_ms for piece in day.pieces),
                pieces=day.pieces,
                energy_u95_pct=day.after_u95_pct,
            )
            for day in self.days
            if day.pieces
        ]


def by_day(
    calendar: Calendar, cells: Sequence[Cell], found: Iterable[T]
) -> dict[date, list[tuple[Cell, T]]]:
    """Groups cells by gas day, each with what was found for it."""
    days = defaultdict(list)
    for cell, own in zip(cells, found, strict=True):
        days[calendar.gas_day(cell.start_ms)].append((cell, own))
    return days


def net_of(cells: Iterable[Cell]) -> Counts:
    return sum((cell.net for cell in cells), NOTHING)

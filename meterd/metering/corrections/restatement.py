"""Sets restated cells against what has been booked for them, gas day by gas day."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

from msgspec import Struct

from meterd.metering.corrections.adjustment import Adjustment, Piece, standing
from meterd.metering.corrections.cells import Cell
from meterd.metering.corrections.replay import Replayed
from meterd.metering.totals.amounts import NOTHING, Counts
from meterd.metering.totals.calendar import Calendar

# Hours and their minutes give results that differ by about this, which is no correction.
_NEGLIGIBLE = 2e-5


class RestatedDay(Struct, frozen=True):
    """The part of a gas day that lies in the range. Amounts are net."""

    gas_day: date
    before: Counts  # as metered, with earlier adjustments
    before_u95_pct: float | None
    after_u95_pct: float | None
    pieces: tuple[Piece, ...]  # to be booked; none if nothing changes
    left_uj: Counter[str]  # gas that could not be worked out again, by the reason

    @property
    def change(self) -> Counts:
        return sum((piece.forward - piece.reverse for piece in self.pieces), NOTHING)


def booked_in(cells: Sequence[Cell], adjustments: Iterable[Adjustment]) -> list[Piece]:
    """Shares earlier adjustments out among the cells that they lie in, as the gas is."""
    order = sorted(range(len(cells)), key=lambda index: cells[index].start_ms)
    starts_ms = [cells[index].start_ms for index in order]
    shared = [Piece(cell.start_ms, cell.end_ms) for cell in cells]
    for piece in (piece for one in adjustments for piece in one.pieces):
        inside = order[
            bisect_left(starts_ms, piece.start_ms) : bisect_left(starts_ms, piece.end_ms)
        ]
        totals = [cells[index].totals for index in inside]
        forward = spread(piece.forward, [one.forward.line_volume_ul for one in totals])
        reverse = spread(piece.reverse, [one.reverse.line_volume_ul for one in totals])
        for index, *more in zip(inside, forward, reverse, strict=True):
            old = shared[index]
            shared[index] = Piece(
                old.start_ms, old.end_ms, old.forward + more[0], old.reverse + more[1]
            )
    return shared


def spread(counts: Counts, weights: Sequence[float]) -> list[Counts]:
    """Shares an amount out, so that the shares add up to it exactly. No weights count as equal."""
    weights = weights if any(weights) else [1] * len(weights)
    total = sum(weights)
    shares = [counts.times(weight / total) for weight in weights]
    if shares:
        largest = max(range(len(shares)), key=weights.__getitem__)
        shares[largest] += counts - sum(shares, NOTHING)
    return shares


def by_day(calendar: Calendar, cells: Sequence[Cell]) -> dict[date, list[int]]:
    """Gives the places of each gas day's cells."""
    days = defaultdict(list)
    for index, cell in enumerate(cells):
        days[calendar.gas_day(cell.start_ms)].append(index)
    return dict(sorted(days.items()))


def restated_day(
    gas_day: date, cells: Iterable[tuple[Cell, Piece, Replayed]], earlier: Sequence[Adjustment]
) -> RestatedDay:
    """Gives a day's difference, from each cell with what has been booked for it and its replay."""
    before, gross, moved = NOTHING, NOTHING, NOTHING
    before_uj = after_uj = 0.0
    pieces, left_uj = [], Counter[str]()
    uncertainties = [one for one in standing(earlier) if one.energy_u95_pct is not None]
    for cell, booked, again in cells:
        totals = cell.totals
        forward, reverse = totals.forward + booked.forward, totals.reverse + booked.reverse
        piece = Piece(cell.start_ms, cell.end_ms, again.forward - forward, again.reverse - reverse)
        pieces.append(piece)
        before, gross = before + forward - reverse, gross + forward + reverse
        moved += piece.forward + piece.reverse
        before_uj += (forward + reverse).energy_uj * _u95_pct(cell, uncertainties) / 100
        after_uj, left_uj = after_uj + again.doubt_uj, left_uj + again.left_uj
    if not _matters(moved, gross):
        pieces = []
    u95s_pct = (
        100 * doubt_uj / energy_uj if doubt_uj and energy_uj else None
        for doubt_uj, energy_uj in (
            (before_uj, gross.energy_uj),
            (after_uj, (gross + moved).energy_uj),
        )
    )
    return RestatedDay(gas_day, before, next(u95s_pct), next(u95s_pct), tuple(pieces), left_uj)


def _matters(moved: Counts, gross: Counts) -> bool:
    return any(
        abs(getattr(moved, name)) > _NEGLIGIBLE * getattr(gross, name)
        for name in Counts.__struct_fields__
    )


def _u95_pct(cell: Cell, adjustments: Sequence[Adjustment]) -> float:
    """Gives a cell's uncertainty as last restated, or else as metered."""
    for one in reversed(adjustments):
        if one.start_ms <= cell.start_ms < one.end_ms:
            return one.energy_u95_pct or 0.0
    weights = [(part.totals.forward + part.totals.reverse).energy_uj for part in cell.parts]
    doubts = (part.u95_pct * weight for part, weight in zip(cell.parts, weights, strict=True))
    return sum(doubts) / (sum(weights) or 1)

"""Cuts closed periods into cells, in each of which one set of facts holds."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.corrections.readings import is_steady
from meterd.metering.totals.amounts import NOTHING, Accumulation, Counts, Totals
from meterd.metering.totals.periods import Period


class Part(Struct, frozen=True):
    """A share of a record."""

    passed: Accumulation
    share: float
    middle_ms: float

    @property
    def u95_pct(self) -> float:
        """Of its energy as metered. Format 1 has only that of the calorific value."""
        averages = self.passed.averages
        return averages.get("energy_u95_pct") or averages.get("calorific_value_u95_pct", 0.0)

    @property
    def totals(self) -> Totals:
        return self.passed.totals if self.share == 1 else self.passed.totals.times(self.share)


class Cell(Struct, frozen=True):
    """An hour or less."""

    start_ms: int
    end_ms: int
    parts: list[Part]
    restated: Totals = Totals()  # by earlier adjustments that worked it out again
    stated: Totals = Totals()  # and by those that stated an amount

    @property
    def net(self) -> Counts:
        """As metered, with all that has been booked since."""
        return (self.totals + self.restated + self.stated).net

    @property
    def totals(self) -> Totals:
        return sum((part.totals for part in self.parts), Totals())

    @property
    def uncounted_s(self) -> float:
        return sum(part.share * part.passed.uncounted_s for part in self.parts)


def cut(
    hours: Iterable[Period],
    cuts_ms: Iterable[int],
    minutes_of: Callable[[Period], Sequence[Period]],
) -> Iterator[Cell]:
    """Gives the cells of some hours. One that is cut is taken by its minutes, if they are kept."""
    cuts = sorted(set(cuts_ms))
    for hour in hours:
        inside = cuts[bisect_right(cuts, hour.start_ms) : bisect_left(cuts, hour.end_ms)]
        periods: Sequence[Period] = [hour]
        if inside or not (hour.accumulation.segments or is_steady(hour.accumulation)):
            minutes = minutes_of(hour)
            if sum((m.accumulation.totals for m in minutes), Totals()) == hour.accumulation.totals:
                periods = minutes
        for start_ms, end_ms in pairwise([hour.start_ms, *inside, hour.end_ms]):
            parts = (_part(period, start_ms, end_ms) for period in periods)
            yield Cell(start_ms, end_ms, [part for part in parts if part])


def with_booked(cells: Iterable[Cell], adjustments: Iterable[Adjustment]) -> list[Cell]:
    """Shares earlier adjustments out among the cells that they lie in, as the gas is."""
    cells = sorted(cells, key=lambda cell: cell.start_ms)
    starts_ms = [cell.start_ms for cell in cells]
    for one in adjustments:
        kind = "stated" if one.stated else "restated"
        for piece in one.pieces:
            places = range(*(bisect_left(starts_ms, ms) for ms in (piece.start_ms, piece.end_ms)))
            totals = [cells[place].totals for place in places]
            forward = spread(piece.forward, [gas.forward.line_volume_ul for gas in totals])
            reverse = spread(piece.reverse, [gas.reverse.line_volume_ul for gas in totals])
            for place, share in zip(places, map(Totals, forward, reverse), strict=True):
                cells[place] = replace(cells[place], **{kind: getattr(cells[place], kind) + share})
    return cells


def spread(counts: Counts, weights: Sequence[float]) -> list[Counts]:
    """Shares an amount out, so that the shares add up to it exactly. No weights count as equal."""
    weights = weights if any(weights) else [1] * len(weights)
    total = sum(weights)
    shares = [counts.times(weight / total) for weight in weights]
    if shares:
        largest = max(range(len(shares)), key=weights.__getitem__)
        shares[largest] += counts - sum(shares, NOTHING)
    return shares


def _part(period: Period, start_ms: int, end_ms: int) -> Part | None:
    start_ms, end_ms = max(start_ms, period.start_ms), min(end_ms, period.end_ms)
    if end_ms <= start_ms:
        return None
    share = (end_ms - start_ms) / (period.end_ms - period.start_ms)
    return Part(period.accumulation, share, (start_ms + end_ms) / 2)

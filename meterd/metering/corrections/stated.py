"""An amount of gas that an operator states, for a time in which it was not counted."""

from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import astuple, replace

from meterd.errors import InputError
from meterd.metering.corrections.adjustment import Adjustment, Piece, standing
from meterd.metering.corrections.cells import Cell, spread
from meterd.metering.corrections.correction import CorrectedDay, Correction, by_day, net_of
from meterd.metering.corrections.facts import StatedGas
from meterd.metering.instant import iso_time
from meterd.metering.quantities import Amount
from meterd.metering.totals.amounts import NOTHING, Counts
from meterd.metering.totals.calendar import Calendar
from meterd.metering.totals.periods import Period


class StatedAmount(Struct, frozen=True):
    """One amount of the gas. The others are in proportion to those of gas that was metered."""

    amount: Amount
    size_si: float
    in_reverse: bool


def stated(
    given: StatedAmount,
    nearby: Iterable[Sequence[Period]],
    calendar: Calendar,
    cells: Sequence[Cell],
    earlier: Sequence[Adjustment],
    basis: Adjustment,
) -> Correction:
    """Spreads it over the uncounted time, or else over all, less what was stated for it before."""
    before = _stated_before(earlier, basis.start_ms, basis.end_ms)
    # An amount that is stated again keeps its proportions, so that the same one changes nothing.
    again = (one.stated.forward + one.stated.reverse for one in reversed(before) if one.stated)
    like = next((gas for gas in chain(again, map(_metered, nearby)) if all(astuple(gas))), None)
    if like is None:
        raise InputError(
            "no gas was metered within a month of that, so the amount cannot be converted"
        )
    counts = like.times(
        given.size_si * given.amount.counts_per_si / getattr(like, given.amount.count)
    )
    forward, reverse = (NOTHING, counts) if given.in_reverse else (counts, NOTHING)
    gas = StatedGas(basis.start_ms, basis.end_ms, forward, reverse)
    for one in before:
        forward, reverse = forward - one.forward, reverse - one.reverse
    weights = [cell.uncounted_s for cell in cells]
    if not any(weights):
        weights = [cell.end_ms - cell.start_ms for cell in cells]
    shares = zip(spread(forward, weights), spread(reverse, weights), strict=True)
    days = [
        CorrectedDay(
            day,
            net_of(cell for cell, _ in found),
            tuple(
                Piece(c.start_ms, c.end_ms, *own) for c, own in found if own != (NOTHING, NOTHING)
            ),
        )
        for day, found in by_day(calendar, cells, shares).items()
    ]
    return Correction(days, replace(basis, method=f"stated {given.amount.label}", stated=gas))


def _stated_before(earlier: Sequence[Adjustment], start_ms: int, end_ms: int) -> list[Adjustment]:
    found = []
    for one in standing(earlier):
        if (old := one.stated) and old.start_ms < end_ms and start_ms < old.end_ms:
            if (old.start_ms, old.end_ms) != (start_ms, end_ms):
                raise InputError(
                    f"adjustment {one.number} states gas from {iso_time(old.start_ms)} to "
                    f"{iso_time(old.end_ms)}, which overlaps; give that range, or reverse it first"
                )
            found.append(one)
    return found


def _metered(hours: Sequence[Period]) -> Counts:
    """Leaves out volume that was counted without its energy, which would spoil the proportions."""
    passed = (hour.accumulation for hour in hours)
    totals = (t for one in passed for t in [s.totals for s in one.segments] or [one.totals])
    return sum((gas for t in totals if (gas := t.forward + t.reverse).energy_uj), NOTHING)

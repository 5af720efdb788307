"""Books an amount of gas that an operator states, for a time in which it was not counted."""

from collections.abc import Sequence

from meterd.errors import InputError
from meterd.metering.corrections.adjustment import Adjustment, Piece, standing
from meterd.metering.corrections.cells import Cell
from meterd.metering.corrections.facts import StatedGas
from meterd.metering.corrections.restatement import spread
from meterd.metering.instant import iso_time
from meterd.metering.quantities import Amount
from meterd.metering.totals.amounts import Counts


def completed(amount: Amount, size_si: float, like: Counts) -> Counts:
    """Gives the gas that has so much of one amount, and the others in proportion to `like`."""
    if not all(getattr(like, name) for name in Counts.__struct_fields__):
        raise InputError("no gas was metered near that time, so the amount cannot be converted")
    return like.times(size_si * amount.counts_per_si / getattr(like, amount.count))


def stated_pieces(
    gas: StatedGas, cells: Sequence[Cell], earlier: Sequence[Adjustment]
) -> list[Piece]:
    """Spreads it over the uncounted time, or else over all, less what was stated for it before."""
    forward, reverse = gas.forward, gas.reverse
    for one in standing(earlier):
        if not (old := one.stated) or old.end_ms <= gas.start_ms or gas.end_ms <= old.start_ms:
            continue
        if (old.start_ms, old.end_ms) != (gas.start_ms, gas.end_ms):
            raise InputError(
                f"adjustment {one.number} states gas from {iso_time(old.start_ms)} to "
                f"{iso_time(old.end_ms)}, which overlaps; give that same range, or reverse it first"
            )
        forward, reverse = forward - one.forward, reverse - one.reverse
    weights = [cell.uncounted_s for cell in cells]
    if not any(weights):
        weights = [cell.end_ms - cell.start_ms for cell in cells]
    shares = zip(cells, spread(forward, weights), spread(reverse, weights), strict=True)
    return [Piece(cell.start_ms, cell.end_ms, *counts) for cell, *counts in shares]

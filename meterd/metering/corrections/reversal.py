"""Undoes an adjustment by its exact opposite. The errors that it gave are forgotten with it."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from meterd.errors import InputError
from meterd.metering.corrections.adjustment import Adjustment, Piece, standing
from meterd.metering.corrections.correction import CorrectedDay, Correction
from meterd.metering.totals.amounts import Counts
from meterd.metering.totals.calendar import Calendar


def reversal(
    run: str,
    number: int,
    reason: str,
    calendar: Calendar,
    earlier: Sequence[Adjustment],
    net_between: Callable[[int, int], Counts],
) -> Correction:
    if not any(one.number == number for one in earlier):
        raise InputError(f"run {run!r} has no adjustment {number}")
    if not (undone := [one for one in standing(earlier) if one.number == number]):
        by = next((one.number for one in earlier if one.reverses == number), None)
        why = f"was reversed by {by}" if by else "is a reversal; restate instead"
        raise InputError(f"adjustment {number} {why}")
    days = [
        CorrectedDay(
            calendar.gas_day(one.start_ms),
            net_between(one.start_ms, one.end_ms),
            tuple(Piece(p.start_ms, p.end_ms, -p.forward, -p.reverse) for p in one.pieces),
        )
        for one in undone
    ]
    method = f"reversal of adjustment {number}"
    basis = replace(
        undone[0], method=method, reason=reason, errors=(), analyses=(), reverses=number
    )
    return Correction(days, basis)

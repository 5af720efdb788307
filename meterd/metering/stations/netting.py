"""Turns signed sums into amounts that a totaliser can hold. The net amount never changes."""

from msgspec.structs import astuple

from meterd.metering.totals.amounts import Counts, Totals

_NONE = Totals()


def netted(signed: Totals, least: Totals = _NONE, *, capped: bool = True) -> Totals:
    """Raises both directions alike, until neither is negative or below `least`.

    Disturbed amounts come as sums without sign. If `capped`, none exceeds its whole.
    """
    wholes = zip(*map(astuple, astuple(signed)), strict=True)
    floors = zip(*map(astuple, astuple(least)), strict=True)
    amounts = (_netted(*pair, capped) for pair in zip(wholes, floors, strict=True))
    return Totals(*(Counts(*counts) for counts in zip(*amounts, strict=True)))


def _netted(signed: tuple[int, ...], least: tuple[int, ...], capped: bool) -> tuple[int, ...]:
    forward, reverse, forward_disturbed, reverse_disturbed = signed
    crossed = max(0, -forward, -reverse)
    forward, reverse = forward + crossed, reverse + crossed
    # A published total cannot be taken back, only offset. That is no gas that was measured.
    offset = max(0, least[0] - forward, least[1] - reverse)
    if capped:
        offset = max(offset, least[2] - forward, least[3] - reverse)
    forward, reverse = forward + offset, reverse + offset
    forward_disturbed, reverse_disturbed = forward_disturbed + offset, reverse_disturbed + offset
    if capped:  # the doubt goes with the gas, to the direction in which that is booked
        forward_disturbed, reverse_disturbed = (
            min(forward, forward_disturbed + max(reverse_disturbed - reverse, 0)),
            min(reverse, reverse_disturbed + max(forward_disturbed - forward, 0)),
        )
    return (
        forward,
        reverse,
        max(forward_disturbed, least[2], 0),
        max(reverse_disturbed, least[3], 0),
    )

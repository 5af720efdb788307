"""The record of a correction. It is never changed, and is undone only by another."""

from collections.abc import Sequence

from msgspec import Struct

from meterd.metering.corrections.facts import InstrumentError, StatedGas
from meterd.metering.totals.amounts import NOTHING, Counts


class Piece(Struct, frozen=True):
    """What is added to an hour or less. Amounts may be negative."""

    start_ms: int
    end_ms: int
    forward: Counts = NOTHING
    reverse: Counts = NOTHING


class Adjustment(Struct, frozen=True, kw_only=True):
    """What one correction adds to one gas day of a run. Its other days have the same number."""

    number: int = 0
    run: str
    reference: str
    start_ms: int
    end_ms: int
    pieces: tuple[Piece, ...] = ()
    energy_u95_pct: float | None = None  # of that time's gas as restated, without the flowmeter's
    method: str = ""
    reason: str
    by: str = ""
    booked_ms: int = 0
    month: str = ""  # of the statement that shows it, as 2026-02; a later one if its own was closed
    errors: tuple[InstrumentError, ...] = ()
    stated: StatedGas | None = None
    analyses: tuple[int, ...] = ()  # the numbers of the laboratory's that were known
    reverses: int | None = None

    @property
    def forward(self) -> Counts:
        return sum((piece.forward for piece in self.pieces), NOTHING)

    @property
    def reverse(self) -> Counts:
        return sum((piece.reverse for piece in self.pieces), NOTHING)


class Closing(Struct, frozen=True):
    """When and by whom a month was closed, for the whole site."""

    closed_ms: int
    by: str
    # What keeps its statements as they were, whatever becomes of the calendar or the clock.
    time_zone: str
    day_start_hour: int
    open_days: dict[str, int]  # by run, the number of the first day record that came later


def standing(adjustments: Sequence[Adjustment]) -> list[Adjustment]:
    """Leaves out those that have been reversed, and their reversals."""
    undone = {one.reverses for one in adjustments}
    return [one for one in adjustments if one.reverses is None and one.number not in undone]

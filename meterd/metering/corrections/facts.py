"""What an operator has found out about the past."""

from collections.abc import Sequence

from msgspec import Struct

from meterd.metering.instant import iso_time
from meterd.metering.totals.amounts import Counts


class InstrumentError(Struct, frozen=True):
    """By how much an input read high. Of two for one input and time, the later one stands."""

    input: str
    start_ms: int
    end_ms: int
    size: float  # a share of the true value, or an offset in SI
    is_offset: bool = False
    grows: bool = False  # from nothing at the start to its size at the end

    def __str__(self) -> str:
        size = f"{self.size:+g} (SI)" if self.is_offset else f"{100 * self.size:+g} %"
        when = f"from {iso_time(self.start_ms)} to {iso_time(self.end_ms)}"
        return f"{self.input} error {'growing to ' * self.grows}{size} {when}"

    def at(self, time_ms: float) -> float:
        grown = (time_ms - self.start_ms) / (self.end_ms - self.start_ms) if self.grows else 1.0
        return self.size * grown

    def corrected(self, reading: float, time_ms: float) -> float:
        return reading - self.at(time_ms) if self.is_offset else reading / (1 + self.at(time_ms))


def errors_at(errors: Sequence[InstrumentError], time_ms: float) -> dict[str, InstrumentError]:
    """Gives the error that stands for each input at a time."""
    return {error.input: error for error in errors if error.start_ms <= time_ms < error.end_ms}


class StatedGas(Struct, frozen=True):
    """Gas that was not counted. A later one for the same time takes its place."""

    start_ms: int
    end_ms: int
    forward: Counts
    reverse: Counts

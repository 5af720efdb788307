"""What is remembered of a run's flowmeter, and what it finds in a cycle."""

from msgspec import Struct

from meterd.metering.events import Event
from meterd.metering.flow.counter.state import Counter
from meterd.metering.flow.gap import Allowance, Gap
from meterd.metering.flow.passage import Passage, Volumes
from meterd.metering.flow.rate import Rate


class Flowmeter(Struct, frozen=True):
    rate: Rate = Rate()
    counters: tuple[Counter | None, Counter | None] = (None, None)  # by direction
    # Totals never go down, so too high an estimate is worked off against later gas.
    debts_m3: Volumes = (0.0, 0.0)
    gap: Gap | None = None
    untimed: Allowance | None = None  # for a reboot whose length is not yet known

    @property
    def unbooked_ms(self) -> int:
        """By how much the run's records lag, while a gap waits."""
        return round(self.gap.duration_s * 1e3) if self.gap else 0


class Flow(Struct, frozen=True):
    """One cycle's result."""

    meter: Flowmeter
    passage: Passage
    closed_gap: tuple[Gap, Passage] | None = None
    problem: str | None = None  # of a counter
    events: tuple[Event, ...] = ()
    corroborates: bool = False  # a counter bore out a clock that is not synchronised

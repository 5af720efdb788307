"""What a station remembers beside its totaliser."""

from msgspec import Struct

from meterd.metering.totals.amounts import Accumulation, Totals

Signs = dict[str, int]
"""A station's runs: 1 for one that is added, and -1 for one that is subtracted."""


class Share(Struct, frozen=True):
    """What one run brings to a stretch of a station's time. Its amounts may be negative."""

    run: str
    start_ms: int
    end_ms: int
    accumulation: Accumulation


class StationState(Struct, frozen=True):
    signs: Signs
    since_s: float  # the elapsed time from which it has had these signs
    begun: bool = False  # it has taken over its runs' totals
    waits: bool = True  # for a run's gap, so its totals are not to be published
    pending: tuple[Share, ...] = ()  # of minutes that some of its runs have yet to close
    published: Totals = Totals()
    changed: bool = False  # since it began, so its totals are no longer those of its runs

    @property
    def subtracts(self) -> bool:
        return min(self.signs.values()) < 0

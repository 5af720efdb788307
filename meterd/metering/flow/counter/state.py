"""What is remembered of a counter, and what a cycle makes of it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.flow.counter.evidence import Evidence
from meterd.metering.flow.counter.mark import Mark, Misfit
from meterd.metering.flow.counter.trial import Trial, Verdict

SLOWEST_REFRESH_S = 120.0  # until a counter has moved, it may be one that moves this seldom

State = Literal["awaited", "doubted"] | Verdict
Change = Literal["rollover", "catch_up", "overruled", "alone", "unexplained"] | Misfit


class Counter(Struct, frozen=True):
    mark: Mark
    last_m3: float  # the last reading, believed or not
    state: State = "agreed"
    borne_m3: tuple[float, float] = (0.0, 0.0)  # by the rate since the mark: least and most
    tick_m3: float | None = None  # the most by which it may lag, going by its last sound step
    step_m3: float = 0.0  # the last step
    trial: Trial | None = None
    differs: bool = False  # slightly but lastingly, from the rate
    pace_m3_s: float = 0.0  # while it is alone
    # An earlier mark that it did not fit. It may yet come back to that, or a reboot be timed.
    former: Mark | None = None
    misfit: Misfit | Literal["unexplained"] | None = None  # unexplained: gas may be missing
    misfit_s: float = 0.0  # for how long it has been agreed since

    @property
    def is_at_rest(self) -> bool:
        return self.state == "agreed" and self.mark.flow_m3_s == 0 and not self.former

    @property
    def is_undecided(self) -> bool:
        return self.state in ("awaited", "doubted")

    @property
    def contests_rate(self) -> bool:
        trial = self.trial
        return self.is_undecided and not (trial and trial.duration_s and trial.is_near)

    @property
    def lone_m3_s(self) -> float | None:
        return self.pace_m3_s if self.state == "alone" and self.trial else None

    @property
    def is_believed(self) -> bool:
        return self.state in ("agreed", "alone")

    @property
    def awaits_clock(self) -> bool:
        return self.mark.untimed or (self.former is not None and self.former.untimed)

    def coarseness_m3(self, seen: Evidence) -> float:
        if self.tick_m3 is None:
            return max(seen.resolution_m3, SLOWEST_REFRESH_S * self._flow_m3_s(seen))
        return self.tick_m3

    def _flow_m3_s(self, seen: Evidence) -> float:
        return max(seen.steady_m3_s, self.mark.flow_m3_s or 0.0)

    def slack_m3(self, seen: Evidence, step_m3: float = 0.0) -> float:
        """Gives the difference from the rate that says nothing: a tick, and a little time."""
        tick_m3 = self.coarseness_m3(seen)
        tick_m3 = min(tick_m3, step_m3) if step_m3 > 0 else tick_m3
        return tick_m3 + seen.skew_m3(self._flow_m3_s(seen))

    def set_aside(self) -> "Counter":
        """Makes the mark the former one, unless that is of the same fault, or matters more."""
        old = self.former
        kept = old and (old.untimed or not self.misfit_s or old.is_open > self.mark.is_open)
        return replace(self, former=old if kept else self.mark, misfit_s=0.0)

    def forgiven(self) -> "Counter":
        return replace(self, former=None, misfit=None)


class Finding(Struct, frozen=True):
    """What is told of a counter that did not simply run on."""

    change: Change
    since: Mark
    reading_m3: float
    booked_m3: float  # since the mark

    @property
    def is_misfit(self) -> bool:
        return self.change in ("stalled", "reset", "replaced", "unexplained")


class Counted(Struct, frozen=True):
    counter: Counter
    volume_m3: float = 0.0  # of this cycle
    correction_m3: float = 0.0  # of earlier ones; negative if their estimate was too high
    finding: Finding | None = None

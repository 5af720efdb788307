"""A counter reading that was believed, and what may be booked when the counter is next believed."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.flow.counter.evidence import Evidence

_RATE_ERROR = 0.02
# Unmeasured flow fits if it is within this factor of the flow before and after.
_SPREAD = 2.0
_SPREAD_UNTIMED = 1.25  # where the counter must bear out the clock as well
_SPREAD_ERRED = 1.05
_SHORTEST_REBOOT_S = 10.0
_UNSEEN_S = 10.0

Misfit = Literal["stalled", "reset", "replaced"]


class Mark(Struct, frozen=True):
    """A reading, and all that is known of the time since."""

    value_m3: float
    flow_m3_s: float | None = None  # the last on which counter and rate agreed
    booked_m3: float = 0.0
    measured_m3: float = 0.0
    measured_s: float = 0.0
    estimated_m3: float = 0.0
    unmeasured_s: float = 0.0
    untimed: bool = False  # a reboot of unknown length lies in that time
    erred: bool = False  # the counter has been seen to, beside a sound rate

    @property
    def is_open(self) -> bool:
        """Whether gas is in question if the counter cannot account for the time."""
        return self.untimed or self.unmeasured_s >= _UNSEEN_S

    @property
    def likely_m3(self) -> float:
        return self.measured_m3 + self.estimated_m3

    def plus(self, volume_m3: float, duration_s: float, measured: bool, booked_m3: float) -> "Mark":
        mark = replace(self, booked_m3=self.booked_m3 + booked_m3)
        if measured:
            return replace(
                mark,
                measured_m3=self.measured_m3 + volume_m3,
                measured_s=self.measured_s + duration_s,
            )
        return replace(
            mark,
            estimated_m3=self.estimated_m3 + volume_m3,
            unmeasured_s=self.unmeasured_s + duration_s,
        )

    def accounted(self, later: "Mark", due_m3: float) -> "Mark":
        """Takes the time since a later mark as measured, since the counter has shown its gas."""
        return replace(
            self,
            measured_m3=self.measured_m3 + due_m3 - later.measured_m3,
            measured_s=self.measured_s + later.unmeasured_s,
            estimated_m3=max(self.estimated_m3 - later.estimated_m3, 0.0),
            unmeasured_s=max(self.unmeasured_s - later.unmeasured_s, 0.0),
        )

    def without_rate(self) -> "Mark":
        """Forgets that the flow rate had measured anything, as it has been found wrong."""
        return replace(
            self,
            measured_m3=0.0,
            measured_s=0.0,
            estimated_m3=self.likely_m3,
            unmeasured_s=self.unmeasured_s + self.measured_s,
            erred=False,
        )


class Return(Struct, frozen=True):
    """A counter's reading when it has shown that it runs soundly again."""

    reading_m3: float
    flow_m3_s: float
    tried_m3: float  # what it counted in step with the rate
    slack_m3: float
    seen: Evidence

    def passed_m3(self, mark: Mark) -> float:
        return self.seen.passed_m3(mark.value_m3, self.reading_m3, self.slack_m3)

    def misfit_m3(self, mark: Mark) -> float | None:
        """Says how far the counter is from the flow before and after; None if it does not fit."""
        least_m3, most_m3 = self._unmeasured_m3(mark, mark.unmeasured_s)
        spread = _SPREAD_ERRED if mark.erred else _SPREAD
        if mark.untimed:
            if mark.erred:
                return None  # its error might pass for the gas of a wrong clock's gap
            least_m3, most_m3 = self._unmeasured_m3(mark, mark.unmeasured_s + self.seen.supposed_s)
            least_m3, spread = max(least_m3, most_m3 / _SPREAD), _SPREAD_UNTIMED
            if (mark.flow_m3_s or self.flow_m3_s) and self.seen.supposed_s < _SHORTEST_REBOOT_S:
                return None  # the clock stood, and the counter may have stood too
        found_m3, slack_m3 = self.passed_m3(mark) - mark.measured_m3, self._slack_m3(mark)
        highest_m3 = max(most_m3 * spread, self.tried_m3 - mark.measured_m3)
        if least_m3 / spread - slack_m3 <= found_m3 <= highest_m3 + slack_m3:
            return max(least_m3 - slack_m3 - found_m3, found_m3 - most_m3 - slack_m3, 0.0)
        return None

    def due_m3(self, mark: Mark) -> float:
        """Gives the volume since a mark that fits. Measured gas is not taken back."""
        passed_m3 = self.passed_m3(mark)
        if not mark.erred:
            return max(passed_m3, mark.measured_m3 - self.slack_m3)
        _, most_m3 = self._unmeasured_m3(mark, mark.unmeasured_s)
        return max(min(passed_m3, mark.measured_m3 + most_m3 + self.slack_m3), mark.likely_m3)

    def salvage(self, mark: Mark) -> tuple[Misfit, float]:
        """Says why a counter does not fit, and how much can be booked all the same."""
        _, most_m3 = self._unmeasured_m3(mark, mark.unmeasured_s)
        most_m3 += mark.measured_m3
        kept_m3 = max(mark.likely_m3 + self.seen.withheld_m3, mark.booked_m3, self.tried_m3)
        # What a counter shows after a stall or a reset is the least that can have passed.
        shown: dict[Misfit, float] = {
            "stalled": self.reading_m3 - mark.value_m3,
            "reset": self.reading_m3,
        }
        for misfit, shown_m3 in shown.items():
            if 0 <= shown_m3 <= most_m3 + self._slack_m3(mark):
                return misfit, kept_m3 if mark.untimed else max(min(shown_m3, most_m3), kept_m3)
        return "replaced", kept_m3

    def _unmeasured_m3(self, mark: Mark, duration_s: float) -> tuple[float, float]:
        before_m3_s = self.flow_m3_s if mark.flow_m3_s is None else mark.flow_m3_s
        least_m3_s, most_m3_s = sorted((before_m3_s, self.flow_m3_s))
        return least_m3_s * duration_s, (most_m3_s + self.seen.cut_off_m3_s) * duration_s

    def _slack_m3(self, mark: Mark) -> float:
        return self.slack_m3 + _RATE_ERROR * mark.measured_m3

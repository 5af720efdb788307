"""Time in which no cycle ran. It is booked once its length and its volume are known.

Until then the run's records lag by its length, so that its gas still goes to the right periods.
"""

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.conversion import Conversion

_LONGEST_WAIT_S = 120.0  # for the flowmeter; what it shows later goes to the minute then open


class Allowance(Struct, frozen=True):
    """The flow that is assumed while nothing is read, and for how much longer."""

    flow_m3_s: float = 0.0
    left_s: float = 0.0

    def spent(self, duration_s: float) -> tuple["Allowance", float]:
        """Gives what is left after a gap, and the time of it that is estimated."""
        estimated_s = min(duration_s, self.left_s)
        return Allowance(self.flow_m3_s, self.left_s - estimated_s), estimated_s


class Gap(Struct, frozen=True):
    flow_m3_s: float  # before it
    conversion: Conversion[float] | None  # likewise
    duration_s: float = 0.0
    estimated_s: float = 0.0
    volumes_m3: tuple[float, float] = (0.0, 0.0)  # forward and reverse
    waited_s: float = 0.0
    misfit: bool = False  # the counter could not account for it
    corroborates: bool = False  # the counter bore out a clock that is not synchronised

    @property
    def is_overdue(self) -> bool:
        return self.waited_s >= _LONGEST_WAIT_S

    def longer(self, duration_s: float, estimated_s: float) -> "Gap":
        return Gap(
            self.flow_m3_s,
            self.conversion,
            self.duration_s + duration_s,
            self.estimated_s + estimated_s,
            self.volumes_m3,
        )

    def plus(self, reverse: int, volume_m3: float) -> tuple["Gap", float]:
        """Adds to the volume of one direction. Also gives what could not be taken off it."""
        volumes_m3 = list(self.volumes_m3)
        total_m3 = volumes_m3[reverse] + volume_m3
        volumes_m3[reverse] = max(total_m3, 0.0)
        return replace(self, volumes_m3=(volumes_m3[0], volumes_m3[1])), min(total_m3, 0.0)

    def covered_s(self, counted: bool) -> float:
        """Says for how much of it the volume is known, if not by a counter for all of it."""
        if counted and not self.misfit:
            return self.duration_s
        by_volume_s = sum(self.volumes_m3) / abs(self.flow_m3_s) if self.flow_m3_s else 0.0
        return min(max(self.estimated_s, by_volume_s), self.duration_s)

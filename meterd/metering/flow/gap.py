"""Time in which no cycle ran. It is booked once its length and its volume are known.

Until then the run's records lag by its length, so that its gas still goes to the right periods.
"""

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.conversion import Conversion
from meterd.metering.flow.passage import Passage, Volumes, by_direction

_LONGEST_WAIT_S = 120.0  # for the flowmeter; what it shows later goes to the minute then open


class Allowance(Struct, frozen=True):
    """The flow that is assumed while nothing is read, and for how much longer."""

    flow_m3_s: float = 0.0
    left_s: float = 0.0

    def estimated_s(self, duration_s: float) -> float:
        return min(duration_s, self.left_s)

    def volumes_m3(self, duration_s: float) -> Volumes:
        return by_direction(self.flow_m3_s * self.estimated_s(duration_s))


class Gap(Struct, frozen=True):
    flow_m3_s: float  # before it
    conversion: Conversion[float] | None  # likewise
    duration_s: float = 0.0
    estimated_s: float = 0.0
    volumes_m3: Volumes = (0.0, 0.0)
    waited_s: float = 0.0
    misfit: bool = False  # the counter could not account for it

    @property
    def direction(self) -> int:
        return int(self.flow_m3_s < 0)

    @property
    def is_overdue(self) -> bool:
        return self.waited_s >= _LONGEST_WAIT_S

    def longer(self, duration_s: float, allowance: Allowance) -> "Gap":
        estimated_s = self.estimated_s + allowance.estimated_s(duration_s)
        sizes = self.duration_s + duration_s, estimated_s, self.volumes_m3
        return Gap(self.flow_m3_s, self.conversion, *sizes)

    def plus(self, direction: int, volume_m3: float) -> tuple["Gap", float]:
        """Adds to the volume of one direction. Also gives what could not be taken off it."""
        volumes_m3 = list(self.volumes_m3)
        total_m3 = volumes_m3[direction] + volume_m3
        volumes_m3[direction] = max(total_m3, 0.0)
        return replace(self, volumes_m3=(volumes_m3[0], volumes_m3[1])), min(total_m3, 0.0)

    def by_rate(self, after_m3_s: float | None) -> Passage:
        """Closes it for a meter with no counter: a short one by the flow on both sides."""
        flow_m3_s, volumes_m3, flags = self.flow_m3_s, self.volumes_m3, frozenset({"gap"})
        if after_m3_s is not None and self.estimated_s == self.duration_s:
            flow_m3_s = (flow_m3_s + after_m3_s) / 2
            volumes_m3 = by_direction(flow_m3_s * self.duration_s)
        return Passage(volumes_m3, flow_m3_s, self.duration_s, self.estimated_s, flags)

    def by_counter(self, is_believed: bool) -> Passage:
        """Closes it for a meter with a counter, which accounts for all of it or for a part."""
        covered_s, flag = self.duration_s, "volume_recovered"
        if self.misfit or not is_believed:
            booked_s = sum(self.volumes_m3) / abs(self.flow_m3_s) if self.flow_m3_s else 0.0
            covered_s, flag = min(max(self.estimated_s, booked_s), covered_s), "volume_estimated"
        flags = frozenset({"gap", flag})
        return Passage(self.volumes_m3, self.flow_m3_s, self.duration_s, covered_s, flags)

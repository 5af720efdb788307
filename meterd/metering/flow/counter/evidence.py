"""What the flow rate and the clock say of one cycle, for the counter of one direction."""

import math

from msgspec import Struct

_DAMPING_S = 30.0  # the most by which a meter's flow rate lags its counter
_SKEW_S = 3.0  # and by which the meter refreshes the two at different moments
_FINE_WITHIN = 0.02


class Evidence(Struct, frozen=True):
    """Flows and volumes are positive in the counter's direction, and zero in the other."""

    duration_s: float
    shown_m3_s: tuple[float, float] | None  # the rate's register, at the cycle's start and end
    volume_m3: float  # by the flow in use, which may be a substitute
    withheld_m3: float  # of a sudden rise, until that is confirmed
    steady_m3_s: float
    calm: bool  # the flow in use is a reading, and near those before it
    measured: bool  # and so it was at the start of the cycle
    resting: bool  # the rate's register has stopped moving
    stuck: bool  # though it used to flicker
    idle: bool  # it shows no flow in either direction
    cut_off_m3_s: float
    max_flow_m3_s: float
    modulus_m3: float | None
    resolution_m3: float
    age_s: float  # of the poll
    supposed_s: float  # the length of an untimed reboot, by a clock that is not yet believed

    @property
    def last_m3_s(self) -> float:
        return self.shown_m3_s[1] if self.shown_m3_s else 0.0

    @property
    def shown_m3(self) -> float:
        return sum(self.shown_m3_s or ()) / 2 * self.duration_s

    @property
    def blur_m3(self) -> float:
        """By how much `shown_m3` may err, as the rate is only sampled, and is cut off near zero."""
        first, last = self.shown_m3_s or (0.0, 0.0)
        return (abs(last - first) / 2 + self.cut_off_m3_s) * self.duration_s

    def skew_m3(self, flow_m3_s: float) -> float:
        return (_SKEW_S + self.age_s) * flow_m3_s

    def phase_m3(self, tick_m3: float) -> float:
        """Says how far from the rate a counter may be just as it has moved: under a cycle's gas."""
        return min(tick_m3, self.shown_m3) + self.skew_m3(self.steady_m3_s)

    def tick_m3(self, step_m3: float) -> float:
        """Says how coarse a counter may be that took this step: not at all, if it is the rate's."""
        if abs(step_m3 - self.shown_m3) > _FINE_WITHIN * step_m3 + self.resolution_m3:
            return step_m3
        return self.resolution_m3 + self.age_s * self.last_m3_s

    def step_m3(self, from_m3: float, to_m3: float) -> float:
        """Gives the shorter way from one reading to the next."""
        step_m3 = to_m3 - from_m3
        return math.remainder(step_m3, self.modulus_m3) if self.modulus_m3 else step_m3

    def passed_m3(self, from_m3: float, to_m3: float, slack_m3: float) -> float:
        """Gives a counter's advance. One that can wrap never goes back by more than the slack."""
        if not self.modulus_m3 or to_m3 >= from_m3:
            return to_m3 - from_m3
        slack_m3 = min(slack_m3, self.modulus_m3 / 4)
        return (to_m3 - from_m3 + slack_m3) % self.modulus_m3 - slack_m3


def bounds_m3(
    shown_m3: float, blur_m3: float, rise_m3_s: float, share: float
) -> tuple[float, float]:
    """Gives the least and the most that a sound counter shows, for a volume by the rate."""
    margin_m3, lag_m3 = share * shown_m3 + blur_m3, _DAMPING_S * rise_m3_s
    return max(shown_m3 - margin_m3 + min(lag_m3, 0), 0), shown_m3 + margin_m3 + max(lag_m3, 0)

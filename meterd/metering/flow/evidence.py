"""What the flow rate and the clock say of one cycle, for the counter of one direction."""

from msgspec import Struct

DAMPING_S = 30.0  # the most by which a meter's flow rate lags its counter
SKEW_S = 3.0  # and by which the two are read, or refreshed, at different moments


class Evidence(Struct, frozen=True):
    """Flows and volumes are positive in the counter's direction, and zero in the other."""

    duration_s: float
    shown_m3_s: tuple[float, float] | None  # the rate's register, at the cycle's start and end
    volume_m3: float  # by the flow in use, which may be a substitute
    steady_m3_s: float
    measured: bool  # the flow in use is a reading, and near those before it
    stuck: bool  # the rate's register has stopped moving
    idle: bool  # it shows no flow in either direction
    cut_off_m3_s: float
    max_flow_m3_s: float
    modulus_m3: float | None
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
    margin_m3, lag_m3 = share * shown_m3 + blur_m3, DAMPING_S * rise_m3_s
    return max(shown_m3 - margin_m3 + min(lag_m3, 0), 0), shown_m3 + margin_m3 + max(lag_m3, 0)

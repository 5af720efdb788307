"""Follows the flow rate from reading to reading, so that no single one is built upon."""

from statistics import median

from msgspec import Struct
from msgspec.structs import replace

UNCONFIRMED = "not yet borne out"

# A change is negligible up to a few times the usual one, so that noise about zero is no spike.
_NOISES, _NOISE_WEIGHT = 4.0, 0.05
_LEAST_NEGLIGIBLE_M3_S, _MOST_NOISE_M3_S = 5 / 3600, 25 / 3600
_CHANGE = 0.2
_SPIKE, _RAMP = 2.5, 1.5
_CONFIRM_S, _CONFIRM_READINGS = 5.0, 3
_LONGEST_CONTEST_S = 60.0
_REST_S, _REST_READINGS, _LIVELY_TURNS = 10.0, 5, 4


class Rate(Struct, frozen=True):
    """The flow rate as its register has shown it. It is negative in reverse."""

    shown_m3_s: float | None = None  # in the last cycle
    steady_m3_s: float | None = None  # the last that other readings bore out
    changed_s: float = 0.0  # for how long the readings have been far from that
    changed_readings: int = 0
    withheld_m3: float = 0.0  # what a rise that awaits confirmation has not been given
    change_m3_s: float = 0.0  # the last there was
    turns: int = 0  # how often in a row it has changed direction without a rest
    unchanged_readings: int = 0
    unchanged_s: float = 0.0
    noise_m3_s: float = 0.0

    @property
    def negligible_m3_s(self) -> float:
        return _LEAST_NEGLIGIBLE_M3_S + _NOISES * self.noise_m3_s

    @property
    def is_calm(self) -> bool:
        return self.shown_m3_s is not None and not self.changed_readings

    @property
    def is_resting(self) -> bool:
        """Whether a register that has moved before has stopped."""
        is_long = self.unchanged_readings >= _REST_READINGS and self.unchanged_s >= _REST_S
        return is_long and self.noise_m3_s > 0

    @property
    def is_stuck(self) -> bool:
        return self.turns >= _LIVELY_TURNS and self.is_resting

    @property
    def is_spike(self) -> bool:
        return self.changed_readings > 0 and self.leaps_from(self.steady_m3_s or 0.0)

    @property
    def stand_in_m3_s(self) -> float:
        """What is metered in place of a spike: the steady flow, if it goes the same way."""
        return self._same_way(self.steady_m3_s or 0.0)

    @property
    def excess_m3_s(self) -> float:
        """By how much a rise that is not yet steady exceeds the flow before it."""
        shown_m3_s, before_m3_s = self.shown_m3_s or 0.0, self.stand_in_m3_s
        is_rise = self.changed_readings and abs(shown_m3_s) > abs(before_m3_s)
        return shown_m3_s - before_m3_s if is_rise else 0.0

    def leaps_from(self, flow_m3_s: float) -> bool:
        highest_m3_s = _SPIKE * abs(self._same_way(flow_m3_s)) + self.negligible_m3_s
        return abs(self.shown_m3_s or 0.0) > highest_m3_s

    def _same_way(self, flow_m3_s: float) -> float:
        return flow_m3_s if flow_m3_s * (self.shown_m3_s or 0.0) > 0 else 0.0

    def confirmed(self) -> "Rate":
        """Takes the present reading for the steady flow."""
        return replace(
            self, steady_m3_s=self.shown_m3_s, changed_s=0.0, changed_readings=0, withheld_m3=0.0
        )


def follow(
    rate: Rate, shown_m3_s: float | None, interval_s: float, contested: bool
) -> tuple[Rate, float]:
    """Takes a reading. Also gives what to add to the volume that the flow in use makes.

    A change must last before it becomes the steady flow, and longer while a counter contests it.
    The gas of a rise is withheld until the next reading, and that of a spike until it is steady.
    A reading that stands alone, high or low, is metered as the flow around it.
    """
    if shown_m3_s is None:
        return replace(rate.confirmed(), shown_m3_s=None, steady_m3_s=rate.steady_m3_s), 0.0
    before, rate = rate, _moved(rate, shown_m3_s, interval_s)
    half_s = interval_s / 2  # each reading stands for half of the cycle on either side
    lone_m3 = _lone_rise_m3_s(before) * half_s
    steady_m3_s = shown_m3_s if rate.steady_m3_s is None else rate.steady_m3_s
    if abs(shown_m3_s - steady_m3_s) <= _CHANGE * abs(steady_m3_s) + before.negligible_m3_s:
        return rate.confirmed(), _lone_dip_m3_s(before) * interval_s - lone_m3
    # A leap from the last reading is a new change, whatever that one was part of.
    leaps = rate.leaps_from(before.shown_m3_s or 0.0)
    readings = 1 if leaps else rate.changed_readings + 1
    changed_s = rate.changed_s + interval_s if readings > 1 else 0.0
    rate = replace(rate, changed_s=changed_s, changed_readings=readings)
    added_m3 = (lone_m3 if rate.excess_m3_s else -lone_m3) - _lone_rise_m3_s(rate) * half_s
    withheld_m3 = 0.0
    if rate.is_spike:
        withheld_m3 = rate.withheld_m3 + before.is_spike * before.excess_m3_s * half_s
        # This reading bears out no earlier one that was higher, or went the other way.
        withheld_m3 = median((0.0, withheld_m3, rate.excess_m3_s * (changed_s + half_s)))
    wait_s = _LONGEST_CONTEST_S if contested else _CONFIRM_S
    if _is_ramp(before, rate) or (readings > _CONFIRM_READINGS and changed_s >= wait_s):
        return rate.confirmed(), added_m3 + withheld_m3
    withheld_m3 += rate.is_spike * rate.excess_m3_s * half_s
    return replace(rate, withheld_m3=withheld_m3), added_m3


def _moved(rate: Rate, shown_m3_s: float, interval_s: float) -> Rate:
    """Notes how lively the register is."""
    change_m3_s = 0.0 if rate.shown_m3_s is None else shown_m3_s - rate.shown_m3_s
    surprise_m3_s = min(abs(change_m3_s), _MOST_NOISE_M3_S) - rate.noise_m3_s
    turns, readings, unchanged_s = rate.turns, 0, 0.0
    if change_m3_s:
        turns = 0 if rate.unchanged_readings > 1 else turns + (change_m3_s * rate.change_m3_s < 0)
    else:
        readings, unchanged_s = rate.unchanged_readings + 1, rate.unchanged_s + interval_s
    return replace(
        rate,
        shown_m3_s=shown_m3_s,
        change_m3_s=change_m3_s or rate.change_m3_s,
        turns=min(turns, _LIVELY_TURNS),
        unchanged_readings=readings,
        unchanged_s=unchanged_s,
        noise_m3_s=rate.noise_m3_s + _NOISE_WEIGHT * surprise_m3_s,
    )


def _is_ramp(before: Rate, rate: Rate) -> bool:
    """Says whether two changes in a row were alike, as no spike's are."""
    if before.unchanged_readings or rate.unchanged_readings or not before.change_m3_s:
        return False
    return 1 / _RAMP <= rate.change_m3_s / before.change_m3_s <= _RAMP


def _lone_rise_m3_s(rate: Rate) -> float:
    return rate.excess_m3_s if rate.changed_readings == 1 and not rate.is_spike else 0.0


def _lone_dip_m3_s(rate: Rate) -> float:
    if rate.changed_readings != 1 or _lone_rise_m3_s(rate):
        return 0.0
    metered_m3_s = rate.stand_in_m3_s if rate.is_spike else rate.shown_m3_s
    return (rate.steady_m3_s or 0.0) - (metered_m3_s or 0.0)

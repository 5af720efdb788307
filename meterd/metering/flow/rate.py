"""Follows the flow rate from reading to reading, so that no single one is built upon."""

from msgspec import Struct
from msgspec.structs import replace

UNCONFIRMED = "not yet borne out"

_NEGLIGIBLE_M3_S = 100 / 3600  # so that noise about zero is neither a change nor a spike
_CHANGE = 0.2
_SPIKE = 3.0
_CONFIRM_S, _CONFIRM_READINGS = 5.0, 3
_LONGEST_CONTEST_S = 60.0
_STUCK_S, _LIVELY_TURNS = 10.0, 4


class Rate(Struct, frozen=True):
    """The flow rate as its register has shown it. It is negative in reverse."""

    shown_m3_s: float | None = None  # in the last cycle
    steady_m3_s: float | None = None  # the last that other readings bore out
    changed_s: float = 0.0  # for how long the readings have been far from that
    changed_readings: int = 0
    withheld_m3: float = 0.0  # what a rise that awaits confirmation has not been given
    rising: bool = False
    turns: int = 0  # how often in a row it has changed direction without a rest
    unchanged_s: float = 0.0

    @property
    def is_calm(self) -> bool:
        return self.shown_m3_s is not None and not self.changed_readings

    @property
    def is_stuck(self) -> bool:
        """Whether a register that used to flicker has come to rest."""
        return self.turns >= _LIVELY_TURNS and self.unchanged_s >= _STUCK_S

    @property
    def is_spike(self) -> bool:
        if not self.changed_readings or self.shown_m3_s is None:
            return False
        return abs(self.shown_m3_s) > _SPIKE * abs(self.stand_in_m3_s) + _NEGLIGIBLE_M3_S

    @property
    def stand_in_m3_s(self) -> float:
        """What is metered in place of a spike: the steady flow, if it goes the same way."""
        steady_m3_s = self.steady_m3_s or 0.0
        return steady_m3_s if steady_m3_s * (self.shown_m3_s or 0.0) > 0 else 0.0

    def confirmed(self) -> "Rate":
        """Takes the present reading for the steady flow."""
        return replace(
            self, steady_m3_s=self.shown_m3_s, changed_s=0.0, changed_readings=0, withheld_m3=0.0
        )


def follow(
    rate: Rate, shown_m3_s: float | None, interval_s: float, contested: bool
) -> tuple[Rate, float]:
    """Takes a reading. Also gives the volume that was withheld, if this one confirms a rise.

    A change must last before it becomes the steady flow, and longer while a counter contests it.
    """
    if shown_m3_s is None:
        return Rate(None, rate.steady_m3_s, turns=rate.turns, unchanged_s=rate.unchanged_s), 0.0
    before, rate = rate, _moved(rate, shown_m3_s, interval_s)
    if rate.steady_m3_s is None or _is_near(shown_m3_s, rate.steady_m3_s):
        return rate.confirmed(), 0.0
    changed_s = rate.changed_s + interval_s if rate.changed_readings else 0.0
    if rate.changed_readings >= _CONFIRM_READINGS and changed_s >= (
        _LONGEST_CONTEST_S if contested else _CONFIRM_S
    ):
        withheld_m3 = rate.withheld_m3 + _excess_m3_s(before) * interval_s / 2
        return rate.confirmed(), withheld_m3 if rate.is_spike else 0.0
    rate = replace(rate, changed_s=changed_s, changed_readings=rate.changed_readings + 1)
    more_m3 = (_excess_m3_s(before) + _excess_m3_s(rate)) * interval_s / 2
    return replace(rate, withheld_m3=rate.withheld_m3 + more_m3 if rate.is_spike else 0.0), 0.0


def _moved(rate: Rate, shown_m3_s: float, interval_s: float) -> Rate:
    if rate.shown_m3_s is None or shown_m3_s == rate.shown_m3_s:
        return replace(rate, shown_m3_s=shown_m3_s, unchanged_s=rate.unchanged_s + interval_s)
    rising = shown_m3_s > rate.shown_m3_s
    turns = 0 if rate.unchanged_s >= _CONFIRM_S else rate.turns + (rising != rate.rising)
    return replace(
        rate, shown_m3_s=shown_m3_s, rising=rising, turns=min(turns, _LIVELY_TURNS), unchanged_s=0.0
    )


def _is_near(shown_m3_s: float, steady_m3_s: float) -> bool:
    return abs(shown_m3_s - steady_m3_s) <= _CHANGE * abs(steady_m3_s) + _NEGLIGIBLE_M3_S


def _excess_m3_s(rate: Rate) -> float:
    return (rate.shown_m3_s or 0.0) - rate.stand_in_m3_s if rate.is_spike else 0.0

"""Compares a counter's pace with the flow rate, and says which of the two to believe."""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.flow.counter.evidence import Evidence, bounds_m3

RUN_ON_S = 10.0
_RUN_ON_MOVES = 2
_AGREES_WITHIN, _NEAR = 0.15, 0.3
_LONGEST_S = 120.0  # a pace that is still on the border by then does not agree
_PATIENCE_TICKS, _LONGEST_PATIENCE_S = 3, 900.0
_JUMP, _FAR = 3.0, 5.0

Verdict = Literal["agreed", "overruled", "alone"]


class Trial(Struct, frozen=True):
    """A stretch of time in which the counter was read in every cycle, and did not jump."""

    first_m3_s: float  # the rate at its start
    from_move: bool = False  # it began as the counter moved, so no part of a tick is in it
    duration_s: float = 0.0
    counted_m3: float = 0.0
    shown_m3: float = 0.0
    blur_m3: float = 0.0
    moves: int = 0
    still_s: float = 0.0  # since the last move
    still_m3: float = 0.0  # by the rate, in that time
    has_rate: bool = True

    @staticmethod
    def begun(seen: Evidence, from_move: bool) -> "Trial":
        return Trial(seen.last_m3_s, from_move)

    @property
    def counted_m3_s(self) -> float:
        return self.counted_m3 / self.duration_s

    @property
    def shown_m3_s(self) -> float:
        return self.shown_m3 / self.duration_s

    @property
    def is_near(self) -> bool:
        """Whether counter and rate roughly agree, with no allowance for a changing flow."""
        return abs(self.counted_m3 - self.shown_m3) <= _NEAR * self.shown_m3

    def stalled_m3(self, step_m3: float, seen: Evidence) -> float:
        """Gives what a step after a rest falls short by. A coarse counter's is never late."""
        if not (step_m3 and self.still_s and self.has_rate and seen.measured and not seen.stuck):
            return 0.0
        short_m3 = self.still_m3 + seen.shown_m3 - step_m3
        return short_m3 if short_m3 > self.blur_m3 + seen.phase_m3(seen.tick_m3(step_m3)) else 0.0

    def plus(self, step_m3: float, seen: Evidence) -> "Trial":
        if step_m3 and not self.from_move:
            return Trial.begun(seen, from_move=True)
        return replace(
            self,
            duration_s=self.duration_s + seen.duration_s,
            counted_m3=self.counted_m3 + step_m3,
            shown_m3=self.shown_m3 + seen.shown_m3,
            blur_m3=self.blur_m3 + seen.blur_m3,
            moves=self.moves + bool(step_m3),
            still_s=0.0 if step_m3 else self.still_s + seen.duration_s,
            still_m3=0.0 if step_m3 else self.still_m3 + seen.shown_m3,
            has_rate=self.has_rate and seen.shown_m3_s is not None,
        )

    def excess_m3(self, seen: Evidence, share: float) -> float:
        """Says by how much the counter lies outside what the rate bears out, either way."""
        rise_m3_s = seen.last_m3_s - self.first_m3_s
        least_m3, most_m3 = bounds_m3(self.shown_m3, self.blur_m3, rise_m3_s, share)
        return max(least_m3 - self.counted_m3, self.counted_m3 - most_m3, 0.0)

    def verdict(
        self, seen: Evidence, agreed_m3_s: float | None, slack_m3: float, patience_s: float
    ) -> Verdict | None:
        """Judges a counter that has run on, or has stood for long. None if it is too soon."""
        running = not self.still_s and self.moves >= _RUN_ON_MOVES and self.duration_s >= RUN_ON_S
        if not running and self.still_s < max(patience_s, RUN_ON_S):
            return None
        if self.has_rate:
            excess_m3 = self.excess_m3(seen, _AGREES_WITHIN)
            # While the flow changes fast, the margins are too wide to tell a sound counter.
            if running and not excess_m3 and (self.is_near or self.duration_s >= _LONGEST_S):
                return "agreed"
            if excess_m3 <= slack_m3 and not running:
                at_rest = (seen.calm and not seen.last_m3_s) or self.still_s >= _LONGEST_PATIENCE_S
                return "agreed" if at_rest else None
            if excess_m3 <= slack_m3 and self.duration_s < _LONGEST_S:
                return None
        if running and self.counted_m3_s > seen.max_flow_m3_s:
            return "overruled"
        if not self.has_rate or seen.stuck or seen.idle:
            return "alone"
        if (
            running
            and seen.resting
            and self.shown_m3 / _FAR < self.counted_m3 < self.shown_m3 * _FAR
        ):
            return "alone"  # the flow has changed, and the rate has not followed
        return "alone" if running and self._counter_is_likelier(agreed_m3_s) else "overruled"

    def _counter_is_likelier(self, agreed_m3_s: float | None) -> bool:
        """Believes the witness that has moved less since the two agreed, or else the lower one."""
        if not agreed_m3_s:
            return self.counted_m3 < self.shown_m3
        agreed_m3 = agreed_m3_s * self.duration_s
        counter, rate = (
            abs(math.log(volume_m3 / agreed_m3)) if volume_m3 > 0 else math.inf
            for volume_m3 in (self.counted_m3, self.shown_m3)
        )
        return counter < rate


def is_jump(step_m3: float, last_step_m3: float, seen: Evidence, slack_m3: float) -> bool:
    return step_m3 < 0 or step_m3 > _JUMP * max(last_step_m3, seen.shown_m3) + slack_m3


def patience_s(tick_m3: float, flow_m3_s: float | None, ticking: bool) -> float:
    """Says how long a sound counter may stand. At no known flow, one that ticks may be slow."""
    if flow_m3_s:
        return min(_PATIENCE_TICKS * tick_m3 / flow_m3_s, _LONGEST_PATIENCE_S)
    return _LONGEST_PATIENCE_S if ticking else 0.0

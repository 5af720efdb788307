"""Integrates energy over a table's rows, a chunk at a time."""

import numpy as np

from meterd.gas.arrays import Floats
from meterd.metering.settings.run import Fallback
from meterd.tables.reasons import Reasons

COLUMNS = (
    "energy_mj",
    "total_energy_mj",
    "total_reverse_energy_mj",
    "total_disturbed_energy_mj",
    "uncounted_s",
)
# In usual steps. Past the first a row is missing, and past the second more than one is.
_GAP_STEPS, _BRIDGED_STEPS = 1.5, 2.5


class Integrator:
    """Adds up energy as the daemon does: mean flow times mean energy a cubic metre."""

    def __init__(self, max_gap_s: float | None) -> None:
        self.totals_mj = np.zeros(3)  # forward, reverse, and the disturbed part of both
        self.uncounted_s = 0.0
        self._max_gap_s = max_gap_s
        self._step_s: float | None = None  # negative if the newest row comes first
        self._last = np.full(5, np.nan)  # the last row counted, as in `add`
        self._bad_rows = 0

    def add(
        self, time_s: Floats, flow_m3_s: Floats, energy_j_m3: Floats, reasons: Reasons
    ) -> dict[str, Floats]:
        """Counts a chunk, and returns each row's totals and the interval that ends at it."""
        self._step_s = self._step_s or _usual_step_s(time_s)
        step_s = abs(self._step_s or np.inf)
        sign = -1 if self._step_s and self._step_s < 0 else 1

        # Time that was counted is never counted again.
        usable_s = np.where(reasons.bad, np.nan, sign * time_s)
        latest_s = np.fmax.accumulate(np.append(sign * self._last[0], usable_s))[:-1]
        reasons.doubt(usable_s == latest_s, "time: repeats, not counted")
        reasons.doubt(usable_s < latest_s, "time: goes back, not counted")
        counted = ~reasons.bad & ~(usable_s <= latest_s)

        bad_rows = self._bad_rows + np.cumsum(reasons.bad)
        rows = np.array([time_s, flow_m3_s, energy_j_m3, reasons.doubtful, bad_rows])
        points = np.column_stack([self._last, rows[:, counted]])
        self._last, self._bad_rows = points[:, -1], bad_rows[-1]
        before, now = np.full((2, *rows.shape), np.nan)
        before[:, counted], now[:, counted] = points[:, :-1], points[:, 1:]
        _, mean_m3_s, mean_j_m3, doubtful_ends, _ = (before + now) / 2
        duration_s, skipped = sign * (now[0] - before[0]), now[4] > before[4]

        lost = duration_s > (self._max_gap_s or max(Fallback().limit_s, _BRIDGED_STEPS * step_s))
        bridged = ~lost & (skipped | (duration_s > _GAP_STEPS * step_s))
        reasons.doubt(lost, "time: gap, not counted")
        reasons.doubt(bridged, "time: gap, interpolated")
        energy_mj = np.where(lost, np.nan, mean_m3_s * mean_j_m3 * duration_s / 1e6)
        energy_mj[counted & np.isnan(before[0])] = 0.0  # the first row

        signed_mj = np.nan_to_num(energy_mj)
        disturbed_mj = np.abs(signed_mj) * (bridged | (doubtful_ends > 0))
        parts_mj = [signed_mj.clip(min=0), (-signed_mj).clip(min=0), disturbed_mj]
        totals_mj = self.totals_mj[:, None] + np.cumsum(parts_mj, axis=1)
        uncounted_s = np.where(lost, duration_s, 0.0)
        self.totals_mj = totals_mj[:, -1]
        self.uncounted_s += uncounted_s.sum()
        return dict(zip(COLUMNS, (energy_mj, *totals_mj, uncounted_s), strict=True))


def _usual_step_s(time_s: Floats) -> float | None:
    steps_s = np.diff(time_s[np.isfinite(time_s)])
    forward_s, backward_s = steps_s[steps_s > 0], -steps_s[steps_s < 0]
    sign, steps_s = (-1, backward_s) if len(backward_s) > len(forward_s) else (1, forward_s)
    return sign * float(np.quantile(steps_s, 0.5, method="lower")) if len(steps_s) else None

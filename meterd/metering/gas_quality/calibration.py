"""The calibrations that a run has been given, and the stored readings that one is made from."""

import math
from collections.abc import Sequence

from msgspec import Struct

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.iso6976 import MOLAR_MASS_KG_MOL
from meterd.inference.calibration import Calibration
from meterd.inference.estimate import GasEstimate, GasSource
from meterd.metering.instant import iso_time
from meterd.metering.plan import MeterRun
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.calendar import MINUTE_MS
from meterd.metering.totals.periods import Period

WINDOW_MS = 2 * MINUTE_MS  # either side of the minute of sampling
_SHORTEST_S = 10.0
_FLOWING_SHARE = 0.9
# Standard deviations over the window. Sound speed is tightest because it follows the gas alone.
_STEADY_PCT = {"temperature_k": 0.1, "sound_speed_m_s": 0.15}
_OTHERWISE_STEADY_PCT = 0.5


class CalibrationRecord(Struct, frozen=True):
    calibration: Calibration
    sampled_ms: int
    instruments: str  # the run's `instruments_id` when it was made

    @property
    def molar_mass_kg_mol(self) -> float:
        return float(MOLAR_MASS_KG_MOL @ self.calibration.fractions)

    def age_s(self, now_ms: int) -> float:
        return max(now_ms - self.sampled_ms, 0) / 1e3


def newest(
    one: CalibrationRecord | None, other: CalibrationRecord | None
) -> CalibrationRecord | None:
    return max(one, other, key=lambda c: c.sampled_ms) if one and other else one or other


def calibrated_estimate(
    source: GasSource, rows: Floats, calibrations: Sequence[CalibrationRecord | None], at_ms: int
) -> GasEstimate:
    """Takes one calibration for each row, or None for every row."""
    used = [c for c in calibrations if c]
    return source.estimate_rows(rows, [c.calibration for c in used], [c.age_s(at_ms) for c in used])


def readings_when_sampled(run: MeterRun, minutes: Sequence[Period], sampled_ms: int) -> list[float]:
    """The run's gas readings, averaged over the minutes around the sampling time."""
    when = iso_time(sampled_ms)
    own = next((m for m in minutes if m.start_ms <= sampled_ms < m.end_ms), None)
    if own is None:
        raise InputError(
            f"no readings are stored for {when}: check the time and its zone, and that minute "
            "records are kept for long enough"
        )
    if found := own.accumulation.flags & _disqualifying_flags(run):
        raise InputError(f"the readings at {when} were not sound: {', '.join(sorted(found))}")
    return steady_readings(run, [minute.accumulation for minute in minutes], sampled_ms)


def _disqualifying_flags(run: MeterRun) -> set[str]:
    return {f"{input.name}_disturbed" for input in run.inputs} | {"gap", "clock_step"}


def steady_readings(
    run: MeterRun, accumulations: Sequence[Accumulation], sampled_ms: int
) -> list[float]:
    """The source's row, from the sound ones among these tallies. Raises if they will not do."""
    when, spoilers = iso_time(sampled_ms), _disqualifying_flags(run)
    accumulation = sum(
        (accumulation for accumulation in accumulations if not accumulation.flags & spoilers),
        Accumulation(),
    )
    if accumulation.duration_s < _SHORTEST_S or not (row := run.row(accumulation.averages)):
        raise InputError(f"too few readings are stored for {when}")
    if accumulation.flow_s < _FLOWING_SHARE * accumulation.duration_s:
        raise InputError(
            f"there was no flow at or near {when}, so the instruments may not have held "
            "the gas that was sampled"
        )
    for quantity in run.measured_columns:
        if quantity == "carbon_dioxide":  # its mean may be zero
            continue
        total, weight, squares = accumulation.sums[quantity]
        varied_pct = 100 * math.sqrt(max(squares * weight / total**2 - 1, 0))
        if varied_pct > (
            limit_pct := _STEADY_PCT.get(quantity.removeprefix("cell."), _OTHERWISE_STEADY_PCT)
        ):
            raise InputError(
                f"the readings were unsteady around {when}: {quantity} varied by "
                f"{varied_pct:.2f} % (standard deviation), and the limit is {limit_pct} %"
            )
    return row

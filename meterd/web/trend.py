"""A run's last hour, day or month, from its records and its open period."""

import math
import sqlite3
from collections.abc import Callable

from msgspec import Struct

from meterd.errors import InputError, unknown
from meterd.gas.units import Unit
from meterd.metering.totals.amounts import NOTHING, Accumulation
from meterd.metering.totals.calendar import HOUR_MS, Span
from meterd.metering.totals.periods import Period
from meterd.outputs.snapshot import Snapshot
from meterd.store import records

_RANGES: dict[str, tuple[Span, int]] = {
    "hour": ("minute", HOUR_MS),
    "day": ("minute", 24 * HOUR_MS),
    "month": ("hour", 31 * 24 * HOUR_MS),
}


class TrendLine(Struct, frozen=True):
    """In display units. NaN, which is sent as null, is a gap."""

    title: str
    values: list[float]
    low: list[float] | None = None
    high: list[float] | None = None


class Trend(Struct, frozen=True):
    range: str
    zone: str
    start_s: float
    end_s: float
    times_s: list[float]
    lines: list[TrendLine]
    disturbed_s: list[tuple[float, float]]
    note: str


def trend(database: sqlite3.Connection, snapshot: Snapshot, name: str, range: str) -> Trend:
    if range not in _RANGES:
        raise InputError(unknown("range", range, _RANGES))
    (span, length_ms), end_ms, units = _RANGES[range], snapshot.timestamp_ms, snapshot.units
    periods = _periods(database, snapshot, name, span, end_ms - length_ms)
    times_s: list[float] = []
    accumulations: list[Accumulation] = []
    disturbed_s = []
    for before, period in zip([None, *periods], periods, strict=False):
        if before and before.end_ms < period.start_ms:
            times_s.append(before.end_ms / 1e3)
            accumulations.append(Accumulation())
        edges_s = period.start_ms / 1e3, min(period.end_ms, end_ms) / 1e3
        times_s.append(sum(edges_s) / 2)
        accumulations.append(period.accumulation)
        if _is_disturbed(period.accumulation):
            disturbed_s.append(edges_s)
    averages = [accumulation.averages for accumulation in accumulations]

    def shown(unit: Unit, value: Callable[[dict[str, float]], float]) -> list[float]:
        return [round(unit.from_si(value(row)), 4) for row in averages]

    def plain(title: str, unit: Unit, key: str) -> TrendLine:
        return TrendLine(f"{title}, {unit.symbol}", shown(unit, lambda row: row.get(key, math.nan)))

    rate, heat = units.energy_rate, units.calorific_value
    lines = [
        TrendLine(
            f"Energy rate, {rate.symbol}",
            [round(rate.from_si(_rate_w(t)), 4) for t in accumulations],
        ),
        TrendLine(
            f"Gross CV, {heat.symbol}, with 95 % band",
            shown(heat, lambda row: _heat_j_m3(row, 0)),
            shown(heat, lambda row: _heat_j_m3(row, -1)),
            shown(heat, lambda row: _heat_j_m3(row, 1)),
        ),
        plain("Absolute pressure", units.pressure, "pressure_pa"),
        plain("Temperature", units.temperature, "temperature_k"),
    ]
    zone = str(snapshot.site.calendar.zone)
    note = f"Averages by the {span}, in {zone}." + " Amber is disturbed." * bool(disturbed_s)
    start_s = (end_ms - length_ms) / 1e3
    return Trend(range, zone, start_s, end_ms / 1e3, times_s, lines, disturbed_s, note)


def _periods(
    database: sqlite3.Connection, snapshot: Snapshot, name: str, span: Span, start_ms: int
) -> list[Period]:
    run = snapshot.state.runs[name]
    (open_period,) = (period for period in run.totaliser.open_periods if period.span == span)
    # The database may be a cycle ahead of the view. Figures at another reference do not compare.
    periods = [
        record.period
        for record in records.between(database, name, span, start_ms, snapshot.timestamp_ms)
        if record.period.number < open_period.number and record.reference == run.reference
    ]
    if open_period.accumulation.duration_s and open_period.start_ms < snapshot.timestamp_ms:
        periods.append(open_period)
    return sorted(periods, key=lambda period: period.start_ms)


def _is_disturbed(accumulation: Accumulation) -> bool:
    totals = accumulation.totals
    return (
        bool(accumulation.uncounted_s)
        or totals.forward_disturbed + totals.reverse_disturbed != NOTHING
    )


def _rate_w(accumulation: Accumulation) -> float:
    counted_s = round(accumulation.duration_s - accumulation.uncounted_s, 3)
    net_uj = accumulation.totals.forward.energy_uj - accumulation.totals.reverse.energy_uj
    return net_uj / 1e6 / counted_s if counted_s > 0 else math.nan


def _heat_j_m3(averages: dict[str, float], side: int) -> float:
    share = averages.get("calorific_value_u95_pct", math.nan) / 100
    return averages.get("calorific_value_mj_m3", math.nan) * 1e6 * (1 + side * share)

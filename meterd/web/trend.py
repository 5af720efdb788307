"""A run's last hour, day, week or month, from its records and its open period."""

import math
import sqlite3

import numpy as np

from meterd.errors import require_known
from meterd.gas.arrays import Floats
from meterd.metering.catalogue import (
    CALORIFIC_VALUE,
    COMPARED,
    ENERGY,
    ENERGY_RATE,
    PRESSURE,
    TEMPERATURE,
    U95,
)
from meterd.metering.quantities import Quantity
from meterd.metering.totals.amounts import NOTHING, Accumulation
from meterd.metering.totals.calendar import HOUR_MS, Span
from meterd.outputs.snapshot import Snapshot
from meterd.reports.text import capitalised
from meterd.store import records
from meterd.web.widgets import Trend, TrendLine

_RANGES: dict[str, tuple[Span, int]] = {
    "hour": ("minute", HOUR_MS),
    "day": ("minute", 24 * HOUR_MS),
    "week": ("hour", 7 * 24 * HOUR_MS),
    "month": ("hour", 31 * 24 * HOUR_MS),
}


def trend(database: sqlite3.Connection, snapshot: Snapshot, name: str, range: str) -> Trend:
    require_known("range", range, _RANGES)
    (span, length_ms), end_ms, units = _RANGES[range], snapshot.timestamp_ms, snapshot.units
    found = records.periods(
        database, name, snapshot.state.runs[name], span, end_ms - length_ms, end_ms
    )
    periods = [one.period for one in found if one.closed or one.period.accumulation.duration_s]
    times_s: list[float] = []
    drawn: list[Accumulation] = []
    disturbed_s = []
    for before, period in zip([None, *periods], periods, strict=False):
        if before and before.end_ms < period.start_ms:
            times_s.append(before.end_ms / 1e3)
            drawn.append(Accumulation())
        edges_s = period.start_ms / 1e3, min(period.end_ms, end_ms) / 1e3
        times_s.append(sum(edges_s) / 2)
        drawn.append(passed := period.accumulation)
        if passed.uncounted_s or passed.totals.disturbed != NOTHING:
            disturbed_s.append(edges_s)
    averages = [passed.averages for passed in drawn]

    def mean(quantity: Quantity) -> Floats:
        return np.array([row.get(quantity.key, math.nan) for row in averages])

    def line(title: str, quantity: Quantity, *series: Floats) -> TrendLine:
        shown = units.of(quantity)
        values = (shown.number(one).round(4).tolist() for one in series or [mean(quantity)])
        return TrendLine(title.format(shown.symbol), *values)

    heat, share = mean(CALORIFIC_VALUE), mean(U95) / 100
    band = heat * (1 - share), heat * (1 + share)
    lines = [
        line("Energy rate, {}", ENERGY_RATE, np.array([_rate_mw(passed) for passed in drawn])),
        line("Gross CV, {}, with 95 % band", CALORIFIC_VALUE, heat, *band),
        line("Absolute pressure, {}", PRESSURE),
        line("Temperature, {}", TEMPERATURE),
    ]
    if snapshot.state.runs[name].checks:
        lines += (line(f"{capitalised(q.label)}, {{}}", q) for q in COMPARED)
    zone = str(snapshot.site.calendar.zone)
    note = f"Averages by the {span}, in {zone}.{' Amber is disturbed.' if disturbed_s else ''}"
    start_s = (end_ms - length_ms) / 1e3
    return Trend(zone, start_s, end_ms / 1e3, times_s, lines, disturbed_s, note)


def _rate_mw(passed: Accumulation) -> float:
    counted_s = round(passed.duration_s - passed.uncounted_s, 3)
    net_mj = ENERGY.of(passed.totals.net)
    return net_mj / counted_s if counted_s > 0 else math.nan

"""A run's energy by gas day, for the page and for `status`."""

import sqlite3
from collections import defaultdict
from datetime import date

from msgspec import Struct

from meterd.metering.catalogue import ENERGY
from meterd.metering.state import RunState
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.calendar import Calendar
from meterd.outputs.display import DisplayUnits
from meterd.reports.text import duration
from meterd.reports.window import LONGEST_PERIOD_MS, dated_ms
from meterd.store import records


class DayEnergy(Struct, frozen=True):
    gas_day: date
    closed: bool
    forward_mj: float
    reverse_mj: float
    disturbed_mj: float  # of both
    uncounted_s: float
    duration_s: float

    def remarks(self, units: DisplayUnits) -> list[str]:
        """Words what is not good, forward gas."""
        parts = {"reverse": self.reverse_mj, "disturbed": self.disturbed_mj}
        said = [f"{units.of(ENERGY).text(mj)} {name}" for name, mj in parts.items() if mj]
        return [*said, f"{duration(self.uncounted_s)} uncounted"] if self.uncounted_s else said


def gas_days(
    database: sqlite3.Connection, calendar: Calendar, name: str, run: RunState, first: date
) -> dict[date, DayEnergy]:
    """Adds up each gas day from `first` on. A day has several records if it was closed early."""
    days: dict[date, Accumulation] = defaultdict(Accumulation)
    open_day = None
    since_ms = calendar.day_start_ms(first) - LONGEST_PERIOD_MS // 2
    for record in records.periods(database, name, run, "day", since_ms):
        day = calendar.gas_day(dated_ms(record.period))
        days[day] += record.period.accumulation
        open_day = open_day if record.closed else day
    return {
        day: _energy(day, day != open_day, passed) for day, passed in days.items() if day >= first
    }


def _energy(day: date, closed: bool, passed: Accumulation) -> DayEnergy:
    totals = passed.totals
    forward, reverse, disturbed = map(ENERGY.of, (totals.forward, totals.reverse, totals.disturbed))
    times_s = round(passed.uncounted_s, 3), round(passed.duration_s, 3)
    return DayEnergy(day, closed, forward, reverse, disturbed, *times_s)

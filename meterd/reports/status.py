"""How a site stands, by its stored state. What is not current is never given as live."""

import sqlite3
from datetime import timedelta
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import asdict

from meterd.metering.alarms import AlarmChange, Level, Priority
from meterd.metering.instant import Instant, iso_time
from meterd.metering.sample import Quality
from meterd.metering.state import SiteState
from meterd.metering.stations.names import PREFIX, chosen_runs, is_station
from meterd.metering.timeline import Tick
from meterd.metering.totals.calendar import Calendar
from meterd.outputs.payloads.alarms import AlarmEpisode, AlarmState
from meterd.outputs.payloads.live import Live
from meterd.outputs.payloads.totals import RunTotals
from meterd.reports.alarms import standing_alarms
from meterd.reports.gas_days import DayEnergy, gas_days
from meterd.store import outbox


class RunStatus(Struct, frozen=True):
    quality: Quality | Literal["stale", "removed"]
    live: Live | None
    last_known: Live | None  # in place of `live`, when the state is stale
    totals: RunTotals
    today: DayEnergy | None
    yesterday: DayEnergy | None
    calibration_age_s: float | None
    maintenance_until: dict[str, str]  # by input
    checks: str | None


class StandingAlarm(Struct, frozen=True):
    """An alarm that is not normal, or has not been acknowledged. Its keys are its topic's."""

    run: str | None
    name: str
    state: Level
    priority: Priority
    acknowledged: bool
    since: str
    cause: str
    last_judged: Level
    figures: dict[str, float]
    episode: AlarmEpisode | None

    @classmethod
    def of(cls, one: AlarmChange) -> Self:
        told = asdict(AlarmState.of(one, None, 0))
        del told["seq"], told["time"]
        return cls(one.run, one.name, **told)


class Backlog(Struct, frozen=True):
    waiting: int
    refused: int
    lost: int


class SiteStatus(Struct, frozen=True):
    running: bool
    current: bool
    stored_at: str | None
    age_s: float | None  # None if it cannot be told
    runs: dict[str, RunStatus]
    alarms: list[StandingAlarm]  # the most pressing first
    outbox: Backlog
    stations: dict[str, RunStatus] = {}  # apart, as their gas is that of their runs


def read_status(
    database: sqlite3.Connection,
    state: SiteState,
    calendar: Calendar,
    now: Instant,
    *,
    running: bool,
    max_age_s: float,
    run: str | None = None,
) -> SiteStatus:
    names = chosen_runs(run, state.runs)
    refused = outbox.depth(database, outbox.Lane.REFUSED)
    backlog = Backlog(outbox.depth(database) - refused, refused, outbox.lost(database))
    if (tick := state.tick) is None:
        return SiteStatus(running, False, None, None, {}, [], backlog)
    same_boot = tick.instant.boot_id == now.boot_id
    # The daemon may have committed since `now` was read.
    boot_age_s = max(now.boot_s - tick.instant.boot_s, 0.0)
    age_s = boot_age_s if same_boot else (now.wall_ms - tick.timestamp_ms) / 1e3
    current = running and same_boot and age_s <= max_age_s
    now_ms = tick.timestamp_ms if current else now.wall_ms
    runs = {
        name: _run_status(database, calendar, state, tick, name, now_ms, current) for name in names
    }
    stations = {name.removeprefix(PREFIX): runs.pop(name) for name in names if is_station(name)}
    known_age_s = round(age_s, 3) if age_s >= 0 else None
    alarms = [*map(StandingAlarm.of, standing_alarms(state, names))]
    return SiteStatus(
        running, current, iso_time(tick.timestamp_ms), known_age_s, runs, alarms, backlog, stations
    )


def _run_status(
    database: sqlite3.Connection,
    calendar: Calendar,
    state: SiteState,
    tick: Tick,
    name: str,
    now_ms: int,
    current: bool,
) -> RunStatus:
    run, calibrated = state.runs[name], state.history(name).newest
    time = iso_time(tick.timestamp_ms)
    readings = None if run.sampled_s is None else Live.of(run, time)
    today = calendar.gas_day(now_ms)
    yesterday = today - timedelta(days=1)
    days = gas_days(database, calendar, name, run, yesterday)
    return RunStatus(
        quality="removed" if readings is None else readings.quality if current else "stale",
        live=readings if current else None,
        last_known=None if current else readings,
        totals=RunTotals.of(run, time),
        today=days.get(today),
        yesterday=days.get(yesterday),
        calibration_age_s=calibrated.age_s(now_ms) if calibrated else None,
        maintenance_until={
            held: iso_time(tick.timestamp_ms + round((expiry_s - tick.elapsed_s) * 1e3))
            for held, expiry_s in run.maintenance.items()
        },
        checks=run.checks,
    )

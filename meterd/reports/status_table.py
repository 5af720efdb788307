"""A site's status for reading: a few runs in full, or many at a line each."""

from collections import Counter
from collections.abc import Mapping

from meterd.gas.units import Unit
from meterd.outputs.display import DisplayUnits
from meterd.outputs.payloads import Amounts, Live
from meterd.reports.status import DayEnergy, RunStatus, SiteStatus, StandingAlarm
from meterd.reports.text import UNKNOWN, duration, figure, table

_RUNS_IN_FULL = 3
_WORST_FIRST = ("bad", "disturbed", "stale", "good", "removed")


def status_text(site: str, status: SiteStatus, units: DisplayUnits) -> str:
    """The summary and the alarms come last, where a long list leaves them on the screen."""
    if len(status.runs) <= _RUNS_IN_FULL:
        runs = [_in_full(name, run, units) for name, run in status.runs.items()]
    else:
        runs = [_line_each(status.runs, units)]
    backlog = status.outbox
    summary = [
        f"Site {site}: the daemon is {'running' if status.running else 'NOT RUNNING'}.",
        _freshness(status),
        f"Outbox: {backlog.waiting:,} waiting, {backlog.refused:,} refused, {backlog.lost:,} lost.",
    ]
    if counts := Counter(run.quality for run in status.runs.values()):
        summary.append(f"Runs: {', '.join(f'{n:,} {name}' for name, n in counts.items())}.")
    return "\n\n".join([*runs, units.basis, _alarms(status), "\n".join(summary)])


def _freshness(status: SiteStatus) -> str:
    if status.stored_at is None:
        return "Nothing has been metered yet."
    age = "later than this clock" if status.age_s is None else f"{duration(status.age_s)} ago"
    stored = f"stored at {status.stored_at}, {age}."
    return f"The state was {stored}" if status.current else f"STALE: all of this was {stored}"


def _in_full(name: str, run: RunStatus, units: DisplayUnits) -> str:
    facts = []
    if readings := run.live or run.last_known:
        if not run.live:
            facts.append(("last known", f"NOT CURRENT: as at {readings.time}"))
        facts += [("problem", f"{part}: {why}") for part, why in readings.problems.items()]
        facts += _readings(readings, units)
    age_s = run.calibration_age_s
    facts += [
        ("today", _day(run.today, units)),
        ("yesterday", _day(run.yesterday, units)),
        ("calibration", "none" if age_s is None else f"from a sample {duration(age_s)} old"),
        *(("maintenance", f"{held} until {end}") for held, end in run.maintenance_until.items()),
    ]
    totals = run.totals
    counted = [
        ["totals", *(f"{m.name}, {m.unit.symbol}" for m in units.measures)],
        ["forward", *_amounts(totals.forward, units)],
        ["  disturbed", *_amounts(totals.forward_disturbed, units)],
        ["reverse", *_amounts(totals.reverse, units)],
        ["  disturbed", *_amounts(totals.reverse_disturbed, units)],
    ]
    body = f"{table(facts, left={0, 1})}\n{table(counted, left={0})}".replace("\n", "\n  ")
    return f"Run {name}: {run.quality}, at {totals.reference}\n  {body}"


def _readings(live: Live, units: DisplayUnits) -> list[tuple[str, str]]:
    def shown(
        value: float | None, decimals: int, unit: Unit, to_si: float = 1, after: str = ""
    ) -> str:
        text = figure(value, decimals, unit, to_si)
        return text if value is None else f"{text} {unit.symbol}{after}"

    absolute = " absolute" if units.system == "metric" else ""  # psia says so itself
    band = f" ± {figure(live.calorific_value_u95_pct, 2)} % (95 %)"
    heat_mj_m3, decimals = live.calorific_value_mj_m3, units.calorific_decimals
    return [
        ("pressure", shown(live.pressure_pa, 1, units.pressure, after=absolute)),
        ("temperature", shown(live.temperature_k, 2, units.temperature)),
        ("density", shown(live.density_kg_m3, 4, units.density)),
        ("sound speed", shown(live.sound_speed_m_s, 2, units.speed)),
        ("line flow", shown(live.line_flow_m3_h, 1, units.line_flow, 1 / 3600)),
        ("energy rate", shown(live.energy_rate_mw, 3, units.energy_rate, 1e6)),
        ("Z", figure(live.z, 5)),
        ("gross CV", shown(heat_mj_m3, decimals, units.calorific_value, 1e6, band)),
        ("hydrate margin", shown(live.hydrate_margin_k, 1, units.temperature_difference)),
    ]


def _day(day: DayEnergy | None, units: DisplayUnits) -> str:
    if day is None:
        return "no record"
    parts = [f"{_energy(day.forward_mj, units)} {units.energy.unit.symbol} forward"]
    for name, energy_mj in ("reverse", day.reverse_mj), ("disturbed", day.disturbed_mj):
        if energy_mj:
            parts.append(f"{_energy(energy_mj, units)} {name}")
    if day.uncounted_s:
        parts.append(f"{duration(day.uncounted_s)} uncounted")
    return f"{', '.join(parts)} (gas day {day.gas_day}{'' if day.closed else ', open'})"


def _line_each(runs: Mapping[str, RunStatus], units: DisplayUnits) -> str:
    energy, rate, heat = units.energy.unit.symbol, units.energy_rate, units.calorific_value
    lines = [
        ["run", "quality", "rate", "gross CV", "±", "today", "yesterday", "total", "at", "notes"],
        ["", "", rate.symbol, heat.symbol, "%", energy, energy, energy, "", ""],
    ]
    for name, run in sorted(runs.items(), key=lambda item: -_WORST_FIRST.index(item[1].quality)):
        live, now = run.live, [UNKNOWN] * 3
        notes = [f"{held} in maintenance" for held in run.maintenance_until]
        if live:
            notes += (f"{part}: {why}" for part, why in live.problems.items())
            now = [
                figure(live.energy_rate_mw, 3, rate, 1e6),
                figure(live.calorific_value_mj_m3, units.calorific_decimals, heat, 1e6),
                figure(live.calorific_value_u95_pct, 2),
            ]
        days = [_energy(d.forward_mj, units) if d else UNKNOWN for d in (run.today, run.yesterday)]
        total = _energy(run.totals.forward.energy_mj, units)
        lines.append(
            [name, run.quality, *now, *days, total, run.totals.reference, "; ".join(notes)]
        )
    return f"{table(lines, left={0, 1, 8, 9})}\nEnergy is forward. --run NAME shows a run in full."


def _alarms(status: SiteStatus) -> str:
    when = "" if status.current else " when the state was stored"
    if not status.alarms:
        return f"No alarms{when}."
    heading = ["priority", "state", "run", "alarm", "acknowledged", "since", "cause"]
    return f"Alarms{when}\n{table([heading, *map(_alarm, status.alarms)], left=range(7))}"


def _alarm(alarm: StandingAlarm) -> list[str]:
    state = "cleared" if alarm.state == "normal" else alarm.state
    seen = "yes" if alarm.acknowledged else "NO"
    return [
        alarm.priority,
        state,
        alarm.run or "(site)",
        alarm.name,
        seen,
        alarm.since,
        alarm.cause,
    ]


def _energy(energy_mj: float, units: DisplayUnits) -> str:
    return figure(energy_mj, units.energy.decimals, units.energy.unit, 1e6)


def _amounts(amounts: Amounts, units: DisplayUnits) -> list[str]:
    si = amounts.energy_mj * 1e6, amounts.base_volume_m3, amounts.line_volume_m3, amounts.mass_kg
    return [figure(v, m.decimals, m.unit) for v, m in zip(si, units.measures, strict=True)]

"""A report as a picture: energy and calorific value, period by period."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from meterd.errors import InputError
from meterd.metering.catalogue import CALORIFIC_VALUE, ENERGY
from meterd.metering.totals.amounts import Accumulation
from meterd.outputs.display import DisplayUnits
from meterd.plotting import save
from meterd.reports.periods import PeriodReport, ReportRow

MAX_RUNS = 8
_DAY_MS = 86_400_000  # matplotlib counts time in days since 1970
_AREAS = (  # label, part of the totals, sign, colour
    ("forward", "forward", 1, "#5b8db8"),
    ("reverse", "reverse", -1, "#7a6aa8"),
    ("disturbed part", "forward_disturbed", 1, "#e69f00"),
    ("disturbed part", "reverse_disturbed", -1, "#e69f00"),
)


def save_plot(path: Path, report: PeriodReport, units: DisplayUnits) -> None:
    if not 0 < len(report.runs) <= MAX_RUNS:
        raise InputError(
            f"a plot shows 1 to {MAX_RUNS} runs, not {len(report.runs)}; choose one with --run"
        )
    figure = Figure((10, 4.6 * len(report.runs)), layout="constrained")
    grid = figure.subplots(
        2 * len(report.runs), sharex=True, height_ratios=[2, 1] * len(report.runs)
    )
    for run, energy, heat in zip(report.runs, grid[::2], grid[1::2], strict=True):
        rows = list(report.rows(run))
        references = ", ".join(sorted({row.reference for row in rows if row.reference}))
        energy.set_title(f"{run}, at {references}" if references else run, parse_math=False)
        energy.set_ylabel(f"energy, {units.of(ENERGY).symbol} per {report.window.span}")
        heat.set_ylabel(f"gross CV, {units.of(CALORIFIC_VALUE).symbol}")
        _draw(energy, heat, rows, units)
    zone, bottom = report.calendar.zone, grid[-1]
    locator = AutoDateLocator(tz=zone)  # type: ignore[no-untyped-call]
    bottom.xaxis.set_major_locator(locator)
    bottom.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    bottom.set_xlim(report.window.start_ms / _DAY_MS, report.window.end_ms / _DAY_MS)
    bottom.set_xlabel(f"time, {zone}")
    figure.supxlabel(units.basis(report.references), fontsize="small")
    save(figure, path)


def _draw(energy: Axes, heat: Axes, rows: list[ReportRow], units: DisplayUnits) -> None:
    """Draws the closed periods. The open one is shaded, since half of one looks like a fall."""
    days = [ms / _DAY_MS for row in rows for ms in (row.start_ms, row.end_ms)]
    drawn = [(row.state == "closed" and row.accumulation) or Accumulation() for row in rows]
    energy_unit, shown = units.of(ENERGY).unit, units.of(CALORIFIC_VALUE)
    for label, part, sign, colour in _AREAS:
        values = [sign * ENERGY.of(getattr(one.totals, part), energy_unit) for one in drawn]
        if any(values):
            energy.fill_between(days, _twice(values), color=colour, linewidth=0, label=label)
    heats = [shown.number(one.averages.get(CALORIFIC_VALUE.key, math.nan)) for one in drawn]
    heat.plot(days, _twice(heats))
    for row in rows:
        if row.state != "closed":
            label, hatch = ("still open", "//") if row.state == "open" else ("no records", None)
            edges = row.start_ms / _DAY_MS, row.end_ms / _DAY_MS
            energy.axvspan(*edges, fc="0.92", ec="0.7", lw=0, hatch=hatch, label=label, zorder=0)
    short = [
        (r.start_ms + r.end_ms) / 2 / _DAY_MS
        for r in rows
        if r.accumulation and r.accumulation.uncounted_s
    ]
    if short:
        energy.plot(short, [0] * len(short), "^", color="#b2182b", label="time uncounted")
    handles = {label: art for art, label in zip(*energy.get_legend_handles_labels(), strict=True)}
    energy.legend(handles.values(), handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for axes in energy, heat:
        axes.grid(alpha=0.3)
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)


def _twice(values: list[float]) -> list[float]:
    """Repeats each value, for its period's start and end."""
    return [value for value in values for _ in range(2)]

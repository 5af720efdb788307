"""One run or station as it stands after the last cycle."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from meterd.metering import catalogue
from meterd.metering.catalogue import (
    CALORIFIC_VALUE,
    COMPARED,
    ENERGY_RATE,
    ENERGY_U95,
    LINE_FLOW,
    U95,
)
from meterd.metering.gas_quality.chromatograph import ChromatographState
from meterd.metering.plan import Input
from meterd.metering.sample import Quality, Sample
from meterd.metering.state import RunState
from meterd.metering.stations.names import title
from meterd.metering.watch.verdict import COMPARISON
from meterd.outputs.display import UNKNOWN, DisplayUnits, input_label, problems_for_people
from meterd.outputs.snapshot import Snapshot
from meterd.reports.text import capitalised, duration
from meterd.web.hydrates import (
    ChartPoint,
    chart_points,
    dew_point_table,
    dew_point_tile,
    hydrate_table,
    margin_tile,
    watched_points,
)
from meterd.web.levels import SEVERITIES, alarm_severity, members
from meterd.web.widgets import MAX_ROWS, PageRow, PageTable, Severity, Tile

_IN_TILES = (LINE_FLOW, ENERGY_RATE, ENERGY_U95, CALORIFIC_VALUE, U95)


class RunLink(Struct, frozen=True):
    words: str
    run: str


class RunPanel(Struct, frozen=True):
    name: str
    title: str
    is_station: bool
    quality: Quality
    level: Severity
    reference: str
    related: list[RunLink]
    problems: str
    rate: Tile
    heat: Tile
    margin: Tile
    dew: Tile | None
    check: Tile | None
    readings: PageTable
    gas: PageTable
    hydrates: PageTable
    liquids: PageTable
    points: list[ChartPoint]


def run_panel(snapshot: Snapshot, name: str) -> RunPanel:
    run, units = snapshot.state.runs[name], snapshot.units
    sample, level = run.sample, SEVERITIES[run.sample.quality]
    points = watched_points(snapshot, name)
    own_points = [] if run.station else points
    doubt = f"These figures are {sample.quality}." if level else ""
    others = [PageRow(cells) for cells in _other_quantities(sample, units)]
    return RunPanel(
        name=name,
        title=title(name),
        is_station=bool(run.station),
        quality=sample.quality,
        level=level,
        reference=run.reference,
        related=list(islice(_related(snapshot, name), MAX_ROWS)),
        problems=capitalised(_untold_problems(snapshot, name)),
        rate=_rate_tile(run, level, units),
        heat=_heat_tile(sample, units),
        margin=margin_tile(points, units),
        dew=dew_point_tile(run, units),
        check=_check_tile(run, units),
        readings=_sources(snapshot, name),
        gas=PageTable([], others, doubt, "Gas and flow", figures=[1]),
        hydrates=hydrate_table(own_points, units),
        liquids=dew_point_table(run, units),
        points=chart_points(own_points, units),
    )


def rate(run: RunState, units: DisplayUnits) -> str:
    return units.of(ENERGY_RATE).text(ENERGY_RATE.value(run.sample), 2)


def _related(snapshot: Snapshot, name: str) -> Iterator[RunLink]:
    for station, signs in snapshot.site.stations.items():
        if name in signs:
            yield RunLink(
                f"{'Part of' if signs[name] > 0 else 'Taken from'} {title(station)}", station
            )
    for check, (checked, _) in snapshot.site.comparisons.items():
        if name == check:
            yield RunLink(f"Checks {checked}", checked)
        elif name == checked:
            yield RunLink(f"Checked by {check}", check)


def _untold_problems(snapshot: Snapshot, name: str) -> str:
    """Words the problems that no alarm names yet, so that one cause makes one message."""
    untold = {}
    for member in islice(members(snapshot, name), MAX_ROWS):
        run = snapshot.state.runs[member]
        told = "; ".join(alarm.cause for alarm in run.alarms.values() if alarm.state != "normal")
        problems = {subject: why for subject, why in run.sample.problems.items() if why not in told}
        if problems and member in snapshot.state.runs[name].sample.problems.keys() | {name}:
            untold[member] = problems_for_people(problems)
    return untold.get(name) or problems_for_people(untold, of_station=True)


def _rate_tile(run: RunState, level: Severity, units: DisplayUnits) -> Tile:
    note = f"{units.of(LINE_FLOW).with_unit(LINE_FLOW.value(run.sample), 0)} in the line"
    if ENERGY_RATE.value(run.sample) and (u95_pct := ENERGY_U95.value(run.sample)) is not None:
        note = f"± {u95_pct:.2f} % at 95\u00a0%; {note}"
    return Tile("Energy rate", rate(run, units), units.of(ENERGY_RATE).symbol, note, level)


def _heat_tile(sample: Sample, units: DisplayUnits) -> Tile:
    value, u95_pct, band = CALORIFIC_VALUE.value(sample), U95.value(sample), ""
    shown = units.of(CALORIFIC_VALUE)
    if value is not None and u95_pct is not None:
        band = f"± {shown.text(value * u95_pct / 100)} ({u95_pct:.2f} %) at 95\u00a0%"
    level: Severity = "warning" if value is None or sample.problems.keys() - {"flow"} else ""
    return Tile("Gross calorific value", shown.text(value), shown.symbol, band, level)


def _check_tile(run: RunState, units: DisplayUnits) -> Tile | None:
    if not run.checks:
        return None
    flow, level = COMPARED[0], alarm_severity(run.alarms.get(COMPARISON))
    note = (run.comparison and run.comparison.obstacle) or "by base volume"
    value = units.of(flow).text(flow.value(run.sample))
    return Tile(f"Flow against {run.checks}", value, units.of(flow).symbol, note, level)


def _sources(snapshot: Snapshot, name: str) -> PageTable:
    """Lists a run's readings, or a station's runs."""
    runs, units = snapshot.state.runs, snapshot.units
    if plan := snapshot.site.runs.get(name):
        rows = [_reading(snapshot, runs[name], input) for input in plan.inputs]
        if plan.chromatograph and (results := runs[name].chromatograph):
            rows.append(_result(snapshot, results, plan.chromatograph.device))
        head = ["Input", "In use", "Quality", "Age", "Device"]
        return PageTable(head, rows, title="Readings", figures=[1, 3])
    signs, rows = snapshot.site.stations[name], []
    for member, sign in islice(signs.items(), MAX_ROWS):
        quality = runs[member].sample.quality
        cells = [member, "added" if sign > 0 else "subtracted", quality, rate(runs[member], units)]
        rows.append(PageRow(cells, SEVERITIES[quality], member))
    head = ["Run", "Part", "Quality", f"Rate, {units.of(ENERGY_RATE).symbol}"]
    note = f"The first {MAX_ROWS} of {len(signs):,}." if len(signs) > MAX_ROWS else ""
    return PageTable(head, rows, note, "Runs of the station", figures=[3])


def _reading(snapshot: Snapshot, run: RunState, input: Input) -> PageRow:
    """Says how a reading stands. Why it does is said once, by an alarm or the run's problems."""
    inputs, tick = run.sample.inputs, snapshot.state.tick
    value, last = inputs.believed.get(input.key), inputs.last_good.get(input.name)
    shown = snapshot.units.of(catalogue.QUANTITIES[input.quantity])
    suspect = run.watch and run.watch.suspect
    quality: str = "good"
    level: Severity = ""
    if input.name in inputs.problems:
        quality, level = "held" if input.name in run.maintenance else "substituted", "warning"
        if value is None:
            quality, level = "lost", SEVERITIES[run.sample.quality]
    elif value is None:
        quality, level = "no usable reading", "warning"
    elif suspect and input.name in suspect.inputs:
        quality, level = f"suspect: it reads {shown.with_unit(inputs.values[input.key])}", "warning"
    age = duration(last.age_s(tick.elapsed_s)) if tick and last else UNKNOWN
    cells = [input_label(input.name), shown.with_unit(value), quality, age, input.device]
    return PageRow(cells, level)


def _result(snapshot: Snapshot, results: ChromatographState, device: str) -> PageRow:
    tick, age = snapshot.state.tick, UNKNOWN
    if tick and results.last:
        age = duration(tick.elapsed_s - results.arrived_s)
    quality = "not usable" if results.problem else "disagrees" if results.disagreement else "good"
    cells = ["chromatograph", "last result" if results.fractions else UNKNOWN, quality, age, device]
    return PageRow(cells, "" if quality == "good" else "warning")


def _other_quantities(sample: Sample, units: DisplayUnits) -> Iterator[tuple[str, str]]:
    """Lists what is known of the published quantities that have no other place on the page."""
    for quantity in catalogue.PUBLISHED:
        value, label = quantity.value(sample), quantity.label
        placed = quantity in _IN_TILES or quantity.origin == "input" or "hydrate" in quantity.key
        if label and value is not None and not placed:
            yield capitalised(label), units.of(quantity).with_unit(value)

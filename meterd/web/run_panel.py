"""One run as it stands after the last cycle."""

from collections.abc import Iterator

from msgspec import Struct

from meterd.gas.units import Unit
from meterd.metering.alarms import Level, level_below
from meterd.metering.monitors.hydrate.limits import METER
from meterd.metering.plan import Input
from meterd.metering.sample import Quality
from meterd.metering.state import RunState
from meterd.outputs.display import DisplayUnits
from meterd.outputs.payloads import Live
from meterd.outputs.snapshot import Snapshot
from meterd.reports.text import UNKNOWN, duration, figure
from meterd.web.widgets import PageRow, PageTable, Severity, Tile, worst

SEVERITIES: dict[Level | Quality, Severity] = {
    "normal": "",
    "good": "",
    "unknown": "warning",
    "warning": "warning",
    "disturbed": "warning",
    "alarm": "alarm",
    "bad": "alarm",
}


class ChartPoint(Struct, frozen=True):
    """On the hydrate chart, in display units."""

    name: str
    pressure: float
    temperature: float
    level: Severity


class RunPanel(Struct, frozen=True):
    name: str
    quality: Quality
    level: Severity
    reference: str
    problems: str
    rate: Tile
    heat: Tile
    margin: Tile
    readings: PageTable
    gas: PageTable
    hydrates: PageTable
    points: list[ChartPoint]


def run_panel(snapshot: Snapshot, name: str) -> RunPanel:
    run, units = snapshot.state.runs[name], snapshot.units
    live = Live.of(run, "")
    tint = SEVERITIES[live.quality]
    flow = f"{figure(run.sample.corrected_m3_s, 0, units.line_flow)} {units.line_flow.symbol}"
    readings = [_reading(snapshot, run, input) for input in snapshot.site.runs[name].inputs]
    limits = ["ChartPoint", "Margin", "Temperature", "Limit", "Pressure"]
    return RunPanel(
        name=name,
        quality=live.quality,
        level=tint,
        reference=run.reference,
        problems=problems(run),
        rate=Tile(
            "Energy rate", rate(live, units), units.energy_rate.symbol, f"{flow} in the line", tint
        ),
        heat=_heat_tile(live, units),
        margin=_margin_tile(snapshot, name),
        readings=PageTable(["Input", "In use", "Quality", "Age", "Device"], readings),
        gas=PageTable([], [PageRow(cells, tint) for cells in _gas(live, units)]),
        hydrates=PageTable(limits, list(_hydrate_rows(snapshot, name))),
        points=[
            ChartPoint(
                point or "meter",
                units.pressure.from_si(spot.pressure_pa),
                units.temperature.from_si(spot.temperature_k),
                _hydrate_tint(snapshot, name, point),
            )
            for point, spot in run.hydrate.margins.items()
        ],
    )


def problems(run: RunState) -> str:
    return "; ".join(f"{part}: {why}" for part, why in run.sample.problems.items())


def rate(live: Live, units: DisplayUnits) -> str:
    return figure(live.energy_rate_mw, 2, units.energy_rate, 1e6)


def heat(mj_m3: float | None, units: DisplayUnits) -> str:
    return figure(mj_m3, units.calorific_decimals, units.calorific_value, 1e6)


def least_margin(run: RunState, units: DisplayUnits) -> str:
    spot = min(run.hydrate.margins.values(), key=lambda spot: spot.margin_k, default=None)
    if spot is None:
        return UNKNOWN
    return "≥ " * spot.limit.bounded + figure(spot.margin_k, 1, units.temperature_difference)


def _heat_tile(live: Live, units: DisplayUnits) -> Tile:
    value, u95_pct, band = live.calorific_value_mj_m3, live.calorific_value_u95_pct, ""
    if value is not None and u95_pct is not None:
        band = f"± {heat(value * u95_pct / 100, units)} ({u95_pct:.2f} %) at 95\u00a0%"
    tint: Severity = "warning" if value is None or live.problems.keys() - {"flow"} else ""
    symbol = units.calorific_value.symbol
    return Tile("Gross calorific value", heat(value, units), symbol, band, tint)


def _margin_tile(snapshot: Snapshot, name: str) -> Tile:
    run, units, points = snapshot.state.runs[name], snapshot.units, _points(snapshot, name)
    note = "the least of all points" if len(points) > 1 else "at the meter"
    if unjudged := len(set(points) - run.hydrate.margins.keys()):
        note = f"cannot be judged at {unjudged} of {len(points)} points"
    tint = worst(*(_hydrate_tint(snapshot, name, point) for point in points))
    symbol = units.temperature_difference.symbol
    return Tile("Hydrate margin", least_margin(run, units), symbol, note, tint)


def _points(snapshot: Snapshot, name: str) -> list[str]:
    return [METER, *snapshot.site.runs[name].settings.hydrate.points]


def _hydrate_tint(snapshot: Snapshot, name: str, point: str) -> Severity:
    """It follows the margin, without the alarm's delay."""
    spot = snapshot.state.runs[name].hydrate.margins.get(point)
    if spot is None:
        return "warning"
    rule = snapshot.site.runs[name].settings.hydrate
    level = level_below(spot.margin_k, rule.warning_k, rule.alarm_k, 0, None)
    return SEVERITIES["unknown" if spot.limit.bounded and level != "normal" else level]


def _hydrate_rows(snapshot: Snapshot, name: str) -> Iterator[PageRow]:
    units = snapshot.units
    for point in _points(snapshot, name):
        cells = ["cannot be judged", UNKNOWN, UNKNOWN, UNKNOWN]
        if spot := snapshot.state.runs[name].hydrate.margins.get(point):
            cells = [
                "≥ " * spot.limit.bounded + _shown(spot.margin_k, 1, units.temperature_difference),
                _shown(spot.temperature_k, 1, units.temperature),
                "≤ " * spot.limit.bounded + _shown(spot.limit.temperature_k, 1, units.temperature),
                _shown(spot.pressure_pa, 0, units.pressure),
            ]
        yield PageRow([point or "meter", *cells], _hydrate_tint(snapshot, name, point))


def _reading(snapshot: Snapshot, run: RunState, input: Input) -> PageRow:
    inputs, tick = run.sample.inputs, snapshot.state.tick
    value, last = inputs.values.get(input.key or input.quantity), inputs.last_good.get(input.name)
    quality: str = "good"
    tint: Severity = ""
    if problem := inputs.problems.get(input.name):
        quality = problem if value is None else f"substituted: {problem}"
        tint = "alarm" if value is None else "warning"
    elif value is None:
        quality, tint = "no usable reading", "warning"
    age = duration(tick.elapsed_s - last.elapsed_s) if tick and last else UNKNOWN
    shown = _shown(value, *_format(input.quantity, snapshot.units))
    return PageRow([input.name.replace("_", " "), shown, quality, age, input.device], tint)


def _format(quantity: str, units: DisplayUnits) -> tuple[int, Unit]:
    """By the SI unit that ends the quantity's name. One without is a mole fraction."""
    formats = {
        "_w_m_k": (3, Unit("mW/(m·K)", 1e-3)),
        "_pa": (1, units.pressure),
        "_k": (2, units.temperature),
        "_m3_s": (1, units.line_flow),
        "_m_s": (2, units.speed),
        "_kg_m3": (4, units.density),
        "_s": (3, Unit("µs", 1e-6)),
        "water": (1, Unit("ppm", 1e-6)),
    }
    found = (format for ending, format in formats.items() if quantity.endswith(ending))
    return next(found, (3, Unit("mol %", 0.01)))


def _gas(live: Live, units: DisplayUnits) -> list[tuple[str, str]]:
    symbol, base, mass = units.calorific_value.symbol, units.base_volume, units.mass
    return [
        ("Compression factor Z", figure(live.z, 5)),
        ("Net calorific value", f"{heat(live.net_calorific_value_mj_m3, units)} {symbol}"),
        ("Wobbe index", f"{heat(live.wobbe_index_mj_m3, units)} {symbol}"),
        ("Relative density", figure(live.relative_density, 4)),
        ("Base flow", f"{figure(live.base_flow_m3_h, 1, base.unit)} {base.unit.symbol}/h"),
        ("Mass flow", f"{figure(live.mass_flow_kg_h, 1, mass.unit)} {mass.unit.symbol}/h"),
    ]


def _shown(value: float | None, decimals: int, unit: Unit) -> str:
    return UNKNOWN if value is None else f"{figure(value, decimals, unit)} {unit.symbol}"

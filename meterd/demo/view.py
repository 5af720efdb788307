"""What the demo shows: a table on a terminal, a line at a time elsewhere."""

from typing import NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from meterd.demo.watcher import Watcher
from meterd.gas.units import ZERO_CELSIUS_K

_STYLES = {"warning": "bold yellow", "alarm": "bold white on red", "bad": "bold red"}


class DemoRow(NamedTuple):
    label: str
    unit: str
    metered: str
    true: str = ""


def rows(watcher: Watcher) -> list[DemoRow]:
    live, truth = watcher.heard["live"], watcher.truth
    metered_mj, true_mj = watcher.energies_mj() or (None, None)

    def row(label: str, unit: str, key: str, spec: str, *, compare: bool = False) -> DemoRow:
        scale, offset = {"bar": (1e-5, 0), "°C": (1, -ZERO_CELSIUS_K)}.get(unit, (1, 0))
        value = None if live[key] is None else live[key] * scale + offset
        true = format(getattr(truth, key), spec) if compare else ""
        return DemoRow(label, unit, _shown(value, spec), true)

    return [
        row("Pressure", "bar", "pressure_pa", ".2f"),
        row("Temperature", "°C", "temperature_k", ".2f"),
        row("Flow", "m³/h", "line_flow_m3_h", ".0f"),
        row("Density", "kg/m³", "density_kg_m3", ".3f"),
        row("Sound speed", "m/s", "sound_speed_m_s", ".2f"),
        row("Z", "", "z", ".4f", compare=True),
        row("Calorific value", "MJ/m³", "calorific_value_mj_m3", ".2f", compare=True),
        row("Uncertainty, 95 %", "%", "calorific_value_u95_pct", ".1f"),
        DemoRow("Energy", "MJ", _shown(metered_mj, ".0f"), _shown(true_mj, ".0f")),
        DemoRow("Quality", "", live["quality"]),
        row("Hydrate margin", "K", "hydrate_margin_k", ".1f"),
        DemoRow("Hydrate alarm", "", watcher.heard.get("alarms/hydrate", {}).get("state", "-")),
    ]


def table(watcher: Watcher) -> Table:
    title = f"Simulated station, {watcher.truth.elapsed_s:.0f} s"
    shown = Table("", "Over MQTT", "True", "", title=title, box=box.SIMPLE_HEAD)
    shown.columns[1].justify = shown.columns[2].justify = "right"
    for label, unit, metered, true in rows(watcher):
        shown.add_row(label, Text(metered, _STYLES.get(metered, "")), true, unit)
    return shown


def line(watcher: Watcher) -> str:
    parts = [f"{watcher.truth.elapsed_s:4.0f} s"]
    for label, unit, metered, true in rows(watcher):
        text = f"{label} {metered} {unit}".rstrip()
        parts.append(f"{text} (true {true})" if true else text)
    return " | ".join(parts)


def _shown(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)

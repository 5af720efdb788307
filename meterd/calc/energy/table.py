"""Streams a table of readings through a gas source, and writes it out with the results."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from meterd.calc.energy import integration
from meterd.calc.energy.columns import ReadingColumns, every_column
from meterd.calc.energy.options import CalcSettings
from meterd.gas.arrays import Bools, Floats
from meterd.inference.analyser import Analyser
from meterd.inference.conductivity import ConductivityAnalyser
from meterd.inference.estimate import GasEstimate, GasSource
from meterd.inference.setup_mistakes import find_mistakes
from meterd.metering.catalogue import PUBLISHED
from meterd.metering.conversion import convert
from meterd.metering.gas_quality.tracking import OUTSIDE_MODEL, TOO_UNCERTAIN
from meterd.tables.columns import header_score
from meterd.tables.reader import Cells, Chunk, Table, open_table
from meterd.tables.reasons import Reasons
from meterd.tables.writer import extend, number_cells, text_cells

_DECIMALS = 8
# Assumed: how far weather and up to some 300 m of height take the air from the standard pressure.
_ATMOSPHERE_U95_PA = 5e3
_ASSUMED_ATMOSPHERE = "pressure: gauge, with 101.325 kPa assumed (give --atmosphere)"
_TRACE_HYDROGEN = 0.005
_CELL_HYDROGEN = "hydrogen: a sensor cell's models do not cover blends"


def calculate(path: Path, out: TextIO, settings: CalcSettings) -> str:
    """Writes the table, and returns a summary of it."""
    with open_table(path, partial(header_score, every_column(settings))) as table:
        columns = ReadingColumns(table, settings)
        return Calculation(columns, _source(columns, settings), settings).stream(table, out)


def _source(columns: ReadingColumns, settings: CalcSettings) -> GasSource:
    if columns.of_cell:
        models = settings.models or "conductivity"
        return ConductivityAnalyser(models, settings.reference, settings.instruments)
    return Analyser(settings.models or "default", settings.reference, settings.instruments)


class Calculation:
    def __init__(self, columns: ReadingColumns, source: GasSource, settings: CalcSettings) -> None:
        self._columns, self._source = columns, source
        self._max_u95_pct = settings.run.max_u95_pct
        self._integrator = integration.Integrator(settings.max_gap_s)

    def stream(self, table: Table, out: TextIO) -> str:
        return self._summary(extend(table, self._results, out))

    def _results(self, chunk: Chunk) -> dict[str, Cells]:
        reasons = Reasons(chunk)
        readings = self._columns.read(chunk, reasons)
        with np.errstate(all="ignore"):  # bad rows go through as NaN
            gas, figures = self._gas(readings, reasons)
            if "flow" in readings:
                figures |= self._energy(gas, readings, reasons)
        bad = reasons.bad
        results = {
            name: number_cells(np.where(bad, np.nan, values), _DECIMALS)
            for name, values in figures.items()
        }
        return results | {
            "reference": [gas.reference.name] * len(chunk),
            "in_range": _labels(bad, "", gas.in_range, "true", "false"),
            "quality": _labels(bad, "bad", reasons.doubtful, "disturbed", "good"),
            "reason": text_cells(reasons.texts),
        }

    def _gas(
        self, readings: dict[str, Floats], reasons: Reasons
    ) -> tuple[GasEstimate, dict[str, Floats]]:
        named = self._columns.source_readings(readings, reasons.bad)
        gas = self._source.estimate_named(named)
        figures = {q.key: getattr(gas, q.key) for q in PUBLISHED if q.origin == "estimate"}
        usable = np.isfinite(sum(figures.values())) & (gas.z > 0) & (gas.gross_heat_j_mol > 0)
        reasons.reject(~usable & ~reasons.bad, f"gas: {OUTSIDE_MODEL}")
        mistaken = self._doubt_mistakes(gas, named, reasons)
        reasons.doubt(~gas.in_range & ~mistaken, f"gas: {OUTSIDE_MODEL}")
        if self._columns.of_cell and "hydrogen" in readings:
            reasons.doubt(readings["hydrogen"] > _TRACE_HYDROGEN, _CELL_HYDROGEN)
        if self._columns.assumed:
            reasons.doubt(usable, _ASSUMED_ATMOSPHERE)
            figures["calorific_value_u95_pct"] = self._u95_with_atmosphere_pct(gas, named)
        too_uncertain = figures["calorific_value_u95_pct"] > self._max_u95_pct
        reasons.doubt(too_uncertain & gas.in_range & ~mistaken, f"gas: {TOO_UNCERTAIN}")
        return gas, figures

    def _doubt_mistakes(
        self, gas: GasEstimate, named: dict[str, Floats], reasons: Reasons
    ) -> Bools:
        """Notes each row's mistake of setting up, and returns the rows that have one."""
        gauge = self._columns.numeric["pressure"].gauge
        mistakes = find_mistakes(self._source, named, gas, gauge=gauge)
        mistaken = np.zeros(len(mistakes), dtype=bool)
        for mistake in filter(None, set(mistakes)):
            rows = np.array([one == mistake for one in mistakes])
            reasons.doubt(rows, f"{mistake.input}: {mistake.cause}")
            mistaken |= rows
        return mistaken

    def _u95_with_atmosphere_pct(self, gas: GasEstimate, named: dict[str, Floats]) -> Floats:
        lower = named | {key: named[key] - _ATMOSPHERE_U95_PA for key in self._columns.assumed}
        other = self._source.estimate_named(lower)
        ratio = other.calorific_value_mj_m3 / gas.calorific_value_mj_m3
        return np.hypot(gas.calorific_value_u95_pct, 100 * (ratio - 1))

    def _energy(
        self, gas: GasEstimate, readings: dict[str, Floats], reasons: Reasons
    ) -> dict[str, Floats]:
        energy_j_m3 = convert(gas, gas.z, readings["temperature"], readings["pressure"]).energy_j_m3
        figures = {"energy_rate_mw": readings["flow"] * energy_j_m3 / 1e6}
        if "time" in readings:
            figures |= self._integrator.add(
                readings["time"], readings["flow"], energy_j_m3, reasons
            )
        return figures

    def _summary(self, qualities: Counter[str]) -> str:
        used = [*self._columns.numeric.values(), self._columns.time]
        counts = ", ".join(f"{qualities[name]} {name}" for name in ("good", "disturbed", "bad"))
        lines = [
            f"Read {', '.join(repr(column.heading) for column in used if column)}",
            f"Rows: {counts}",
        ]
        if self._columns.time:
            forward, reverse, disturbed = self._integrator.totals_mj
            lines.append(
                f"Energy: {forward:.3f} MJ forward, {reverse:.3f} MJ reverse, of which "
                f"{disturbed:.3f} MJ disturbed; gaps of {self._integrator.uncounted_s:.0f} s "
                "not counted"
            )
        elif "flow" in self._columns.numeric:
            lines.append("No energy total, as no time column was found; see --column time=HEADING")
        return "\n".join(lines)


def _labels(bad: Bools, if_bad: str, flag: Bools, if_set: str, if_clear: str) -> Cells:
    labels: Cells = np.array([if_clear, if_set, if_bad], dtype=object)[
        np.where(bad, 2, flag)
    ].tolist()
    return labels

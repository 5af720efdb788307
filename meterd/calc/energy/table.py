"""Streams a table of readings through a gas source, and writes it out with the results."""

import math
from collections import Counter
from pathlib import Path
from typing import TextIO

import numpy as np

from meterd.calc.energy.columns import ReadingColumns, Readings, open_readings
from meterd.calc.energy.integration import Integrator
from meterd.calc.energy.known_gas import KnownGas
from meterd.calc.energy.learning import Learned, learn
from meterd.calc.energy.options import CalcSettings
from meterd.calc.energy.passage import kind_of
from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.inference.analyser import Analyser
from meterd.inference.conductivity import ConductivityAnalyser
from meterd.inference.estimate import FAULT_LIKELIER, TIME, GasEstimate
from meterd.inference.instruments import Instruments
from meterd.inference.model_source import ModelSource
from meterd.inference.setup_mistakes import find_mistakes
from meterd.metering.catalogue import PUBLISHED
from meterd.metering.conversion import convert
from meterd.metering.gas_quality.assumptions import on_gauge_pressure
from meterd.metering.gas_quality.tracking import OUTSIDE_MODEL, TOO_UNCERTAIN
from meterd.metering.monitors.liquids import CONDENSING, LIQUIDS
from meterd.tables.analyses import read_analysis
from meterd.tables.reader import Cells, Chunk, Table
from meterd.tables.reasons import Reasons
from meterd.tables.samples import read_samples
from meterd.tables.writer import Results, extend, rounded, text_cells

_DECIMALS = 8
# Assumed: how far weather and up to some 300 m of height take the air from the standard pressure.
_UNKNOWN_ATMOSPHERE_PA = 2500.0  # a standard uncertainty
_ASSUMED_ATMOSPHERE = "pressure: gauge, with 101.325 kPa assumed (give --atmosphere)"
_FAULT = "instruments: the readings contradict what the analyses show"
_TRACE_HYDROGEN = 0.005
_CELL_HYDROGEN = "hydrogen: a sensor cell's models do not cover blends"


def calculate(path: Path, out: TextIO, settings: CalcSettings) -> str:
    """Writes the table, and returns a summary of it."""
    _check_options(path, settings)
    known = read_analysis(settings.analysis) if settings.analysis else None
    learned = Learned()
    if settings.analyses:
        samples = read_samples(settings.analyses, settings.time_zone, settings.date_order)
        with open_readings(path, settings) as table:
            columns = ReadingColumns(table, settings)
            learned = learn(table, columns, _model_source(columns, settings), samples, settings)
    with open_readings(path, settings) as table:
        columns = ReadingColumns(table, settings)
        source: ModelSource | KnownGas
        if known is None:
            source = _model_source(columns, settings)
        else:
            source = KnownGas(known, settings.reference, _instruments(columns, settings))
        return Calculation(columns, settings, learned, source).stream(table, out)


def _check_options(path: Path, settings: CalcSettings) -> None:
    if settings.analysis and (settings.analyses or settings.models):
        raise InputError(
            "--analysis gives the gas, so it goes with neither --analyses nor --models"
        )
    if settings.accept and not settings.analyses:
        raise InputError("--accept is for --analyses")
    if settings.analyses and (str(path) == "-" or path.is_fifo() or path.is_char_device()):
        raise InputError(
            "--analyses reads the readings twice: give a file, not standard input or a pipe"
        )
    if str(path) == str(settings.analysis) == "-":
        raise InputError("the readings and the analysis cannot both be on standard input")


def _instruments(columns: ReadingColumns, settings: CalcSettings) -> Instruments:
    stated = settings.instruments
    if not columns.numeric["pressure"].gauge:
        return stated
    if settings.atmosphere:
        return on_gauge_pressure(stated)
    pascal = math.hypot(stated.atmosphere_pa, _UNKNOWN_ATMOSPHERE_PA)
    return stated.model_copy(update={"atmosphere_pa": pascal})


def _model_source(columns: ReadingColumns, settings: CalcSettings) -> ModelSource:
    stated = _instruments(columns, settings)
    if columns.of_cell:
        return ConductivityAnalyser(settings.models or "conductivity", settings.reference, stated)
    return Analyser(settings.models or "default", settings.reference, stated)


class Calculation:
    """Works out each row's gas and its energy."""

    def __init__(
        self,
        columns: ReadingColumns,
        settings: CalcSettings,
        learned: Learned,
        source: ModelSource | KnownGas,
    ) -> None:
        self._columns, self._learned = columns, learned
        self._source = source
        self._settings = settings
        self._integrator: Integrator | None = None
        self._passage_doubts = [columns.passage_doubt]

    def stream(self, table: Table, out: TextIO) -> str:
        return self._summary(extend(table, self._results, out))

    def _results(self, chunk: Chunk) -> Results:
        reasons = Reasons(chunk)
        read = self._columns.read(chunk, reasons)
        with np.errstate(all="ignore"):  # bad rows go through as NaN
            gas, figures = self._gas(read, reasons)
            if passage := self._columns.passage:
                figures |= self._energy(gas, read, passage, reasons)
        bad = reasons.bad
        results = {name: rounded(reasons.sound(v), _DECIMALS) for name, v in figures.items()}
        last = {"energy_u95_pct": results.pop("energy_u95_pct")}
        return {
            **results,
            "reference": [gas.reference.name] * len(chunk),
            "in_range": _labels(bad, "", gas.in_range, "true", "false"),
            "quality": _labels(bad, "bad", reasons.doubtful, "disturbed", "good"),
            "reason": text_cells(reasons.texts),
            **last,
        }

    def _gas(self, read: Readings, reasons: Reasons) -> tuple[GasEstimate, dict[str, Floats]]:
        readings = read.by_name
        named = self._columns.source_readings(readings, reasons)
        if self._learned.sites:
            named[TIME] = np.where(reasons.bad, 0, read.time_s)
        gas = self._source.estimate_named(named, self._learned.sites)
        figures = {q.key: getattr(gas, q.key) for q in PUBLISHED if q.origin == "estimate"}
        figures["energy_u95_pct"] = gas.energy_u95_pct
        usable = np.isfinite(sum(figures.values())) & (gas.z > 0) & (gas.gross_heat_j_mol > 0)
        reasons.reject(~usable & ~reasons.bad, f"gas: {OUTSIDE_MODEL}")
        mistaken = self._doubt_mistakes(gas, named, reasons)
        faulty = gas.fault >= FAULT_LIKELIER
        reasons.doubt(faulty, _FAULT)
        reasons.doubt(~gas.in_range & ~mistaken & ~faulty, f"gas: {OUTSIDE_MODEL}")
        if self._columns.of_cell and "hydrogen" in readings:
            reasons.doubt(readings["hydrogen"] > _TRACE_HYDROGEN, _CELL_HYDROGEN)
        if isinstance(self._source, KnownGas) and (line := self._source.dew_line):
            wet = line.surely_condenses(named["temperature_k"], named["pressure_pa"])
            reasons.doubt(wet, f"{LIQUIDS}: {CONDENSING}")
        if self._columns.assumes_atmosphere:
            reasons.doubt(usable, _ASSUMED_ATMOSPHERE)
        too_uncertain = figures["calorific_value_u95_pct"] > self._settings.run.max_u95_pct
        reasons.doubt(too_uncertain & gas.in_range & ~mistaken, f"gas: {TOO_UNCERTAIN}")
        return gas, figures

    def _doubt_mistakes(
        self, gas: GasEstimate, named: dict[str, Floats], reasons: Reasons
    ) -> Bools:
        """Notes each row's mistake of setting up, and returns the rows that have one."""
        mistaken = np.zeros_like(reasons.bad)
        if self._learned.vouched or isinstance(self._source, KnownGas):
            return mistaken
        gauge = self._columns.numeric["pressure"].gauge
        if self._learned.sites:  # all accepted against objections, which may be this mistake
            gas = self._source.estimate_named(named)
        mistakes = find_mistakes(self._source, named, gas, gauge=gauge)
        for mistake in filter(None, set(mistakes)):
            rows = np.array([one == mistake for one in mistakes])
            reasons.doubt(rows, f"{mistake.input}: {mistake.cause}")
            mistaken |= rows
        return mistaken

    def _energy(
        self, gas: GasEstimate, read: Readings, passage: str, reasons: Reasons
    ) -> dict[str, Floats]:
        readings, time_s, ahead_s = read
        energy_j_m3 = convert(gas, gas.z, readings["temperature"], readings["pressure"]).energy_j_m3
        passed = readings[passage]
        if self._columns.clock and not self._integrator:
            kind, doubt = kind_of(passage, reasons.sound(passed), time_s)
            self._passage_doubts.append(doubt)
            max_flow_m3_s = self._settings.run.max_flow_m3_h / 3600
            self._integrator = Integrator(kind, self._settings.max_gap_s, max_flow_m3_s)
        for doubt in filter(None, self._passage_doubts):
            reasons.doubt(~reasons.bad, doubt)
        figures = {"energy_rate_mw": passed * energy_j_m3 / 1e6} if passage == "flow" else {}
        if self._integrator:
            figures |= self._integrator.add(time_s, ahead_s, passed, energy_j_m3, reasons)
        return figures

    def _summary(self, qualities: Counter[str]) -> str:
        columns = self._columns
        headings = [*(column.heading for column in columns.used), *columns.marks.headings.values()]
        counts = ", ".join(f"{qualities[name]} {name}" for name in ("good", "disturbed", "bad"))
        lines = [
            f"Read {', '.join(map(repr, headings))}",
            *columns.notes,
            *self._learned.notes,
            f"Rows: {counts}",
            *filter(None, self._passage_doubts),
        ]
        if self._integrator:
            forward, reverse, disturbed = self._integrator.totals_mj
            lines.append(
                f"Energy: {forward:.3f} MJ forward, {reverse:.3f} MJ reverse, of which "
                f"{disturbed:.3f} MJ disturbed; gaps of {self._integrator.uncounted_s:.0f} s "
                "not counted"
            )
        elif columns.passage:
            lines.append("No energy total, as no time column was found; see --column time=HEADING")
        return "\n".join(lines)


def _labels(bad: Bools, if_bad: str, flag: Bools, if_set: str, if_clear: str) -> Cells:
    labels: Cells = np.array([if_clear, if_set, if_bad], dtype=object)[
        np.where(bad, 2, flag)
    ].tolist()
    return labels

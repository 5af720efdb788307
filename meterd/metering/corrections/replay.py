"""Works cells out again from their stored readings, with the rules of the cycle."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from meterd.inference.estimate import TIME
from meterd.metering.conversion import Conversion, convert
from meterd.metering.corrections import readings
from meterd.metering.corrections.cells import Cell, Part
from meterd.metering.corrections.facts import InstrumentError, errors_at
from meterd.metering.gas_quality.calibration import as_readings
from meterd.metering.gas_quality.estimation import one_by_one
from meterd.metering.gas_quality.gas import GasAtLine
from meterd.metering.gas_quality.history import History
from meterd.metering.plan import MeterRun
from meterd.metering.totals.amounts import COUNTS_PER_UNIT, NOTHING, Counts, Segment, Totals
from meterd.metering.totals.integration import converted

NO_READINGS = "had no sound readings"
NO_SEGMENTS = "is from before the upgrade, and was disturbed or unsteady"
OUT_OF_RANGE = "is outside the models' range"


class Replayed(Struct):
    """A cell as it should have been metered."""

    forward: Counts = NOTHING
    reverse: Counts = NOTHING
    doubt_uj: float = 0.0  # the half-width of its energy; errors last, so they add up
    left_uj: Counter[str] = Counter()  # whose gas could not be worked out again, by the reason


class _Row(Struct):
    """Gas that was read in one way."""

    cell: int
    part: Part
    totals: Totals
    errors: dict[str, InstrumentError]
    segment: Segment | None
    values: dict[str, float] | None = None  # None if the gas is to stay as metered
    left: str = ""


def replay(
    run: MeterRun, history: History, errors: Sequence[InstrumentError], cells: Sequence[Cell]
) -> list[Replayed]:
    known = readings.corrected_history(run, history, errors)
    rows = [row for index, cell in enumerate(cells) for row in _rows(index, cell, errors)]
    has_site = known.site(run.source) is not None
    due = [row for row in rows if _is_due(run, row, has_site)]
    found: Sequence[GasAtLine | None] = [None] * len(due)
    # A density meter's corrections need the gas, so that is estimated twice.
    for _ in range(2 if run.settings.density_meter else 1):
        for row, gas in zip(due, found, strict=True):
            row.values = _values(run, row, gas)
        found = _estimate(run, known, due, right=True)
    scaled = [row for row in due if _is_scaled(run, row)]
    before = dict(zip(map(id, scaled), _estimate(run, history, scaled, right=False), strict=True))
    after = dict(zip(map(id, due), found, strict=True))
    results = [Replayed(left_uj=Counter()) for _ in cells]
    for row in rows:
        _add(results[row.cell], row, after.get(id(row)), before.get(id(row)))
    return results


def _rows(index: int, cell: Cell, errors: Sequence[InstrumentError]) -> Iterator[_Row]:
    for part in cell.parts:
        standing, rest = errors_at(errors, part.middle_ms), part.passed.totals
        for segment in part.passed.segments:
            rest -= segment.totals
            if segment.totals != Totals():
                yield _Row(index, part, segment.totals, standing, segment)
        if rest != Totals():  # from format 1
            yield _Row(index, part, rest, standing, None)


def _is_due(run: MeterRun, row: _Row, has_site: bool) -> bool:
    """Says whether anything is known that may change what a cubic metre held."""
    was_calibrated = bool(run.gas_inputs and row.segment and row.segment.analysis)
    return has_site or was_calibrated or bool(row.errors.keys() - {"flow"})


def _is_scaled(run: MeterRun, row: _Row) -> bool:
    """Says whether the gas was better known then than now, so that only an error's effect counts.

    A fixed analysis may since have been changed, and old results of a chromatograph are thinned.
    """
    followed = row.segment is not None and row.segment.analysis == "chromatograph"
    return not run.gas_inputs or (followed and row.totals.disturbed == NOTHING)


def _values(run: MeterRun, row: _Row, found: GasAtLine | None) -> dict[str, float] | None:
    passed = row.part.passed
    if row.segment:
        return readings.in_line(run, row.segment, passed, found.gas if found else None)
    return passed.averages if not passed.segments and readings.is_steady(passed) else None


def _estimate(
    run: MeterRun, history: History, rows: Sequence[_Row], right: bool
) -> list[GasAtLine | None]:
    """Estimates each row's gas, from its readings as they were or as put `right`."""
    samples: dict[int, Mapping[str, Any]] = {}
    for index, row in enumerate(rows):
        errors, at_ms = row.errors if right else {}, row.part.middle_ms
        if sample := readings.for_source(
            run, readings.corrected(run, row.values or {}, errors, at_ms)
        ):
            samples[index] = sample
        else:
            row.left = NO_READINGS if row.segment else NO_SEGMENTS
    if not samples:
        return [None] * len(rows)
    times_s = np.array([rows[index].part.middle_ms / 1e3 for index in samples])
    site, given = history.site(run.source), [*samples.values()]
    batch = run.source.estimate_named(as_readings(given) | {TIME: times_s}, [site] if site else [])
    found = dict(zip(samples, one_by_one(batch, given), strict=True))
    for index, gas in found.items():
        rows[index].left = "" if gas and gas.in_range else OUT_OF_RANGE
    return [found.get(index) for index in range(len(rows))]


def _add(cell: Replayed, row: _Row, after: GasAtLine | None, before: GasAtLine | None) -> None:
    flow = row.errors.get("flow")
    factor = row.part.share * (flow.corrected(1.0, row.part.middle_ms) if flow else 1.0)
    forward, reverse = row.totals.forward, row.totals.reverse
    u95_pct = row.part.u95_pct
    if after and not row.left:
        forward, reverse = (_again(counts, after, before) for counts in (forward, reverse))
        u95_pct = u95_pct if before and u95_pct else after.gas.energy_u95_pct
    if factor != 1:
        forward, reverse = forward.times(factor), reverse.times(factor)
    cell.forward, cell.reverse = cell.forward + forward, cell.reverse + reverse
    energy_uj = forward.energy_uj + reverse.energy_uj
    cell.doubt_uj += energy_uj * u95_pct / 100
    if row.left:
        cell.left_uj[row.left] += energy_uj


def _again(counts: Counts, after: GasAtLine, before: GasAtLine | None) -> Counts:
    per_m3 = _conversion(after)
    if before is None:
        again = converted(counts.line_volume_ul / COUNTS_PER_UNIT, per_m3, per_m3)
    else:
        energy, base, mass = map(float.__truediv__, astuple(per_m3), astuple(_conversion(before)))
        again = Counts(
            round(counts.energy_uj * energy),
            round(counts.base_volume_ul * base),
            0,
            round(counts.mass_ug * mass),
        )
    return Counts(again.energy_uj, again.base_volume_ul, counts.line_volume_ul, again.mass_ug)


def _conversion(found: GasAtLine) -> Conversion[float]:
    return convert(found.gas, found.z, found.temperature_k, found.pressure_pa)

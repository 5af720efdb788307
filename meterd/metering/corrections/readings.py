"""Gets a gas source's readings back from a record, and puts known errors right in them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from meterd.gas.composition import COMPONENTS
from meterd.metering.corrections.facts import InstrumentError, errors_at
from meterd.metering.gas_quality.gas import Gas
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.metering.inputs import density_meter
from meterd.metering.inputs.validation import Inputs
from meterd.metering.plan import MeterRun
from meterd.metering.totals.amounts import STEADY, Accumulation, Segment

_DENSITY = "density_kg_m3"


def correctable(run: MeterRun) -> dict[str, str]:
    """Gives the inputs whose errors can be put right, each with the key of its reading."""
    used = {*run.source.inputs, *run.source.optional_inputs}
    keys = {i.name: _DENSITY if i.name == "density" else i.key for i in run.inputs if i.needed}
    return {name: key for name, key in keys.items() if key in used or name == "flow"}


def is_steady(passed: Accumulation) -> bool:
    """Says whether plain averages will do: readings were sound, and as steady as in a segment."""
    if any(flag.endswith("_disturbed") or flag == "gap" for flag in passed.flags):
        return False
    sums = ((passed.sums[key], limit) for key, limit in STEADY.items() if key in passed.sums)
    return all(
        squares * weight <= total**2 * (1 + (limit / 2) ** 2)
        for (total, weight, squares), limit in sums
    )


def in_line(
    run: MeterRun, segment: Segment, passed: Accumulation, gas: Gas | None
) -> dict[str, float]:
    """Gives a segment's readings, with the density in the line for what the density meter gave."""
    values = segment.readings
    if segment.instruments.get("density") == run.instruments.get("density"):
        return density_meter.corrected(run, Inputs(values), gas).values
    # It was read in another way, whose corrections are known only by the record's average.
    read = [one for one in passed.segments if _DENSITY in one.sums]
    if _DENSITY in values and _DENSITY in passed.averages:
        mean = sum(one.sums[_DENSITY] for one in read) / sum(one.indicated_m3 for one in read)
        return values | {_DENSITY: values[_DENSITY] * passed.averages[_DENSITY] / mean}
    if len(passed.segments) == 1 and _DENSITY in passed.averages:
        return values | {_DENSITY: passed.averages[_DENSITY]}
    return values


def for_source(run: MeterRun, values: Mapping[str, float]) -> dict[str, Any] | None:
    shares = [values.get(f"chromatograph.{component}", 0.0) for component in COMPONENTS]
    total = math.fsum(shares)
    return run.source_readings(values, [share / total for share in shares] if total else None)


def corrected(
    run: MeterRun, values: Mapping[str, float], errors: Mapping[str, InstrumentError], at_ms: float
) -> dict[str, float]:
    keys = correctable(run)
    return dict(values) | {
        keys[name]: error.corrected(values[keys[name]], at_ms)
        for name, error in errors.items()
        if keys.get(name) in values
    }


def corrected_history(
    run: MeterRun, history: History, errors: Sequence[InstrumentError]
) -> History:
    """Puts right the readings beside each analysis, which would else teach the same error again."""

    def right(record: AnalysisRecord) -> AnalysisRecord:
        readings = dict(record.readings)
        for name, error in errors_at(errors, record.sampled_ms).items():
            if (reading := run.sensors.get(name)) in readings:
                readings[reading] = error.corrected(readings[reading], record.sampled_ms)
        return replace(record, readings=readings)

    laboratory, chromatograph = map(right, history.laboratory), map(right, history.chromatograph)
    return replace(history, laboratory=tuple(laboratory), chromatograph=tuple(chromatograph))

"""A run's analyses, and what they show of its instruments, as text."""

from collections.abc import Iterator
from datetime import tzinfo

import numpy as np

from meterd.gas.composition import to_fractions
from meterd.gas.iso6976 import properties
from meterd.inference.model_source import ModelSource
from meterd.inference.site_model import SiteModel
from meterd.metering.gas_quality.history import History
from meterd.reports.text import local_time, table

_COLUMNS = 32
_BARS = "▁▂▃▄▅▆▇"  # an odd number, so that no error is the middle one


def describe_history(source: ModelSource, history: History, now_ms: int, zone: tzinfo) -> str:
    site = history.site(source)
    parts = [_laboratory(source, history, site, zone)]
    if results := history.chromatograph:
        first, last = (local_time(results[end].sampled_ms, zone) for end in (0, -1))
        parts.append(f"Results kept of the chromatograph: {len(results)}, from {first} to {last}.")
    if history.changes:
        parts.append("\n".join(_changes(history, zone)))
    if site:
        parts.append(_drift(source, history, site, now_ms, zone))
    return "\n\n".join(parts)


def _laboratory(source: ModelSource, history: History, site: SiteModel | None, zone: tzinfo) -> str:
    if not history.laboratory:
        return "The run has no laboratory analyses."
    rows = [["no.", "sampled", "MJ/m³", "U95, %", "status", "certificate", "by", "note"]]
    usable = history.usable(source)
    objections: list[str] = []
    for record in sorted(history.laboratory, key=lambda record: record.sampled_ms):
        gas = properties(to_fractions(record.composition), source.reference)
        status = "accepted" if record.objections else "used"
        if not site or record not in usable:
            status = "other instruments"
        elif record.analysis in site.doubted:
            status = "outvoted"
        when = local_time(record.sampled_ms, zone)
        figures = f"{gas.calorific_value_mj_m3:.3f}", f"{record.u95_pct:g}"
        texts = record.certificate, record.by, record.note
        rows.append([str(record.number), when, *figures, status, *texts])
        objections += (f"{record.number} was accepted over: {why}" for why in record.objections)
    return "\n".join([table(rows, left={1, 4, 5, 6, 7}), *objections])


def _changes(history: History, zone: tzinfo) -> Iterator[str]:
    for change in sorted(history.changes, key=lambda change: change.time_s):
        what = "went wrong" if change.stepped else "changed"
        when = local_time(round(1e3 * change.time_s), zone)
        yield f"The instrument for {change.reading} {what} at {when}."


def _drift(
    source: ModelSource, history: History, site: SiteModel, now_ms: int, zone: tzinfo
) -> str:
    """Tabulates each instrument's error now, beside a plot of it since the first analysis."""
    records = sorted(history.usable(source), key=lambda record: record.sampled_ms)
    first_ms, newest = records[0].sampled_ms, records[-1]
    errors = site.drift.at(np.linspace(first_ms, max(now_ms, newest.sampled_ms), _COLUMNS) / 1e3)
    rows = [["reading", "error now", "U95", "", f"since {local_time(first_ms, zone)}", "scale"]]
    for index, sensor in enumerate(site.sensors.each):
        if not any(sensor.reading in record.readings for record in records):
            continue
        factor, unit = 100.0, "mol %" if sensor.is_fraction else "%"
        if sensor.reading == "temperature_k":
            factor, unit = newest.analysis.temperature_k, "K"
        means = factor * errors.mean[:, index]
        u95 = 2 * factor * np.sqrt(errors.covariance[-1, index, index])
        # No finer than the stated uncertainty, so that a sound instrument looks flat.
        scale = max(np.abs(means).max(), factor * sensor.stated, 1e-3)
        levels = np.rint((means / scale + 1) / 2 * (len(_BARS) - 1)).astype(int)
        plot = "".join(_BARS[level] for level in levels)
        rows.append(
            [sensor.reading, f"{means[-1]:+z.3f}", f"{u95:.3f}", unit, plot, f"±{scale:.3f}"]
        )
    return table(rows, left={0, 3, 4})

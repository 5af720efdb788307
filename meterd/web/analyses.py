"""A run's analyses, and its instruments' drift since the first of them."""

from msgspec.structs import replace

from meterd.inference.model_source import ModelSource
from meterd.metering.catalogue import CALORIFIC_VALUE, HYDRATE_MARGIN
from meterd.metering.gas_quality.history import History
from meterd.outputs.display import DisplayUnits, input_label
from meterd.outputs.snapshot import Snapshot
from meterd.reports.analyses import (
    InstrumentDrift,
    JudgedAnalysis,
    instrument_drifts,
    judged_analyses,
)
from meterd.reports.text import capitalised
from meterd.web.widgets import (
    MAX_ROWS,
    PageRow,
    PageTable,
    Section,
    Trend,
    TrendLine,
    counted,
    site_time,
)

_TIMES = 120


def analyses(snapshot: Snapshot, name: str) -> Section:
    plan = snapshot.site.runs.get(name)
    if not (plan and isinstance(source := plan.source, ModelSource)):
        note = "Only a run that infers its gas from its instruments learns from analyses."
        return Section([PageTable([], [], note)])
    # A copy, since a history keeps what it has learnt, and only the cycle's thread may write that.
    history = replace(snapshot.state.history(name))
    site = history.site(source)
    judged = list(judged_analyses(source, history, site))
    tables = [_laboratory(snapshot, history, judged), _changes(snapshot, history)]
    if not site:
        return Section(tables)
    times_ms, drifts = instrument_drifts(source, history, site, snapshot.timestamp_ms, _TIMES)
    drawn = [_drawn(drift, snapshot.units) for drift in drifts]
    rows, lines = [row for row, _ in drawn], [line for _, line in drawn]
    errors = PageTable(["Instrument", "Error", "U95"], rows, title="Errors now", figures=[1, 2])
    times_s, zone = (times_ms / 1e3).tolist(), str(snapshot.site.calendar.zone)
    trend = Trend(zone, times_s[0], times_s[-1], times_s, lines, [], "")
    return Section([*tables, errors], trend)


def _laboratory(snapshot: Snapshot, history: History, judged: list[JudgedAnalysis]) -> PageTable:
    heat, rows, notes = snapshot.units.of(CALORIFIC_VALUE), [], []
    for one in judged[::-1][:MAX_ROWS]:
        record = one.record
        remarks = [record.note, *(f"accepted over: {why}" for why in record.objections)]
        cells = [str(record.number), site_time(snapshot, record.sampled_ms)]
        cells += heat.text(one.calorific_value_mj_m3), one.status, record.certificate, record.by
        rows.append(PageRow([*cells, "; ".join(filter(None, remarks))]))
    if not judged:
        notes.append("The run has no laboratory analyses. `meterd calibrate` gives it one.")
    elif len(judged) > len(rows):
        notes.append(f"The newest {len(rows)} of {len(judged):,}.")
    if results := history.chromatograph:
        kept, last = counted(len(results), "result"), site_time(snapshot, results[-1].sampled_ms)
        notes.append(f"It has kept {kept} of the chromatograph, the last sampled at {last}.")
    head = ["No.", "Sampled", f"Gross CV, {heat.symbol}", "Status", "Certificate", "By", "Note"]
    return PageTable(head, rows, " ".join(notes), figures=[2])


def _changes(snapshot: Snapshot, history: History) -> PageTable:
    rows = []
    for change in sorted(history.changes, key=lambda change: -change.time_s)[:MAX_ROWS]:
        when = site_time(snapshot, round(1e3 * change.time_s))
        what = "went wrong" if change.stepped else "changed"
        rows.append(PageRow([when, input_label(change.reading), what]))
    return PageTable(["Time", "Instrument", "Event"], rows, title="Changes" * bool(rows))


def _drawn(drift: InstrumentDrift, units: DisplayUnits) -> tuple[PageRow, TrendLine]:
    errors, u95s, unit = drift.errors, drift.u95s, str(drift.unit)
    if drift.unit == "K":
        shown = units.of(HYDRATE_MARGIN)
        errors, u95s, unit = shown.number(errors), shown.number(u95s), shown.symbol
    label = input_label(drift.reading)
    row = PageRow([label, f"{errors[-1]:+z.3f} {unit}", f"± {u95s[-1]:.3f} {unit}"])
    series = (one.round(4).tolist() for one in (errors, errors - u95s, errors + u95s))
    return row, TrendLine(f"{capitalised(label)} error, {unit}, with 95 % band", *series)

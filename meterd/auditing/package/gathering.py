"""Collects what belongs in a period's package, from one view of the database."""

import sqlite3
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from meterd.auditing.package.analyses import GIVEN, WITHDRAWN, known_analyses
from meterd.auditing.package.contents import FORMAT, Contents, Heading, Link
from meterd.errors import InputError
from meterd.inference.card import CARD_FILE
from meterd.inference.model_set import read_card
from meterd.metering.instant import iso_time, to_datetime
from meterd.metering.plan import HASH_DIGITS
from meterd.metering.state import RunState
from meterd.metering.stations.names import chosen_runs
from meterd.metering.totals.calendar import Calendar, Span
from meterd.outputs.display import DisplayUnits
from meterd.reports.window import LONGEST_PERIOD_MS, choose_window, dated_ms
from meterd.resources import shipped
from meterd.store import adjustments, alarm_history, audit, ledger, records, setups
from meterd.store.format import (
    StoredAdjustment,
    StoredAlarmChange,
    StoredRecord,
    StoredSetup,
    mirror,
)

MOST_RECORDS = 120_000  # they are all in memory at once


class Order(NamedTuple):
    site: str
    calendar: Calendar
    units: DisplayUnits
    first: str
    last: str
    run: str | None
    minutes: bool
    by: str


def gather(database: sqlite3.Connection, order: Order) -> Contents:
    """Raises if the range is reversed, has expired or has no records."""
    state = ledger.load(database)
    stored_ms = state.tick.record_ms if state.tick else 0
    _, start_ms, end_ms = choose_window(order.calendar, "day", order.first, order.last, stored_ms)
    runs = {name: state.runs[name] for name in chosen_runs(order.run, state.runs)}
    for station in [run.station for run in runs.values() if run.station]:
        runs |= {name: state.runs[name] for name in station.signs}  # they hold its evidence
    open_days = (run.totaliser.day for run in runs.values() if run.sampled_s is not None)
    heading = Heading(
        format=FORMAT,
        version=version("meterd"),
        site=order.site,
        runs=tuple(runs),
        start=to_datetime(start_ms),
        end=to_datetime(end_ms),
        time_zone=getattr(order.calendar.zone, "key", None),
        gas_day_start_hour=order.calendar.day_start_hour,
        open=stored_ms < end_ms or any(day.start_ms < end_ms for day in open_days),
        minutes=order.minutes,
        stored_at=to_datetime(stored_ms),
        by=order.by,
        audit_before=audit.Head(),
        audit_head=audit.head(database),
    )
    faults = list(setups.problems(database))
    found = _records(database, heading, runs, faults)
    alarms = _alarms(database, heading, faults)
    booked = mirror(adjustments.load(database), list[StoredAdjustment])
    before, links = _stretch(database, heading)
    logged = (entry for entry, _ in audit.search(database, (GIVEN, WITHDRAWN)))
    analyses = known_analyses({name: state.history(name) for name in runs}, logged)
    used = list(_setups(database, heading, found))
    return Contents(
        package=replace(heading, audit_before=before, faults=tuple(faults)),
        records=found,
        adjustments=list(filter(heading.concerns, booked)),
        analyses=sorted(analyses, key=lambda one: (one.run, one.analysis.sampled_ms)),
        configurations=[replace(setup, models={}) for setup in used],
        models=_models(used, found),
        alarms=alarms,
        audit=links,
    )


def _records(
    database: sqlite3.Connection, heading: Heading, runs: dict[str, RunState], faults: list[str]
) -> list[StoredRecord]:
    spans: list[Span] = ["day", "hour", "minute"] if heading.minutes else ["day", "hour"]
    found = []
    for name, run in runs.items():
        for span in spans:
            _require_kept(database, name, run, span, heading.start_ms)
        edges_ms = (
            _day_edge_ms(database, name, run, ms) for ms in (heading.start_ms, heading.end_ms)
        )
        for filed_as, number, record in records.of_days(database, name, spans, *edges_ms):
            if record is None:
                faults.append(f"run {name!r}, {filed_as} record {number}: damaged, and left out")
                continue
            found.append(record)
            if len(found) > MOST_RECORDS:
                raise InputError(
                    f"a package holds up to {MOST_RECORDS:,} records; give fewer days or one --run"
                )
    if not found:
        raise InputError(
            f"there are no records from {iso_time(heading.start_ms)} to {iso_time(heading.end_ms)}"
            + (", as that period is still open" if heading.open else "")
        )
    return found


def _day_edge_ms(database: sqlite3.Connection, name: str, run: RunState, at_ms: int) -> int:
    """Moves a gas day's start back to that of its record, if another calendar began it."""
    before = records.periods(database, name, run, "day", at_ms - LONGEST_PERIOD_MS, at_ms)
    return min((r.period.start_ms for r in before if dated_ms(r.period) >= at_ms), default=at_ms)


def _require_kept(
    database: sqlite3.Connection, name: str, run: RunState, span: Span, start_ms: int
) -> None:
    kept = records.oldest(database, name, span) or getattr(run.totaliser, span)
    if kept.number > 1 and kept.start_ms > start_ms:
        raise InputError(
            f"the {span} records of run {name!r} before {iso_time(kept.start_ms)} have expired; "
            + ("leave out --minutes, or start later" if span == "minute" else "start later")
        )


def _alarms(
    database: sqlite3.Connection, heading: Heading, faults: list[str]
) -> list[StoredAlarmChange]:
    changes = list(alarm_history.covering(database, heading.start_ms, heading.end_ms))
    if damaged := changes.count(None):
        faults.append(f"alarm history: damaged changes that are left out: {damaged}")
    runs = {None, *heading.runs}
    return [change for change in changes if change and change.run in runs]


def _stretch(database: sqlite3.Connection, heading: Heading) -> tuple[audit.Head, list[Link]]:
    """Runs from the last entry before the period, which shows that none is cut off, to the head."""
    first = audit.first_since(database, heading.start_ms) - 1
    for entry, _ in audit.search(database, (adjustments.KIND,)):
        if entry.number >= first:
            break
        if entry.kind != audit.DAMAGED and heading.concerns(mirror(entry.detail, StoredAdjustment)):
            first = entry.number
    links = [Link(*row) for row in audit.texts_from(database, first - 1)]
    if links and links[0].number == first - 1:
        return audit.Head(links[0].number, links[0].hash), links[1:]
    return audit.Head(), links


def _setups(
    database: sqlite3.Connection, heading: Heading, found: Sequence[StoredRecord]
) -> Iterator[StoredSetup]:
    """Lists those in force in the period, and any other that a record names after a clock step."""
    every, runs = list(setups.load(database)), set(heading.runs)
    ends_ms = [setup.at_ms for setup in every[1:]] + [heading.end_ms]
    wanted = {record.configuration_hash for record in found}
    wanted.update(*(s.instruments.values() for r in found for s in r.period.accumulation.segments))
    timely = [
        setup.at_ms < heading.end_ms and end_ms >= heading.start_ms
        for setup, end_ms in zip(every, ends_ms, strict=False)
    ]
    wanted.difference_update(*(_names(s) for s, is_in in zip(every, timely, strict=True) if is_in))
    for setup, is_in in zip(every, timely, strict=True):
        if is_in or wanted & _names(setup):
            wanted -= _names(setup)
            yield replace(setup, instruments=tuple(i for i in setup.instruments if i.run in runs))


def _names(setup: StoredSetup) -> set[str]:
    return {setup.configuration_hash, *(one.fingerprint for one in setup.instruments)}


def _models(used: Sequence[StoredSetup], found: Sequence[StoredRecord]) -> dict[str, Any]:
    """Format 1 kept no cards, so the shipped ones stand in where their hash is a record's."""
    named = {record.models_hash for record in found}
    cards = (read_card(file.parent) for file in sorted(shipped("models").glob(f"*/{CARD_FILE}")))
    models = {c.digest: msgspec.to_builtins(c) for c in cards if c.digest[:HASH_DIGITS] in named}
    return models | {digest: card for setup in used for digest, card in setup.models.items()}

"""Checks that a package's JSON agrees with itself, which a new manifest does not bring about."""

from collections import Counter
from collections.abc import Callable, Iterator
from math import isclose

import msgspec
from msgspec.structs import replace

from meterd.auditing.package.analyses import GIVEN, WITHDRAWN, as_logged
from meterd.auditing.package.contents import Contents
from meterd.inference.card import Card
from meterd.metering.instant import iso_time
from meterd.metering.stations.names import is_station
from meterd.metering.totals.amounts import Totals
from meterd.metering.totals.periods import Period
from meterd.store import adjustments, setups
from meterd.store.format import StoredAdjustment, mirror
from meterd.store.verification import chain_problems, end_problems, record_name, record_problems


def _audit(contents: Contents) -> Iterator[str]:
    heading, entries = contents.package, contents.entries
    rows = ((link.number, link.text.encode(), link.hash) for link in contents.audit)
    last = yield from chain_problems(rows, heading.audit_before)
    yield from end_problems(last, heading.audit_head)
    if not entries or (entries[0].number > 1 and entries[0].time >= iso_time(heading.start_ms)):
        yield "the log does not reach back to the period's start"


def _records(contents: Contents) -> Iterator[str]:
    heading = contents.package
    latest: dict[tuple[str, str], Period | None] = {}
    firsts: dict[tuple[str, str], Period] = {}
    for record in contents.periods:
        run, period = record.run, record.period
        problems = [*record_problems(run, period, latest), *_segment_problems(period)]
        if run not in heading.runs or (period.span == "minute" and not heading.minutes):
            problems.append("the package is not said to hold it")
        elif period.span == "day" and not heading.holds(period) and record not in contents.strays:
            problems.append("it is outside the period")
        firsts.setdefault((run, period.span), period)
        yield from (f"{record_name(run, period)}: {problem}" for problem in problems)
    for run in heading.runs:
        for whole, part in [("day", "hour"), ("hour", "minute")][: 1 + heading.minutes]:
            outer, inner = firsts.get((run, whole)), firsts.get((run, part))
            if outer and not (inner and _begins(inner, outer)):
                yield f"{record_name(run, outer)}: its first {part}s are missing, or changed"
            last, rest = latest.get((run, whole)), latest.get((run, part))
            if rest and not heading.open and not (last and last.end_ms >= rest.end_ms):
                yield f"{record_name(run, rest)}: its {whole} is missing"


def _begins(part: Period, whole: Period) -> bool:
    """An hour may begin before its day, after a move to a zone half an hour away."""
    return part.opening == whole.opening or part.start_ms < whole.start_ms


def _segment_problems(period: Period) -> Iterator[str]:
    """Passes over a period that began under format 1, whose segments cover only the rest."""
    passed = period.accumulation
    covered_s = sum(part.duration_s for part in passed.segments)
    whole = passed.segments and isclose(covered_s, passed.duration_s, abs_tol=1e-3)
    if whole and sum((part.totals for part in passed.segments), Totals()) != passed.totals:
        yield "its segments do not add up to it"


def _adjustments(contents: Contents) -> Iterator[str]:
    logged = (mirror(entry.detail, StoredAdjustment) for entry in contents.logged(adjustments.KIND))
    chained, listed = (
        Counter(filter(contents.package.concerns, logged)),
        Counter(contents.adjustments),
    )
    for ones, problem in (listed - chained, "not in the audit log"), (chained - listed, "missing"):
        for one in ones:
            yield f"adjustment {one.number} ({one.run}, {iso_time(one.start_ms)}): {problem}"


def _analyses(contents: Contents) -> Iterator[str]:
    heading = contents.package
    for kind, act in (GIVEN, "given"), (WITHDRAWN, "withdrawn"):
        entries = {e.number: e for e in contents.logged(kind) if e.run in heading.runs}
        citing = {m.entry: (one, m) for one in contents.analyses if (m := getattr(one, act))}
        for number, entry in entries.items():
            if "number" in entry.detail and number not in citing:
                yield f"analysis {entry.detail['number']} of run {entry.run!r}: not listed as {act}"
        for number, (one, mention) in citing.items():
            if number <= heading.audit_before.number:
                continue
            own, logged = replace(one.analysis, readings={}, stepped=False), entries.get(number)
            same = logged and (logged.run, logged.time) == (one.run, mention.time)
            if logged and "number" in logged.detail:  # format 1 logged too little to compare
                same = same and replace(as_logged(logged), by=own.by) == own
                same = same and mention.by == logged.detail["by"]
            if not same:
                yield f"analysis {own.number} of run {one.run!r}: not as in audit entry {number}"


def _provenance(contents: Contents) -> Iterator[str]:
    known = {
        (one.run, f"laboratory {iso_time(one.analysis.sampled_ms)}") for one in contents.analyses
    }
    known |= {(i.run, i.fingerprint) for s in contents.configurations for i in s.instruments}
    for record in contents.periods:
        if is_station(record.run):  # its segments name its runs
            continue
        for part in record.period.accumulation.segments:
            names = [*part.instruments.values(), *[part.analysis] * ("laboratory" in part.analysis)]
            for name in names:
                if (record.run, name) not in known:
                    known.add((record.run, name))
                    where = record_name(record.run, record.period)
                    yield f"{where}: it rests on {name}, of which the package says nothing"


def _configurations(contents: Contents) -> Iterator[str]:
    for setup in contents.configurations:
        tables, name = setup.configuration, setup.configuration_hash
        if setups.configuration_hash(tables) != name:
            yield f"configuration {name}: its settings do not give that hash"
        for one in setup.instruments:
            device = tables["devices"][one.device]
            stated = (
                device.get("serial_number"),
                device["unit"],
                tables["buses"][device["bus"]]["url"],
            )
            if (one.serial_number, one.unit, one.url) != stated:
                yield f"instrument {one.fingerprint}: it is not as configuration {name} has it"


def _models(contents: Contents) -> Iterator[str]:
    for digest, card in contents.models.items():
        if card is not None and msgspec.convert(card, Card).digest != digest:
            yield f"models {digest}: the hashes on the card do not give that digest"


def _alarms(contents: Contents) -> Iterator[str]:
    last: dict[tuple[str | None, str], int] = {}
    for one in sorted(contents.alarms, key=lambda change: change.number):
        before = last.get((one.run, one.name), one.number - 1)
        if one.number != before + 1:
            problem = "comes twice" if one.number == before else f"follows change {before}"
            yield f"alarm {one.name!r} of {one.run or 'the site'}: change {one.number} {problem}"
        last[one.run, one.name] = one.number


CHECKS: list[tuple[str, Callable[[Contents], Iterator[str]]]] = [
    ("audit.json", _audit),
    ("records.json", _records),
    ("records.json", _provenance),
    ("adjustments.json", _adjustments),
    ("analyses.json", _analyses),
    ("configurations.json", _configurations),
    ("models.json", _models),
    ("alarms.json", _alarms),
]

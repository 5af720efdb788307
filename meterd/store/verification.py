"""Checks a site's database: the file, the audit chain, the sums and the outbox. It only reads."""

import sqlite3
from collections.abc import Generator, Iterable, Iterator
from itertools import islice, zip_longest

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from meterd.metering.instant import iso_time
from meterd.metering.state import RunState, SiteState
from meterd.metering.stations.names import is_station
from meterd.metering.totals.amounts import RESTORED, Totals
from meterd.metering.totals.calendar import Span
from meterd.metering.totals.periods import Period
from meterd.store import (
    adjustments,
    alarm_history,
    audit,
    keyvalue,
    ledger,
    outbox,
    outbox_damage,
    records,
    setups,
)
from meterd.store.checksums import as_bytes, checksum
from meterd.store.continuity import OUT_OF_DATE, find_break
from meterd.store.database import is_backup, is_disk_trouble
from meterd.store.migrations import read_as_present
from meterd.store.witness import Hearing

MAX_FINDINGS = 10  # of each check

_PARTS: dict[Span, Span] = {"hour": "minute", "day": "hour"}
# Bodies are fetched as bytes, so that one which is not even text is a finding like any other.
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError)

_Latest = dict[tuple[str, str], Period | None]
"""The last record seen of each run and span; None if it could not be read."""


class Verdict(Struct, frozen=True):
    findings: list[str]  # the first of each check comes first
    head: audit.Head
    records: int
    note: str = ""

    def __str__(self) -> str:
        return "\n".join(self.findings) or (
            f"The file is sound, and {self.records:,} records add up to the totals.\n"
            f"The audit log is unbroken up to entry {self.head.number}, with hash {self.head.hash}"
            f"{self.note}"
        )


def verify(database: sqlite3.Connection, heard: Hearing | None = None) -> Verdict:
    """Checks a database. One that is in a state folder is also compared with the witness there."""
    findings: list[str] = []
    checks = {"file": _file, "audit log": _chain, "state": _totalisers, "outbox": _outbox}
    checks |= {"alarm history": alarm_history.problems, "setups": setups.problems}
    checks["adjustments"] = _adjustments
    if heard:
        checks["witness"] = lambda database: _witness(database, heard)
    for subject, check in checks.items():
        try:
            findings.extend(islice(check(database), MAX_FINDINGS))
        except (sqlite3.DatabaseError, *_UNREADABLE) as error:
            if is_disk_trouble(error):
                raise
            findings.append(f"{subject}: damaged ({error})")
    if findings:
        return Verdict(findings, audit.Head(), 0)
    (count,) = database.execute("SELECT count(*) FROM records").fetchone()
    note = "\nIt is a backup: the daemon will start on it as on a restored one."
    return Verdict([], audit.head(database), count, note if heard and is_backup(database) else "")


def _file(database: sqlite3.Connection) -> Iterator[str]:
    for (problem,) in database.execute("PRAGMA integrity_check"):
        if problem != "ok":
            yield f"file: {' '.join(problem.splitlines()[:2])}"
    read_as_present(database)


def _outbox(database: sqlite3.Connection) -> Iterator[str]:
    try:
        state = ledger.load(database)
    except (sqlite3.DatabaseError, *_UNREADABLE):  # which has been reported
        state = SiteState()
    damage = outbox_damage.examine(database, state)
    yield from (f"outbox: message {seq} does not match its checksum" for seq in damage.seqs)
    if damage.missing:
        depth = outbox.depth(database)
        yield f"outbox: it should hold {depth + damage.missing} messages, but has {depth}"
    yield from (f"outbox: the last message of {topic} is damaged" for topic in damage.retained)


def _adjustments(database: sqlite3.Connection) -> Iterator[str]:
    stored = [adjustments.as_event(one).detail for one in adjustments.load(database)]
    rows = database.execute(
        f"SELECT {as_bytes('body')} FROM audit WHERE instr(body, ?) ORDER BY number",
        (f'"kind":"{adjustments.KIND}"',),
    )
    entries = (msgspec.json.decode(body, type=audit.AuditEntry) for (body,) in rows)
    chained = [entry.detail for entry in entries if entry.kind == adjustments.KIND]
    for one, other in zip_longest(stored, chained):
        if one != other:
            yield f"adjustment {(one or other)['number']}: it is not as the audit log has it"


def _witness(database: sqlite3.Connection, heard: Hearing) -> Iterator[str]:
    found = find_break(database, heard)
    # A running daemon leaves any reading of its witness out of date.
    if found and found.cause != "backup" and found.doubt != OUT_OF_DATE:
        yield f"witness: {found}"


def _chain(database: sqlite3.Connection) -> Iterator[str]:
    rows = database.execute(f"SELECT number, {as_bytes('body')}, hash FROM audit ORDER BY number")
    last = yield from chain_problems(rows, audit.Head())
    yield from end_problems(last, head := audit.head(database))
    if head == last and not last.number and keyvalue.get(database, "tick", dict) is not None:
        yield "audit entry 1: missing; the site has run, but its log is empty"


def chain_problems(
    rows: Iterable[tuple[int, bytes, str]], last: audit.Head
) -> Generator[str, None, audit.Head]:
    """Follows numbers, texts and hashes on from an entry, and returns where they end."""
    for number, body, digest in rows:
        if number != last.number + 1:
            yield f"audit entry {last.number + 1}: missing; the next is {number}"
        elif problem := _entry_problem(number, body, digest, last.hash):
            yield f"audit entry {number}: {problem}"
        last = audit.Head(number, str(digest))
    return last


def end_problems(last: audit.Head, head: audit.Head) -> Iterator[str]:
    if head.number > last.number:
        yield f"audit entry {last.number + 1}: missing; the log should run to {head.number}"
    elif head.number < last.number:
        yield f"audit entry {head.number + 1}: lies past the recorded end of the log"
    elif head != last:
        yield f"audit entry {last.number}: its hash is not the recorded head of the log"


def _entry_problem(number: int, body: bytes, digest: str, previous_hash: str) -> str | None:
    try:
        entry = msgspec.json.decode(body, type=audit.AuditEntry)
    except _UNREADABLE as error:
        return f"cannot be read ({error})"
    if audit.chained(previous_hash, body.decode(errors="replace")) != digest:
        return "its hash does not follow from its text and the entry before"
    return None if entry.number == number else f"its text is that of entry {entry.number}"


def _totalisers(database: sqlite3.Connection) -> Iterator[str]:
    runs: dict[str, RunState | None] = {}
    for name, body in database.execute(f"SELECT name, {as_bytes('body')} FROM runs").fetchall():
        try:
            runs[name] = ledger.decode_run(body)
        except _UNREADABLE as error:
            runs[name] = None
            yield f"run {name!r}: its totals cannot be read ({error})"
    latest: _Latest = {}
    yield from _records(database, runs, latest)
    for name, run in runs.items():
        if run:
            yield from _open_periods(name, run, latest)
    if all(runs.values()):
        ledger.load(database)  # the daemon could not start if this failed


def _records(
    database: sqlite3.Connection, runs: dict[str, RunState | None], latest: _Latest
) -> Iterator[str]:
    """Checks the records in the order of writing, which holds whatever the clock did.

    In it an hour follows its last minute, and a day its last hour.
    """
    rows = database.execute(
        f"SELECT run, span, number, start_ms, {as_bytes('body')}, checksum FROM records"
        " ORDER BY rowid"
    )
    for name, span, number, start_ms, body, stored in rows:
        try:
            record = records.decode(body)
        except _UNREADABLE as error:
            latest[name, span] = None
            yield f"run {name!r}, {span} record {number}: cannot be read ({error})"
            continue
        period, run = record.period, runs.get(record.run)
        problems = list(record_problems(record.run, period, latest))
        if (name, span, number, start_ms) != (
            record.run,
            period.span,
            period.number,
            period.start_ms,
        ):
            problems.append(f"it is filed as {name!r}, {span} {number}, from {_when(start_ms)}")
        if record.run not in runs:
            runs[record.run] = None
            problems.append("the run's totals are missing")
        if run and run.reference != record.reference:
            problems.append(f"it is at {record.reference}, and the totals at {run.reference}")
        if checksum(name, span, number, start_ms, body) != stored:
            problems.append("it does not match its checksum")
        yield from (f"{record_name(record.run, period)}: {problem}" for problem in problems)


def record_name(run: str, period: Period) -> str:
    return f"run {run!r}, {period.span} record {period.number} ({_when(period.start_ms)})"


def record_problems(run: str, period: Period, latest: _Latest) -> Iterator[str]:
    """Sets a record beside those that were written before it, and notes it in `latest`."""
    yield from _quantity_problems(period)
    yield from _joint_problems(run, period, latest.get((run, period.span)))
    part = latest.get((run, _PARTS[period.span])) if period.span in _PARTS else None
    if part and part.closing != period.closing and not _cuts_an_hour(period, part):
        yield f"its {part.span}s do not add up to it"
    latest[run, period.span] = period


def _cuts_an_hour(period: Period, last_part: Period) -> bool:
    """Says whether a day ended within an hour, as after a move to a zone half an hour away."""
    changed = "configuration_changed" in period.accumulation.flags
    return period.span == "day" and changed and last_part.end_ms < period.end_ms


def _open_periods(name: str, run: RunState, latest: _Latest) -> Iterator[str]:
    totaliser = run.totaliser
    for period in totaliser.minute, totaliser.hour, totaliser.day:
        problems = [
            *_quantity_problems(period),
            *_joint_problems(name, period, latest.get((name, period.span))),
        ]
        if period is not totaliser.minute and period.closing != totaliser.minute.opening:
            problems.append("it does not add up to the running totals")
        for problem in problems:
            yield f"run {name!r}, open {period.span} {period.number}: {problem}"


def _joint_problems(run: str, period: Period, before: Period | None) -> Iterator[str]:
    if before is None:  # it is the first, or older ones have expired
        # A station opens at its runs' totals.
        if period.number == 1 and period.opening != Totals() and not is_station(run):
            yield "it is the first, but does not open at zero"
    elif period.number > before.number + 1:
        yield f"{period.span} record {before.number + 1} is missing before it"
    elif period.number <= before.number:
        yield f"it is out of order, after record {before.number}"
    elif period.opening != before.closing:
        yield f"it does not open at the totals at which record {before.number} closed"


def _quantity_problems(period: Period) -> Iterator[str]:
    for totals in period.opening, period.accumulation.totals:
        wholes = astuple(totals.forward) + astuple(totals.reverse)
        parts = astuple(totals.forward_disturbed) + astuple(totals.reverse_disturbed)
        if min(wholes + parts) < 0:
            yield "a quantity is negative"
        elif any(map(int.__gt__, parts, wholes)) and RESTORED not in period.accumulation.flags:
            yield "a disturbed part exceeds the whole"


def _when(wall_ms: int) -> str:
    try:
        return iso_time(wall_ms)
    except (OverflowError, TypeError):
        return repr(wall_ms)

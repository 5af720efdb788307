"""Compares a package with the site that it is said to come from."""

import sqlite3
from collections.abc import Iterator
from functools import cache, partial

from meterd.auditing.package.contents import Contents
from meterd.store import audit, records
from meterd.store.verification import record_name


def differences(database: sqlite3.Connection, contents: Contents) -> Iterator[str]:
    head = contents.package.audit_head
    number, _, digest = next(audit.texts_from(database, head.number), (0, "", ""))
    if audit.Head(number, digest) != head:
        yield f"audit entry {head.number}: the site's log does not have it with that hash"
    oldest_of = cache(partial(records.oldest, database))
    for stored, record in zip(contents.records, contents.periods, strict=True):
        run, period = record.run, record.period
        oldest = oldest_of(run, period.span)
        expired = oldest and period.number < oldest.number
        if not expired and records.numbered(database, run, period.span, period.number) != stored:
            yield f"{record_name(run, period)}: it is not as the site has it"


def mention(database: sqlite3.Connection, digest: str) -> str:
    for entry, _ in audit.search(database, ("export",)):
        if entry.detail.get("digest") == digest:
            return f"The site's audit entry {entry.number} has this digest."
    return (
        "The site's log does not have this digest: the package was written with no daemon "
        "running, or has been changed."
    )

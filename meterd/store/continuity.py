"""Tells whether a database holds all that the site has published, and if not, where to go on."""

import sqlite3
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.bridging import Horizon
from meterd.metering.instant import Instant
from meterd.metering.state import SiteState
from meterd.store import keyvalue, ledger, progress
from meterd.store.database import is_backup
from meterd.store.format import StoredHorizon, StoredTick, mirror
from meterd.store.progress import Progress
from meterd.store.witness import MISSING, Hearing, Testimony

OUT_OF_DATE = "out of date"


class Restorer(Struct, frozen=True):
    """What `meterd restore` leaves in a database, for the daemon to audit."""

    by: str | None = None
    file: str | None = None


class Break(NamedTuple):
    """How a database fails to follow on from what was published."""

    cause: Literal["backup", "behind", "unwitnessed"]
    stored: Progress
    testimony: Testimony | None  # if there is one of these totals that is no older than `stored`
    doubt: str | None  # what is wrong with the witness, so that still more may have been published
    highest_seq: int  # that is known to have been used

    def __str__(self) -> str:
        if self.cause == "backup":
            return "the database is a backup"
        if self.cause == "behind" and self.testimony:
            lost = self.testimony.progress.commit - self.stored.commit
            return f"the database lacks the last {max(lost, 1):,} commits that its witness has seen"
        return f"the witness is {self.doubt}, so the database may lack commits"

    @property
    def witnessed(self) -> SiteState | None:
        if not (self.testimony and self.testimony.tick):
            return None
        state = mirror(self.testimony, SiteState)
        runs = {name: ledger.without_cache(run) for name, run in state.runs.items()}
        return replace(state, runs=runs)

    def onward(self, now: Instant) -> Progress:
        """Gives the progress from which to go on. The audit log goes on from its stored end."""
        ahead = self.testimony.progress if self.testimony else self.stored
        onward = replace(
            ahead,
            origin=ahead.origin or self.stored.origin,
            commit=max(ahead.commit, self.stored.commit),
            audit_head=self.stored.audit_head,
        )
        if not self.doubt:
            return onward
        horizon = mirror(Horizon.at(now), StoredHorizon)
        return replace(onward, seq=progress.unused_seq(self.highest_seq, now), horizon=horizon)


def find_break(database: sqlite3.Connection, heard: Hearing) -> Break | None:
    """Compares a database with a witness that was read no later than it."""
    own, backup = progress.read(database), is_backup(database)
    testimony, doubt = heard
    highest_seq = max(own.seq, testimony.progress.seq if testimony else 0)
    if heard == MISSING and not own.commit and not backup:  # new, or just upgraded
        return None
    behind = False
    if testimony:
        seen = testimony.progress
        behind = (own.seq, own.commit) < (seen.seq, seen.commit)
        if own.origin and seen.origin not in ("", own.origin):
            testimony, doubt, behind = None, "of other totals", False
        elif behind and _is_later(keyvalue.get(database, "tick", StoredTick), testimony.tick):
            testimony, doubt, behind = None, OUT_OF_DATE, False  # an older release has run since
        elif own.commit == seen.commit + 1 and not (behind or backup):
            return None  # a crash came between the two, or while the slot was being written
        elif not behind and (own.seq, own.commit) != (seen.seq, seen.commit):
            testimony, doubt = None, OUT_OF_DATE
    if not (backup or behind or doubt):
        return None
    cause: Literal["backup", "behind", "unwitnessed"]
    cause = "backup" if backup else "behind" if behind else "unwitnessed"
    return Break(cause, own, testimony, doubt, highest_seq)


def restorer(database: sqlite3.Connection) -> Restorer:
    return keyvalue.get(database, "restorer", Restorer) or Restorer()


def go_on(database: sqlite3.Connection, onward: Progress) -> None:
    """Makes a database the live one. Its alarms are old news, so none is sent as retained again."""
    progress.write(database, onward)
    keyvalue.put(database, "restorer", Restorer())
    database.execute("DELETE FROM retained")
    database.execute("PRAGMA application_id = 0")


def _is_later(one: StoredTick | None, other: StoredTick | None) -> bool:
    if one is None or other is None:
        return one is not None
    return one.timestamp_ms > other.timestamp_ms and one.elapsed_s > other.elapsed_s

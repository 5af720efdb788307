"""How far a site's state has come, by which two copies of it can be compared."""

import secrets
import sqlite3

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.bridging import Horizon
from meterd.metering.instant import Instant
from meterd.metering.timeline import Tick
from meterd.store import audit, keyvalue, outbox
from meterd.store.format import StoredHorizon, mirror

_SEQS_A_SECOND = 2**20  # far more than any site uses
_END_OF_CLOCK_SEQS = 2**52  # in 2106; the rest below 2^53, where a double is exact, is for leaps
_SHORTEST_LEAP, _LEAP_SPREAD = 2**36, 2**44


class Progress(Struct, frozen=True, forbid_unknown_fields=True):
    origin: str = ""  # tells these totals from any that were started anew; none before a commit
    commit: int = 0
    seq: int = 0
    audit_head: audit.Head = audit.Head()
    horizon: StoredHorizon | None = None


def read(database: sqlite3.Connection) -> Progress:
    return Progress(
        keyvalue.get(database, "origin", str) or "",
        keyvalue.get(database, "commit", int) or 0,
        outbox.last_seq(database),
        audit.head(database),
        keyvalue.get(database, "horizon", StoredHorizon),
    )


def write(database: sqlite3.Connection, progress: Progress) -> None:
    keyvalue.put(database, "commit", progress.commit)
    keyvalue.put(database, "seq", progress.seq)
    keyvalue.put(database, "origin", progress.origin)
    keyvalue.put(database, "audit_head", progress.audit_head)
    if progress.horizon:
        keyvalue.put(database, "horizon", progress.horizon)


def advance(database: sqlite3.Connection, tick: Tick | None) -> Horizon | None:
    """Counts a commit, and gives the horizon for its records."""
    before = read(database)
    horizon = mirror(before.horizon, Horizon) if before.horizon else None
    if horizon and tick:
        horizon = horizon.followed(tick)
    after = replace(
        before,
        origin=before.origin or secrets.token_hex(8),
        horizon=mirror(horizon, StoredHorizon) if horizon else None,
    )
    if after != before:
        write(database, after)
    keyvalue.put(database, "commit", before.commit + 1)
    return horizon


def unused_seq(known: int, now: Instant) -> int:
    """Picks where to go on when nothing says how far beyond `known` the site had counted.

    The clock gives numbers that rise from one restore to the next. Chance keeps two restores apart
    if the clock is not to be trusted, or shows the same time at both.
    """
    by_clock = now.wall_ms // 1000 * _SEQS_A_SECOND
    if now.synchronised and max(known, 2 * _LEAP_SPREAD) < by_clock < _END_OF_CLOCK_SEQS:
        return by_clock + secrets.randbelow(_SEQS_A_SECOND // 2)
    return known + _SHORTEST_LEAP + secrets.randbelow(_LEAP_SPREAD)

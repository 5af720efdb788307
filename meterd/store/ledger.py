"""Saves and loads the cycle's state.

A run's row has two parts. Its ledger is in the pinned format, and nothing is loaded unless all of
it can be read. Its cache is in the cycle's own types, and is dropped if it cannot be read.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import fields, replace

from meterd.metering.catalogue import MONITORED, with_figures
from meterd.metering.gas_quality.tracking import NOT_MEASURED, LastGoodGas
from meterd.metering.sample import Sample
from meterd.metering.state import RunState, SiteState
from meterd.store import histories, keyvalue
from meterd.store.checksums import as_bytes, structure_problem
from meterd.store.format import RunLedger, SiteLedger, mirror

_BLOCK_BYTES = 256
_OPEN_MINUTE = b'"minute":{"span":'  # no text can hold this, as its quotes would be escaped


class RunCache(Struct, frozen=True):
    """The part of a run's state that the next cycle can work out again."""

    sample: Sample
    last_good_gas: LastGoodGas | None

    @classmethod
    def of(cls, run: RunState) -> Self:
        """Leaves out what the ledger has, or the rest gives: all of it wears the disk."""
        sample = run.sample
        inputs, figures = replace(sample.inputs, last_good={}, raw={}), sample.figures
        if not sample.summed:
            figures = {key: figures[key] for key in MONITORED if key in figures}
        return cls(replace(sample, inputs=inputs, figures=figures), run.last_good_gas)

    def added_to(self, run: RunState) -> RunState:
        inputs = replace(self.sample.inputs, last_good=run.sample.inputs.last_good)
        sample = with_figures(replace(self.sample, inputs=inputs), self.sample.figures)
        return replace(run, sample=sample, last_good_gas=self.last_good_gas)


def load(database: sqlite3.Connection) -> SiteState:
    """Reads the whole state. Raises `DatabaseError` or `DecodeError` if the ledger is damaged."""
    for table in "facts", "runs", "analyses":
        if problem := structure_problem(database, table):
            raise sqlite3.DatabaseError(problem)
    keyvalue.check(database)
    rows = database.execute(
        f"SELECT name, {as_bytes('body', 'cache', 'cache_checksum')} FROM runs"
    ).fetchall()
    check_runs(database, [(name, body) for name, body, *_ in rows])
    runs = {name: _with_cache(decode_run(body), *cached) for name, body, *cached in rows}
    facts = {part.name: keyvalue.get(database, part.name, part.type) for part in fields(SiteLedger)}
    site = SiteLedger(**{name: value for name, value in facts.items() if value is not None})
    return replace(mirror(site, SiteState), runs=runs, histories=histories.load(database))


def save(database: sqlite3.Connection, state: SiteState, saved: SiteState) -> None:
    """Writes the state. Of the site's own parts, only those that differ from what was `saved`."""
    save_runs(database, state.runs)  # first, so that what every commit changes shares one page
    for part in fields(SiteLedger):
        if (value := getattr(state, part.name)) != getattr(saved, part.name):
            keyvalue.put(database, part.name, mirror(value, part.type))
    histories.save(database, state.histories, saved.histories)


def save_runs(database: sqlite3.Connection, runs: Mapping[str, RunState]) -> None:
    """Writes every run's row, and the checksum of their ledgers."""
    stored = database.execute("SELECT name, length(CAST(body AS BLOB)), length(cache) FROM runs")
    sizes, checksum = {name: sizes for name, *sizes in stored}, 0
    for name, run in runs.items():
        ledger_bytes, cache_bytes = sizes.get(name, (0, 0))
        # What every commit changes is kept together, on as few pages as can be.
        body = encode(mirror(run, RunLedger))
        body = body.replace(_OPEN_MINUTE, _padding(body, ledger_bytes) + _OPEN_MINUTE, 1)
        cached = zlib.compress(encode(RunCache.of(run)), 1, wbits=12)
        cached += _padding(cached, cache_bytes)
        database.execute(
            "INSERT INTO runs VALUES (?1, CAST(?2 AS TEXT), ?3, ?4) ON CONFLICT DO UPDATE"
            " SET body = excluded.body, cache = ?3, cache_checksum = ?4",
            (name, body, cached, _cache_checksum(cached)),
        )
        checksum += _checksum([(name, body)])
    keyvalue.put(database, "runs_checksum", checksum)


def decode_run(body: bytes) -> RunState:
    return mirror(msgspec.json.decode(body, type=RunLedger), RunState)


def check_runs(database: sqlite3.Connection, bodies: Iterable[tuple[str, bytes]]) -> None:
    """Raises if a digit has changed or a row is lost, neither of which SQLite would notice."""
    if _checksum(bodies) != (keyvalue.get(database, "runs_checksum", int) or 0):
        raise sqlite3.DatabaseError("the runs' totals do not match their checksum")


def without_cache(run: RunState) -> RunState:
    """Marks a run that has only its ledger, so that its last sample is not shown as good."""
    return replace(run, sample=replace(run.sample, problems={"gas": NOT_MEASURED}))


def _with_cache(run: RunState, cached: bytes | None, checksum: bytes | None) -> RunState:
    try:
        if cached and checksum == _cache_checksum(cached):
            return msgspec.json.decode(zlib.decompress(cached), type=RunCache).added_to(run)
    except (msgspec.DecodeError, zlib.error):
        pass
    return without_cache(run)


def _padding(body: bytes, stored_bytes: int | None) -> bytes:
    """Fills up to the stored size if it can: SQLite then rewrites only the pages that differ."""
    return b" " * max((stored_bytes or 0) - len(body), -len(body) % _BLOCK_BYTES)


def _checksum(bodies: Iterable[tuple[str, bytes]]) -> int:
    return sum(zlib.crc32(body, zlib.crc32(str(name).encode())) for name, body in bodies)


def _cache_checksum(cached: bytes) -> bytes:
    """Covers the cache's layout too, so that a renamed field never reads back as its default."""
    return zlib.crc32(cached, _cache_layout()).to_bytes(4)


@cache
def _cache_layout() -> int:
    return zlib.crc32(repr(msgspec.inspect.type_info(RunCache)).encode())

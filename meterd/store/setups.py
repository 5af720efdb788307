"""Each configuration that has been in force, with its instruments and models. None expires."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from meterd.metering.plan import HASH_DIGITS
from meterd.store import keyvalue
from meterd.store.checksums import as_bytes, checksum
from meterd.store.format import StoredSetup

TABLE = "setups (body BLOB NOT NULL, checksum INTEGER)"

_SELECT = f"SELECT {as_bytes('body')}, checksum FROM setups ORDER BY rowid"


def configuration_hash(tables: Mapping[str, Any]) -> str:
    return sha256(msgspec.json.encode(tables, order="sorted")).hexdigest()[:HASH_DIGITS]


def of_configuration_alone(in_force: Mapping[str, Any]) -> StoredSetup:
    """Makes a setup of the stored settings, which say neither since when nor with which cards."""
    tables = {k: v for k, v in in_force.items() if k not in ("models", "hydrate_models")}
    return StoredSetup(0, configuration_hash(tables), tables, (), {})


def add(database: sqlite3.Connection, setup: StoredSetup) -> None:
    """Stores a setup, unless it is the one in force."""
    row = database.execute(f"{_SELECT} DESC LIMIT 1").fetchone()
    last, text = row and _text(*row), msgspec.json.encode(setup)
    if last and last == msgspec.json.encode(replace(setup, at_ms=_decoded(last).at_ms)):
        return
    body = zlib.compress(text)  # a large site's runs are nearly alike
    database.execute("INSERT INTO setups VALUES (?, ?)", (body, checksum(body)))
    keyvalue.add(database, "setups_rows", 1)


def load(database: sqlite3.Connection) -> Iterator[StoredSetup]:
    """Lists the sound setups, in the order in which they came into force."""
    return (_decoded(text) for row in database.execute(_SELECT) if (text := _text(*row)))


def problems(database: sqlite3.Connection) -> Iterator[str]:
    for number, (body, stored) in enumerate(database.execute(_SELECT), 1):
        if checksum(body) != stored:
            yield f"setup {number}: it does not match its checksum"
    if keyvalue.rows_lost(database, "setups"):
        yield "setups: one that was in force is missing"


def _text(body: bytes, stored: object) -> bytes | None:
    return zlib.decompress(body) if checksum(body) == stored else None


def _decoded(text: bytes) -> StoredSetup:
    return msgspec.json.decode(text, type=StoredSetup)

"""Named values that a site has one of."""

import sqlite3
from typing import TypeVar

import msgspec

T = TypeVar("T")


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def get(database: sqlite3.Connection, name: str, kind: type[T]) -> T | None:
    row = database.execute("SELECT body FROM facts WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0], type=kind) if row else None


def put(database: sqlite3.Connection, name: str, value: object) -> None:
    database.execute(
        "INSERT INTO facts VALUES (?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
        (name, to_json(value)),
    )

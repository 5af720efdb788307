"""Writes a period's package."""

import sqlite3
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from meterd.auditing.package.archive import write_archive
from meterd.auditing.package.contents import Contents
from meterd.auditing.package.gathering import Order, gather
from meterd.auditing.package.sheets import sheets
from meterd.auditing.package.statements import statement_files
from meterd.reports.statement import Statements

GUIDE = "README.txt"


def write_package(database: sqlite3.Connection, order: Order, path: Path) -> None:
    contents = gather(database, order)
    statements = Statements(database, contents.package.calendar)
    stated = statement_files(statements, contents, order.units)
    heading = replace(contents.package, statements=bool(stated), late_days=statements.late_days)
    every = chain(_files(replace(contents, package=heading)), stated.items())
    write_archive(path, every, heading.stored_at)


def guide() -> bytes:
    return (files(__package__) / GUIDE).read_bytes()


def _files(contents: Contents) -> Iterator[tuple[str, bytes]]:
    yield GUIDE, guide()
    for name, value in asdict(contents).items():
        if isinstance(value, list) and name != "configurations":  # a line for each row
            text = b"[\n" + b",\n".join(map(msgspec.json.encode, value)) + b"\n]"
        else:
            text = msgspec.json.format(msgspec.json.encode(value))
        yield f"{name}.json", text + b"\n"
    yield from sheets(contents)

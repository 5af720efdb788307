"""Writes the log for a terminal, a spreadsheet or a program, a piece at a time."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from itertools import islice
from typing import TextIO

from msgspec.structs import asdict

from meterd.auditing.log import Line
from meterd.metering.instant import to_wall_ms
from meterd.outputs.text import printable
from meterd.reports.exports import write_array
from meterd.reports.text import local_time, table
from meterd.store.keyvalue import to_json
from meterd.tables.writer import write_rows

_PAGE_ROWS = 2_000  # each is laid out by itself
_LONGEST_SUMMARY = 400


def write_table(out: TextIO, lines: Iterable[Line], zone: tzinfo) -> None:
    rows = (_cells(line, zone) for line in lines)
    if not (page := list(islice(rows, _PAGE_ROWS))):
        out.write("Nothing in the log matches.\n")
    while page:
        out.write(table([["no.", "time", "kind", "run", "by", "what"], *page], range(1, 6)) + "\n")
        page = list(islice(rows, _PAGE_ROWS))


def write_csv(out: TextIO, lines: Iterable[Line]) -> None:
    rows = ((asdict(one) | {"detail": to_json(one.detail)}).values() for one in lines)
    write_rows(out, Line.__struct_fields__, map(tuple, rows))


def write_json(out: TextIO, lines: Iterable[Line]) -> None:
    write_array(out, lines)
    out.write("\n")


def _cells(line: Line, zone: tzinfo) -> list[str]:
    time = line.time and local_time(to_wall_ms(datetime.fromisoformat(line.time)), zone, "seconds")
    words = line.summary[:_LONGEST_SUMMARY] + "…" * (len(line.summary) > _LONGEST_SUMMARY)
    by, words = printable(line.by or ""), printable(words)
    return [str(line.number or ""), time, line.kind, line.run or "", by, words]

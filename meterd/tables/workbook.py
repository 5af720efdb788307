"""Gives the one table of an .xlsx workbook as lines of CSV."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from meterd.errors import InputError

MAX_UNPACKED_BYTES = 400_000_000  # a full sheet of ten columns


@contextmanager
def sheet_lines(
    path: Path, score: Callable[[Sequence[str]], float], header_within: int
) -> Iterator[Iterator[str]]:
    """Takes the visible sheet that has the best header, and the values that Excel last saved."""
    with _explained():
        with ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
        book = load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        scores = {
            sheet.title: max(map(score, islice(_rows(sheet), header_within)), default=-1)
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
        best = [title for title, own in scores.items() if own == max(scores.values())]
        if len(best) > 1 and scores[best[0]] > 0:
            raise InputError(
                f"the sheets {best[0]!r} and {best[1]!r} could each be meant; keep one"
            )
        rows = _rows(book[best[0]]) if best else ()
        yield (",".join(map(_quoted, row)) + "\n" for row in rows)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state them wrongly, which would cut rows off
    rows = sheet.iter_rows()
    while True:
        with _explained():
            if (cells := next(rows, None)) is None:
                return
            row = [*map(_text, cells)]
        while row and not row[-1]:
            row.pop()
        yield row


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, timedelta):  # such as 24:00
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # A percent sign in quotes or after a backslash is only shown, and scales nothing.
    if type(value) in (int, float) and "%" in re.sub(r'"%"|\\%', "", cell.number_format):
        return f"{100 * value:.12g}%"
    return "" if value is None else " ".join(str(value).splitlines())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise InputError(f"not a sound .xlsx workbook ({error}); save it again") from None

"""Reads gas analyses: one laboratory report, or a history with a row for each gas."""

import json
from pathlib import Path

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.settings.base import MAX_FILE_BYTES, read_toml
from meterd.tables.history import read_history, take_units
from meterd.tables.labels import analysis_score, components_in, is_header
from meterd.tables.reader import open_table
from meterd.tables.report import read_report
from meterd.tables.shares import Entry, to_analysis

MAX_HISTORY_BYTES = 50_000_000  # years of a chromatograph's results


def read_analysis(path: Path) -> Floats:
    """The mole fractions of one gas, over `COMPONENTS`."""
    gases = read_analyses(path, strict=True)
    if len(gases) > 1:
        raise InputError(f"{path}: holds {len(gases)} analyses; keep only the one that is meant")
    fractions: Floats = gases[0]
    return fractions


def read_analyses(path: Path, *, strict: bool = False) -> Floats:
    """The mole fractions of every gas in a file, a row each. Outages are refused if `strict`."""
    if path.suffix.lower() in (".toml", ".json"):
        return _from_document(path)[None]
    with open_table(path, analysis_score) as table:
        _require_at_most(MAX_HISTORY_BYTES, path)
        if not components_in(table.header):
            raise InputError(
                "no components, such as methane or CH4, are named; give a name and a value on "
                "each row, or the names as a header"
            )
        if not is_header(table.header):
            return read_report(table)[None]
        take_units(table)
        history = read_history(path, table.header, table.title, table.records(), strict=strict)
        return np.array([gas for _, gas in history])


def _require_at_most(most_bytes: int, path: Path) -> None:
    if path.is_file() and path.stat().st_size > most_bytes:
        raise InputError(f"larger than the limit of {most_bytes // 10**6} MB")


def _from_document(path: Path) -> Floats:
    document = read_toml(path) if path.suffix.lower() == ".toml" else None
    try:
        if document is None:
            _require_at_most(MAX_FILE_BYTES, path)
            pairs = json.loads(path.read_bytes(), object_pairs_hook=tuple)  # keeps repeats
        else:
            pairs = tuple(document.items())
        if not isinstance(pairs, tuple) or any(isinstance(v, tuple | dict) for _, v in pairs):
            raise InputError("expected one flat table of components and their shares")
        return to_analysis(Entry(name, str(value)) for name, value in pairs)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None

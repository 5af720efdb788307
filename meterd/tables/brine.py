"""The columns of a table of gas over brine."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from meterd.errors import InputError
from meterd.tables.columns import PRESSURE, TEMPERATURE, Column, ColumnSpec, find_columns
from meterd.tables.labels import component_in
from meterd.tables.reader import Cells

_MOLAL = re.compile(
    r"[\s_,]*[(\[]?(molal(ity)?|mol[\s_]*(/|per|_)[\s_]*kg(w|[\s_]*(water|h2o))?)[)\]]?\s*$", re.I
)
# In the order of `Conditions`. Those with no dimension are in mol per kg of water.
CONDITIONS = (
    TEMPERATURE,
    PRESSURE,
    ColumnSpec("hydrogen", "fraction", "hydrogen (mol %)", ("h2",)),
    ColumnSpec("nacl", None, "NaCl (mol/kg)", ("na cl", "sodium chloride")),
    ColumnSpec("cacl2", None, "CaCl2 (mol/kg)", ("ca cl 2", "calcium chloride"), required=False),
)
_MOLALITIES = ("nacl", "cacl2", "solubility")
_SALT = re.compile(
    r"(?:(?:na|k|li|mg|ca|sr|ba)\d?(?:cl|br|so4|h?co3)\d?|salinity|salts?|tds|"
    r"\w+ (?:chloride|sul(?:f|ph)ate))"
    r"(?![a-z])",
    re.IGNORECASE,
)


def find_brine_columns(wanted: Sequence[ColumnSpec], header: Cells) -> dict[str, Column]:
    """Finds the wanted columns, and refuses a salt in any unit but mol per kg of water."""
    columns = find_columns([one for one in wanted if one.name not in _MOLALITIES], header)
    for given in (one for one in wanted if one.name in _MOLALITIES):
        one = replace(given, heading=_MOLAL.sub("", given.heading))
        named = {cell: parts[1].lower() for cell in header if (parts := one.split(cell))}
        molal = [cell for cell, rest in named.items() if _MOLAL.fullmatch(rest)]
        if named and not molal:
            wrong = next(iter(named))
            raise InputError(f"column {wrong!r}: give mol per kg of water, as {one.example!r}")
        bare = [_MOLAL.sub("", cell) if cell in molal else "" for cell in header]
        columns |= find_columns([one], bare)
    _refuse_unread(header, columns)
    return columns


def _refuse_unread(header: Cells, columns: dict[str, Column]) -> None:
    """Refuses a gas or a salt that would be passed over, as the answer would be for another."""
    taken = {column.index for column in columns.values()}
    for heading in (cell for index, cell in enumerate(header) if index not in taken):
        found = component_in(heading)
        implied = {"water", "methane"} if "hydrogen" in columns else {"water"}
        if found and found.term.name not in implied | columns.keys():
            raise InputError(
                f"column {heading!r}: the gas is hydrogen and methane only, given as "
                "'hydrogen (mol %)'; remove or rename this column"
            )
        if _SALT.match(unicodedata.normalize("NFKC", heading)):
            raise InputError(
                f"column {heading!r}: the brine is NaCl and CaCl2 only, each given once in mol/kg; "
                "remove or rename this column"
            )

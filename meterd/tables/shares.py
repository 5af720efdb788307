"""The entries of a gas analysis: names, values and units as a laboratory prints them."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import SUM_TOLERANCE
from meterd.gas.names import parse_analysis, split_of, whole_of
from meterd.gas.units import find_unit
from meterd.tables.numbers import parse_number

NOT_MOLAR = re.compile(
    r"(?<![a-z])(?:(?:mass|weight|wt|vol|volume)[\s._(\[-]*(?:%|pct|per|frac|basis|ppm)"
    r"|(?:%|percent|by|ppm)[\s(]*(?:mass|weight|wt|vol|w\b)|w/w|m/m|v/v|[mµ]?g/)"
    r"|^(?:mass|weight|wt|vol|volume)$",
    re.IGNORECASE,
)
_ABSENT = re.compile(r"<.*|n[./]?\s?[ad]\.?|not detected|bdl|nil|trace|[-–—]*", re.IGNORECASE)
_VALUE = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\d\s:/.-].*)?")
_NOT_A_COMPONENT = re.compile(
    r"total|sum\b|sample|date|time|press|temp|calorific|heating|wobbe|(?<!con)dens|gravity|compress|dew"
    r"|(?<![a-z])(id|no|number|index|row|run|stream|status|flow|z|sg|rd|[gn]?cv|[hl]hv)(?![a-z])"
    r"|^\W*$",
    re.IGNORECASE,
)
_MAX_NAME_CHARS = 80


class Entry(NamedTuple):
    name: str
    value: str
    unit: str = ""  # of its row or column; one in the name or the value comes first


@lru_cache(maxsize=4096)
def component_in(label: str) -> tuple[str, str] | None:
    """The component and the unit, if any, in a label such as `H2S (ppm)` or `methane_mol_pct`."""
    if len(label) > _MAX_NAME_CHARS:
        return None
    ends = [found.start() for found in re.finditer(r"[\s_,(\[%]", label)]
    for end in (len(label), *reversed(ends)):
        name, rest = label[:end].strip(), label[end:].strip(" _,()[]")
        if split_of(name) and (not rest or states_unit(rest)):
            return name, rest
    return None


def states_unit(text: str) -> bool:
    return bool(find_unit("fraction", text) or NOT_MOLAR.search(text))


def share_in(text: str) -> tuple[float, str]:
    """The number, or NaN, and its unit. What was not detected counts as zero."""
    text = text.strip()
    if _ABSENT.fullmatch(text):
        return 0.0, ""
    if not (found := _VALUE.fullmatch(text)):
        return math.nan, ""
    # A wrong guess at the mark is out by a thousand, which the sum shows, except in ppm.
    return parse_number(found[1], "," if "," in found[1] else "."), found[2] or ""


def to_analysis(entries: Iterable[Entry]) -> Floats:
    """The entries as mole fractions. An unknown name is skipped only if it cannot be a share."""
    shares: dict[str, float] = {}
    scales: dict[str, float] = {}
    others: dict[str, float] = {}
    for label, text, outer_unit in entries:
        value, own_unit = share_in(text)
        if not (component := component_in(label)):
            if value > 0 and not _NOT_A_COMPONENT.search(label):
                in_ppm = "ppm" in f"{label} {own_unit} {outer_unit}".lower()
                others[label] = value * 1e-6 if in_ppm else value
            continue
        name, name_unit = component
        if math.isnan(value):
            raise InputError(f"{name} is {text!r}, which is not a number")
        if name in shares:
            raise InputError(f"{name} is given twice")
        shares[name] = value
        if value and (spelling := own_unit or name_unit or outer_unit):
            scales[name] = _scale(name, text, spelling)
    unstated = sum(value for name, value in shares.items() if name not in scales)
    stated = sum(shares[name] * scale for name, scale in scales.items())
    whole = 100.0 if stated > 0.5 or not unstated else whole_of(unstated)
    shares |= {name: shares[name] * scale * whole for name, scale in scales.items()}
    total = sum(shares.values())
    suspects = {
        name: value
        for name, value in others.items()
        if total + value <= whole * (1 + SUM_TOLERANCE)
        or abs((total + value) / 100 - 1) <= SUM_TOLERANCE  # the rest only looked like fractions
    }
    return parse_analysis(suspects | shares)


def _scale(name: str, text: str, spelling: str) -> float:
    if not (found := find_unit("fraction", spelling)):
        raise InputError(
            f"{name} is in {spelling!r}; give the analysis in mol %, or mole fractions"
        )
    if found.symbol == "ppm" and re.match(r"\s*[1-9]\d{0,2},\d{3}(?!\d)", text):
        raise InputError(f"in {name}, {text!r}, the comma may be for decimals or for thousands")
    return found.scale

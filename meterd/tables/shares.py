"""The entries of a gas analysis: names, values and units as a laboratory prints them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from meterd.errors import InputError, unknown
from meterd.gas.analysis import ROUNDING, NoGasError, Share, counted_once, to_gas, whole_of
from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, SUM_TOLERANCE
from meterd.gas.iso6976_table import MOLECULES
from meterd.gas.names import Term
from meterd.tables.labels import (
    Label,
    ShareUnit,
    cannot_be_a_share,
    component_in,
    heading_unit,
    is_just,
    is_total,
    other_basis_in,
    refuse_other_basis,
    unit_in,
)
from meterd.tables.numbers import parse_number
from meterd.tables.reader import Cells

# A unit such as mg/m³ seldom states its base, and the bases differ by 5 %.
MOST_BY_MASS = 0.002
_SHORT = 0.001  # of a total: more than rounding
_MOST_REMEMBERED = 1_000
_SULPHUR_G_MOL = 32.06
_VALUE = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\d\s:/.-].*)?")
_MAY_BE_THOUSANDS = re.compile(r"\s*[1-9]\d{0,2}([.,])\d{3}(?!\d)")


class Entry(NamedTuple):
    name: str
    value: str
    unit: ShareUnit = ShareUnit()  # of its row or column; one in the name or the value comes first


def share_in(text: str) -> tuple[float, str]:
    """The number, or NaN, and its unit. What was not detected counts as zero."""
    if text.replace(".", "", 1).isdecimal():
        return float(text), ""
    text = text.strip()
    if found := _VALUE.fullmatch(text):
        # A wrong guess at the mark is out by a thousand, which the sum shows, except in a trace.
        return parse_number(found[1], "," if "," in found[1] else "."), found[2] or ""
    absent = text.startswith(("<", "≤")) or not text.strip("-–—")
    if absent or is_just("not_detected", text) or is_just("not_measured", text):
        return 0.0, ""
    return math.nan, ""


def to_analysis(entries: Iterable[Entry]) -> Floats:
    """The entries as mole fractions over `COMPONENTS`."""
    names, values, units = list(zip(*entries, strict=True)) or ((), (), ())
    return Layout(names, units).read(values)


class _Place(NamedTuple):
    at: int
    name: str
    term: Term
    unit: ShareUnit


class Layout:
    """Labels, understood once, by which any number of analyses are read.

    A table `of_hydrates` has columns of the user's own, and its heavy ends form no hydrate.
    """

    def __init__(
        self, labels: Cells, units: Sequence[ShareUnit] = (), *, of_hydrates: bool = False
    ) -> None:
        self._of_hydrates = of_hydrates
        self._others: list[tuple[int, str, ShareUnit]] = []
        self._remarks: list[int] = []
        self._doubtful: list[tuple[int, str, ShareUnit]] = []
        self._unit_at: int | None = None
        self._seen: dict[tuple[object, ...], tuple[Floats, float, float]] = {}
        self._previous: Cells = [""] * len(labels)
        places = []
        for at, (label, found) in enumerate(zip(labels, _components(labels), strict=True)):
            outer = units[at] if units else ShareUnit()
            if found:
                own = found.unit if found.unit.stated else outer._replace(rank=found.unit.rank)
                places.append(_Place(at, found.name, found.term, own))
                continue
            if not of_hydrates or is_just("unit", label):
                self._remarks.append(at)
            if is_just("unit", label) and not of_hydrates:
                self._unit_at = at
            elif not cannot_be_a_share(label, outer):
                bracketed = re.search(r"[(\[].*|ppm.*|mol.*|%", label, re.IGNORECASE)
                self._others.append((at, label, unit_in(bracketed[0]) if bracketed else outer))
            elif outer.stated and outer.kind in ("molar", "bare"):
                self._doubtful.append((at, label, outer))
        self._places, self._spares = _one_each(places)
        self.columns = [place.at for place in places]
        self.is_molar = all(place.unit.kind != "bare" for place in self._places)

    def read(self, cells: Cells) -> Floats:
        """One analysis. Values that make no gas raise `NoGasError`."""
        outer = self._row_unit(cells)
        key = outer, *map(cells.__getitem__, self.columns)
        if key in self._seen:  # a table often repeats a few gases
            gas, total, whole = self._seen[key]
            self._refuse_unknown_shares(cells, total, whole)
        else:
            shares, whole = self._shares(cells, outer)
            total = sum(share.fraction for share in shares)
            self._refuse_unknown_shares(cells, total, whole)
            if total < 1 - _SHORT:
                self._refuse_gaps(cells, whole)
            gas = to_gas(shares, whole, ["pentanes plus"] if self._of_hydrates else [])
            if len(self._seen) < _MOST_REMEMBERED:
                self._seen[key] = gas, total, whole
        self._previous = cells
        return gas

    def refuse_other_basis(self, remarks: Iterable[Cells]) -> None:
        """Refuses a title or a footnote that speaks of mass or volume, where it could apply."""
        if not self.is_molar:
            refuse_other_basis(remarks)

    def _shares(self, cells: Cells, outer: ShareUnit | None) -> tuple[list[Share], float]:
        given = []
        for place in self._places:
            value, unit = self._value(place, cells)
            for spare in self._spares.get(place.at, ()):
                value, unit = self._finer(place, value, unit, spare, cells)
            if value:
                given.append((place, value, unit if unit.stated or outer is None else outer))
        shares, whole = _as_fractions(given)
        return counted_once(shares), whole

    def _refuse_gaps(self, cells: Cells, whole: float) -> None:
        """Where the total falls short, `n/a` is not zero, nor an empty cell under a filled one."""
        for at, name, _, unit in self._places:
            before = 0.0 if unit.kind == "by_mass" else share_in(self._previous[at])[0]
            is_gap = not cells[at].strip() and before * (unit.scale or 1 / whole) > _SHORT
            if is_gap or is_just("not_measured", cells[at]):
                raise NoGasError(
                    f"{name} is {cells[at].strip() or 'empty'}, and the rest fall short"
                )

    def _row_unit(self, cells: Cells) -> ShareUnit | None:
        if self.is_molar:
            return None
        for at in self._remarks:
            if not cells[at][:1].isdigit() and other_basis_in(cells[at]):
                refuse_other_basis([[cells[at]]])
        return None if self._unit_at is None else heading_unit(cells[self._unit_at])

    def _value(self, place: _Place, cells: Cells) -> tuple[float, ShareUnit]:
        text = cells[place.at]
        value, spelling = share_in(text)
        if not 0 <= value < math.inf:
            raise NoGasError(f"{place.name} is {text!r}, which is not a number, zero or more")
        unit = place.unit
        # A spreadsheet's percent format does not make a share by mass a molar one.
        if spelling and not (spelling == "%" and unit.kind == "unknown"):
            unit = unit_in(spelling)
        is_small = unit.kind == "by_mass" or (unit.scale or 1) < 0.01
        if is_small and (found := _MAY_BE_THOUSANDS.match(text)):
            commas = any("," in cells[at] for at in self.columns if at != place.at)
            if commas != (found[1] == ","):
                raise InputError(
                    f"in {place.name}, {text!r}, the mark may be for decimals or for thousands"
                )
        return value, unit

    def _finer(
        self, place: _Place, value: float, unit: ShareUnit, spare: _Place, cells: Cells
    ) -> tuple[float, ShareUnit]:
        """Of one component in two units, the first, unless it is too coarse to show a trace."""
        other, other_unit = self._value(spare, cells)
        if other_unit.kind == "unknown" or not other:
            return (value, unit) if cells[place.at].strip() or not other else (other, other_unit)
        first = _fraction(place, value, unit, 0.01)
        second = _fraction(spare, other, other_unit, 0.01)
        if not value:
            return other, other_unit
        if abs(first - second) > ROUNDING + 0.1 * first:
            raise NoGasError(f"{place.name} is given twice, and the two differ")
        return value, unit

    def _refuse_unknown_shares(self, cells: Cells, total: float, whole: float) -> None:
        """Passes over an unknown name only if the total leaves no room for its value."""
        for at, label, unit in self._doubtful:  # named like a property, but just what is missing
            share = share_in(cells[at])[0] * (unit.scale or 1 / whole)
            if share > ROUNDING and abs(total + share - 1) <= ROUNDING / 2 and not is_total(label):
                raise InputError(unknown("component", label, COMPONENTS))
        for at, label, unit in self._others:
            if cells[at][:1].isalpha():
                continue
            value, spelling = share_in(cells[at].lstrip(">~≈"))
            unit = unit_in(spelling) if spelling else unit
            if not value > 0 or (spelling and cannot_be_a_share(label, unit)):
                continue
            room = 1 + SUM_TOLERANCE - total
            if self._of_hydrates and unit.kind != "molar":
                room = min(room, 2 * (1 - total) + ROUNDING / 10)
            share = value * unit.scale if unit.scale else value / whole
            in_percent = whole == 1 and abs((total * whole + value) / 100 - 1) <= SUM_TOLERANCE
            if total and (share <= room * (1 + 1e-9) or in_percent):
                raise InputError(unknown("component", label, COMPONENTS))


def _components(labels: Cells) -> list[Label | None]:
    """In `C6+ fraction` the word is no unit, unless single substances are labelled so too."""
    found = [component_in(label) for label in labels]
    worded = [one for one in found if one and re.fullmatch("fractions?", one.unit.text.lower())]
    if not all(one.term.parts for one in worded):
        return found
    return [one._replace(unit=ShareUnit()) if one and one in worded else one for one in found]


def _one_each(places: list[_Place]) -> tuple[list[_Place], dict[int, list[_Place]]]:
    """The best place for each component, and by its index any that repeat it in another unit."""
    best: dict[str, _Place] = {}
    spares: dict[int, list[_Place]] = {}
    order = {"molar": 0, "bare": 0, "by_mass": 1, "unknown": 2}
    for place in sorted(places, key=lambda p: (order[p.unit.kind], -p.unit.rank)):
        first = best.setdefault(place.term.name, place)
        if first is place or first.unit.rank > place.unit.rank:
            continue
        if order[place.unit.kind] < 2 and first.unit[1:3] == place.unit[1:3]:
            same = first.name == place.name
            both = f"{first.name!r} and {place.name!r} both give {place.term.name}"
            raise InputError(f"{place.name} is given twice" if same else both)
        spares.setdefault(first.at, []).append(place)
    usable = {
        substance
        for place in best.values()
        if place.unit.kind != "unknown" and place.term.trace not in ("rings", "isomers")
        for substance in place.term.substances
    }
    # A group such as C3+ in gallons is calculated from the components.
    kept = [
        place
        for place in best.values()
        if place.unit.kind != "unknown" or not (place.term.parts and place.term.substances & usable)
    ]
    return sorted(kept, key=lambda place: place.at), spares


def _as_fractions(given: list[tuple[_Place, float, ShareUnit]]) -> tuple[list[Share], float]:
    """The shares as mole fractions, and whether those with no unit are parts of 1 or of 100."""
    unstated = stated = 0.0
    for place, value, unit in given:
        if unit.kind == "unknown":
            raise InputError(
                f"{place.name} is in {unit.text!r}; give the analysis in mol %, or mole fractions"
            )
        if unit.scale is None:
            unstated += value
        elif unit.kind != "by_mass":
            stated += value * unit.scale
    if unstated > 100 * ROUNDING and abs(stated - 1) <= ROUNDING:
        for place, _, unit in given:
            if unit.scale is None and not place.term.parts:
                raise InputError(f"{place.name} has no unit, and the rest add up without it")
    whole = 100.0 if stated > 0.5 or not unstated else whole_of(unstated)
    if not unstated and abs(100 * stated - 1) <= SUM_TOLERANCE:  # fractions, headed as percent
        whole = 1.0
        given = [(p, v, u._replace(scale=None) if u.scale == 0.01 else u) for p, v, u in given]
    return [Share(p.name, p.term, _fraction(p, v, u, 1 / whole)) for p, v, u in given], whole


def _fraction(place: _Place, value: float, unit: ShareUnit, unstated_scale: float) -> float:
    if unit.kind != "by_mass":
        return value * (unit.scale or unstated_scale)
    split = place.term.split or {}
    g_mol = sum(MOLECULES[name][0] * part for name, part in split.items()) or _SULPHUR_G_MOL
    if (fraction := value * (unit.scale or 0) / g_mol) > MOST_BY_MASS:
        raise InputError(
            f"{place.name} is in {unit.text!r}, which is read only for a trace; give it in mol %"
        )
    return fraction

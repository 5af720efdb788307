"""The names that laboratories give to components, and an analysis that uses them."""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from meterd.errors import InputError, unknown
from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, HEXANES_PLUS, SUM_TOLERANCE, to_fractions

Split = Mapping[str, float]

# A butane or pentane of no stated isomer is taken as normal, as are all hexanes and heavier.
_SPELLINGS = {
    "methane": "ch4 c1",
    "nitrogen": "n2",
    "carbon_dioxide": "co2",
    "ethane": "c2h6 c2",
    "propane": "c3h8 c3",
    "isobutane": "ic4h10 ic4 c4i methylpropane 2methylpropane",
    "n_butane": "nc4h10 nc4 c4n c4h10 c4 butane",
    "isopentane": "ic5h12 ic5 c5i methylbutane 2methylbutane",
    "n_pentane": "nc5h12 nc5 c5n c5h12 c5 pentane",
    "neopentane": "neoc5h12 neoc5 c5neo dimethylpropane 22dimethylpropane",
    "hexane": "c6h14 c6 nc6h14 nc6 nhexane",
    "heptane": "c7h16 c7 nc7h16 nc7 nheptane",
    "octane": "c8h18 c8 nc8h18 nc8 noctane",
    "nonane": "c9h20 c9 nc9h20 nc9 nnonane",
    "decane": "c10h22 c10 nc10h22 nc10 ndecane",
    "hydrogen": "h2",
    "oxygen": "o2",
    "carbon_monoxide": "co",
    "water": "h2o watervapour watervapor",
    "hydrogen_sulfide": "h2s hydrogensulphide",
    "helium": "he",
    "argon": "ar",
}
# Assumptions: a tail that thins out as in processed gas. C7+ keeps the ratio that C6+ has.
_TAILS: dict[str, Split] = {
    "hexane": {"hexane": 0.475, "heptane": 0.353, "octane": 0.172},
    "heptane": {"heptane": 0.672, "octane": 0.328},
}


def _key(name: str) -> str:
    """A name's normal form, which `iso-Butane` shares with `i butane`, and `C6 plus` with `c6+`."""
    text = unicodedata.normalize("NFKC", name).lower()  # subscripts become digits
    text = re.sub(r"plus|(and|&) (heavier|higher)", "+", text)
    text = re.sub(r"(?<=\w)\s*(/|&| and )\s*(?=\w)", "+", text)
    text = re.sub(r"[^\w+]|_", "", text)
    return re.sub(r"anes?", "an", re.sub(r"^(?:(i)so|(n)ormal)", r"\1\2", text))


_SINGLE = {
    _key(spelling): component
    for component, spellings in _SPELLINGS.items()
    for spelling in (component, *spellings.split())
}


@lru_cache(maxsize=1024)
def split_of(name: str) -> Split | None:
    """The components that a name stands for, each with its part; None if it is not known."""
    key = _key(name)
    if key in _SINGLE:
        return {_SINGLE[key]: 1.0}
    if key.endswith("+") and (first := _SINGLE.get(key[:-1])) in HEXANES_PLUS:
        return _TAILS.get(first, {first: 1.0})
    if {_SINGLE.get(part) for part in key.split("+")} == {"oxygen", "argon"}:
        return {"oxygen": 0.957, "argon": 0.043}  # assumed to have come in as air
    if both := re.fullmatch(r"([^()]+)\(([^()]+)\)\s*", name):  # Methane (CH4)
        return split_of(both[1]) if split_of(both[1]) == split_of(both[2]) else None
    return None


def whole_of(total: float) -> float:
    """What shares with this total are shares of: 1 for fractions, 100 for mol %."""
    return 1.0 if total < 2 else 100.0


def parse_analysis(shares: Mapping[str, float]) -> Floats:
    """Normalised mole fractions over `COMPONENTS`, from mol % or fractions."""
    composition: dict[str, float] = {}
    named_by: dict[str, str] = {}
    for name, share in shares.items():
        if (split := split_of(name)) is None:
            raise InputError(unknown("component", name, COMPONENTS))
        if not 0 <= share < math.inf:
            raise InputError(f"{name} is {share:g}; it must be a number, zero or more")
        for component, part in split.items():
            if component in named_by:
                raise InputError(f"{named_by[component]!r} and {name!r} both give {component}")
            named_by[component], composition[component] = name, share * part
    total = sum(composition.values())
    if abs(total / whole_of(total) - 1) > SUM_TOLERANCE:
        raise InputError(
            f"the components add up to {total:.6g}; they must add up to 100 mol % or to 1, "
            f"within {100 * SUM_TOLERANCE:g} %"
        )
    return to_fractions({component: share / total for component, share in composition.items()})

"""Reads the labels of a gas analysis: its names, headings and units. `words.toml` has the words."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal, NamedTuple

from meterd.errors import InputError
from meterd.gas.names import SUM_WORDS, Term, any_of, plain, spellings, spellings_of, term_of
from meterd.gas.units import find_unit, is_unit
from meterd.tables.reader import Cells

_DATA = tomllib.loads(files("meterd.tables").joinpath("words.toml").read_text("utf-8"))
_WORDS = {kind: any_of(listed) for kind, listed in _DATA["words"].items()}
_MAX_LABEL_CHARS = 80
_OTHER_BASIS = (
    r"{other_basis}[\s._(\[-]*(?:%|{percent}|{fraction}|fraction|basis|ppm)|{other_unit}"
    r"|(?:%|{percent}|{fraction}|fraction|\bby|ppm)[\s(._-]*(?:(?:en|in|by) )?{other_basis}"
    r"|{composition}\W+{other_basis}|{other_basis}\W+{composition}"
    r"|\b(?:en|in) (?:peso|poids|masse|masa|massa)\b|%\s*\(?[wmpv]\b|^\W*{other_basis}\W*$"
).format_map(_WORDS)
_DETAIL = r"^\W*(?:{detail}|{sample})|{detail}\W*$".format_map(_WORDS)
_UNIT_SIGN = r"[%‰]|[a-z]\s*/\s*\w|(?<![a-z])pp[mb]|{other_unit}".format_map(_WORDS)

Kind = Literal["molar", "bare", "by_mass", "unknown"]


class ShareUnit(NamedTuple):
    """A unit as written, and what it means."""

    text: str = ""
    kind: Kind = "bare"
    scale: float | None = None  # to a mole fraction, or to g/mol by mass; None if the sum must tell
    rank: int = 0  # above zero for `air free` or `normalised`, and below for `raw`

    @property
    def stated(self) -> bool:
        return self.kind != "bare" or self.scale is not None


@lru_cache(maxsize=4096)
def says(kind: str, text: str) -> bool:
    """Whether a text has one of a kind of words."""
    return bool(re.search(_WORDS[kind], plain(text)))


@lru_cache(maxsize=4096)
def is_just(kind: str, text: str) -> bool:
    """Whether a text is one of a kind of words, and no more."""
    return _letters(text) in _just(kind)


@cache
def _just(kind: str) -> set[str]:
    return set(map(_letters, spellings(_DATA["words"][kind])))


def _letters(text: str) -> str:
    return re.sub(r"[\s./:]", "", plain(text))


@lru_cache(maxsize=4096)
def is_detail(label: str) -> bool:
    """Whether a label says which sample this is."""
    return bool(re.search(_DETAIL, plain(label)))


@lru_cache(maxsize=4096)
def is_total(label: str) -> bool:
    """Whether a label is that of a grand total."""
    rest, count = re.subn(SUM_WORDS, "", plain(label))
    return bool(count) and unit_in(rest).kind != "unknown"


def is_summary(label: str) -> bool:
    """Whether a label starts a row that sums up the others."""
    return bool(re.match(rf"\W*(?:{SUM_WORDS}|{_WORDS['summary']})", plain(label)))


def like_a_unit(text: str) -> bool:
    if is_just("not_measured", text) or is_just("not_detected", text):
        return False
    return (
        bool(re.search(f"{_UNIT_SIGN}|{_OTHER_BASIS}", plain(text)))
        or unit_in(text).kind == "molar"
    )


def cannot_be_a_share(label: str, unit: ShareUnit) -> bool:
    """Whether a label that names no component is known to be something else."""
    bracketed = re.search(r"[(\[](.*)[)\]]", label)
    spelling = unit.text or (bracketed[1] if bracketed else "")
    if unit_in(spelling).kind == "unknown" and (
        is_unit(spelling) or says("other_quantity", spelling)
    ):
        return True
    return not label or says("property", label) or is_detail(label) or is_total(label)


@lru_cache(maxsize=4096)
def other_basis_in(text: str) -> str:
    """The words, if any, in which a text speaks of shares by mass or by volume."""
    found = re.search(_OTHER_BASIS, plain(text))
    return text.strip() if found else ""


def refuse_other_basis(rows: Iterable[Cells]) -> None:
    for row in rows:
        if found := other_basis_in(" ".join(row)):
            raise InputError(
                f"it says {found[:80]!r}; give the analysis in mol %, or mole fractions"
            )


def _key(text: str) -> str:
    """The form in which units are compared. Only spaces and punctuation are dropped."""
    text = re.sub(r"(?<=mol)e?(?=p[erc]|frac)", " ", text)  # MolePercent
    for kind, even in ("percent", "%"), ("molar", "mol"), ("fraction", "fraction"):
        text = re.sub(_WORDS[kind], even, text)
    return re.sub(r"(?<![a-z])per(?![a-z])|[\s_.,:/()\[\]*–—-]", "", text)


_UNITS: dict[str, tuple[Kind, float | None]] = {
    _key(plain(spelling)): (kind, scale)
    for kind, units in _DATA["units"].items()
    for listed, scale in units.items()
    for spelling in spellings(listed)
} | {"": ("bare", None), "mol": ("molar", None)}


@lru_cache(maxsize=4096)
def unit_in(text: str) -> ShareUnit:
    """The unit of a text such as `air free, mol %`. One word that is not known makes it unknown."""
    if twice := re.fullmatch(r"(.+?)[)\]] \((.+)", text):  # in a heading, and in a row of units
        first, second = map(unit_in, twice.groups())
        if first.scale and first.scale == second.scale:
            return first
    rest, worse = re.subn(_WORDS["second_best"], " ", plain(text))
    rest, better = re.subn(_WORDS["preferred"], " ", rest)
    found = _UNITS.get(_key(rest)) or _UNITS.get(_key(re.sub(_WORDS["neutral"], " ", rest)))
    if not found and (common := find_unit("fraction", text)):
        found = "molar", common.scale
    kind, scale = found or ("unknown", None)
    return ShareUnit(text.strip(), kind, scale, better - worse)


def heading_unit(heading: str) -> ShareUnit:
    """The unit of a heading, which may also name the sample, as `Well 7, mol %` does."""
    unit = unit_in(heading)
    if unit.kind != "unknown" or says("property", heading) or says("other_basis", heading):
        return unit
    words = heading[:_MAX_LABEL_CHARS].split()
    runs = [(a, b) for a in range(len(words)) for b in range(len(words), a, -1)]
    for start, end in runs:
        found = unit_in(" ".join(words[start:end]))
        rest = " ".join(words[:start] + words[end:])
        if found.kind == "molar" and found.scale and not like_a_unit(rest):
            return found._replace(text=unit.text, rank=unit.rank)
    unnumbered = unit_in(re.sub(r"\S*\d\S*|\b[A-Z]$", "", heading))  # Sample A-17
    return unit if like_a_unit(heading) else unnumbered._replace(text=unit.text)


class Label(NamedTuple):
    name: str
    term: Term
    unit: ShareUnit


@lru_cache(maxsize=4096)
def component_in(label: str) -> Label | None:
    """The component and its unit in a label such as `H2S (ppm)` or `methane_mol_pct`."""
    if len(label) > _MAX_LABEL_CHARS or label.count(",") > 3 or re.search(r"[;|\t]", label):
        return None  # such as a line that was split at the wrong separator
    gaps = [gap.start() for gap in re.finditer(r"[\s_,(\[%]", label)]
    splits = [(label[:at], label[at:]) for at in (len(label), *reversed(gaps))]
    for name, rest in splits + [(label[at + 1 :], label[: at + 1]) for at in gaps]:
        if term := term_of(name):
            unit = unit_in(rest.strip(" _,()[]"))
            may_be_unit = like_a_unit(rest) or rest.lstrip().startswith(("(", "["))
            is_property = says("property", rest) and not other_basis_in(rest)
            if unit.kind != "unknown" or (may_be_unit and not is_property):
                return Label(name.strip(), term, unit)
    return None


def may_be_share_of(component: str, label: str) -> bool:
    """Whether a label could give a share of a component, as `xH2 (%)` does of hydrogen."""
    if found := component_in(label):
        return found.term.name == component
    text = plain(label)
    return bool(re.search("%|mol|ppm|frac", text) and re.search(_any_name_of(component), text))


def _any_name_of(component: str) -> str:
    formula, *words = map(plain, spellings_of(component))
    named = rf"(?<![a-z]{{2}}){formula}(?![a-z\d])|(?<![a-z])(?:{'|'.join([component, *words])})"
    return named.replace("_", ".")


def components_in(cells: Cells) -> set[str]:
    """The distinct components that some cells name."""
    return {found.term.name for cell in cells if (found := component_in(cell))}


def is_header(cells: Cells) -> bool:
    """Whether a row heads a column for each component, and is not one's name and formula."""
    terms = [found.term for cell in cells if (found := component_in(cell))]
    if len(terms) == 2 and any(cell.lstrip("<")[:1].isdigit() for cell in cells[1:]):
        return False
    return len({tuple(term.split or ()) for term in terms}) > 1


def analysis_score(cells: Cells) -> float:
    """Ranks a row as a header: best a history's, or else a report's first component."""
    count = len(components_in(cells))
    return count if is_header(cells) else min(count, len(cells) > 1)

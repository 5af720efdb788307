"""Checks a package by itself, with no configuration, state or models."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import version
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import fields

from meterd.auditing.package import statements
from meterd.auditing.package.archive import MANIFEST, Archive, DamagedFileError, open_archive
from meterd.auditing.package.consistency import CHECKS
from meterd.auditing.package.contents import FORMAT, Contents
from meterd.auditing.package.sheets import sheets
from meterd.auditing.package.writing import GUIDE, guide
from meterd.errors import InputError
from meterd.store.verification import MAX_FINDINGS

_SUM = re.compile(r"([0-9a-fA-F]{64}) [ *](?:\./)?(.+)")
# What a value that has the right type, but was never written by meterd, can raise.
_NONSENSE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Examination(NamedTuple):
    findings: list[str]
    digest: str  # of the manifest, and so of every file
    contents: Contents | None  # if its JSON can be read


class _Versioned(msgspec.Struct):
    format: int


def examine(path: Path) -> Examination:
    """Raises `InputError` if the file is no package, or is not safe to unpack."""
    with open_archive(path) as archive:
        try:
            return _examine(archive)
        except DamagedFileError as error:
            return Examination([str(error)], "", None)


def _examine(archive: Archive) -> Examination:
    manifest = archive.read(MANIFEST)
    findings = list(islice(_hash_problems(archive, manifest), 3 * MAX_FINDINGS))
    if contents := _contents(archive, findings):
        findings += (f"at the site, {fault}" for fault in contents.package.faults[:MAX_FINDINGS])
        for name, check in CHECKS:
            findings += _guarded(name, (f"{name}: {problem}" for problem in check(contents)))
        findings += _guarded("the JSON", _derived_problems(archive, contents))
    return Examination(list(dict.fromkeys(findings)), sha256(manifest).hexdigest(), contents)


def _guarded(subject: str, problems: Iterator[str]) -> Iterator[str]:
    try:
        yield from islice(problems, MAX_FINDINGS)
    except (*_NONSENSE, csv.Error) as error:
        yield f"{subject}: it holds what meterd does not write ({error!r})"


def _hash_problems(archive: Archive, manifest: bytes) -> Iterator[str]:
    listed, present = {MANIFEST}, set(archive.names)
    for number, line in enumerate(StringIO(manifest.decode(errors="replace"), None), 1):
        if not (found := _SUM.fullmatch(line.removesuffix("\n"))) or found[2] in listed:
            yield f"{MANIFEST}: line {number} is not the hash of another file"
            continue
        listed.add(name := found[2])
        if name not in present:
            yield f"{name}: missing"
        elif sha256(archive.read(name)).hexdigest() != found[1].lower():
            yield f"{name}: changed; its hash is not the one in {MANIFEST}"
    yield from (f"{name}: added; it is not in {MANIFEST}" for name in sorted(present - listed))


def _contents(archive: Archive, findings: list[str]) -> Contents | None:
    parts = {}
    for part in fields(Contents):
        if (name := f"{part.name}.json") not in archive.names:
            findings.append(f"{name}: missing")
            continue
        text = archive.read(name)
        try:
            if part.name == "package":
                _require_known_format(msgspec.json.decode(text, type=_Versioned).format)
            parts[part.name] = msgspec.json.decode(text, type=part.type)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            findings.append(f"{name}: cannot be read ({error})")
    return Contents(**parts) if len(parts) == len(fields(Contents)) else None


def _require_known_format(format: int) -> None:
    if format != FORMAT:
        raise InputError(f"the package has format {format}, and this meterd reads format {FORMAT}")


def _derived_problems(archive: Archive, contents: Contents) -> Iterator[str]:
    """Works out the other files again. Prose may differ if another release wrote it."""
    heading, present = contents.package, set(archive.names)
    same_release = heading.version == version("meterd")
    expected = {MANIFEST, GUIDE, *(f"{p.name}.json" for p in fields(Contents))}
    if heading.statements:
        expected |= {statements.JSON, statements.CSV, statements.PAGE}
        if present >= {statements.JSON, statements.CSV}:
            yield from _guarded("statements", statements.statement_problems(contents, archive.read))
    if same_release and GUIDE in present and archive.read(GUIDE) != guide():
        yield f"{GUIDE}: it is not the text that meterd writes"
    for name, due in sheets(contents):
        expected.add(name)
        if name in present and (found := archive.read(name)) != due:
            problems = _row_problems(found, due, None if same_release else "summary")
            yield from (f"{name}: {problem}" for problem in islice(problems, 3))
    yield from (f"{name}: missing" for name in sorted(expected - present))
    yield from (f"{name}: added; it is no part of a package" for name in sorted(present - expected))


def _row_problems(found: bytes, due: bytes, unchecked: str | None) -> Iterator[str]:
    """Names rows as a spreadsheet numbers them."""
    csv.field_size_limit(max(len(found), len(due), csv.field_size_limit()))
    if found.count(b"\n") + found.count(b",") > 2 * (due.count(b"\n") + due.count(b",")) + 1000:
        yield "it has far more cells than the JSON gives"
        return
    try:
        theirs, ours = (_rows(content, unchecked) for content in (found, due))
    except (csv.Error, UnicodeDecodeError) as error:
        yield f"cannot be read ({error})"
        return
    if len(theirs) == len(ours):
        for number, (row, own) in enumerate(zip(theirs, ours, strict=True), 1):
            if row != own:
                pairs = zip(ours[0], row, own, strict=False)
                told = (
                    f"{key} is {a[:60]!r}, and in the JSON {b[:60]!r}"
                    for key, a, b in pairs
                    if a != b
                )
                yield f"row {number}: {next(told, 'it has other columns than the JSON gives')}"
        return
    for rows, others, problem in (theirs, ours, "is not in the JSON"), (ours, theirs, "is missing"):
        left = Counter(others)
        for number, row in enumerate(rows, 1):
            left[row] -= 1
            if left[row] < 0:
                yield f"row {number} ({', '.join(row[:4])[:100]}) {problem}"


def _rows(content: bytes, unchecked: str | None) -> list[tuple[str, ...]]:
    rows = list(csv.reader(StringIO(content.decode("utf-8-sig"), newline="")))
    if rows and unchecked in rows[0]:
        at = rows[0].index(unchecked)
        rows = [row[:at] + row[at + 1 :] for row in rows]
    return list(map(tuple, rows))

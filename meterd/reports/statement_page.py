"""Statements as one web page that needs no other file, and prints each on a sheet of its own."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import groupby
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, tostring

from meterd.outputs.display import DisplayUnits
from meterd.reports.statement import Statement
from meterd.reports.statement_sheet import Grid, Sheet, sheet

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_PAGE_MM = 186  # as in the style sheet
_CHARACTER_EM = 0.71  # with its share of the padding, in a wide font


def write_page(
    out: TextIO, statements: Iterable[Statement], units: DisplayUnits, site: str
) -> None:
    """Builds the page as a tree, so that no reason or name can become markup."""
    page = Element("html", lang="en")
    head, body = SubElement(page, "head"), SubElement(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy"}, content=_POLICY)
    SubElement(head, "title").text = f"{site}: gas statement"
    SubElement(head, "style").text = (files(__package__) / "statement.css").read_text("utf-8")
    for statement in statements:
        _sheet(SubElement(body, "article"), sheet(statement, units), site)
    # As ASCII, it reads the same whatever the encoding of the terminal that it is sent through.
    print("<!DOCTYPE html>", tostring(page, "us-ascii", "html").decode(), sep="\n", file=out)


def _sheet(article: Element, shown: Sheet, site: str) -> None:
    SubElement(article, "header").text = f"Site {site}"
    SubElement(article, "h1").text = shown.title
    facts = SubElement(article, "dl")
    for name, value in shown.facts:
        SubElement(facts, "dt").text = name
        SubElement(facts, "dd").text = value
    for grid in shown.grids:
        _table(SubElement(article, "table"), grid)
    footer = SubElement(article, "footer")
    for note in shown.notes:
        SubElement(footer, "p").text = note


def _table(table: Element, grid: Grid) -> None:
    def line(part: Element, tag: str, cells: Sequence[str]) -> Element:
        row = SubElement(part, "tr")
        for place, cell in enumerate(cells):
            SubElement(row, tag, {"class": "text"} if place in grid.texts else {}).text = cell
        return row

    SubElement(table, "caption").text = grid.title
    head, body = SubElement(table, "thead"), SubElement(table, "tbody")
    groups, columns = zip(*grid.headings, strict=True)
    if any(groups):
        row = SubElement(head, "tr", {"class": "groups"})
        for group, members in groupby(groups):
            SubElement(row, "th", colspan=str(len(list(members)))).text = group
        # No figure may be cut or wrapped, so a table of long ones is set smaller.
        cells = zip(columns, *grid.rows, grid.total, strict=True)
        width_em = _CHARACTER_EM * sum(max(map(len, column)) for column in cells)
        table.set("style", f"font-size: min(8pt, {_PAGE_MM / width_em:.2f}mm)")
    else:
        table.set("class", "prose")
    line(head, "th", columns)
    for texts in grid.rows:
        line(body, "td", texts)
    line(body, "td", grid.total).set("class", "total")

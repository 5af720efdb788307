"""A training report: one Markdown page and its plots, written beside a model set."""

from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure
from rich import box
from rich.table import Column, Table

from meterd.inference.card import Card, Scores

REPORT_FILE = "report.md"
_DOTS_AN_INCH = 80

Cell = str | float | None  # None leaves the cell empty


class Report:
    def __init__(self, title: str) -> None:
        self._blocks = [f"# {title}"]
        self._images: dict[str, bytes] = {}

    def heading(self, text: str) -> None:
        self._blocks.append(f"## {text}")

    def text(self, markdown: str) -> None:
        self._blocks.append(markdown)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        lines = (headings, ["---"] * len(headings), *rows)
        self._blocks.append("\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines))

    def plot(self, name: str, caption: str, figure: Figure) -> None:
        image = BytesIO()
        figure.savefig(image, format="png", dpi=_DOTS_AN_INCH, metadata={"Software": None})
        self._images[f"{name}.png"] = image.getvalue()
        self._blocks.append(f"![{caption}]({name}.png)")

    def add_card(self, card: Card) -> None:
        self.heading("The set as written")
        self.text(card.made.method)
        self.table(*_score_rows(card.scores))
        quick = " A quick run, not fit to meter with." if card.made.quick else ""
        self.text(f"Recipe `{card.made.recipe}`, seed {card.made.seed}.{quick}")

    def write(self, folder: Path) -> tuple[str, ...]:
        """Writes the page and its plots, and returns their names, the page's first."""
        files = {REPORT_FILE: ("\n\n".join(self._blocks) + "\n").encode(), **self._images}
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return tuple(files)


def score_table(scores: Scores) -> Table:
    """Lays out the scores for a terminal."""
    (trial, *headings), rows = _score_rows(scores)
    columns = (Column("\n".join(text.split()), no_wrap=True) for text in headings)
    table = Table(trial, *columns, box=box.SIMPLE_HEAD, padding=0)
    for row in rows:
        table.add_row(*(_text(cell, digits=3) for cell in row))
    return table


def _score_rows(scores: Scores) -> tuple[list[str], list[list[Cell]]]:
    figures = list(dict.fromkeys(name for trial in scores.values() for name in trial))
    short = (name.replace("calorific_value", "CV").replace("_pct", " %") for name in figures)
    headings = [name.replace("_", " ") for name in short]
    rows: list[list[Cell]] = [[name, *map(trial.get, figures)] for name, trial in scores.items()]
    return ["trial", *headings], rows


def _text(cell: Cell, digits: int = 4) -> str:
    if cell is None:
        return ""
    return cell if isinstance(cell, str) else f"{cell:.{digits}g}"

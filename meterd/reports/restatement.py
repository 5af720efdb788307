"""A correction for reading: each gas day before and after."""

from collections import Counter
from collections.abc import Sequence

from meterd.metering.catalogue import ENERGY
from meterd.metering.corrections.correction import CorrectedDay
from meterd.metering.totals.amounts import NOTHING, Counts
from meterd.outputs.display import UNKNOWN, DisplayUnits
from meterd.reports.text import table


def describe_days(days: Sequence[CorrectedDay], units: DisplayUnits) -> str:
    symbol = units.of(ENERGY).symbol
    lines = [
        ["gas day", "before", "U95", "after", "U95", "change", "change"],
        ["", symbol, "%", symbol, "%", symbol, "%"],
    ]
    for day in days:
        u95s_pct = day.before_u95_pct, day.after_u95_pct if day.pieces else day.before_u95_pct
        lines.append(_line(str(day.gas_day), day.before, day.change, u95s_pct, units))
    if len(days) > 1:
        lines.append(_line("all", *_sums(days), (None, None), units))
    return "\n".join(["Net energy in the range:", table(lines, left={0}), *_left(days, units)])


def describe_change(days: Sequence[CorrectedDay], units: DisplayUnits) -> str:
    """Words the sum of the changes."""
    before, change = _sums(days)
    size = f"{_signed(change, units)} {units.of(ENERGY).symbol}"
    return f"{size} ({_share(before, change)} %)" if before.energy_uj else size


def _sums(days: Sequence[CorrectedDay]) -> tuple[Counts, Counts]:
    return sum((day.before for day in days), NOTHING), sum((day.change for day in days), NOTHING)


def _line(
    label: str,
    before: Counts,
    change: Counts,
    u95s_pct: Sequence[float | None],
    units: DisplayUnits,
) -> list[str]:
    old, new = (UNKNOWN if u95_pct is None else f"{u95_pct:.2f}" for u95_pct in u95s_pct)
    amounts = units.amount(ENERGY, before), old, units.amount(ENERGY, before + change), new
    return [label, *amounts, _signed(change, units), _share(before, change)]


def _signed(change: Counts, units: DisplayUnits) -> str:
    return "+" * (change.energy_uj > 0) + units.amount(ENERGY, change)


def _share(before: Counts, change: Counts) -> str:
    return (
        f"{100 * change.energy_uj / abs(before.energy_uj):+z.3f}" if before.energy_uj else UNKNOWN
    )


def _left(days: Sequence[CorrectedDay], units: DisplayUnits) -> list[str]:
    """Says where gas could not be worked out again."""
    said = []
    for why, energy_uj in sum((Counter(day.left_uj) for day in days), Counter[str]()).items():
        where = ", ".join(str(day.gas_day) for day in days if why in day.left_uj)
        size = f"{units.amount(ENERGY, Counts(energy_uj))} {units.of(ENERGY).symbol}"
        said.append(f"{size} {why}, and is corrected for a flowmeter's error only: on {where}.")
    return said

"""Sets cells that are worked out again against what has been booked for them."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from msgspec.structs import astuple, replace

from meterd.metering.corrections.adjustment import Adjustment, Piece, standing
from meterd.metering.corrections.cells import Cell
from meterd.metering.corrections.correction import CorrectedDay, Correction, by_day, net_of
from meterd.metering.corrections.facts import InstrumentError
from meterd.metering.corrections.replay import Replayed, replay
from meterd.metering.gas_quality.history import History
from meterd.metering.plan import MeterRun
from meterd.metering.totals.amounts import NOTHING, Counts
from meterd.metering.totals.calendar import Calendar

# Hours and their minutes give results that differ by about this, which is no correction.
_NEGLIGIBLE = 2e-5


def known_errors(
    earlier: Sequence[Adjustment], new: Sequence[InstrumentError]
) -> list[InstrumentError]:
    """Lists the errors that stand, each once, and the one that was given last at the end."""
    given = [*(error for one in standing(earlier) for error in one.errors), *new]
    return [*dict.fromkeys(reversed(given))][::-1]


def restated(
    run: MeterRun,
    history: History,
    calendar: Calendar,
    cells: Sequence[Cell],
    earlier: Sequence[Adjustment],
    basis: Adjustment,
) -> Correction:
    """Works cells out again, with every analysis and every error that is known."""
    errors = known_errors(earlier, basis.errors)
    days = by_day(calendar, cells, replay(run, history, errors, cells))
    judged = [one for one in standing(earlier) if one.energy_u95_pct is not None]
    count = len(history.records)
    method = [f"restated with {count or 'no'} {'analysis' if count == 1 else 'analyses'}"]
    method += (str(e) for e in errors if e.start_ms < basis.end_ms and basis.start_ms < e.end_ms)
    numbers = tuple(record.number for record in history.laboratory)
    basis = replace(basis, method="; ".join(method), analyses=numbers)
    return Correction([_day(*day, judged) for day in days.items()], basis)


def _day(
    gas_day: date, found: Sequence[tuple[Cell, Replayed]], judged: Sequence[Adjustment]
) -> CorrectedDay:
    old, new, pieces = NOTHING, NOTHING, []  # both directions together
    old_doubt_uj, left_uj = 0.0, Counter[str]()
    first_ms, last_ms = found[0][0].start_ms, found[-1][0].end_ms
    judged = [one for one in judged if one.start_ms < last_ms and first_ms < one.end_ms]
    for cell, again in found:
        was = cell.totals + cell.restated
        changes = again.forward - was.forward, again.reverse - was.reverse
        pieces.append(Piece(cell.start_ms, cell.end_ms, *changes))
        old, new = old + was.forward + was.reverse, new + again.forward + again.reverse
        old_doubt_uj += (was.forward + was.reverse).energy_uj * _u95_pct(cell, judged) / 100
        left_uj += again.left_uj
    matters = any(
        abs(b - a) > _NEGLIGIBLE * a for a, b in zip(astuple(old), astuple(new), strict=True)
    )
    return CorrectedDay(
        gas_day=gas_day,
        before=net_of(cell for cell, _ in found),
        pieces=tuple(pieces) if matters else (),
        before_u95_pct=_share_pct(old_doubt_uj, old),
        after_u95_pct=_share_pct(sum(again.doubt_uj for _, again in found), new),
        left_uj=left_uj,
    )


def _share_pct(doubt_uj: float, gas: Counts) -> float | None:
    return 100 * doubt_uj / gas.energy_uj if doubt_uj and gas.energy_uj else None


def _u95_pct(cell: Cell, judged: Sequence[Adjustment]) -> float:
    """Gives a cell's uncertainty as last restated, or else as metered."""
    for one in reversed(judged):
        if one.start_ms <= cell.start_ms < one.end_ms:
            return one.energy_u95_pct or 0.0
    weights = [(part.totals.forward + part.totals.reverse).energy_uj for part in cell.parts]
    doubts = (part.u95_pct * weight for part, weight in zip(cell.parts, weights, strict=True))
    return sum(doubts) / (sum(weights) or 1)

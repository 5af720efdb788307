"""Works a correction out from a site's stored records. The daemon need not be running."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import InputError, MeterdError
from meterd.metering.commands import Adjust
from meterd.metering.corrections import cells as cutting
from meterd.metering.corrections.adjustment import Adjustment, Piece, standing
from meterd.metering.corrections.cells import Cell
from meterd.metering.corrections.facts import InstrumentError, StatedGas
from meterd.metering.corrections.replay import replay
from meterd.metering.corrections.restatement import RestatedDay, booked_in, by_day, restated_day
from meterd.metering.corrections.stated import completed, stated_pieces
from meterd.metering.gas_quality.history import History
from meterd.metering.instant import iso_time
from meterd.metering.plan import MeterRun
from meterd.metering.quantities import Amount
from meterd.metering.totals.amounts import NOTHING, Counts, Totals
from meterd.metering.totals.calendar import HOUR_MS, Calendar, Span
from meterd.metering.totals.periods import Period
from meterd.metering.watch.verdict import with_suspicion
from meterd.store import adjustments, ledger, records

_NEAR_MS = (
    HOUR_MS,
    24 * HOUR_MS,
    31 * 24 * HOUR_MS,
)  # where to look for gas like that of a stated amount


class Correction(Struct, frozen=True):
    """What a correction would book."""

    days: list[RestatedDay]
    request: Adjust


class Books:
    """One run's records and adjustments, in a database that must stay open."""

    def __init__(self, database: sqlite3.Connection, run: MeterRun, calendar: Calendar) -> None:
        self._database, self._run, self._calendar = database, run, calendar
        state = ledger.load(database)
        if (stored := state.runs.get(run.name)) is None:
            raise MeterdError(f"run {run.name!r} has metered nothing yet")
        self._stored, self._known = stored, state.adjusted
        self._earlier = adjustments.load(database, run.name)
        self.history = with_suspicion(state.history(run.name), stored.watch)
        self.closed_ms = stored.totaliser.minute.start_ms

    def restated(
        self,
        start_ms: int,
        end_ms: int,
        reason: str,
        new: Sequence[InstrumentError] = (),
        history: History | None = None,
    ) -> Correction:
        """Works a range out again, with every analysis and every error that is known."""
        history = history or self.history
        worked = [one for one in self._earlier if not one.stated]
        errors = [
            *dict.fromkeys(reversed([*(e for one in standing(worked) for e in one.errors), *new]))
        ][::-1]
        cuts_ms = [ms for error in errors for ms in (error.start_ms, error.end_ms)]
        cells, inside = self._cells(start_ms, end_ms, cuts_ms)
        own, shared = [cells[index] for index in inside], booked_in(cells, worked)
        found = [
            *zip(
                own,
                (shared[i] for i in inside),
                replay(self._run, history, errors, own),
                strict=True,
            )
        ]
        stated = booked_in(cells, (one for one in self._earlier if one.stated))
        days = []
        for day, places in by_day(self._calendar, own).items():
            again = restated_day(day, (found[place] for place in places), self._of_day(day, worked))
            more = sum((_net(stated[inside[place]]) for place in places), NOTHING)
            days.append(replace(again, before=again.before + more))
        numbers = tuple(record.number for record in history.laboratory)
        method = _method(
            history, [e for e in errors if e.start_ms < end_ms and start_ms < e.end_ms]
        )
        return self._correction(days, reason, method, errors=tuple(new), analyses=numbers)

    def stated(
        self, start_ms: int, end_ms: int, reason: str, amount: Amount, size_si: float, reverse: bool
    ) -> Correction:
        """Adds an amount of gas to a range."""
        cells, inside = self._cells(start_ms, end_ms, ())
        own, shared = [cells[index] for index in inside], booked_in(cells, self._earlier)
        counts = completed(amount, size_si, self._gas_near(start_ms, end_ms))
        gas = StatedGas(start_ms, end_ms, *((NOTHING, counts) if reverse else (counts, NOTHING)))
        pieces, days = stated_pieces(gas, own, self._earlier), []
        for day, places in by_day(self._calendar, own).items():
            totals = sum((own[place].totals for place in places), Totals())
            before = sum((_net(shared[inside[place]]) for place in places), _net(totals))
            due = tuple(p for p in map(pieces.__getitem__, places) if _net(p) != NOTHING)
            days.append(RestatedDay(day, before, None, None, due, Counter()))
        return self._correction(days, reason, f"stated {amount.label}", stated=gas)

    def reversed(self, number: int, reason: str) -> Correction:
        """Undoes an adjustment, and forgets the errors that it gave."""
        if not (undone := [one for one in standing(self._earlier) if one.number == number]):
            by = next((one.number for one in self._earlier if one.reverses == number), None)
            is_known = any(one.number == number for one in self._earlier)
            why = f"was reversed by {by}" if by else "is a reversal; restate instead"
            raise InputError(
                f"adjustment {number} {why}"
                if is_known
                else f"run {self._run.name!r} has no adjustment {number}"
            )
        drafts = [
            replace(
                one,
                pieces=tuple(
                    Piece(p.start_ms, p.end_ms, -p.forward, -p.reverse) for p in one.pieces
                ),
                energy_u95_pct=None,
                method=f"reversal of adjustment {number}",
                reason=reason,
                errors=(),
                analyses=(),
                reverses=number,
            )
            for one in undone
        ]
        days = []
        for one in drafts:
            day = self._calendar.gas_day(one.start_ms)
            hours = self._hours(*self._calendar.bounds_ms("day", one.start_ms))
            metered = _net(sum((hour.accumulation.totals for hour in hours), Totals()))
            before = sum(map(_net, self._of_day(day, self._earlier)), metered)
            days.append(RestatedDay(day, before, None, None, one.pieces, Counter()))
        return Correction(days, Adjust(self._run.name, drafts, self._known))

    def _correction(
        self, days: list[RestatedDay], reason: str, method: str, **facts: object
    ) -> Correction:
        drafts = [
            Adjustment(
                run=self._run.name,
                reference=self._stored.reference,
                start_ms=min(piece.start_ms for piece in day.pieces),
                end_ms=max(piece.end_ms for piece in day.pieces),
                pieces=day.pieces,
                energy_u95_pct=day.after_u95_pct,
                method=method,
                reason=reason,
            )
            for day in days
            if day.pieces
        ]
        return Correction(
            days, Adjust(self._run.name, [replace(d, **facts) for d in drafts], self._known)
        )

    def _of_day(self, day: date, among: Sequence[Adjustment]) -> list[Adjustment]:
        start_ms, end_ms = self._calendar.bounds_ms("day", self._calendar.day_start_ms(day))
        return [one for one in among if start_ms <= one.start_ms < end_ms]

    def _cells(
        self, start_ms: int, end_ms: int, cuts_ms: Sequence[int]
    ) -> tuple[list[Cell], list[int]]:
        """Gives the cells of the hours that a range touches, and the places of those within it."""
        hours = self._hours(start_ms, end_ms)
        self._require_closed(start_ms, end_ms, hours)
        booked_ms = (
            ms for one in self._earlier for p in one.pieces for ms in (p.start_ms, p.end_ms)
        )
        cells = [*cutting.cut(hours, [start_ms, end_ms, *cuts_ms, *booked_ms], self._minutes)]
        return cells, [i for i, cell in enumerate(cells) if start_ms <= cell.start_ms < end_ms]

    def _require_closed(self, start_ms: int, end_ms: int, hours: Sequence[Period]) -> None:
        if end_ms > self.closed_ms:
            raise InputError(
                f"the range is still open: it ends at {iso_time(end_ms)}, and records are closed "
                f"up to {iso_time(self.closed_ms)}"
            )
        oldest = records.oldest(self._database, self._run.name, "hour")
        if oldest and oldest.number > 1 and start_ms < oldest.start_ms:
            raise InputError(
                f"the range has expired: it starts at {iso_time(start_ms)}, and the hour records "
                f"before {iso_time(oldest.start_ms)} are no longer kept"
            )
        if not hours:
            raise InputError(
                f"there are no records from {iso_time(start_ms)} to {iso_time(end_ms)}"
            )

    def _hours(self, start_ms: int, end_ms: int) -> list[Period]:
        """Lists the hours that a range touches. Of the open one, its closed minutes are taken."""
        hours = self._periods("hour", start_ms - HOUR_MS, end_ms)
        so_far = replace(self._stored.totaliser.hour, end_ms=self.closed_ms)
        hours += [so_far] if so_far.accumulation.duration_s else []
        return [hour for hour in hours if hour.start_ms < end_ms and start_ms < hour.end_ms]

    def _minutes(self, hour: Period) -> list[Period]:
        return self._periods("minute", hour.start_ms, hour.end_ms)

    def _periods(self, span: Span, start_ms: int, end_ms: int) -> list[Period]:
        damaged: set[tuple[str, int]] = set()
        found = records.periods(
            self._database, self._run.name, self._stored, span, start_ms, end_ms, damaged
        )
        periods = [record.period for record in found if record.closed]
        if damaged:
            raise MeterdError(f"{span} record {min(damaged)[1]} is damaged; run `meterd verify`")
        return periods

    def _gas_near(self, start_ms: int, end_ms: int) -> Counts:
        """Gives gas to take proportions from. An amount that is stated again keeps its own."""
        for one in reversed(standing(self._earlier)):
            old = one.stated
            if old and (old.start_ms, old.end_ms) == (start_ms, end_ms) and _net(old) != NOTHING:
                return old.forward + old.reverse
        gas = NOTHING
        for near_ms in _NEAR_MS:
            hours = (
                hour.accumulation for hour in self._hours(start_ms - near_ms, end_ms + near_ms)
            )
            # Volume that was counted without its energy would spoil the proportions.
            parts = (s.totals for hour in hours for s in hour.segments or [hour])
            gas = sum(
                (t.forward + t.reverse for t in parts if (t.forward + t.reverse).energy_uj), NOTHING
            )
            if gas != NOTHING:
                break
        return gas


def _net(both: Piece | Totals | Adjustment | StatedGas) -> Counts:
    return both.forward - both.reverse


def _method(history: History, errors: Sequence[InstrumentError]) -> str:
    count = len(history.records)
    parts = [f"restated with {count or 'no'} {'analysis' if count == 1 else 'analyses'}"]
    return "; ".join([*parts, *map(str, errors)])

"""Works a correction out from a site's stored records. The daemon need not be running."""

import sqlite3
from collections.abc import Sequence

from msgspec.structs import replace

from meterd.errors import InputError, MeterdError
from meterd.metering.commands import Adjust
from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.corrections.cells import Cell, cut, with_booked
from meterd.metering.corrections.correction import Correction, net_of
from meterd.metering.corrections.facts import InstrumentError
from meterd.metering.corrections.restatement import known_errors, restated
from meterd.metering.corrections.reversal import reversal
from meterd.metering.corrections.stated import StatedAmount, stated
from meterd.metering.gas_quality.history import History
from meterd.metering.instant import iso_time
from meterd.metering.plan import MeterRun
from meterd.metering.totals.amounts import Counts
from meterd.metering.totals.calendar import HOUR_MS, Calendar, Span
from meterd.metering.totals.periods import Period
from meterd.metering.watch.verdict import with_suspicion
from meterd.store import adjustments, ledger, records

_NEARBY_H = 1, 24, 31 * 24  # where to look for gas like that of a stated amount


class Books:
    """One run's records and adjustments, in a database that must stay open."""

    def __init__(self, database: sqlite3.Connection, run: MeterRun, calendar: Calendar) -> None:
        self._database, self._run, self._calendar = database, run, calendar
        state = ledger.load(database)
        if (stored := state.runs.get(run.name)) is None:
            raise MeterdError(f"run {run.name!r} has metered nothing yet")
        self._stored, self._known = stored, state.adjusted
        self._earlier = adjustments.load(database, run.name)
        self._history = with_suspicion(state.history(run.name), stored.watch)
        self.closed_ms = stored.totaliser.minute.start_ms

    def restated(
        self,
        start_ms: int,
        end_ms: int,
        reason: str,
        errors: Sequence[InstrumentError] = (),
        history: History | None = None,
    ) -> Correction:
        basis = replace(self._basis(start_ms, end_ms, reason), errors=tuple(errors))
        known = known_errors(self._earlier, errors)
        cells = self._cells(start_ms, end_ms, [ms for e in known for ms in (e.start_ms, e.end_ms)])
        history = history or self._history
        return restated(self._run, history, self._calendar, cells, self._earlier, basis)

    def stated(self, start_ms: int, end_ms: int, reason: str, given: StatedAmount) -> Correction:
        basis, cells = self._basis(start_ms, end_ms, reason), self._cells(start_ms, end_ms)
        nearby = (self._hours(start_ms - h * HOUR_MS, end_ms + h * HOUR_MS) for h in _NEARBY_H)
        return stated(given, nearby, self._calendar, cells, self._earlier, basis)

    def reversed(self, number: int, reason: str) -> Correction:
        return reversal(self._run.name, number, reason, self._calendar, self._earlier, self._net)

    def request(self, correction: Correction) -> Adjust:
        return Adjust(self._run.name, correction.drafts, self._known)

    def _basis(self, start_ms: int, end_ms: int, reason: str) -> Adjustment:
        """Begins the adjustment of a range. Raises unless that is closed, and still kept."""
        start, end, name = iso_time(start_ms), iso_time(end_ms), self._run.name
        if end_ms > self.closed_ms:
            raise InputError(
                f"the range is still open: it ends at {end}, and records are closed up to "
                f"{iso_time(self.closed_ms)}"
            )
        oldest = records.oldest(self._database, name, "hour")
        if oldest and oldest.number > 1 and start_ms < oldest.start_ms:
            raise InputError(
                f"the range has expired: it starts at {start}, and the hour records before "
                f"{iso_time(oldest.start_ms)} are no longer kept"
            )
        return Adjustment(
            run=name,
            reference=self._stored.reference,
            start_ms=start_ms,
            end_ms=end_ms,
            reason=reason,
        )

    def _net(self, start_ms: int, end_ms: int) -> Counts:
        return net_of(self._cells(start_ms, end_ms))

    def _cells(self, start_ms: int, end_ms: int, cuts_ms: Sequence[int] = ()) -> list[Cell]:
        """Gives the cells of a range, each with what has been booked for it."""
        if not (hours := self._hours(start_ms, end_ms)):
            raise InputError(
                f"there are no records from {iso_time(start_ms)} to {iso_time(end_ms)}"
            )
        # An hour that is cut shares what was booked for it with its cells outside the range.
        near = [
            a
            for a in self._earlier
            if a.start_ms < end_ms + HOUR_MS and start_ms - HOUR_MS < a.end_ms
        ]
        booked_ms = (ms for one in near for p in one.pieces for ms in (p.start_ms, p.end_ms))
        cells = cut(hours, [start_ms, end_ms, *cuts_ms, *booked_ms], self._minutes)
        return [cell for cell in with_booked(cells, near) if start_ms <= cell.start_ms < end_ms]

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
        window = span, start_ms, end_ms
        found = records.periods(self._database, self._run.name, self._stored, *window, damaged)
        periods = [record.period for record in found if record.closed]
        if damaged:
            raise MeterdError(f"{span} record {min(damaged)[1]} is damaged; run `meterd verify`")
        return periods

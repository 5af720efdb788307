"""A run's records over a window, with the open period, the stretches without any, and sums."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.errors import MeterdError
from meterd.metering.state import RunState, SiteState
from meterd.metering.stations.names import chosen_runs, is_station
from meterd.metering.totals.amounts import Accumulation
from meterd.metering.totals.calendar import Calendar, Span
from meterd.metering.totals.periods import PeriodRecord
from meterd.reports.window import LONGEST_PERIOD_MS, choose_window, dated_ms
from meterd.store import ledger, records


class ReportRow(Struct, frozen=True):
    run: str | None  # None in a sum over runs
    state: Literal["closed", "open", "no_record", "sum"]
    start_ms: int
    end_ms: int
    accumulation: Accumulation | None = None
    reference: str | None = None
    configuration_hash: str | None = None
    models_hash: str | None = None
    repeats: bool = False  # see `repeats_gas`


_ByReference = dict[str | None, ReportRow]


class PeriodReport:
    """The runs' periods in a window. They are read on demand, so the database must stay open."""

    def __init__(
        self,
        database: sqlite3.Connection,
        calendar: Calendar,
        span: Span,
        first: str | None = None,
        last: str | None = None,
        run: str | None = None,
    ) -> None:
        self.calendar = calendar
        self.damaged: set[tuple[str, int]] = set()  # records that were met, and left out
        self._database = database
        self._state = ledger.load(database)
        self.runs = chosen_runs(run, self._state.runs)
        self.references = {self._state.runs[name].reference for name in self.runs}
        self.stored_ms, latest_ms = stored_and_latest_ms(self._state, self.runs)
        self.window = choose_window(calendar, span, first, last, latest_ms)

    def repeats(self, run: str) -> bool:
        return repeats_gas(run, self._state.runs[run])

    def rows(self, run: str) -> Iterator[ReportRow]:
        """Lists a run's periods, and the stretches without any, so that they cover the window."""
        span, start_ms, end_ms = self.window
        covered_ms = start_ms
        state = self._state.runs[run]
        # It looks further back, since a period that starts before the window may reach into it.
        since_ms = start_ms - LONGEST_PERIOD_MS
        found = records.periods(self._database, run, state, span, since_ms, end_ms, self.damaged)
        repeats = self.repeats(run)
        for row in (_row(record, repeats) for record in found):
            if row.start_ms > covered_ms:
                yield ReportRow(run, "no_record", covered_ms, row.start_ms)
            if start_ms <= dated_ms(row, span) < end_ms:
                yield row
            covered_ms = max(covered_ms, row.end_ms)
        if covered_ms < end_ms:
            yield ReportRow(run, "no_record", covered_ms, end_ms)

    def require_undamaged(self) -> None:
        """Raises if a row that has been read was damaged, since the sums then lack its gas."""
        require_undamaged(self.window.span, self.damaged, "counts as no record")


def stored_and_latest_ms(state: SiteState, runs: Iterable[str]) -> tuple[int, int]:
    """Gives the last commit's time, and that of any open period that a clock was set back from."""
    if state.tick is None:
        raise MeterdError("nothing has been metered yet")
    opened_ms = (state.runs[name].totaliser.minute.start_ms for name in runs)
    return state.tick.record_ms, max([state.tick.record_ms, *opened_ms])


def repeats_gas(name: str, run: RunState) -> bool:
    """Says whether other runs count this gas too, as they do a station's or a check meter's."""
    return is_station(name) or run.checks is not None


def require_undamaged(span: Span, damaged: set[tuple[str, int]], outcome: str) -> None:
    if damaged:
        run, number = min(damaged, key=str)
        more = f", like {len(damaged) - 1} more," if len(damaged) > 1 else ""
        raise MeterdError(
            f"{span} record {number} of run {run!r}{more} is damaged and {outcome}; "
            "run `meterd verify`"
        )


def _row(record: PeriodRecord, repeats: bool) -> ReportRow:
    period = record.period
    hashes = (record.configuration_hash, record.models_hash) if record.closed else (None, None)
    return ReportRow(
        record.run,
        "closed" if record.closed else "open",
        period.start_ms,
        period.end_ms,
        period.accumulation,
        record.reference,
        hashes[0],
        hashes[1],
        repeats,
    )


class Sums:
    """Adds up closed periods on their integers, and keeps references apart."""

    def __init__(self) -> None:
        self._by_run: defaultdict[str | None, _ByReference] = defaultdict(dict)
        self._repeating: set[str | None] = set()

    def passing(self, rows: Iterable[ReportRow]) -> Iterator[ReportRow]:
        """Counts the rows as they go by."""
        for row in rows:
            if row.state == "closed":
                _add(self._by_run[row.run], row.run, row)
                if row.repeats:
                    self._repeating.add(row.run)
            yield row

    def of(self, run: str) -> list[ReportRow]:
        return list(self._by_run.get(run, {}).values())

    def every(self, runs: Iterable[str]) -> Iterator[ReportRow]:
        for run in runs:
            yield from self.of(run)
        yield from self.over_runs()

    def over_runs(self) -> list[ReportRow]:
        """Adds up the runs' sums, if there are several, without check meters and stations."""
        overall: _ByReference = {}
        counted = [sums for run, sums in self._by_run.items() if run not in self._repeating]
        for sums in counted:
            for row in sums.values():
                _add(overall, None, row)
        return list(overall.values()) if len(counted) > 1 else []


def _add(sums: _ByReference, run: str | None, row: ReportRow) -> None:
    start_ms, end_ms, accumulation = row.start_ms, row.end_ms, row.accumulation
    if (before := sums.get(row.reference)) and before.accumulation and accumulation:
        start_ms, end_ms = min(start_ms, before.start_ms), max(end_ms, before.end_ms)
        # No sum shows segments, and each would be compared with all those before it.
        accumulation = before.accumulation + replace(accumulation, segments=())
    sums[row.reference] = ReportRow(run, "sum", start_ms, end_ms, accumulation, row.reference)

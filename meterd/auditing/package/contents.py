"""What a package holds. Each field is one JSON file, whose names never change."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct

from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.corrections.booking import month_of
from meterd.metering.instant import to_wall_ms
from meterd.metering.totals.calendar import Calendar
from meterd.metering.totals.periods import Period, PeriodRecord
from meterd.reports.window import Stretch, dated_ms
from meterd.store.audit import AuditEntry, Head
from meterd.store.format import (
    StoredAdjustment,
    StoredAlarmChange,
    StoredAnalysis,
    StoredRecord,
    StoredSetup,
    mirror,
)

FORMAT = 1

_Moment = Annotated[datetime, Meta(tz=True)]


class Heading(Struct, frozen=True, kw_only=True):
    format: int
    version: str  # of the meterd that wrote it
    site: str
    runs: tuple[str, ...]
    start: _Moment
    end: _Moment
    time_zone: str | None
    gas_day_start_hour: int
    open: bool  # the period had not ended
    minutes: bool
    stored_at: _Moment
    by: str
    audit_before: Head  # the entry from which the stretch of the log goes on
    audit_head: Head
    statements: bool = False
    late_days: dict[str, list[int]] = {}  # by run, day records that came after their month closed
    faults: tuple[str, ...] = ()  # what was damaged at the site, and is left out

    @property
    def start_ms(self) -> int:
        return to_wall_ms(self.start)

    @property
    def end_ms(self) -> int:
        return to_wall_ms(self.end)

    @property
    def calendar(self) -> Calendar:
        zone = ZoneInfo(self.time_zone) if self.time_zone else UTC
        return Calendar(zone, self.gas_day_start_hour)

    @property
    def months(self) -> tuple[str, str]:
        """The first and the last month that it touches, written as 2026-02."""
        first, last = map(self.calendar.gas_day, (self.start_ms, self.end_ms - 1))
        return month_of(first), month_of(last)

    def holds(self, day: Stretch) -> bool:
        """Says whether a gas day's record or adjustment is dated in this period."""
        return self.start_ms <= dated_ms(day) < self.end_ms

    def concerns(self, one: StoredAdjustment) -> bool:
        """Says whether an adjustment is of this period, or of an earlier one but billed in it."""
        first, last = self.months
        billed = first <= one.month <= last and one.month > self._own_month(one)
        overlaps = one.start_ms < self.end_ms and one.end_ms > self.start_ms
        return one.run in self.runs and (overlaps or billed)

    def _own_month(self, one: StoredAdjustment) -> str:
        return month_of(self.calendar.gas_day(dated_ms(one)))


class Link(Struct, frozen=True):
    """An audit entry, as the text that was hashed."""

    number: int
    text: str
    hash: str


class Mention(Struct, frozen=True):
    """Where the audit log tells of something."""

    entry: int
    time: str
    by: str


class KnownAnalysis(Struct, frozen=True):
    run: str
    analysis: StoredAnalysis
    given: Mention | None  # a chromatograph's results are not logged
    withdrawn: Mention | None = None


class Contents(Struct, frozen=True, dict=True):
    package: Heading
    records: list[StoredRecord]  # each run's in the order of writing
    adjustments: list[StoredAdjustment]
    analyses: list[KnownAnalysis]
    configurations: list[StoredSetup]
    models: dict[str, dict[str, Any] | None]
    alarms: list[StoredAlarmChange]
    audit: list[Link]

    @cached_property
    def periods(self) -> list[PeriodRecord]:
        return mirror(self.records, list[PeriodRecord])

    @cached_property
    def days(self) -> defaultdict[str, list[Period]]:
        """Each run's gas days in the period."""
        days = defaultdict(list)
        for record in self.periods:
            if record.period.span == "day" and self.package.holds(record.period):
                days[record.run].append(record.period)
        return days

    @cached_property
    def strays(self) -> list[PeriodRecord]:
        """The days of another period that were written between two of this one.

        That comes of a clock that was set back. Without them, the totals would not join up.
        """
        return [
            one
            for one in self.periods
            if one.period.span == "day" and not self.package.holds(one.period)
            if (days := self.days[one.run]) and days[0].number < one.period.number < days[-1].number
        ]

    @cached_property
    def booked(self) -> list[Adjustment]:
        return mirror(self.adjustments, list[Adjustment])

    @cached_property
    def entries(self) -> list[AuditEntry]:
        return [_entry(link) for link in self.audit]

    def logged(self, kind: str) -> Iterator[AuditEntry]:
        return (entry for entry in self.entries if entry.kind == kind)


def _entry(link: Link) -> AuditEntry:
    try:
        return msgspec.json.decode(link.text, type=AuditEntry)
    except msgspec.DecodeError:
        return AuditEntry.damaged(link.number)

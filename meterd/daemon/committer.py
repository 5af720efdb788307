"""Writes the state, and all that is to be told of it, in one transaction."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from meterd.daemon.delivery import Delivery
from meterd.metering.alarms import AlarmChange
from meterd.metering.cycle import Notice
from meterd.metering.events import Event
from meterd.metering.state import SiteState
from meterd.metering.totals.periods import PeriodRecord
from meterd.outputs.payloads.alarms import AlarmState, AuditEvent
from meterd.outputs.payloads.totals import RunRecord
from meterd.store import audit, keyvalue, ledger, outbox, records, space
from meterd.store.database import is_disk_trouble, transaction
from meterd.store.outbox import Message
from meterd.store.settings import Retention

log = logging.getLogger(__name__)

_MOST_UNSAVED = 20_000
_SHEDDING_REPORT_MS = 3_600_000


class Committer:
    """Commits the state. While the disk takes nothing, `failure` says why and notices wait."""

    def __init__(self, database: sqlite3.Connection, state_dir: Path, retention: Retention) -> None:
        self.saved = ledger.load(database)
        self.retention = retention
        self.unsaved_facts: dict[str, object] = {}
        self.failure: str | None = None
        self.room = space.room(database, state_dir, retention.max_size_mb)
        self._database, self._state_dir = database, state_dir
        self._ballast = space.Ballast(state_dir)
        self._unsaved: list[tuple[int, Notice]] = []
        self._forgotten = 0
        self._shed = (0, 0)
        self._shed_reported_ms = -_SHEDDING_REPORT_MS

    def queue(self, notices: Iterable[Notice], at_ms: int) -> None:
        self._unsaved += ((at_ms, item) for item in notices)

    def commit(self, state: SiteState, delivery: Delivery, at_ms: int) -> list[Message] | None:
        """Writes everything, and returns the outbox's new messages; None if the disk refused."""
        try:
            self._make_room(len(state.runs), at_ms)
            messages = self._write(state, delivery)
        except sqlite3.Error as error:
            if not is_disk_trouble(error):
                raise
            self._failed(str(error))
            return None
        if self.failure:
            log.info("the state is being saved again")
        self.saved, self.failure = state, None
        self._unsaved, self.unsaved_facts, self._forgotten = [], {}, 0
        return messages

    def unsaved_alarms(self) -> Iterator[tuple[str, bytes]]:
        """Lists the alarms that the outbox cannot take yet, as messages with no `seq`."""
        for at_ms, item in self._unsaved:
            if isinstance(item, AlarmChange):
                yield _topic(item), msgspec.json.encode(AlarmState.of(item, None, at_ms))

    def _write(self, state: SiteState, delivery: Delivery) -> list[Message]:
        database = self._database
        with transaction(database):
            outbox.settle(database, delivery.accepted, delivery.refused)
            messages = []
            if self._unsaved:
                numbered = enumerate(self._unsaved, outbox.last_seq(database) + 1)
                messages = [self._file(item, seq, at_ms) for seq, (at_ms, item) in numbered]
                outbox.add(database, messages)
                outbox.count_lost(database, self._forgotten)
            ledger.save(database, state, self.saved)
            for name, value in self.unsaved_facts.items():
                keyvalue.put(database, name, value)
        return messages

    def _file(self, item: Notice, seq: int, at_ms: int) -> Message:
        payload: msgspec.Struct
        if isinstance(item, PeriodRecord):
            records.add(self._database, item, self.retention.records(item.period.span))
            payload = RunRecord.of(item, seq)
        elif isinstance(item, AlarmChange):
            payload = AlarmState.of(item, seq, at_ms)
        else:
            entry, digest = audit.append(self._database, item, at_ms)
            payload = AuditEvent(seq, digest, *msgspec.structs.astuple(entry))
        retain = isinstance(item, AlarmChange)
        return Message(seq, _topic(item), msgspec.json.encode(payload), retain)

    def _make_room(self, runs: int, at_ms: int) -> None:
        if not self._unsaved and not self.failure:  # only notices make the database grow
            return
        self.room = space.room(self._database, self._state_dir, self.retention.max_size_mb)
        if self.room.short:
            with transaction(self._database):
                stored, unsent = space.shed(self._database, runs)
            self._shed = (self._shed[0] + stored, self._shed[1] + unsent)
        elif not self.failure:
            self._ballast.take_on()
        if any(self._shed) and abs(at_ms - self._shed_reported_ms) >= _SHEDDING_REPORT_MS:
            detail = {"stored": self._shed[0], "unsent": self._shed[1]}
            self.queue([Event("minute_records_dropped", detail)], at_ms)
            self._shed, self._shed_reported_ms = (0, 0), at_ms

    def _failed(self, cause: str) -> None:
        if not self.failure:
            log.error("cannot save the state: %s; metering goes on in memory", cause)
        self.failure = cause
        self._ballast.drop()
        with suppress(sqlite3.Error):  # lets the log be written again from its start
            self._database.execute("PRAGMA wal_checkpoint")
        if len(self._unsaved) > _MOST_UNSAVED:
            kept = [(at, item) for at, item in self._unsaved if not _is_minute(item)]
            forgotten, self._unsaved = len(self._unsaved) - len(kept), kept
            self._forgotten += forgotten
            self._shed = (self._shed[0] + forgotten, self._shed[1] + forgotten)


def _is_minute(item: Notice) -> bool:
    return isinstance(item, PeriodRecord) and item.period.span == "minute"


def _topic(item: Notice) -> str:
    if isinstance(item, PeriodRecord):
        return f"{item.run}/records/{item.period.span}"
    if isinstance(item, AlarmChange):
        return f"{item.run}/alarms/{item.name}" if item.run else f"alarms/{item.name}"
    return "events"

"""Writes the state, and all that is to be told of it, in one transaction."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec

from meterd.daemon.delivery import Delivery
from meterd.metering.alarms import AlarmChange
from meterd.metering.bridging import Horizon, RestoredRecord
from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.cycle import Notice
from meterd.metering.events import Event
from meterd.metering.state import SiteState
from meterd.metering.totals.periods import PeriodRecord
from meterd.outputs.payloads.adjustments import RunAdjustment
from meterd.outputs.payloads.alarms import AlarmState, AuditEvent
from meterd.outputs.payloads.totals import RunRecord
from meterd.store import (
    adjustments,
    alarm_history,
    audit,
    keyvalue,
    ledger,
    outbox,
    progress,
    records,
    space,
)
from meterd.store.database import is_damage, is_disk_trouble, transaction
from meterd.store.folder import StateFolder
from meterd.store.outbox import Message
from meterd.store.settings import Retention
from meterd.store.witness import Testimony

log = logging.getLogger(__name__)

_MOST_UNSAVED = 20_000
_SHEDDING_REPORT_MS = 3_600_000


class Committer:
    """Commits the state. While the disk takes nothing, `failure` says why and notices wait."""

    def __init__(self, folder: StateFolder, retention: Retention) -> None:
        self.folder, self.retention = folder, retention
        self.saved = ledger.load(folder.database)
        self.reached = progress.read(folder.database)
        self.unsaved_facts: dict[str, object] = {}
        self.unsaved_repairs: dict[str, Callable[[sqlite3.Connection], None]] = {}
        self.failure: str | None = None
        self.damage: str | None = None  # why the file must be rebuilt before a commit
        self.witness_failure: str | None = None
        self.room = space.room(folder.database, folder.path, retention.max_size_mb)
        self._checkpointed = False
        self._unsaved: list[tuple[int, Notice]] = []
        self._forgotten = 0
        self._shed = (0, 0)
        self._shed_reported_ms = -_SHEDDING_REPORT_MS

    def queue(self, notices: Iterable[Notice], at_ms: int) -> None:
        for item in notices:
            if isinstance(item, Adjustment):
                self._unsaved.append((at_ms, adjustments.as_event(item)))
                self._checkpointed = False  # the witness could not bring it back from a lost log
            self._unsaved.append((at_ms, item))

    def commit(self, state: SiteState, delivery: Delivery, at_ms: int) -> list[Message] | None:
        """Writes everything, and returns the outbox's new messages; None if the disk refused."""
        if obstacle := self.folder.no_room or self.damage:
            self._failed(obstacle)
            return None
        try:
            self._make_room(len(state.runs), at_ms)
            messages = self._write(state, delivery)
        except (sqlite3.DatabaseError, OSError) as error:
            if is_damage(error):
                self.damage = str(error)
            elif not (isinstance(error, OSError) or is_disk_trouble(error)):
                raise
            self._failed(str(error))
            return None
        if self.failure:
            log.info("the state is being saved again")
        self.saved, self.failure = state, None
        self._unsaved, self.unsaved_facts, self.unsaved_repairs, self._forgotten = [], {}, {}, 0
        self.testify()
        if not self._checkpointed:
            # Were log and witness lost together, the file must not look new or just upgraded.
            self._checkpointed = self._checkpoint("TRUNCATE")
        self.folder.note_writing()
        return messages

    def testify(self) -> None:
        """Tells the witness what is saved. It is as durable as the database is set to be."""
        (durably,) = self._database.execute("PRAGMA synchronous").fetchone()
        try:
            self.folder.witness.write(Testimony.of(self.reached, self.saved), bool(durably))
            self.witness_failure = None
        except OSError as error:
            self.witness_failure = error.strerror
            self.folder.ballast.drop()

    def unsaved_alarms(self) -> Iterator[tuple[str, bytes]]:
        """Lists the alarms that the outbox cannot take yet, as messages with no `seq`."""
        for at_ms, item in self._unsaved:
            if isinstance(item, AlarmChange):
                yield _topic(item), msgspec.json.encode(AlarmState.of(item, None, at_ms))

    @property
    def _database(self) -> sqlite3.Connection:
        return self.folder.database

    def _write(self, state: SiteState, delivery: Delivery) -> list[Message]:
        database = self._database
        with transaction(database):
            for repair in self.unsaved_repairs.values():
                repair(database)
            horizon = progress.advance(database, state.tick)
            outbox.settle(database, delivery.accepted, delivery.refused)
            messages = []
            if self._unsaved:
                numbered = enumerate(self._unsaved, outbox.last_seq(database) + 1)
                messages = [self._file(item, seq, at, horizon) for seq, (at, item) in numbered]
                outbox.add(database, messages)
                outbox.count_lost(database, self._forgotten)
            ledger.save(database, state, self.saved)
            for name, value in self.unsaved_facts.items():
                keyvalue.put(database, name, value)
            reached = progress.read(database)
        self.reached = reached
        return messages

    def _file(self, item: Notice, seq: int, at_ms: int, horizon: Horizon | None) -> Message:
        payload: msgspec.Struct
        if isinstance(item, PeriodRecord):
            item = horizon.marked(item) if horizon else item
            records.add(self._database, item, self.retention.records(item.period.span))
            payload = RunRecord.of(item, seq)
        elif isinstance(item, Adjustment):
            adjustments.add(self._database, item)
            payload = RunAdjustment.of(item, seq)
        elif isinstance(item, AlarmChange):
            alarm_history.add(self._database, item, at_ms)
            payload = AlarmState.of(item, seq, at_ms)
        else:
            entry, digest = audit.append(self._database, item, at_ms)
            payload = AuditEvent(seq, digest, *msgspec.structs.astuple(entry))
        retain = isinstance(item, AlarmChange)
        return Message(seq, _topic(item), msgspec.json.encode(payload), retain)

    def _make_room(self, runs: int, at_ms: int) -> None:
        if not self._unsaved and not self.failure:  # only notices make the database grow
            return
        self.room = space.room(self._database, self.folder.path, self.retention.max_size_mb)
        if self.room.short:
            with transaction(self._database):
                stored, unsent = space.shed(self._database, runs)
            self._shed = (self._shed[0] + stored, self._shed[1] + unsent)
        elif not self.failure:
            self.folder.ballast.take_on()
        if any(self._shed) and abs(at_ms - self._shed_reported_ms) >= _SHEDDING_REPORT_MS:
            detail = {"stored": self._shed[0], "unsent": self._shed[1]}
            self.queue([Event("minute_records_dropped", detail)], at_ms)
            self._shed, self._shed_reported_ms = (0, 0), at_ms

    def _checkpoint(self, mode: str) -> bool:
        with suppress(sqlite3.Error):
            busy, *_ = self._database.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
            return not busy
        return False

    def _failed(self, cause: str) -> None:
        if not self.failure:
            log.error("cannot save the state: %s; metering goes on in memory", cause)
        self.failure = cause
        self.folder.ballast.drop()
        if not self.damage:
            self._checkpoint("PASSIVE")  # lets the log be written again from its start
            self.folder.note_writing()
        if len(self._unsaved) > _MOST_UNSAVED:
            kept = [(at, item) for at, item in self._unsaved if not _is_minute(item)]
            forgotten, self._unsaved = len(self._unsaved) - len(kept), kept
            self._forgotten += forgotten
            self._shed = (self._shed[0] + forgotten, self._shed[1] + forgotten)


def _is_minute(item: Notice) -> bool:
    return isinstance(item, PeriodRecord) and item.period.span == "minute"


def _topic(item: Notice) -> str:
    if isinstance(item, PeriodRecord):
        kind = "restored" if isinstance(item, RestoredRecord) else "records"
        return f"{item.run}/{kind}/{item.period.span}"
    if isinstance(item, AlarmChange):
        return outbox.alarm_topic(item.run, item.name)
    return f"{item.run}/adjustments" if isinstance(item, Adjustment) else "events"

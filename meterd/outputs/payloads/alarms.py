"""Alarms and audit entries."""

from typing import Annotated, Any, Self

from msgspec import Struct

from meterd.metering.alarms import AlarmChange, Level, Priority
from meterd.metering.instant import iso_time
from meterd.outputs.payloads.keys import Seq, Time, about


class AlarmState(Struct, frozen=True):
    """An alarm, whenever it changes state or cause, or is acknowledged."""

    seq: Annotated[
        int | None,
        about(
            "As in any outbox message; null in an early copy, sent while the disk cannot be "
            "written, and where the site has left a name or a broker"
        ),
    ]
    time: Time
    state: Annotated[Level, about("unknown: it cannot be judged")]
    since: Time
    last_judged: Annotated[Level, about("The last state other than unknown")]
    priority: Annotated[Priority, about("How urgent it is")]
    acknowledged: Annotated[bool, about("An operator has acknowledged it")]
    cause: Annotated[str, about("Why, in words for people")]

    @classmethod
    def of(cls, change: AlarmChange, seq: int | None, at_ms: int) -> Self:
        alarm = change.alarm
        return cls(
            seq=seq,
            time=iso_time(at_ms),
            state=alarm.state,
            since=iso_time(alarm.since_ms),
            last_judged=alarm.judged,
            priority=alarm.priority,
            acknowledged=alarm.acknowledged,
            cause=alarm.cause,
        )


class AuditEvent(Struct, frozen=True):
    """An entry of the audit log, with its hash in the chain."""

    seq: Seq
    hash: Annotated[str, about("Covers this entry and the one before it")]
    number: Annotated[int, about("The entry's place in the audit log")]
    time: Time
    kind: Annotated[str, about("What happened, such as start or configuration")]
    run: Annotated[str | None, about("Null for the site as a whole")]
    detail: Annotated[dict[str, Any], about("Its keys depend on the kind")]

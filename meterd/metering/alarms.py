"""The one alarm mechanism: levels, deadband, delay and acknowledgement."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.timeline import Tick

Level = Literal["normal", "warning", "alarm", "unknown"]
Priority = Literal["high", "medium", "low"]

DELAY_S = 10.0
NOT_JUDGED = "not judged yet"
_ENDED = "no longer configured"
_UNKNOWN_DELAY_S = 3.0  # one lost poll is no news, but an old `normal` must not stand for long


class AlarmCondition(Struct, frozen=True):
    """What this cycle says of one alarm, before any delay."""

    level: Level
    priority: Priority
    cause: str = ""
    delay_s: float = DELAY_S


class Alarm(Struct, frozen=True):
    """An alarm as it is annunciated."""

    state: Level
    priority: Priority
    since_ms: int
    cause: str = ""
    judged: Level = "unknown"  # the last state other than `unknown`
    acknowledged: bool = True
    differs_s: float | None = (
        None  # elapsed time since which conditions have disagreed with `state`
    )


class AlarmChange(Struct, frozen=True):
    """An alarm's new state. `run` is None for one of the site's own."""

    run: str | None
    name: str
    alarm: Alarm


def level_below(
    value: float, warning: float, alarm: float, deadband: float, now: Alarm | None
) -> Level:
    """Judges a value that must stay high. To leave a level it must rise by the deadband more."""
    held = now.judged if now else "normal"
    if value < alarm + (deadband if held == "alarm" else 0):
        return "alarm"
    raised = held in ("warning", "alarm")
    return "warning" if value < warning + (deadband if raised else 0) else "normal"


def update_alarms(
    alarms: Mapping[str, Alarm], conditions: Mapping[str, AlarmCondition], tick: Tick
) -> tuple[dict[str, Alarm], dict[str, Alarm]]:
    """Returns the alarms after this cycle, and those that changed. One with no condition ends."""
    reviewed, changed = dict(alarms), {}
    for name, condition in conditions.items():
        before = alarms.get(name)
        if before and before.state == condition.level and before.differs_s is None:
            continue
        after = reviewed[name] = _next_state(before, condition, tick)
        if before is None or after.state != before.state:
            changed[name] = after
    if len(reviewed) > len(conditions):
        for name in reviewed.keys() - conditions.keys():
            changed[name] = Alarm("unknown", reviewed.pop(name).priority, tick.timestamp_ms, _ENDED)
    return reviewed, changed


def _next_state(alarm: Alarm | None, condition: AlarmCondition, tick: Tick) -> Alarm:
    level = condition.level
    if level == "normal" and (alarm is None or alarm.cause == NOT_JUDGED):
        return Alarm(level, condition.priority, tick.timestamp_ms, judged=level)
    if alarm is None:
        cause = condition.cause if level == "unknown" else NOT_JUDGED
        alarm = Alarm(
            "unknown", condition.priority, tick.timestamp_ms, cause, "unknown", level != "unknown"
        )
    if level == alarm.state:
        return replace(alarm, differs_s=None)
    # One timer serves every other level, so flicker between two of them cannot hold off both.
    differs_s = tick.elapsed_s if alarm.differs_s is None else alarm.differs_s
    delay_s = _delay_s(alarm, condition, tick)
    if tick.elapsed_s - differs_s < delay_s:
        return replace(alarm, differs_s=differs_s)
    eased = level == "normal" or (level, alarm.state) == ("warning", "alarm")
    judged = alarm.judged if level == "unknown" else level
    acknowledged = alarm.acknowledged and eased
    cause = condition.cause or "cleared"
    return Alarm(level, condition.priority, tick.timestamp_ms, cause, judged, acknowledged)


def _delay_s(alarm: Alarm, condition: AlarmCondition, tick: Tick) -> float:
    if condition.level == "unknown":
        return 0.0 if tick.gap else min(condition.delay_s, _UNKNOWN_DELAY_S)
    # Otherwise a reading that drops out now and then would keep restarting the delay.
    if alarm.state == "unknown" and alarm.cause != NOT_JUDGED and condition.level != "normal":
        return 0.0
    return condition.delay_s

"""The alarms that call for attention, and what to say of each."""

from collections.abc import Callable, Iterable
from typing import Self, get_args

from msgspec import Struct

from meterd.metering.alarms import SEVERITY, Alarm, AlarmChange, Level, Priority
from meterd.metering.state import SiteState
from meterd.outputs.display import DisplayUnits
from meterd.reports.text import capitalised


class AlarmInWords(Struct, frozen=True):
    level: Level
    state: str
    began_ms: int
    acknowledgement: str  # empty if there is nothing to acknowledge
    story: str

    @classmethod
    def of(cls, alarm: Alarm, units: DisplayUnits, time: Callable[[int], str]) -> Self:
        if alarm.is_starting:
            return cls(alarm.coming or "unknown", "starting", alarm.since_ms, "", alarm.cause)
        state: str = "cleared" if alarm.state == "normal" else alarm.state
        parts = [units.cause_for_people(alarm.cause, alarm.figures)]
        if alarm.state == "normal":
            parts = [f"cleared at {time(alarm.since_ms)}"]
        elif alarm.was_raised:
            state = f"was {alarm.judged}, now unknown"
            parts = [f"was in {alarm.judged}; cannot be judged now: {parts[0]}"]
        if story := alarm.episode:
            worst = units.cause_for_people(story.cause, story.figures)
            if story.worst != alarm.state:
                parts.append(f"reached {story.worst} at {time(story.worst_ms)}: {worst}")
            elif story.worst_ms > alarm.since_ms and worst != parts[0]:
                parts.append(f"worst at {time(story.worst_ms)}: {worst}")
        return cls(
            alarm.level,
            state,
            story.began_ms if story else alarm.since_ms,
            "acknowledged" if alarm.acknowledged else "unacknowledged",
            ". ".join([parts[0], *map(capitalised, parts[1:])]),
        )


def standing_alarms(state: SiteState, runs: Iterable[str]) -> list[AlarmChange]:
    """Lists the alarms that are not normal, or await acknowledgement, the most pressing first."""
    owners = [(None, state.alarms), *((name, state.runs[name].alarms) for name in runs)]
    standing = [
        AlarmChange(run, name, alarm)
        for run, alarms in owners
        for name, alarm in alarms.items()
        if alarm.state != "normal" or not alarm.acknowledged
    ]
    return sorted(standing, key=lambda one: _rank(one.alarm))


def _rank(alarm: Alarm) -> tuple[int, int, bool]:
    priority = get_args(Priority).index(alarm.priority)
    return priority, -SEVERITY.index(alarm.level), alarm.acknowledged

"""The standing alarms as an operator needs them: what, since when, why, and what to do."""

import re
import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from msgspec import Struct

from meterd.metering.alarms import Alarm, AlarmChange
from meterd.metering.monitors.hydrate.monitor import alarm_name
from meterd.outputs.display import listed
from meterd.outputs.payloads.hydrates import Hydrates
from meterd.outputs.snapshot import Snapshot
from meterd.reports.alarms import AlarmInWords
from meterd.reports.hydrate_advice import remedies
from meterd.reports.text import capitalised
from meterd.web.levels import SEVERITIES, condition
from meterd.web.widgets import MAX_ROWS, WORST_FIRST, Severity, counted, site_time

_RUNS_NAMED = 5


class AlarmCard(Struct, frozen=True):
    """One alarm, or several that have one cause."""

    key: str
    level: Severity
    state: str
    title: str
    runs: list[str]
    more_runs: str
    story: str
    facts: str
    remedies: list[tuple[str, str]]
    command: str  # that acknowledges it


class AlarmList(Struct, frozen=True):
    cards: list[AlarmCard]
    note: str
    elsewhere: str  # a word on those of runs that are not in view


def alarm_list(snapshot: Snapshot, alarms: Iterable[AlarmChange], hidden: int) -> AlarmList:
    alike: dict[Hashable, list[AlarmChange]] = defaultdict(list)
    for one in sorted(alarms, key=lambda one: _urgency(one.alarm)):
        alike[_what_it_says(one)].append(one)
    groups = list(alike.values())
    rest = sum(map(len, groups[MAX_ROWS:]))
    of_devices = [
        first.alarm.cause
        for first, *_ in groups[:MAX_ROWS]
        if first.name.startswith("device-") and first.alarm.state == "alarm"
    ]
    return AlarmList(
        [_card(snapshot, group, of_devices) for group in groups[:MAX_ROWS]],
        f"Not shown: {counted(rest, 'less pressing alarm')}. Each run has its own." if rest else "",
        f"{counted(hidden, 'alarm')} on other runs" if hidden else "",
    )


def _urgency(alarm: Alarm) -> int:
    """Puts red before amber, and those that have cleared last."""
    return WORST_FIRST.index(SEVERITIES[alarm.level])


def _what_it_says(one: AlarmChange) -> Hashable:
    alarm, story = one.alarm, one.alarm.episode
    if alarm.figures or (story and story.figures):
        return one.run, one.name
    cleared_ms = alarm.since_ms if alarm.state == "normal" else None
    level = alarm.state, alarm.judged if alarm.was_raised else alarm.is_starting and alarm.coming
    past = story and (story.worst, story.cause)
    return level, alarm.priority, alarm.cause, alarm.acknowledged, cleared_ms, past


def _card(snapshot: Snapshot, group: Sequence[AlarmChange], of_devices: list[str]) -> AlarmCard:
    first = min(group, key=lambda one: one.alarm.since_ms)
    said = AlarmInWords.of(first.alarm, snapshot.units, partial(site_time, snapshot))
    names = list(dict.fromkeys(one.name for one in group))
    runs = list(dict.fromkeys(one.run for one in group if one.run))
    facts = [f"Began {site_time(snapshot, said.began_ms)}", f"{first.alarm.priority} priority"]
    # A cause keeps the figures that raised it, which a tile beside it has since moved on from.
    story = f"when raised: {said.story}" if first.alarm.figures else said.story
    for cause in of_devices if first.run else ():  # which a card of its own gives
        story = re.sub(rf": {re.escape(cause)}(?=[;.]|$)", ": the device is offline", story)
    return AlarmCard(
        key=f"{first.run}/{first.name}",
        level=SEVERITIES[said.level],
        state=said.state,
        title=listed(names),
        runs=runs[:_RUNS_NAMED],
        more_runs=f"and {len(runs) - _RUNS_NAMED:,} more" if len(runs) > _RUNS_NAMED else "",
        story=capitalised(story),
        facts=" · ".join(filter(None, [*facts, said.acknowledgement])),
        remedies=_remedies(snapshot, first),
        command="" if first.alarm.acknowledged else _acknowledging(names, runs),
    )


def _acknowledging(names: list[str], runs: list[str]) -> str:
    words = ["meterd", "ack", names[0] if len(names) == 1 else "--all"]
    if len(runs) == 1:
        words += "--run", runs[0]
    return shlex.join([*words, "--config", "FILE"])


def _remedies(snapshot: Snapshot, one: AlarmChange) -> list[tuple[str, str]]:
    """Advises only on a hydrate margin that is too small now."""
    if not one.run or condition(one.alarm) not in ("warning", "alarm"):
        return []
    rule = snapshot.site.runs[one.run].settings.hydrate
    found = Hydrates.of(snapshot.state.runs[one.run], rule, "")
    points = {alarm_name(name): point for name, point in {"": found.meter, **found.points}.items()}
    point = points.get(one.name)
    return list(remedies(point, rule, snapshot.units)) if point else []

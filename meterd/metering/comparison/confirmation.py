"""Clears a suspect instrument whose change the other run has seen too: that is the gas."""

import math
from statistics import median

from msgspec.structs import replace

from meterd.metering.comparison.blame import INPUTS
from meterd.metering.comparison.look import Sides
from meterd.metering.comparison.state import DENSITY, SOUND_SPEED, Anchored, Comparison
from meterd.metering.plan import MeterRun
from meterd.metering.watch.state import Suspect

_LOOKS = 3
_FRESH_S = 120.0
_SHARE = 0.25  # of the suspect's error, by which the runs may have moved apart
_READ = (SOUND_SPEED, DENSITY)


def with_anchors(comparison: Comparison, sides: Sides, now_s: float) -> Comparison:
    """Notes how the runs differ when a watch takes a new anchor.

    A later time would not do, since a slow drift would by then have become the usual difference.
    """
    anchored = comparison.anchored
    for run, state in sides:
        if not (watch := state.watch) or watch.suspect or len(comparison.looks) < _LOOKS:
            continue
        at_s, known = watch.anchor.elapsed_s, anchored.get(run.name)
        if now_s - at_s < _FRESH_S and not (known and known.elapsed_s == at_s):
            usual = {
                subject: median(sizes)
                for subject in _READ
                if (
                    sizes := [
                        k.gas[subject].deviation for k in comparison.looks if subject in k.gas
                    ]
                )
            }
            anchored = anchored | {run.name: Anchored(at_s, usual)}
    return replace(comparison, anchored=anchored)


def confirms(
    comparison: Comparison, own: MeterRun, other: MeterRun, suspect: Suspect, anchor_s: float
) -> bool:
    """Says whether instruments of the other run's own still differ from these as they did."""
    then, recent = comparison.anchored.get(own.name), comparison.looks[-_LOOKS:]
    if not (then and then.elapsed_s == anchor_s and comparison.follows and len(recent) == _LOOKS):
        return False
    subjects = [subject for subject in then.deviations if _are_apart(own, other, subject)]
    witnessed = {name for subject in subjects for name in INPUTS[subject]}
    if not witnessed.issuperset(suspect.inputs):
        return False
    moved = (
        abs(look.gas[subject].deviation - then.deviations[subject])
        if subject in look.gas
        else math.inf
        for subject in subjects
        for look in recent
    )
    return max(moved) < _SHARE * abs(suspect.error)


def _are_apart(own: MeterRun, other: MeterRun, subject: str) -> bool:
    """Says whether no one cause can move the readings of both, as the weather does two gauges."""
    if subject == DENSITY and own.uncertainties.atmosphere_pa and other.uncertainties.atmosphere_pa:
        return False
    devices = [{i.device for i in run.inputs if i.name in INPUTS[subject]} for run in (own, other)]
    return not devices[0] & devices[1]

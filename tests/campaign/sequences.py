"""Draws a site and its faults from a seed, and plays them."""

import logging
import os
import traceback
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from tests.campaign import stations  # noqa: F401 (registers its guarantee)
from tests.campaign.faults import FAULTS
from tests.campaign.guarantees import GUARANTEES, ailments
from tests.campaign.rig import Rig
from tests.campaign.sites import LATER_OPTIONS, OPTIONS, Site

RAISED = "the_daemon_never_raises"
# In cycles. Without a wait, the next fault comes at once, and so within any outage.
TIMING = {
    "lasts": (1, 1, 1, 2, 3, 3, 6, 6, 10, 16) * 6 + (100,),
    "wait": (0, 0, 0, 1, 1, 2, 4, 8),
}
_FAULT_COUNTS = (1, 2, 2, 2, 2, 3, 3, 4, 5, 8)
_SETTLING_S, _SETTLING_CYCLES = 180, 30
_WELL_S = 70  # ends the settling early: long enough for a minute to close
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Step(NamedTuple):
    fault: str
    options: dict
    lasts: int = 1
    wait: int = 0


class Sequence(NamedTuple):
    site: Site
    steps: tuple

    def __str__(self):
        changed = (f"{k}={v!r}" for k, v in self.site._asdict().items() if v != getattr(Site(), k))
        steps = "".join(f"    {step},\n" for step in self.steps)
        return f"Sequence(Site({', '.join(changed)}), (\n{steps}))"


@dataclass
class Outcome:
    broken: dict = field(default_factory=dict)  # each guarantee's first complaint
    exercised: set = field(default_factory=set)
    faults: Counter = field(default_factory=Counter)
    volume_error: float = 0  # where two faults may cost 2 %


def guarantee_names():
    return sorted({RAISED, *(check.__name__ for checks in GUARANTEES.values() for check in checks)})


def draw(seed):
    random = Random(seed)

    def choose(options):
        return {name: random.choice(values) for name, values in options.items()}

    later = {name: Random(f"{name} {seed}").choice(some) for name, some in LATER_OPTIONS.items()}
    site = Site(**choose(OPTIONS), **later)
    names = [name for name, fault in FAULTS.items() if site.has_counter or not fault.needs_counter]
    drawn = random.choices(names, [FAULTS[n].weight for n in names], k=random.choice(_FAULT_COUNTS))
    return Sequence(
        site, tuple(Step(n, choose(FAULTS[n].options), **choose(TIMING)) for n in drawn)
    )


def play(sequence):
    with (
        TemporaryDirectory(prefix="meterd-", dir=_IN_MEMORY) as folder,
        patch.object(logging.Logger, "isEnabledFor", lambda *_: False),
    ):
        rig = Rig(sequence.site, Path(folder))
        with rig.bench:
            return _Play(rig).through(sequence.steps)


class _Play:
    def __init__(self, rig):
        self._rig, self._outcome = rig, Outcome()
        self._cycles = 0
        self._lasting = []  # the cycle after which each fault is healed, and its generator

    def through(self, steps):
        rig, outcome = self._rig, self._outcome
        outcome.exercised.add(RAISED)
        try:
            self._run(rig.site.lead - 1)
            for step in steps:
                self._take(step)
            while self._lasting:
                self._run(1)
            self._settle()
            self._close_periods()
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            outcome.broken[RAISED] = f"{error!r} at {Path(place.filename).name}:{place.lineno}"
        outcome.volume_error = rig.volume_error
        return outcome

    def _take(self, step):
        self._outcome.faults[step.fault] += 1
        self._rig.faults += 1
        if lasting := FAULTS[step.fault].act(self._rig, **step.options):
            next(lasting, None)
            self._lasting.append((self._cycles + step.lasts, lasting))
        self._run(step.wait)
        self._check("step")

    def _run(self, cycles):
        for _ in range(cycles):
            self._rig.cycle()
            self._cycles += 1
            self._check("cycle")
            for entry in [entry for entry in self._lasting if entry[0] <= self._cycles]:
                self._lasting.remove(entry)
                next(entry[1], None)

    def _settle(self):
        cycle_s, well_s = self._rig.site.cycle_s, 0
        for _ in range(round(_SETTLING_S / cycle_s) + _SETTLING_CYCLES):
            self._run(1)
            well_s = 0 if ailments(self._rig) else well_s + cycle_s
            if well_s >= _WELL_S:
                break
        self._check("settling")

    def _close_periods(self):
        """Renames the run, which publishes its open periods, so that all its gas is in records."""
        rig = self._rig
        rig.bench.totals()
        with rig.editing() as config:
            config["runs"] = {"successor": config["runs"]["main"]}
            config.pop("stations", None)
        rig.bench.reload()
        rig.heard.listen()
        self._check("end")

    def _check(self, moment):
        for check in GUARANTEES[moment]:
            try:
                if check(self._rig):
                    self._outcome.exercised.add(check.__name__)
            except AssertionError as error:
                self._outcome.exercised.add(check.__name__)
                self._outcome.broken.setdefault(
                    check.__name__, f"at {self._rig.elapsed_s} s, {error}"
                )

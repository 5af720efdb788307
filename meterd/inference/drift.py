"""The instruments' errors through time, by a Kalman smoother over a site's analyses.

Each error starts within its stated uncertainty, and walks as much again in a year. The work grows
in step with the number of analyses.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from meterd.gas.arrays import Floats
from meterd.inference.analyses import InstrumentChange
from meterd.inference.sensors import Sensor

YEAR_S = 365 * 86_400.0
DOUBTED_ABOVE = 5.0  # standard deviations from what the other analyses say
_STEPPED_ABOVE = 10.0  # likewise; beyond any error of the equation of state
_REPLACED_FOR_A_REASON = 4.0  # times its stated uncertainty, for the one that was taken out
_STEP = 3.0  # times the usual fault, so that a reading known to be wrong counts for little
_INSTANT_S = 1e-3


class Equations(NamedTuple):
    """What one analysis says: `slopes` times the errors is `values`, give or take `noise`."""

    time_s: float
    values: Floats
    slopes: Floats
    noise: Floats


class Errors(NamedTuple):
    """A Gaussian over the sensors' errors. Any axes in front are samples."""

    mean: Floats
    covariance: Floats

    def surprise(self, said: Equations) -> float:
        """Says by how many standard deviations an analysis departs from these errors."""
        left = said.values - said.slopes @ self.mean
        spread = said.slopes @ self.covariance @ said.slopes.T + said.noise
        return float(np.sqrt(left @ np.linalg.solve(spread, left)))

    def given(self, said: Equations) -> "Errors":
        shared = said.slopes @ self.covariance
        gain = np.linalg.solve(shared @ said.slopes.T + said.noise, shared).T
        mean = self.mean + gain @ (said.values - said.slopes @ self.mean)
        return Errors(mean, self.covariance - gain @ shared)


class Drift:
    """The errors at any time, from the analyses before and after it.

    An analysis that contradicts both its neighbours is left out, and listed in `doubted`. If the
    first that is taken contradicts the stated uncertainties, it is `unvouched`.
    """

    def __init__(
        self,
        sensors: Sequence[Sensor],
        analyses: Sequence[Equations],  # in order of time
        changes: Sequence[InstrumentChange] = (),
    ) -> None:
        stated = np.array([sensor.stated for sensor in sensors])
        self._variance = np.array([sensor.variance for sensor in sensors]) + 1e-14
        # Each error is an Ornstein-Uhlenbeck process, whose variance levels off at that.
        self._rate = stated**2 / self._variance / (2 * YEAR_S)
        self._faults = np.array([sensor.fault for sensor in sensors]) ** 2
        self.doubted: list[int] = []
        self.unvouched: int | None = None
        steps = _steps(sensors, self._variance, analyses, changes)
        self._times_s = np.array([step.time_s for step in steps])
        self._kept = np.array([step.kept for step in steps])
        self._added = np.array([step.added for step in steps])
        filtered = self._filter(steps, analyses)
        smoothed = filtered[-1:]
        for index in reversed(range(len(steps) - 1)):
            smoothed.append(
                self._smooth(filtered[index], self._times_s[index], index + 1, smoothed[-1])
            )
        self._filtered, self._smoothed = (
            Errors(*map(np.array, zip(*states, strict=True)))
            for states in (filtered, smoothed[::-1])
        )

    def at(self, times_s: Floats) -> Errors:
        last = np.searchsorted(self._times_s, times_s, side="right") - 1
        before = Errors(*(part[last] for part in self._filtered))
        mean, covariance = now = self._later(before, times_s - self._times_s[last])
        if (inside := last + 1 < len(self._times_s)).any():
            after = last[inside] + 1
            known = Errors(*(part[after] for part in self._smoothed))
            some = Errors(mean[inside], covariance[inside])
            mean[inside], covariance[inside] = self._smooth(some, times_s[inside], after, known)
        return now

    def _filter(self, steps: list["_Step"], analyses: Sequence[Equations]) -> list[Errors]:
        filtered, vouched = [Errors(np.zeros_like(self._variance), np.diag(self._variance))], False
        for index, step in enumerate(steps[1:], 1):
            errors = self._later(filtered[-1], step.time_s - steps[index - 1].time_s, index)
            if (number := step.analysis) is not None:
                said, following = analyses[number], analyses[number + 1 : number + 2]
                surprise = errors.surprise(said)
                # If it is right all the same, some instrument has stepped.
                added = self._faults * (surprise > (_STEPPED_ABOVE if vouched else DOUBTED_ABOVE))
                taken = Errors(errors.mean, errors.covariance + np.diag(added)).given(said)
                if (
                    surprise > DOUBTED_ABOVE
                    and (vouched or following)
                    and all(errors.surprise(one) < taken.surprise(one) for one in following)
                ):
                    self.doubted.append(number)
                else:
                    if surprise > DOUBTED_ABOVE and not vouched:
                        self.unvouched = number
                    self._added[index] += added
                    errors, vouched = taken, True
            filtered.append(errors)
        return filtered

    def _carried(self, seconds: Any, step: Any = None) -> tuple[Floats, Floats]:
        """Gives the share of each error that lasts so long, and the variance that is added."""
        kept = np.exp(-np.multiply.outer(seconds, self._rate))
        added = self._variance * (1 - kept**2)
        if step is None:
            return kept, added
        return kept * self._kept[step], added * self._kept[step] + self._added[step]

    def _later(self, errors: Errors, seconds: Any, step: Any = None) -> Errors:
        kept, added = self._carried(seconds, step)
        covariance = kept[..., None] * errors.covariance * kept[..., None, :]
        return Errors(kept * errors.mean, covariance + added[..., None] * np.eye(len(self._rate)))

    def _smooth(self, errors: Errors, time_s: Any, step: Any, known: Errors) -> Errors:
        """Revises errors by what is known at the next step (Rauch, Tung and Striebel, 1965)."""
        seconds = self._times_s[step] - time_s
        expected, (kept, _) = self._later(errors, seconds, step), self._carried(seconds, step)
        gain = np.linalg.solve(expected.covariance, kept[..., None] * errors.covariance).mT
        mean = errors.mean + (gain @ (known.mean - expected.mean)[..., None])[..., 0]
        learned = gain @ (known.covariance - expected.covariance) @ gain.mT
        return Errors(mean, errors.covariance + learned)


class _Step(NamedTuple):
    """A moment at which something is learned, or forgotten."""

    time_s: float
    kept: Floats  # 1 or 0 for each error
    added: Floats  # variance
    analysis: int | None = None


def _steps(
    sensors: Sequence[Sensor],
    variance: Floats,
    analyses: Sequence[Equations],
    changes: Sequence[InstrumentChange],
) -> list[_Step]:
    names, ones = [sensor.reading for sensor in sensors], np.ones_like(variance)
    steps = [_Step(one.time_s, ones, 0 * ones, number) for number, one in enumerate(analyses)]
    times_s = [one.time_s for one in analyses]
    fitted_s = dict.fromkeys(names, -np.inf)
    for change in sorted(changes, key=lambda change: change.time_s):
        index = names.index(change.reading)
        own = np.eye(len(names))[index]
        if change.stepped:
            steps.append(_Step(change.time_s, ones, own * (_STEP * sensors[index].fault) ** 2))
            continue
        steps.append(_Step(change.time_s, ones - own, own * variance))
        # What the analyses showed while it was there is then put down to it, not to the others.
        first = bisect_left(times_s, fitted_s[change.reading])
        if first < len(times_s) and times_s[first] < change.time_s:
            wider = own * variance * _REPLACED_FOR_A_REASON**2
            steps.append(_Step(times_s[first] - _INSTANT_S, ones, wider))
        fitted_s[change.reading] = change.time_s
    steps.sort(key=lambda step: (step.time_s, step.analysis is not None))
    return [_Step(-1e18, ones, 0 * ones), *steps]

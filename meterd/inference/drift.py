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
        return self.weigh(said)[0]

    def given(self, said: Equations) -> "Errors":
        return self.weigh(said)[1]

    def weigh(self, said: Equations) -> tuple[float, "Errors"]:
        """Gives an analysis's surprise, and the errors in the light of it."""
        left, shared = said.values - said.slopes @ self.mean, said.slopes @ self.covariance
        precision = np.linalg.inv(shared @ said.slopes.T + said.noise)
        gain = shared.T @ precision
        taken = Errors(self.mean + gain @ left, self.covariance - gain @ shared)
        return abs(float(left @ precision @ left)) ** 0.5, taken

    def later(self, kept: Floats, added: Floats) -> "Errors":
        """Gives the errors when a share of each has lasted, and some variance has been added."""
        covariance = kept[..., None] * self.covariance * kept[..., None, :]
        np.einsum("...ii->...i", covariance)[...] += added
        return Errors(kept * self.mean, covariance)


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
        self._filtered = self._filter(steps, analyses)
        self._smoothed = Errors(*map(np.copy, self._filtered))
        earlier = Errors(*(part[:-1] for part in self._filtered))
        expected, gains = self._ahead(earlier, self._times_s[:-1], slice(1, None))
        mean, covariance = self._smoothed
        for index in reversed(range(len(gains))):
            gain = gains[index]
            mean[index] += gain @ (mean[index + 1] - expected.mean[index])
            covariance[index] += (
                gain @ (covariance[index + 1] - expected.covariance[index]) @ gain.T
            )

    def at(self, times_s: Floats) -> Errors:
        last = np.searchsorted(self._times_s, times_s, side="right") - 1
        before = Errors(*(part[last] for part in self._filtered))
        mean, covariance = now = before.later(*self._carried(times_s - self._times_s[last]))
        if (inside := last + 1 < len(self._times_s)).any():
            after = last[inside] + 1
            some = Errors(mean[inside], covariance[inside])
            expected, gain = self._ahead(some, times_s[inside], after)
            mean[inside] += np.vecdot(gain, (self._smoothed.mean[after] - expected.mean)[:, None])
            learned = self._smoothed.covariance[after] - expected.covariance
            covariance[inside] += gain @ learned @ gain.mT
        return now

    def _filter(self, steps: list["_Step"], analyses: Sequence[Equations]) -> Errors:
        filtered, vouched = [Errors(np.zeros_like(self._variance), np.diag(self._variance))], False
        kept, added = self._carried(np.diff(self._times_s), slice(1, None))
        for index, step in enumerate(steps[1:]):
            filtered.append(errors := filtered[-1].later(kept[index], added[index]))
            if (number := step.analysis) is None:
                continue
            surprise, taken = errors.weigh(analyses[number])
            if surprise > DOUBTED_ABOVE:
                # If it is right all the same, some instrument may have stepped.
                faults = self._faults * (surprise > _STEPPED_ABOVE or not vouched)
                taken = errors.later(np.ones_like(faults), faults).given(analyses[number])
                following = analyses[number + 1 : number + 2]
                if (vouched or following) and all(
                    errors.surprise(one) < taken.surprise(one) for one in following
                ):
                    self.doubted.append(number)
                    continue
                self._added[index + 1] += faults
                self.unvouched = self.unvouched if vouched else number
            filtered[-1], vouched = taken, True
        return Errors(*map(np.array, zip(*filtered, strict=True)))

    def _carried(self, seconds: Floats, step: Any = None) -> tuple[Floats, Floats]:
        """Gives the share of each error that lasts so long, and the variance that is added."""
        kept = np.exp(-np.multiply.outer(seconds, self._rate))
        added = self._variance * (1 - kept**2)
        if step is None:
            return kept, added
        return kept * self._kept[step], added * self._kept[step] + self._added[step]

    def _ahead(self, errors: Errors, times_s: Floats, steps: Any) -> tuple[Errors, Floats]:
        """Carries errors to the next steps, and gives the gain by which those revise them.

        This is the smoother of Rauch, Tung and Striebel (1965).
        """
        kept, added = self._carried(self._times_s[steps] - times_s, steps)
        expected = errors.later(kept, added)
        shared = kept[..., None] * errors.covariance
        return expected, np.asarray(np.linalg.solve(expected.covariance, shared).mT, np.float64)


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

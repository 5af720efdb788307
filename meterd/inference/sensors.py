"""How a source's readings follow from a gas, and what can be wrong with each."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats

# Assumptions, which docs/validation/accuracy.md states.
NOISE_SHARE = 0.1  # of an instrument's stated uncertainty, which no analysis removes
FAULT_SIZE = 10.0  # in stated uncertainties
_LEAST_FAULT = 0.002  # so that an instrument that is stated to be exact can still fail


class Sensor(NamedTuple):
    """One reading's error. It is relative, but for a mole fraction, where it is an offset."""

    reading: str
    stated: float  # the instrument's standard uncertainty; it drifts as much again in a year
    of_theory: float = 0.0  # that of the value expected from a known gas, which does not drift
    weather_pa: float = 0.0  # what the air adds to a gauge pressure, afresh at each moment
    is_fraction: bool = False
    optional: bool = False

    @property
    def variance(self) -> float:
        """That of its error before any analysis."""
        return self.stated**2 + self.of_theory**2

    @property
    def fault(self) -> float:
        """The standard deviation of a fault's size."""
        return max(FAULT_SIZE * self.stated, _LEAST_FAULT)


class Response(NamedTuple):
    """How well a gas and the sensors' errors explain readings, with a row a sample.

    Slopes have `COMPONENTS` and then the sensors along their last axis.
    """

    misfits: Floats  # a column for each equation; NaN where its reading is absent
    slopes: Floats
    mol_m3: Floats  # where the sensors are
    mol_slopes: Floats  # relative


Respond = Callable[[Mapping[str, Floats], Floats], Response]
"""From corrected readings and mole fractions."""


class Sensors(NamedTuple):
    each: tuple[Sensor, ...]
    respond: Respond
    amplified: tuple[
        float, ...
    ]  # the sum of the errors, by these weights, that misleads the models
    blind: bool = False  # the gas can change much with no sign in the readings

    def corrected(self, readings: Mapping[str, Floats], errors: Floats) -> dict[str, Floats]:
        """Takes the errors, a column a sensor, out of the readings."""
        found = dict(readings)
        for sensor, error, factor in zip(self.each, errors.T, np.exp(errors.T), strict=True):
            read = readings[sensor.reading]
            found[sensor.reading] = read - error if sensor.is_fraction else read / factor
        return found

    def noise(self, pressure_pa: Floats) -> Floats:
        """Gives the variance of each sensor's error that is new in every sample."""
        stated, weather_pa = np.array([(one.stated, one.weather_pa) for one in self.each]).T
        variance: Floats = (NOISE_SHARE * stated) ** 2 + (weather_pa / pressure_pa[:, None]) ** 2
        return variance

    def left(self, covariance: Floats, pressure_pa: Floats) -> Floats:
        """Gives the share of the amplified uncertainty that is left, under learned errors."""
        weights = np.array(self.amplified)
        noise = self.noise(pressure_pa) @ weights**2 + 1e-14
        unlearned = np.array([sensor.variance for sensor in self.each]) @ weights**2
        share: Floats = np.sqrt((covariance @ weights @ weights + noise) / (unlearned + noise))
        return share

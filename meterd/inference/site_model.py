"""What a site's analyses teach: the gas to expect, and each instrument's error."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.inference.analyses import Analysis, InstrumentChange, check_change, checked_fractions
from meterd.inference.drift import Drift, Equations
from meterd.inference.sensors import Sensors
from meterd.inference.site_gas import SiteGas, balanced, laboratory_variances

_HYDROGEN = INDEX["hydrogen"]
# Of the equation of state's error, relative: what is new in every sample, and what is new for each
# MPa and kelvin away from the nearest analysis.
_ROUGHNESS, _PER_MPA, _PER_K = 2e-5, 3e-5, 4e-6


class Expectation(NamedTuple):
    """What the analyses say of some times, before any reading. Each array has a row a sample."""

    fractions: Floats
    unknown: Floats  # the share of `site_covariance` that is open at that time
    site_covariance: Floats  # it may have one row for all
    sparsity: Floats  # one over the number of analyses that are independent
    laboratory_variances: Floats
    laboratory_u95_pct: Floats
    errors: Floats
    error_covariance: Floats
    # Of the nearest analysis.
    temperature_k: Floats
    pressure_pa: Floats
    declared_hydrogen: Floats
    analysed_hydrogen: Floats

    def hydrogen(self, declared: Floats) -> Floats:
        """Gives the share of hydrogen under a declared one, which an analysis overrules.

        A new declaration uses up the difference, so that a corrected one is not counted twice.
        """
        moved = np.where(np.isnan(declared), 0, declared) - self.declared_hydrogen
        offset = self.analysed_hydrogen - self.declared_hydrogen
        change = moved - offset.clip(-np.abs(moved), np.abs(moved))
        share = np.maximum(self.analysed_hydrogen + change, 0)
        return np.where(moved == 0, self.fractions[:, _HYDROGEN], share)

    def with_hydrogen(self, declared: Floats) -> Floats:
        """Gives the gas under a declared share of hydrogen."""
        share = self.hydrogen(declared)
        fractions: Floats = (
            self.fractions * ((1 - share) / (1 - self.fractions[:, _HYDROGEN]))[:, None]
        )
        fractions[:, _HYDROGEN] = share
        return fractions

    def roughness(self, temperature_k: Floats, pressure_pa: Floats) -> Floats:
        """Gives the variance of the equation's error that the analyses have not taken up."""
        by_pressure = _PER_MPA * (pressure_pa - self.pressure_pa) / 1e6
        return _ROUGHNESS**2 + by_pressure**2 + (_PER_K * (temperature_k - self.temperature_k)) ** 2


class SiteModel:
    """Learns from analyses in any order. `doubted` and `unvouched` are as in `Drift`."""

    def __init__(
        self, sensors: Sensors, analyses: Sequence[Analysis], changes: Sequence[InstrumentChange]
    ) -> None:
        if not analyses:
            raise InputError("a site is learned from at least one analysis")
        for change in changes:
            check_change(change, sensors)
        fractions = checked_fractions(analyses, sensors)
        names = [sensor.reading for sensor in sensors.each]
        table = np.array([[one.reading(name) for name in (*names, "time_s")] for one in analyses])
        # By time, and then by content, so that not even a tie depends on the order given.
        order = np.lexsort(np.hstack([fractions, table]).T)
        ordered, fractions = [analyses[number] for number in order], fractions[order]
        self.sensors = sensors
        self._seen = {
            name for name, read in zip(names, table.T, strict=False) if np.isfinite(read).any()
        }
        self.drift = Drift(sensors.each, equations(sensors, ordered, fractions), changes)
        self.doubted = [ordered[number] for number in self.drift.doubted]
        self.unvouched = None if self.drift.unvouched is None else ordered[self.drift.unvouched]
        kept = np.delete(np.arange(len(ordered)), self.drift.doubted)
        self._fractions = fractions[kept]
        self._of = {
            name: np.array([ordered[number].reading(name) for number in kept])
            for name in ("time_s", "temperature_k", "pressure_pa", "hydrogen", "u95_pct")
        }
        np.nan_to_num(self._of["hydrogen"], copy=False)
        self._laboratory = laboratory_variances(self._fractions, self._of["u95_pct"])
        self._gas = SiteGas(self._of["time_s"], self._fractions)
        self._last: tuple[float, Expectation] | None = None
        self.newest_s = float(self._of["time_s"][-1])

    def has_seen(self, reading: str) -> bool:
        """Says whether any analysis came with this reading."""
        return reading in self._seen

    def at_moment(self, time_s: float) -> Expectation:
        """Keeps its last answer, so that one run's new analysis costs the others nothing."""
        if not (last := self._last) or last[0] != time_s:
            last = self._last = time_s, self.at(np.array([time_s]))
        return last[1]

    def at(self, times_s: Floats) -> Expectation:
        gas, errors = self._gas.at(times_s), self.drift.at(times_s)
        near = {name: values[gas.nearest] for name, values in self._of.items()}
        return Expectation(
            fractions=gas.fractions,
            unknown=gas.unknown,
            site_covariance=self._gas.covariance[None],
            sparsity=np.full(len(times_s), self._gas.sparsity),
            laboratory_variances=self._laboratory[gas.nearest],
            laboratory_u95_pct=near["u95_pct"],
            errors=errors.mean,
            error_covariance=errors.covariance,
            temperature_k=near["temperature_k"],
            pressure_pa=near["pressure_pa"],
            declared_hydrogen=near["hydrogen"],
            analysed_hydrogen=self._fractions[gas.nearest, _HYDROGEN],
        )


@lru_cache(8)  # a site's runs ask for the same moment cycle after cycle
def expectation_of_each(sites: tuple[SiteModel, ...], times_s: tuple[float, ...]) -> Expectation:
    """Gives what is expected of samples that each come from a site of their own."""
    each = map(SiteModel.at_moment, sites, times_s)
    return Expectation(*map(np.concatenate, zip(*each, strict=True)))


def equations(sensors: Sensors, analyses: Sequence[Analysis], fractions: Floats) -> list[Equations]:
    """Turns each analysis, with its mole fractions, into what it says of the sensors' errors."""
    names = [sensor.reading for sensor in sensors.each]
    readings = {name: np.array([one.reading(name) for one in analyses]) for name in names}
    with np.errstate(all="ignore"):
        misfits, slopes, *_ = sensors.respond(readings, fractions)
    by_gas, by_error = np.split(slopes, [len(COMPONENTS)], axis=-1)
    laboratory = balanced(
        laboratory_variances(fractions, np.array([one.u95_pct for one in analyses]))
    )
    noise = by_gas @ laboratory @ by_gas.mT + _ROUGHNESS**2 * np.eye(misfits.shape[1])
    noise += (by_error * sensors.noise(readings["pressure_pa"])[:, None]) @ by_error.mT
    found, read = [], np.isfinite(misfits + np.einsum("nii->ni", noise))
    for analysis, rows, misfit, slope, covariance in zip(
        analyses, read, -misfits, by_error, noise, strict=True
    ):
        if not rows[:2].all():  # every source has these two
            raise InputError(f"{analysis.name}: its readings are not those of any gas")
        found.append(
            Equations(analysis.time_s, misfit[rows], slope[rows], covariance[rows][:, rows])
        )
    return found

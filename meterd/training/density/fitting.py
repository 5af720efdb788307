"""Fits the networks of a density and sound speed set: experts, range check and uncertainty."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.inference.analyser import UNCERTAINTIES
from meterd.inference.instruments import Instruments
from meterd.training.density.graph import CalorificValueStage, DensityInputs, ZStage
from meterd.training.estimators.polynomial import fit_polynomial
from meterd.training.gases.equivalent_gas import (
    CALORIFIC_VALUE_KJ,
    lumped,
    mass_and_calorific_value,
)
from meterd.training.gases.samples import (
    Samples,
    add_instrument_error,
    join,
    simulate,
    with_hydrogen,
)
from meterd.training.graph import Value, evaluate, op, stack
from meterd.training.job import Job
from meterd.training.networks import Network, TrainingTask, fit_network

GasDraw = Callable[[int, np.random.Generator], Floats]

_QUICK_STATES, _BATCHES = 12_000, 30
_QUICK_EFFORT = 0.008
_FALSE_ALARMS = 0.002  # the share of sound readings that is called implausible


class UncertaintyOutputs(NamedTuple):
    u95_pct: Value
    plausibility: Value  # negative where no covered gas gives such readings


def draw_samples(job: Job, gases: GasDraw, count: int, *, blends: float = 0.25) -> Samples:
    """States that each have their own gas. `blends` is the share of them that get hydrogen."""
    sizes = [(min(count, _QUICK_STATES) if job.quick else count) // _BATCHES] * _BATCHES
    return join(job.map("GERG-2008 states", partial(_draw_batch, gases, blends), sizes))


def _draw_batch(gases: GasDraw, blends: float, count: int, seed: int) -> Samples:
    """A little past the valid range, so that its edges are learnt as well as its middle."""
    rng = np.random.default_rng(seed)
    hydrogen = rng.uniform(0, 0.21, count) * (rng.random(count) < blends)
    pressure_pa = np.where(
        rng.random(count) < 0.25,
        np.exp(rng.uniform(np.log(0.09e6), np.log(2e6), count)),
        rng.uniform(0.09e6, 10.4e6, count),
    )
    fractions = with_hydrogen(gases(count, rng), hydrogen)
    return simulate(fractions, rng.uniform(247, 338, count), pressure_pa)


def _draw_table(exact: Floats, rng: np.random.Generator) -> Floats:
    """The graph's input, from instruments between exact and as bad as `Instruments` allows."""
    count = exact.shape[1]
    usual = np.array([[getattr(Instruments(), name)] for name in UNCERTAINTIES])
    overall = rng.choice([0, 0.3, 1, 3], count, p=[0.35, 0.2, 0.35, 0.1])
    uncertainties = usual * overall * rng.lognormal(0, 0.6, (len(usual), count))
    odd = rng.random(uncertainties.shape) < 0.03
    uncertainties = np.where(odd, usual * 10 ** rng.uniform(-1, 2, odd.shape), uncertainties)
    uncertainties[rng.random(odd.shape) < 0.03] = 0
    readings = add_instrument_error(exact, uncertainties, rng)
    readings[5, rng.random(count) < 0.75] = np.nan
    return np.vstack([readings, uncertainties])


def _add_faults(table: Floats, rng: np.random.Generator) -> Floats:
    """The same readings with faults of 0.3 to 30 %, and CO2 readings of some other gas."""
    faulty, count = table.copy(), table.shape[1]
    faults = rng.normal(size=(4, count)) * 10 ** rng.uniform(-2.2, -0.7, count)
    faulty[1:4] *= np.exp(faults[1:] * (rng.random((3, count)) < 0.7))
    faulty[5] += rng.uniform(0, 0.2, count) * (rng.random(count) < 0.3)
    return faulty


class StageFitter:
    """Fits the stages of the graph in order, each on what the one before really gives.

    `effort` scales the length of every fit; 1 is that of the default set.
    """

    def __init__(self, job: Job, samples: Samples, effort: float = 1.0) -> None:
        self.job, self.samples = job, samples
        self.effort = _QUICK_EFFORT if job.quick else effort
        self.table = _draw_table(samples.readings, job.rng)

    def experts(self, z_stage: ZStage) -> tuple[CalorificValueStage, Value, Network]:
        """Z, the heat of a gram, and the network that proposes an equivalent gas."""
        z = z_stage.z(*self._fit("Z experts", self._z_tasks(z_stage)))
        stage = CalorificValueStage(z_stage, z)
        tasks = [*self._calorific_value_tasks(stage), self._composition_task(stage.readings)]
        first, second, composition = self._fit("Calorific value experts", tasks)
        return stage, stage.kj_per_g(first, second), composition

    def composition(self, readings: DensityInputs) -> Network:
        """For a set that brings its own experts."""
        return self._fit("Equivalent gas", [self._composition_task(readings)])[0]

    def uncertainty(
        self, stage: CalorificValueStage, kj_per_g: Value, also_sound: "StageFitter | None" = None
    ) -> UncertaintyOutputs:
        """The U95 of any experts on this course's gases, whichever gases they were fitted to."""
        features = stack(stage.features, kj_per_g)
        sound = np.hstack([self.table, also_sound.table]) if also_sound else self.table
        errors_pct = self._errors_pct(stage.calorific_value_kj(kj_per_g))
        tasks = [self._plausibility_task(features, sound), self._u95_task(features, errors_pct)]
        plausible, spread = (net(features) for net in self._fit("Range and uncertainty", tasks))
        # Offsets that make the false alarms and the coverage come out as stated.
        log_odds, log_spread = self._run(plausible, spread)
        plausible -= np.quantile(log_odds, _FALSE_ALARMS)
        spread += np.quantile(np.log(errors_pct) - log_spread, 0.95)
        return UncertaintyOutputs(op("Exp", spread), plausible)

    def typical_gas(self) -> ZStage:
        readings = DensityInputs()
        exact = self.table[:, :60_000].copy()
        exact[:4] = self.samples.readings[:4, :60_000]
        monomials, log_kappa = evaluate([readings.monomials, readings.log_kappa], readings=exact)
        log_z_over_density = np.log(self.samples.z[:60_000]) / exact[2]
        return ZStage(
            readings,
            fit_polynomial(monomials, log_kappa[0].astype(np.float64)),
            fit_polynomial(monomials, log_z_over_density),
        )

    def _z_tasks(self, stage: ZStage) -> list[TrainingTask]:
        features, typical, share = self._run(stage.features, stage.typical, stage.share)
        density = self.table[2]
        targets = np.log(self.samples.z) / density - typical
        return [
            TrainingTask(
                features[:, rows],
                targets[:, rows],
                (48, 32, 32),
                self._rows(60e6),
                loss="quantile",
                tolerance=1e-5,
                weights=density[rows] + 10,
            )
            for rows in (share[0] < 1, share[0] > 0)
        ]

    def _calorific_value_tasks(self, stage: CalorificValueStage) -> list[TrainingTask]:
        features, gas_mass_g, share = self._run(stage.features, stage.gas_mass_g, stage.share)
        hydrogen = self.samples.fractions[INDEX["hydrogen"]]
        calorific_value_kj = (
            CALORIFIC_VALUE_KJ @ self.samples.fractions
            - hydrogen * CALORIFIC_VALUE_KJ[INDEX["hydrogen"]]
        )
        # Over the estimated mass rather than the true one, so that its error is allowed for.
        targets = np.log(calorific_value_kj / (1 - hydrogen) / gas_mass_g)
        return [
            TrainingTask(
                features[:, rows],
                targets[:, rows],
                hidden,
                self._rows(shown),
                loss="quantile",
                tolerance=2e-3,
            )
            for rows, hidden, shown in (
                (share[0] < 1, (64, 48, 48), 110e6),
                (share[0] > 0, (48, 48, 32), 80e6),
            )
        ]

    def _composition_task(self, readings: DensityInputs) -> TrainingTask:
        lumps = lumped(self.samples.fractions)
        inputs = np.vstack([mass_and_calorific_value(lumps), *self._run(readings.carbon_dioxide)])
        return TrainingTask(inputs, lumps, (24, 16), self._rows(20e6))

    def _errors_pct(self, calorific_value_kj: Value) -> Floats:
        (found,) = self._run(calorific_value_kj)
        errors: Floats = 100 * np.abs(found / (CALORIFIC_VALUE_KJ @ self.samples.fractions) - 1)
        return np.maximum(errors, 1e-3)

    def _u95_task(self, features: Value, errors_pct: Floats) -> TrainingTask:
        return TrainingTask(
            self._run(features)[0],
            np.log(errors_pct),
            hidden=(32, 32),
            rows_shown=self._rows(30e6),
            loss="quantile",
            quantile=0.95,
            tolerance=0.1,
        )

    def _plausibility_task(self, features: Value, sound: Floats) -> TrainingTask:
        """Telling sound readings from spoilt ones finds where the prior runs out."""
        tables = (sound, _add_faults(sound, self.job.rng))
        inputs = np.hstack([evaluate([features], readings=table)[0] for table in tables])
        classes = np.repeat([[1.0, 0.0]], sound.shape[1], axis=1)
        return TrainingTask(inputs, classes, (32, 32), self._rows(40e6), loss="classes")

    def _run(self, *values: Value) -> list[np.ndarray]:
        return evaluate(values, readings=self.table)

    def _fit(self, stage: str, tasks: list[TrainingTask]) -> list[Network]:
        return self.job.map(stage, fit_network, tasks)

    def _rows(self, full: float) -> int:
        return int(full * self.effort)

"""Fits the networks of a density and sound speed set: experts, range check and uncertainty."""

from dataclasses import replace
from functools import partial

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.inference.analyser import UNCERTAINTIES
from meterd.inference.instruments import Instruments
from meterd.training.density import graph
from meterd.training.density.graph import CalorificValueStage, DensityInputs, ZStage
from meterd.training.estimators.polynomial import fit_polynomial
from meterd.training.gases import equivalent_gas
from meterd.training.gases.equivalent_gas import CALORIFIC_VALUE_KJ, mass_and_calorific_value
from meterd.training.gases.samples import Samples, add_instrument_error
from meterd.training.graph import Value, evaluate, op, stack
from meterd.training.job import Job
from meterd.training.networks import Network, TrainingTask, fit_network

_QUICK_EFFORT = 0.008
_FALSE_ALARMS = 0.002  # the share of sound readings that is called implausible
# The hidden layers and the rows shown, of the networks. The two Z experts are alike.
_Z_SIZE, _U95_SIZE = ((48, 32, 32), 60_000_000), ((32, 32), 30_000_000)
_CALORIFIC_VALUE_SIZES = [((64, 48, 48), 110_000_000), ((48, 48, 32), 80_000_000)]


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
        self.true_kj = CALORIFIC_VALUE_KJ @ samples.fractions
        self.table = _draw_table(samples.readings, job.rng)

    def experts(self, z_stage: ZStage) -> tuple[CalorificValueStage, Value, Network]:
        """Fits Z, calorific value per gram, and the network that proposes an equivalent gas."""
        z = z_stage.z(*self._fit("Z experts", self._z_tasks(z_stage)))
        stage = CalorificValueStage(z_stage, z)
        tasks = [*self._calorific_value_tasks(stage), self._composition_task(stage.readings)]
        first, second, composition = self._fit("Calorific value experts", tasks)
        return stage, stage.kj_per_g(first, second), composition

    def composition(self, readings: DensityInputs) -> Network:
        """Fits the equivalent gas's network alone, for a set that brings its own experts."""
        return self._fit("Equivalent gas", [self._composition_task(readings)])[0]

    def uncertainty(
        self, stage: CalorificValueStage, kj_per_g: Value, also_sound: "StageFitter | None" = None
    ) -> tuple[Value, Value]:
        """Fits U95 and the range check on these samples, whatever the experts were fitted to."""
        features = stack(stage.features, kj_per_g)
        sound = np.hstack([self.table, also_sound.table]) if also_sound else self.table
        (found_kj,) = self._run(stage.calorific_value_kj(kj_per_g))
        log_errors = np.log(np.maximum(100 * np.abs(found_kj / self.true_kj - 1), 1e-3))
        (inputs,) = self._run(features)
        u95 = TrainingTask(
            inputs, log_errors, *_U95_SIZE, loss="quantile", quantile=0.95, tolerance=0.1
        )
        tasks = [self._plausibility_task(features, sound), u95]
        plausible, spread = (net(features) for net in self._fit("Range and uncertainty", tasks))
        # Offsets that make the false alarms and the coverage come out as stated.
        log_odds, log_spread = self._run(plausible, spread)
        plausible -= np.quantile(log_odds, _FALSE_ALARMS)
        spread += np.quantile(log_errors - log_spread, 0.95)
        return op("Exp", spread), plausible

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
        task = partial(TrainingTask, loss="quantile", tolerance=1e-5)
        return [
            task(features[:, rows], targets[:, rows], *_Z_SIZE, weights=density[rows] + 10)
            for rows in (share[0] < 1, share[0] > 0)
        ]

    def _calorific_value_tasks(self, stage: CalorificValueStage) -> list[TrainingTask]:
        features, gas_mass_g, share = self._run(stage.features, stage.gas_mass_g, stage.share)
        hydrogen = self.samples.fractions[INDEX["hydrogen"]]
        gas_kj = (self.true_kj - hydrogen * graph.HYDROGEN_KJ) / (1 - hydrogen)
        # Over the estimated mass rather than the true one, so that its error is allowed for.
        targets = np.log(gas_kj / gas_mass_g)
        task = partial(TrainingTask, loss="quantile", tolerance=2e-3)
        return [
            task(features[:, rows], targets[:, rows], *size)
            for rows, size in zip((share[0] < 1, share[0] > 0), _CALORIFIC_VALUE_SIZES, strict=True)
        ]

    def _composition_task(self, readings: DensityInputs) -> TrainingTask:
        lumps = equivalent_gas.lumped(self.samples.fractions)
        inputs = np.vstack([mass_and_calorific_value(lumps), *self._run(readings.carbon_dioxide)])
        return TrainingTask(inputs, lumps, hidden=(24, 16), rows_shown=20_000_000)

    def _plausibility_task(self, features: Value, sound: Floats) -> TrainingTask:
        """The task of telling sound readings from faulty ones, which finds the prior's limits."""
        tables = (sound, _add_faults(sound, self.job.rng))
        inputs = np.hstack([evaluate([features], readings=table)[0] for table in tables])
        classes = np.repeat([[1.0, 0.0]], sound.shape[1], axis=1)
        return TrainingTask(inputs, classes, hidden=(32, 32), rows_shown=40_000_000, loss="classes")

    def _run(self, *values: Value) -> list[np.ndarray]:
        return evaluate(values, readings=self.table)

    def _fit(self, stage: str, tasks: list[TrainingTask]) -> list[Network]:
        scaled = [replace(task, rows_shown=int(task.rows_shown * self.effort)) for task in tasks]
        return self.job.map(stage, fit_network, scaled)

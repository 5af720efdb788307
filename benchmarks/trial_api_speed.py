"""CPU time of each API function, and of the MSM-FR paper's models in scikit-learn."""

import numpy as np
import pytest

import meterd
from benchmarks.stopwatch import call_s
from meterd.training.density.graph import COMPRESSION, DENSITY, SOUND_SPEED
from meterd.training.density.paper.data import calorific_value_mj_m3, draw_grid, split_rows
from meterd.training.density.paper.models import CALORIFIC_VALUE_MODELS, Z_MODELS, fit_model
from tests.support import LEAN, RICH

pytestmark = pytest.mark.timeout(0)

BATCH = 100_000
GAS_CONSTANT = 8.314462618


class Switched:
    """Two regressors, each asked only for the samples in its own range."""

    def __init__(self, estimators, features, conventional, truth):
        self.experts = [
            fit_model(estimator, features[:, rows], truth[rows], seed=0)
            for estimator, rows in zip(estimators, (conventional, ~conventional), strict=True)
        ]

    def predict(self, features, conventional):
        found = np.empty(len(conventional))
        for expert, rows in zip(self.experts, (conventional, ~conventional), strict=True):
            if rows.any():
                # Scaled by hand, so that only the regressor's own checks count against it.
                scaled = features.T[rows] * expert.features.scale_ + expert.features.min_
                target = expert.target
                found[rows] = (expert.estimator.predict(scaled) - target.min_) / target.scale_
        return found


def z_inputs(kelvin, pascal, density, speed):
    features = np.array([kelvin, pascal, speed, density, density * speed**2 / pascal])
    return features, (density <= DENSITY.threshold) | (speed >= SOUND_SPEED.threshold)


def heat_inputs(features, z):
    kelvin, pascal, _, density, _ = features
    molar_mass = density * z * GAS_CONSTANT * kelvin / pascal
    return np.vstack([features, z, molar_mass]), z >= COMPRESSION.threshold


def test_against_scikit_learn():
    rng = np.random.default_rng(0)
    training, testing = split_rows(draw_grid(200, rng), rng)
    features, conventional = z_inputs(*training.readings[:4])
    z = Switched([Z_MODELS["SVR"]] * 2, features, conventional, training.z)
    heat = Switched(
        [CALORIFIC_VALUE_MODELS["MLP"], CALORIFIC_VALUE_MODELS["SVR"]],
        *heat_inputs(features, z.predict(features, conventional)),
        calorific_value_mj_m3(training),
    )

    def theirs(*readings):
        features, conventional = z_inputs(*np.atleast_1d(*readings))
        return heat.predict(*heat_inputs(features, z.predict(features, conventional)))

    error = theirs(*testing.readings[:4]) / calorific_value_mj_m3(testing) - 1
    assert np.abs(error).mean() < 0.01  # the peer is a working model
    svrs = [*z.experts, heat.experts[1]]
    print("\nsupport vectors:", [len(model.estimator.support_) for model in svrs])

    singles = testing.readings[:4, :100].T.tolist()
    batch = testing.readings[:4, rng.integers(len(testing.z), size=BATCH)]

    def costs_us(estimate):
        one_s = call_s(lambda: [estimate(*row) for row in singles]) / len(singles)
        return 1e6 * np.array([one_s, call_s(lambda: estimate(*batch)) / BATCH])

    peer = costs_us(theirs)
    print(f"{'scikit-learn':14}{peer[0]:7.1f} µs alone {peer[1]:7.2f} µs a sample in a batch")
    for name in "default", "paper":
        own = costs_us(meterd.Analyser(name).estimate)
        print(f"{name:14}{own[0]:7.1f} µs alone {own[1]:7.2f} µs; ratios {(peer / own).round(1)}")


def test_learning_a_site():
    analyser = meterd.Analyser()
    sample = dict(zip(analyser.inputs, (293.15, 4e5, 2.78, 434.5), strict=True))
    analyses = [meterd.Analysis(time_s=3600.0 * n, composition=LEAN, **sample) for n in range(1000)]
    tuned, sites = (
        analyser.with_analyses(analyses),
        [analyser.learn(analyses[:12]) for _ in range(50)],
    )
    fifty = {name: np.full(len(sites), value) for name, value in sample.items()}
    times_s = np.linspace(0, 4e6, 1_000_000)
    assert tuned.estimate(**sample).in_range
    print()
    for name, call in {
        "learn, 1,000 analyses": lambda: analyser.learn(analyses),
        "estimate, one sample": lambda: tuned.estimate(**sample, time_s=1e6),
        "estimate, a million samples": lambda: tuned.estimate(**sample, time_s=times_s),
        "50 samples of 50 sites": lambda: analyser.estimate_named(fifty, sites),
    }.items():
        print(f"{name:32}{1e3 * call_s(call):9.2f} ms")


def test_every_function():
    analyser, cell = meterd.Analyser(), meterd.ConductivityAnalyser()
    sample = (293.15, 4e5, 2.8395, 428.08)
    tuned = analyser.calibrated(analyser.estimate(*sample).composition, *sample)

    def blend(x):
        return {name: (1 - x) * LEAN.get(name, 0) + x * RICH[name] for name in RICH}

    def line(x):
        return 293.15 + x, 4e5, 2.8395 - x / 100, 428.08 + x

    calls = {
        "Analyser.estimate": lambda x: analyser.estimate(*line(x)).calorific_value_mj_m3,
        "  with composition": lambda x: analyser.estimate(*line(x)).composition["methane"],
        "  calibrated": lambda x: tuned.estimate(*line(x)).calorific_value_mj_m3,
        "ConductivityAnalyser.estimate": lambda x: (
            cell.estimate(293.15, 101325, 425 + 10 * x, 0.0315 + x / 1e3, 0.01).wobbe_index_mj_m3
        ),
        "hydrate_temperature_k": lambda x: meterd.hydrate_temperature_k(RICH, 1e6 + 2e7 * x),
        "  a gas a state, with methanol": lambda x: meterd.hydrate_temperature_k(
            blend(x), 2e6 + 2e7 * x, {"methanol": 0.2}
        ),
        "hydrate_pressure_pa": lambda x: meterd.hydrate_pressure_pa(RICH, 260 + 35 * x),
        "brine_solubility_mol_kg": lambda x: meterd.brine_solubility_mol_kg(
            300 + 60 * x, 5e6 + 1e7 * x, x, 1.5, 0.2
        ),
    }
    rng = np.random.default_rng(0)
    print(f"\n{'µs a state, in a call with':32}{1:9}{1000:9,}{BATCH:9,}")
    for name, call in calls.items():
        inputs = 0.4, rng.random(1000), rng.random(BATCH)
        assert np.isfinite(call(inputs[1])).all()
        costs = (call_s(lambda x=x, call=call: call(x)) / np.size(x) for x in inputs)
        print(f"{name:32}" + "".join(f"{1e6 * cost:9.2f}" for cost in costs))
    for name, call in {
        "Analyser()": meterd.Analyser,
        "Analyser.calibrated": lambda: analyser.calibrated(LEAN, 293.15, 4e5, 2.78, 434.5),
    }.items():
        print(f"{name:32}{1e6 * call_s(call):9.0f}")

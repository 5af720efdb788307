"""Fits each stage of a sensor cell's graph."""

import numpy as np
from numpy.typing import ArrayLike

from meterd.gas.arrays import Floats
from meterd.inference.cell_sensors import MIXING_RULE_PCT
from meterd.inference.conductivity import uncertainties
from meterd.inference.instruments import Instruments
from meterd.training.conductivity import cases, graph
from meterd.training.conductivity.cases import TYPICAL, CellSamples, reduced
from meterd.training.conductivity.graph import UNCERTAINTY_ROWS, PseudoGas, Shrinkage
from meterd.training.estimators.levenberg import LevenbergNetwork
from meterd.training.gases.equivalent_gas import CALORIFIC_VALUE_KJ, MOLAR_MASS_G
from meterd.training.graph import Value, evaluate
from meterd.training.job import Job
from meterd.training.networks import Network, TrainingTask, fit_network
from meterd.training.prior import Prior, draw_gases

_COVERAGE = 0.975  # above 95 %, since real gases stray further than the prior's
_LEAST_ERROR_PCT = 0.01


def fit_graph(job: Job, prior: Prior) -> bytes:
    rng, count, steps = job.rng, 1500 if job.quick else 30_000, 25 if job.quick else 300
    real = cases.in_any_cell(draw_gases(prior, count, rng), rng)
    lean = cases.in_any_cell(cases.paper_gases(count, rng), rng)
    shrinkage = _fit_shrinkage(real, job.seed)
    # The paper's gases are the majority here, so that they set the fit where the two overlap.
    training = cases.join(lean.take(slice(count // 3)), real.take(slice(count // 15)))
    first = _pseudo_gas(job, shrinkage, training, steps // 2)
    # The gate is on the worst error, so the paper's hardest gases are then shown more often.
    # Helium and hydrogen give pipeline gases errors that no fit removes, so theirs are shown less.
    lean_pct, real_pct = (_errors_pct(first, *gases, stated=0) for gases in (lean, real))
    often, seldom = lean_pct + lean_pct.mean() / 5, 1 / np.hypot(real_pct, np.median(real_pct))
    training = cases.join(
        lean.take(rng.choice(count, count * 2 // 3, p=often / often.sum())),
        real.take(rng.choice(count, count // 6, p=seldom / seldom.sum(), replace=False)),
    )
    gas = _pseudo_gas(job, shrinkage, training, steps)
    known = cases.join(real, lean.take(slice(count // 10)))
    task = _u95_task(gas, known, rng, rows=400_000 if job.quick else 25_000_000)
    return gas.finish(*job.map("Uncertainty", fit_network, [task]))


def _pseudo_gas(job: Job, shrinkage: Shrinkage, training: CellSamples, steps: int) -> PseudoGas:
    fractions, readings = training
    features = _run(shrinkage.features, readings).T
    mass, nitrogen = fractions @ MOLAR_MASS_G, reduced(fractions, TYPICAL)[:, 1]
    tasks = [(features, mass, 8, steps), (features, nitrogen, 20, steps)]
    return PseudoGas(shrinkage, *job.starmap("Pseudo-gas", _fit_levenberg, tasks))


def _errors_pct(gas: PseudoGas, fractions: Floats, readings: Floats, stated: ArrayLike) -> Floats:
    (found_kj,) = _run(gas.calorific_value_kj, readings, stated)
    errors_pct: Floats = 100 * np.abs(found_kj / (fractions @ CALORIFIC_VALUE_KJ) - 1)
    return errors_pct


def _fit_levenberg(inputs: Floats, targets: Floats, hidden: int, steps: int, seed: int) -> Network:
    return LevenbergNetwork(hidden, steps, 1e-8, seed).fit(inputs, targets).network_


def _run(value: Value, readings: Floats, stated: ArrayLike = 0) -> Floats:
    """Evaluates part of the graph, for instruments with the `stated` uncertainties."""
    rows = np.broadcast_to(stated, (UNCERTAINTY_ROWS, readings.shape[1]))
    return evaluate([value], readings=np.vstack([readings, rows]))[0]


def _fit_shrinkage(real: CellSamples, seed: int) -> Shrinkage:
    inputs, exact = graph.CellInputs(), real.readings[:, :10_000]
    monomials, conduction = (_run(v, exact).T for v in (inputs.monomials, inputs.conduction))
    typical = np.linalg.lstsq(monomials, conduction)[0].T.astype(np.float64)
    residuals = _run(inputs.residuals(typical), exact)
    sizes = np.abs(residuals.T) * np.sqrt(np.pi / 2)
    state = _run(inputs.state, exact).T
    spread = LevenbergNetwork(3, 30, 1e-4, seed).fit(state, sizes)
    correlation = np.corrcoef(residuals / spread.predict(state).T.clip(min=1e-4))[0, 1]
    noise = np.zeros((3, UNCERTAINTY_ROWS))
    for row, effect in zip(cases.SIZED_BY, cases.EFFECTS.T, strict=True):
        nudged = _run(inputs.residuals(typical), cases.with_errors(exact, 1e-4 * effect[:, None]))
        first, second = (nudged - residuals) / 1e-4
        noise[:, row] += np.mean([first * first, second * second, first * second], axis=1)
    return Shrinkage(inputs, typical, spread.network_, float(correlation), noise)


def _u95_task(
    gas: PseudoGas, known: CellSamples, rng: np.random.Generator, rows: int
) -> TrainingTask:
    known = cases.join(*[known] * 8)
    count = len(known.fractions)
    stated = _draw_uncertainties(count, rng)
    readings = cases.add_instrument_error(known.readings, stated, rng)
    readings[-1, rng.random(count) < 0.4] = np.nan
    features = _run(gas.features, readings, stated)
    targets = np.log(_errors_pct(gas, known.fractions, readings, stated) + _LEAST_ERROR_PCT)[None]
    return TrainingTask(
        features, targets, (32, 32), rows, loss="quantile", quantile=_COVERAGE, tolerance=0.05
    )


def _draw_uncertainties(count: int, rng: np.random.Generator) -> Floats:
    """Draws the uncertainties of usual instruments or any: as installed, calibrated or exact."""
    usual = np.array(uncertainties(Instruments()))[:, None]
    varied = graph.MAX_UNCERTAINTY[:, None] * 10 ** rng.uniform(-2.5, 0, (UNCERTAINTY_ROWS, count))
    varied *= rng.random(varied.shape) > 0.1
    stated = np.where(rng.random(count) < 0.4, usual, varied)
    stated[-1] = MIXING_RULE_PCT
    scaled: Floats = stated * rng.choice([1, 0.15, 0], count, p=[0.4, 0.4, 0.2])  # 0.15: calibrated
    return scaled

"""Hydrate pressure of methane, ethane and propane by the published IPSO-LSSVR."""

from functools import partial
from pathlib import Path

from meterd.inference import hydrate
from meterd.inference.card import Scores, ValidRange
from meterd.training.estimators.tuners import ImprovedSwarm, Swarm
from meterd.training.graph import to_onnx
from meterd.training.hydrate import model_set
from meterd.training.hydrate.lssvr import grids
from meterd.training.hydrate.lssvr.grids import GASES, KELVIN, METHANE, Grid
from meterd.training.hydrate.lssvr.models import PressureModel, Scaling, fit_lssvr, fit_shallow
from meterd.training.hydrate.lssvr.report import build_report
from meterd.training.hydrate.model_set import uncertainty_scores
from meterd.training.job import Job, Trained

OPTIONS = ()
_SHIPPED = "Logarithms, by gas"
_SCALINGS = {
    "Paper's": Scaling(),
    "Logarithms": Scaling(logarithms=True),
    _SHIPPED: Scaling(logarithms=True, by_gas=True),
}
_RUNS, _MAX_SPEED = 3, 6.0
# The grid has no propane between 0 and 2 %, and the structure changes in the first percent.
_LEAST_PROPANE = 0.01
_VALID = (
    ValidRange("temperature_k", *KELVIN),
    model_set.PRESSURE_RANGE,
    ValidRange("methane", *METHANE),
    ValidRange("ethane", 0.0, 0.1),
    ValidRange("propane", _LEAST_PROPANE, 0.1),
)


def train(job: Job) -> Trained:
    training, testing = grids.training_grid(), grids.testing_grid()
    runs = {name: _fit_methods(job, name, training) for name in _SCALINGS}
    model = runs[_SHIPPED]["IPSO-LSSVR"][0]
    pressure = model.graph(*model_set.graph_inputs(model_set.members([[gas] for gas in GASES])))
    return Trained(
        kind=hydrate.KIND,
        files={hydrate.PRESSURE_FILE: to_onnx({"pressure_pa": pressure})},
        inputs=_VALID,
        method=(
            f"IPSO-LSSVR on {len(training.inputs)} states labelled by the physical model, with "
            "logarithms of pressure, ethane and propane, tuned by leaving out whole gases. Scores "
            "are against the physical model, on states within the set's range. The uncertainty "
            "adds that model's own to them, in quadrature."
        ),
        score=partial(_score, job, testing),
        report=build_report(runs, training, testing, job.rng),
    )


def _fit_methods(job: Job, name: str, grid: Grid) -> dict[str, list[PressureModel]]:
    scaling = _SCALINGS[name]
    runs, size, rounds = (1, 5, 2) if job.quick else (_RUNS, 20, 50)
    models = {}
    if not scaling.by_gas:  # which is about tuning, and these have none
        tasks = [(grid, scaling)] * runs
        models["4-9-1 network"] = job.starmap(f"{name}: network", fit_shallow, tasks)
        models["LSSVR"] = [fit_lssvr(grid, scaling, None, job.seed)]
    for method, swarm in (("PSO-LSSVR", Swarm), ("IPSO-LSSVR", ImprovedSwarm)):
        tuners = [swarm(size, rounds, max_speed=_MAX_SPEED)] * runs
        models[method] = job.map(f"{name}: {method}", partial(fit_lssvr, grid, scaling), tuners)
    return models


def _score(job: Job, testing: Grid, folder: Path) -> Scores:
    model = hydrate.HydrateModel(folder)

    def score(grid: Grid) -> dict[str, float]:
        inputs, pascal = (part[grid.inputs[:, -1] >= _LEAST_PROPANE] for part in grid)
        return model_set.score_set(model, grids.fractions_of(inputs), inputs[:, 0], pascal)

    anywhere = score(grids.draw_states(KELVIN, METHANE, 300 if job.quick else 5000, job.rng))
    return {"test grid": score(testing), "random states": anywhere, **uncertainty_scores(anywhere)}

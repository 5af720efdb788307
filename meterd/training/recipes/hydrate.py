"""The hydrate set that the daemon uses: a fast surrogate of the physical model."""

from functools import partial
from pathlib import Path

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import COMPONENTS, INDEX
from meterd.gas.hydrate import equilibrium
from meterd.gas.hydrate.equilibrium import formation_temperature_k
from meterd.gas.hydrate.parameters import UNCERTAINTY_K
from meterd.inference import hydrate
from meterd.inference.card import Scores, ValidRange
from meterd.inference.model_set import load_model_set
from meterd.training.evaluation import error_figures, percent_true
from meterd.training.graph import evaluate
from meterd.training.hydrate.surrogate import SurrogateInputs, pressure_graph, temperature_graph
from meterd.training.job import Job, Trained
from meterd.training.networks import TrainingTask, fit_network

OPTIONS = ()
_LEAST_METHANE = 0.5
_LEAST = {"methane": _LEAST_METHANE}
_MOST = {
    **dict.fromkeys(COMPONENTS, 0.002),
    **dict.fromkeys(("nitrogen", "carbon_dioxide", "hydrogen"), 0.25),
    **dict.fromkeys(("isobutane", "n_butane"), 0.03),
    **dict.fromkeys(("isopentane", "n_pentane", "hexane", "oxygen", "helium", "water"), 0.01),
    "methane": 1.0,
    "ethane": 0.2,
    "propane": 0.1,
    "hydrogen_sulfide": 0.1,
}
_PASCAL = (5e4, equilibrium.MAX_PRESSURE_PA)
_LEAST_LN_ACTIVITY = -0.8  # below that of any mixture of inhibitors
VALID = (
    *(ValidRange(name, _LEAST.get(name, 0.0), most) for name, most in _MOST.items()),
    ValidRange("temperature_k", equilibrium.MIN_TEMPERATURE_K, equilibrium.MAX_TEMPERATURE_K),
    ValidRange("pressure_pa", *_PASCAL),
    ValidRange("ln_water_activity", _LEAST_LN_ACTIVITY, 0.0),
)
_STATES, _ROWS_SHOWN, _HIDDEN = 200_000, 24_000_000, (32, 24)
_QUICK_SHARE = 0.015


def train(job: Job) -> Trained:
    share = _QUICK_SHARE if job.quick else 1
    gases, pascal, ln_activity = draw_states(int(share * _STATES), job.rng)
    kelvin = formation_temperature_k(gases, pascal, ln_activity)

    def task(condition: Floats, answer: Floats, kept: np.ndarray) -> TrainingTask:
        rows = hydrate.graph_rows(gases, condition, ln_activity)[:, kept]
        (features,) = evaluate([SurrogateInputs().features], **{hydrate.GRAPH_INPUT: rows})
        return TrainingTask(features, answer[None, kept], _HIDDEN, int(share * _ROWS_SHOWN))

    tasks = [
        task(pascal, np.maximum(kelvin, equilibrium.MIN_TEMPERATURE_K), ~np.isnan(kelvin)),
        task(kelvin, np.log(pascal), np.isfinite(kelvin)),
    ]
    for_temperature, for_pressure = job.map("First guesses", fit_network, tasks)
    return Trained(
        kind=hydrate.KIND,
        files={
            hydrate.TEMPERATURE_FILE: temperature_graph(for_temperature),
            hydrate.PRESSURE_FILE: pressure_graph(for_pressure),
        },
        inputs=VALID,
        method=(
            f"Tanh networks (scikit-learn) on {len(kelvin):,} states labelled by the physical "
            "model, each followed by one step on that model's equations. Errors are against the "
            "physical model, on further states. The uncertainty is that model's own, against "
            "measurements from studies left out of its fit."
        ),
        score=partial(_score, count=int(share * 20_000), rng=job.rng),
    )


def draw_states(count: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Gases, pressures and ln a_w over the whole range, with its edges and traces well stocked."""
    most = np.array([0.0 if name == "methane" else _MOST[name] for name in COMPONENTS])
    shape = (count, len(COMPONENTS))
    gases = most * rng.random(shape) ** rng.uniform(0.3, 5, (count, 1)) * (rng.random(shape) < 0.8)
    gases /= np.maximum(gases.sum(axis=1, keepdims=True) / (1 - _LEAST_METHANE - 1e-9), 1)
    gases[:, INDEX["methane"]] = 1 - gases.sum(axis=1)
    pascal = np.exp(rng.triangular(np.log(_PASCAL[0]), np.log(5e6), np.log(_PASCAL[1]), count))
    ln_activity = _LEAST_LN_ACTIVITY * rng.random(count) ** 2 * (rng.random(count) < 0.6)
    return gases, pascal, ln_activity


def _score(folder: Path, count: int, rng: np.random.Generator) -> Scores:
    """Scores both directions. A pressure's error is given as the equivalent one in temperature."""
    model, model_set = hydrate.HydrateModel(folder), load_model_set(folder, hydrate.KIND)
    gases, pascal, ln_activity = draw_states(count, rng)
    kelvin = formation_temperature_k(gases, pascal, ln_activity)
    kept = np.isfinite(kelvin)
    gases, pascal, ln_activity, kelvin = gases[kept], pascal[kept], ln_activity[kept], kelvin[kept]

    def figures(file: str, condition: Floats, found_k: Floats) -> dict[str, float]:
        rows = hydrate.graph_rows(gases, condition, ln_activity)
        (raw,) = model_set.session(file).run(None, {hydrate.GRAPH_INPUT: rows})
        errors = (found_k - kelvin)[np.isfinite(found_k)]  # not those pushed over an edge
        return error_figures("error_k", errors) | {
            "max_error_k": round(float(np.abs(errors).max()), 4),
            "answered_pct": percent_true(~np.isnan(raw)),
        }

    found_k = model.temperature_k(gases, pascal, ln_activity)
    found_pa = model.pressure_pa(gases, kelvin, ln_activity)
    equivalent_k = formation_temperature_k(gases, found_pa, ln_activity)
    return {
        "temperature": figures(hydrate.TEMPERATURE_FILE, pascal, found_k),
        "pressure": figures(hydrate.PRESSURE_FILE, kelvin, equivalent_k),
        hydrate.UNCERTAINTY_TRIAL: {hydrate.UNCERTAINTY_FIGURE: UNCERTAINTY_K},
    }

"""Checks a hydrate set densely against the physical model: its error, and where it is monotonic.

Usage: python benchmarks/hydrate_surrogate.py [MODELS]
"""

import sys

import numpy as np

from meterd.inference.hydrate import HydrateModel
from meterd.training.recipes.hydrate import draw_states

STATES, CURVES, STEPS = 200_000, 3_000, 500


def largest_fall(curves):
    """The largest fall along each row, from any earlier point to any later one."""
    curves = np.maximum(curves, 245)
    return np.nanmax(np.fmax.accumulate(curves, axis=1) - curves, axis=1, initial=0)


def main(models="hydrate"):
    model, physical = HydrateModel(models), HydrateModel("physical")
    gases, pascal, ln_activity = draw_states(STATES, np.random.default_rng(1))
    found, truth = (m.temperature_k(gases, pascal, ln_activity) for m in (model, physical))
    finite = np.isfinite(found) & np.isfinite(truth)
    differ = (np.isnan(found) != np.isnan(truth)) | (np.isinf(found) != np.isinf(truth))
    print(
        f"{STATES} states: largest error {np.abs(found[finite] - truth[finite]).max():.4f} K; "
        f"{differ.sum()} differ on being out of range"
    )
    state = gases[:50_000], np.random.default_rng(2).uniform(245, 305, 50_000), ln_activity[:50_000]
    found, truth = (m.pressure_pa(*state) for m in (model, physical))
    finite = np.isfinite(found) & np.isfinite(truth)
    print(
        f"pressure: largest error {100 * np.abs(found[finite] / truth[finite] - 1).max():.2f} %; "
        f"{np.sum(np.isfinite(found) != np.isfinite(truth))} differ on being out of range"
    )
    gases, pascal, ln_activity = (x[:CURVES, None] for x in (gases, pascal, ln_activity))
    sweeps = {
        "pressure rises": (np.geomspace(5e4, 100e6, STEPS), ln_activity),
        "inhibitor weakens": (pascal, np.linspace(-0.8, 0, STEPS)),
    }
    for name, sweep in sweeps.items():
        falls = largest_fall(model.temperature_k(gases, *sweep))
        worst = np.argsort(falls)[-20:]
        own = (x[worst] if x.ndim > 1 else x for x in sweep)
        print(
            f"as {name}: largest fall {falls.max():.5f} K, over 0.001 K on "
            f"{np.sum(falls > 1e-3)} of {CURVES} curves; the physical model's on the worst is "
            f"{largest_fall(physical.temperature_k(gases[worst], *own)).max():.5f} K"
        )
    moderate = np.geomspace(5e4, 4e6, STEPS)
    falls = largest_fall(model.temperature_k(gases, moderate, ln_activity))
    print(f"as pressure rises to 4 MPa: largest fall {falls.max():.5f} K")


if __name__ == "__main__":
    main(*sys.argv[1:2])

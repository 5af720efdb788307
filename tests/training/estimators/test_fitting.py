import numpy as np
import pytest

from meterd.training.estimators.polynomial import cubic_monomials, fit_polynomial, polynomial
from meterd.training.graph import evaluate, placeholder
from meterd.training.networks import TrainingTask, fit_network


def test_a_network_learns_a_quantile_and_is_seeded():
    rng = np.random.default_rng(0)
    x = rng.uniform(100, 300, (1, 20_000))
    y = 5 + x / 100 * rng.normal(size=x.shape)
    task = TrainingTask(x, y, (16,), 600_000, loss="quantile", quantile=0.9, tolerance=0.05)
    inputs = placeholder("x", (1, None)).astype(np.float32)
    first, again = evaluate([fit_network(task, 1)(inputs) for _ in range(2)], x=x)
    assert np.mean(y <= first) == pytest.approx(0.9, abs=0.02)
    assert np.abs(first - (5 + x / 100 * 1.2816)).mean() < 0.2
    assert np.array_equal(first, again)


def test_a_sextic_is_recovered_despite_outliers():
    x = np.random.default_rng(0).uniform(-1, 1, (2, 5000))
    y = 1 + x[0] - 2 * x[0] ** 2 * x[1] ** 4
    monomials = cubic_monomials(placeholder("x", (2, None)), 2)
    faulty = y + (np.arange(len(y)) % 100 == 0)
    coefficients = fit_polynomial(evaluate([monomials], x=x)[0], faulty)
    assert evaluate([polynomial(monomials, coefficients)], x=x)[0][0] == pytest.approx(y, abs=0.005)

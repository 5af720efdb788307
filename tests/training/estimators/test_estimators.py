import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, ShuffleSplit, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from meterd.training.estimators.levenberg import LevenbergNetwork
from meterd.training.estimators.lssvr import LSSVR, tune_lssvr
from meterd.training.estimators.tuners import CoupledAnnealing, Genetic, ImprovedSwarm, Swarm
from meterd.training.graph import evaluate, placeholder

X, UNSEEN = np.random.default_rng(0).uniform(-1, 1, (2, 120, 2))
TUNERS = [Swarm(), ImprovedSwarm(), Genetic(), CoupledAnnealing()]


def surfaces(x):
    return np.column_stack([np.sin(2 * x[:, 0]) + x[:, 1] ** 2, 50 + 10 * x[:, 0] * x[:, 1]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [LSSVR(), LevenbergNetwork(3, max_iter=15)])
def test_scikit_learn_accepts_the_estimators(estimator):
    check_estimator(estimator)


def test_lssvr_solves_the_papers_equation_7():
    y = surfaces(X)[:, 0]
    model = LSSVR(regularisation=30, width=0.4).fit(X, y)
    kernel = np.exp(-np.square(X[:, None] - X).sum(axis=-1) / 0.8)
    assert kernel @ model.dual_coef_ + model.intercept_ + model.dual_coef_ / 30 == pytest.approx(y)
    assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-9)


def test_the_tuned_cost_is_that_of_refitting_without_each_fold():
    y, groups, cv = surfaces(X)[:, 0], np.arange(len(X)) // 7, GroupKFold(4)
    best, optimum = tune_lssvr(X, y, cv.split(X, groups=groups), Swarm(5, 3), seed=0)
    scores = cross_val_score(
        best, X, y, groups=groups, cv=cv, scoring="neg_root_mean_squared_error"
    )
    assert optimum.cost == pytest.approx(-scores.mean(), rel=1e-4)
    with pytest.raises(ValueError, match="must train on all the rows"):
        tune_lssvr(X, y, ShuffleSplit(train_size=0.5, test_size=0.2).split(X), Swarm(), seed=0)


def test_two_outputs_are_learnt_and_written_into_a_graph():
    lssvr = LSSVR(1e6, 1.0).fit(X, surfaces(X))
    network = LevenbergNetwork(11, random_state=0).fit(X, surfaces(X))
    x = placeholder("x", (2, None))
    graphs = evaluate([lssvr.graph(x), network.network_(x)], x=UNSEEN.T)
    for model, found in zip((lssvr, network), graphs, strict=True):
        assert model.predict(UNSEEN) == pytest.approx(surfaces(UNSEEN), abs=0.02)
        assert pytest.approx(model.predict(UNSEEN), abs=1e-6) == found.T


@pytest.mark.parametrize("tuner", TUNERS)
@pytest.mark.parametrize("seed", range(3))
def test_tuners_find_the_least_of_many_minima(tuner, seed):
    def ackley(point):
        x = point - [1, -2]
        if point[0] > 4:
            return np.nan
        return (
            20
            + np.e
            - 20 * np.exp(-0.2 * np.sqrt(x @ x / 2))
            - np.exp(np.cos(2 * np.pi * x).mean())
        )

    found = tuner.minimise(ackley, [(-5, 5), (-8, 3)], np.random.default_rng(seed))
    assert found.point == pytest.approx([1, -2], abs=0.05)
    assert found.cost == ackley(found.point) == found.history[-1] < found.history[0]


@pytest.mark.parametrize("tuner", TUNERS)
def test_tuners_keep_to_their_bounds(tuner):
    found = tuner.minimise(np.sum, [(2, 3), (-1, 5)], np.random.default_rng(0))
    assert found.point == pytest.approx([2, -1])
    with pytest.raises(ValueError, match="finite cost"):
        tuner.minimise(lambda _: np.inf, [(0, 1)], np.random.default_rng(0))


def test_the_improved_swarm_follows_equations_13_and_14():
    inertia, own, social = ImprovedSwarm().weights(np.array([1.0, 2, 3, 6]), 0.25)
    assert (*inertia, own, social) == pytest.approx((0.6, 0.75, 0.9, 0.9, 2, 1))
    assert ImprovedSwarm().weights(np.ones(3), 0)[0] == pytest.approx(0.6)

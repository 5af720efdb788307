import numpy as np
import pytest

from meterd.errors import InputError
from meterd.gas.composition import to_fractions
from meterd.gas.hydrate.equilibrium import formation_pressure_pa, formation_temperature_k
from meterd.inference.hydrate import HydrateModel
from meterd.training.estimators.tuners import ImprovedSwarm
from meterd.training.evaluation import accuracy
from meterd.training.hydrate.deep.points import draw_points, usable
from meterd.training.hydrate.deep.study import plan_splits
from meterd.training.hydrate.lssvr import grids
from meterd.training.hydrate.lssvr.models import Scaling, fit_lssvr
from meterd.training.hydrate.model_set import rms
from meterd.training.measurements import read_equilibria
from meterd.training.runner import run_recipe

SETS = ["hydrate-lssvr", "hydrate-deep"]
GAS = {"methane": 0.94, "ethane": 0.035, "propane": 0.025}


def write_points(path, count, warmer_k=0.0):
    kelvin = np.linspace(276, 292, count)
    bar = formation_pressure_pa(to_fractions(GAS), kelvin) / 1e5
    rows = [f"{t - 273.15 + warmer_k},{p},94,3.5,2.5,0" for t, p in zip(kelvin, bar, strict=True)]
    header = "temperature (°C),pressure (bara),methane,ethane,propane,meg_wt"
    path.write_text("\n".join([header, *rows, "5,60,94,3.5,2.5,20"]), encoding="utf-8")
    return path


def test_the_grids_are_the_papers():
    training, testing = grids.training_grid().inputs, grids.testing_grid().inputs
    assert (len(np.unique(training, axis=0)), len(testing)) == (546, 55)
    assert testing[23] == pytest.approx([266, 0.95, 0.045, 0.005])  # table 3


def test_grey_grades_are_near_the_papers_table_4():
    inputs, pascal = grids.training_grid()
    cold = inputs[:, 0] <= 263
    grades = grids.grey_grades(inputs[cold], pascal[cold])
    assert grades == pytest.approx([0.6344, 0.7439, 0.6947, 0.6015], abs=0.02)


def test_ipso_lssvr_halves_the_published_error():
    scaling = Scaling(logarithms=True, by_gas=True)
    model = fit_lssvr(grids.training_grid(), scaling, ImprovedSwarm(8, 8), seed=1)
    inputs, pascal = grids.testing_grid()
    assert accuracy(model(inputs), pascal).mape_pct < 6.695 / 2


@pytest.mark.parametrize("name", SETS)
def test_the_shipped_sets_follow_the_physical_model_both_ways(name):
    model, gas, kelvin = HydrateModel(name), to_fractions(GAS), np.linspace(275, 298, 47)
    pascal = model.pressure_pa(gas, kelvin)
    assert np.all(np.diff(pascal) > 0)
    assert model.temperature_k(gas, pascal) == pytest.approx(kelvin, abs=0.001)
    assert 1e-3 < np.abs(formation_temperature_k(gas, pascal) - kelvin).max() < model.uncertainty_k
    assert model.pressure_pa(gas * 1.005, kelvin) == pytest.approx(pascal, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "other", "kelvin", "ln_activity"),
    [
        *((name, {"hydrogen_sulfide": 0.001}, 280, 0) for name in SETS),
        *((name, {"hydrogen": 0.005}, 280, 0) for name in SETS),
        *((name, {}, 280, -0.05) for name in SETS),
        ("hydrate-lssvr", {"nitrogen": 0.005}, 280, 0),
        ("hydrate-lssvr", {"propane": 0.005, "ethane": 0.055}, 280, 0),
        ("hydrate-lssvr", {}, 250, 0),
        ("hydrate-deep", {}, 270, 0),
        ("hydrate-deep", {"methane": 0.924, "n_pentane": 0.008, "hexane": 0.008}, 280, 0),
    ],
)
def test_the_physical_model_answers_what_a_set_does_not_cover(name, other, kelvin, ln_activity):
    model, state = HydrateModel(name), (to_fractions(GAS | other), kelvin, ln_activity)
    pascal = formation_pressure_pa(*state)
    assert model.pressure_pa(*state) == pytest.approx(pascal, rel=1e-9)
    assert model.temperature_k(state[0], pascal, ln_activity) == pytest.approx(kelvin, abs=1e-5)


def test_the_deep_sets_uncertainty_covers_its_range():
    model, points = (
        HydrateModel("hydrate-deep"),
        draw_points(400, np.random.default_rng(9), valid=True),
    )
    errors = model.temperature_k(points.fractions, points.pressure_pa) - points.temperature_k
    assert np.abs(errors).max() < 2 * model.uncertainty_k


@pytest.mark.parametrize("name", SETS)
def test_the_uncertainty_covers_the_measurements(name, shared):
    measured = read_equilibria(shared / "data/hydrate_equilibria.csv")
    measured, model = measured.take(usable(measured)), HydrateModel(name)
    errors = model.temperature_k(measured.fractions, measured.pressure_pa) - measured.temperature_k
    assert rms(errors) < model.uncertainty_k


def test_the_holdout_is_stratified_and_no_fold_sees_it():
    studies = np.repeat(list("abcdef"), [50, 30, 10, 8, 1, 1])
    splits = plan_splits(studies, 10, np.random.default_rng(0))
    ((rest, held),) = splits["holdout"]
    assert [np.sum(studies[held] == study) for study in "abc"] == [5, 3, 1]
    assert sorted([*rest, *held]) == list(range(100))
    for training, testing in splits["grouped"] + splits["ungrouped"]:
        assert sorted([*training, *testing]) == sorted(rest)
    assert not any(set(studies[a]) & set(studies[b]) for a, b in splits["grouped"])


@pytest.mark.long
def test_the_lssvr_recipe_writes_a_set_and_a_report(tmp_path):
    card = run_recipe("hydrate-lssvr", tmp_path, quick=True)
    assert card.scores["random states"]["rms_error_k"] < 0.5
    assert "IPSO-LSSVR" in (tmp_path / "report.md").read_text(encoding="utf-8")


@pytest.mark.long
def test_an_operators_points_move_the_curve_and_widen_the_uncertainty(tmp_path):
    plain = run_recipe("hydrate-deep", tmp_path / "plain", quick=True)
    assert "No measurements were given" in plain.made.method
    data = write_points(tmp_path / "lab.csv", 24, warmer_k=3)
    card = run_recipe("hydrate-deep", tmp_path / "own", quick=True, data=data)
    assert "24 of the 25 points" in card.made.method
    before, after = (HydrateModel(tmp_path / name) for name in ("plain", "own"))
    state = to_fractions(GAS), 3e6
    assert after.temperature_k(*state) > before.temperature_k(*state) + 1
    assert after.uncertainty_k > before.uncertainty_k


def test_too_few_points_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"only 5 of the 6 points .* at least 20"):
        run_recipe("hydrate-deep", tmp_path / "out", data=write_points(tmp_path / "lab.csv", 5))

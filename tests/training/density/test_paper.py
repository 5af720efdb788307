import numpy as np
import pytest

from meterd.inference.analyser import Analyser
from meterd.training.density.paper.models import CALORIFIC_VALUE_MODELS, Z_MODELS, fit_model
from meterd.training.density.paper.report import switch_row
from meterd.training.evaluation import EXACT
from meterd.training.gases.samples import add_instrument_error
from meterd.training.graph import evaluate, placeholder
from meterd.training.runner import run_recipe
from tests.gases import GASES, WORKED_EXAMPLE, gas, heat_error_pct, truth


def test_the_worked_example():
    found = Analyser("paper").estimate(*WORKED_EXAMPLE)
    assert found.in_range
    assert found.z == pytest.approx(0.99217, abs=0.002)
    error_pct = 100 * abs(found.ideal_calorific_value_mj_m3 / 36.692 - 1)
    assert error_pct < found.calorific_value_u95_pct < 5


@pytest.mark.parametrize("spread_pct", [0, 0.05, 0.3])
def test_u95_covers_the_error_between_the_states_of_the_grid(spread_pct):
    rng, covered = np.random.default_rng(0), []
    stated = dict.fromkeys(("pressure_pct", "density_pct", "sound_speed_pct"), spread_pct)
    analyser = Analyser("paper", instruments=EXACT.model_copy(update=stated))
    for name in GASES:
        exact, _ = truth(gas(name), rng.uniform(275, 333, 200), rng.uniform(1e5, 8e6, 200))
        exact = np.vstack([exact.T, np.zeros((2, 200))])
        readings = add_instrument_error(exact, np.array([[0, *stated.values(), 0]]).T, rng)
        found = analyser.estimate(*readings[:4])
        assert found.in_range.mean() > 0.9
        covered.append(heat_error_pct(found, gas(name)) <= found.calorific_value_u95_pct)
    assert np.mean(covered) > 0.9


def test_what_the_paper_does_not_cover_is_out_of_range():
    analyser = Analyser("paper")
    assert analyser.estimate(*WORKED_EXAMPLE, hydrogen=0).in_range
    blend, _ = truth(gas(hydrogen=0.005), [288], [4e6])
    cold, _ = truth(gas(), [250], [1e6])
    for found in (
        analyser.estimate(*blend.T, hydrogen=0.005),
        analyser.estimate(*cold.T),
        analyser.estimate(293.15, 3e5, 2.8395, 428.08),  # gauge pressure
        analyser.estimate(293.15, 4e5, 2839.5, 428.08),
    ):
        assert not found.in_range
        assert found.calorific_value_u95_pct >= 20
        assert np.isfinite(found.calorific_value_mj_m3)
    assert np.isnan(analyser.estimate(293.15, 4e5, np.nan, 428.08).z)


@pytest.mark.parametrize(
    "estimator", [Z_MODELS["SVR"], CALORIFIC_VALUE_MODELS["SVR"], Z_MODELS["MLP"]]
)
def test_the_graph_gives_what_scikit_learn_does(estimator):
    x = np.random.default_rng(0).uniform([250, 1e5], [330, 1e7], (200, 2)).T
    model = fit_model(estimator, x, 30 + np.sin(x[0] / 20) * x[1] / 1e6, seed=0)
    (found,) = evaluate([model(placeholder("x", (2, None)).astype(np.float32))], x=x)
    assert found[0] == pytest.approx(model.predict(x), abs=1e-4)


def test_the_switch_is_at_the_first_of_five_errors_running():
    rng, pressure = np.random.default_rng(0), np.arange(12.0)[::-1]
    four_running = np.isin(pressure, [0, 1, 2, 3])
    assert switch_row(pressure, four_running, rng) is None
    assert pressure[switch_row(pressure, four_running | (pressure >= 5), rng)] == 5


@pytest.mark.usefixtures("quarter_size")
@pytest.mark.long
def test_a_quick_run_writes_a_set_and_its_report(tmp_path, monkeypatch):
    monkeypatch.setattr(CALORIFIC_VALUE_MODELS["MLP"], "max_iter", 5)
    card = run_recipe("paper", tmp_path, quick=True)
    assert {switch.band for switch in card.switches} == {0}
    assert card.scores["row split, exact"]["mean_z_error_pct"] < 1
    page = (tmp_path / "report.md").read_text()
    # The report runs the fitted models, and the card the file that was written from them.
    z_rows = page.split("**Switched**")[1].splitlines()[1:3]
    for row, trial in zip(z_rows, ("row split", "unseen gases"), strict=True):
        _, _, name, _, _, mape_pct, *_ = map(str.strip, row.split("|"))
        scored_pct = card.scores[f"{trial}, exact"]["mean_z_error_pct"]
        assert (name, float(mape_pct)) == (trial, pytest.approx(scored_pct, abs=1e-3))
    assert (tmp_path / "z.png").read_bytes().startswith(b"\x89PNG")
    for name in card.report:
        (tmp_path / name).unlink()
    assert Analyser(tmp_path).estimate(*WORKED_EXAMPLE).in_range

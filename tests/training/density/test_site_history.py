import numpy as np
import pytest

from meterd.errors import InputError
from meterd.gas.composition import INDEX, to_fractions
from meterd.training.density.site import held_out
from meterd.training.prior import draw_like
from meterd.training.runner import run_recipe


def history(path, count, hydrogen=0):
    ethane = np.random.default_rng(0).uniform(3, 4, count)
    rows = [f"{88 - hydrogen - x:.3f},{x:.3f},11,1,{hydrogen}" for x in ethane]
    path.write_text("\n".join(["CH4,C2,N2,CO2,H2", *rows]))
    return path


def test_identical_analyses_give_a_narrow_prior_but_not_a_point():
    same = to_fractions({"methane": np.full(30, 0.93), "ethane": 0.05, "nitrogen": 0.02})
    ethane = draw_like(same, 5000, np.random.default_rng(0))[:, INDEX["ethane"]]
    assert ethane.mean() == pytest.approx(0.05, abs=2e-4)
    assert 0.001 < ethane.std() < 0.004
    assert np.abs(ethane - 0.05).max() < 0.015


def test_a_fifth_is_held_out_in_two_stretches():
    assert np.flatnonzero(held_out(10)).tolist() == [2, 7]
    assert np.flatnonzero(held_out(100)).tolist() == [*range(20, 30), *range(70, 80)]


def test_a_short_history_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"few\.csv: a prior needs at least 10 .* 9 of these 9"):
        run_recipe("default", tmp_path / "set", gases=history(tmp_path / "few.csv", 9))
    assert not (tmp_path / "set").exists()


@pytest.mark.usefixtures("fewer_states")
@pytest.mark.long
def test_a_history_gains_and_other_gases_stay_covered(tmp_path):
    gases = history(tmp_path / "gases.csv", 20, hydrogen=2)
    card = run_recipe("default", tmp_path / "set", gases=gases, quick=True)
    assert "16 made the prior, 4 were held out" in card.made.method
    assert card.scores["held out, field"]["gain"] > 2
    assert card.scores["held out, field"]["in_range_pct"] > 98
    assert card.scores["other gases, field"]["within_u95_pct"] > 90

from meterd.training.recipes import equation
from meterd.training.runner import run_recipe


def test_a_small_fit_follows_gerg_2008(tmp_path, monkeypatch):
    monkeypatch.setattr(equation, "_STATES", 3200)
    scores = run_recipe("equation", tmp_path / "set", quick=True, workers=1).scores["line"]
    assert scores["mean_z_error_pct"] < 0.03
    assert scores["mean_sound_speed_error_pct"] < 0.03

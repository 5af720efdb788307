import numpy as np
import pytest

from meterd.errors import MeterdError
from meterd.inference.conductivity import GRAPH_FILE
from meterd.training.conductivity import cases, study
from meterd.training.estimators.levenberg import LevenbergNetwork, RecurrentNetwork
from meterd.training.gases.equivalent_gas import CALORIFIC_VALUE_KJ, MOLAR_MASS_G
from meterd.training.recipes import conductivity
from meterd.training.runner import run_recipe


def test_the_gate_refuses_a_model_and_keeps_the_last(tmp_path, monkeypatch):
    out = tmp_path / "set"
    run_recipe("conductivity", out, quick=True)
    assert "Recurrent network" in (out / "report.md").read_text()
    before = (out / "card.json").read_bytes()
    monkeypatch.setattr(conductivity, "QUICK_LIMITS", (0.01, conductivity.LEAST_COVERAGE_PCT))
    monkeypatch.setattr(conductivity, "fit_graph", lambda *_: (out / GRAPH_FILE).read_bytes())
    monkeypatch.setattr(conductivity, "compare", lambda _: None)
    with pytest.raises(MeterdError, match="not written: the worst error in calorific value"):
        run_recipe("conductivity", out, quick=True, seed=1)
    assert (out / "card.json").read_bytes() == before


def test_a_pseudo_gas_keeps_mass_and_heat():
    gases = cases.paper_gases(20, np.random.default_rng(0))
    pseudo = cases.reduced(gases, cases.PROPANE) @ cases.parts(cases.PROPANE)
    assert np.count_nonzero(pseudo.any(axis=0)) == 4
    for term in (MOLAR_MASS_G, CALORIFIC_VALUE_KJ):
        assert pseudo @ term == pytest.approx(gases @ term)


def test_screening_drops_a_repeated_reading():
    one, other = np.random.default_rng(0).normal(size=(2, 100))
    assert study.screened(np.corrcoef([one, -2 * one, other])) == [0, 2]


def test_only_the_recurrent_network_remembers_the_row_before():
    x = np.random.default_rng(0).normal(size=(200, 1))
    y = np.r_[0, x[:-1, 0]]
    assert RecurrentNetwork(3, 60, random_state=0).fit(x, y).score(x, y) > 0.99
    assert LevenbergNetwork(3, 60, random_state=0).fit(x, y).score(x, y) < 0.2

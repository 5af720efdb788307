import numpy as np
import pytest

from meterd.errors import InputError
from meterd.inference.solubility import SolubilityModel
from meterd.training.graph import evaluate, placeholder
from meterd.training.measurements import Solubilities, read_solubilities
from meterd.training.runner import run_recipe
from meterd.training.solubility import methods

HEADER = "temperature_k,pressure_pa,hydrogen_fraction,NaCl (mol/kg),cacl2_molal,solubility (mol/kg)"
INPUTS = np.random.default_rng(0).uniform([290, 6e6, 0, 0, 0], [320, 2e7, 1, 1, 0], (120, 5))


def points(factor=1.3):
    return Solubilities(np.full(len(INPUTS), "lab"), INPUTS, factor * methods.physical(INPUTS))


def write(folder, data):
    rows = np.column_stack([data.inputs, data.total_mol_kg])
    np.savetxt(folder / "lab.csv", rows, "%.8f", ",", header=HEADER, comments="")
    return folder / "lab.csv"


def test_a_trained_set_answers_in_its_range_and_the_physical_model_beyond(tmp_path):
    card = run_recipe("solubility", tmp_path / "set", quick=True, data=write(tmp_path, points()))
    assert card.scores["test"]["aare_pct"] < 3
    state = 305, [12e6, 40e6, 200e6], 0.5, 0.5, 0
    found, physical = (SolubilityModel(m).dissolved(*state) for m in (tmp_path / "set", "physical"))
    expected = pytest.approx([1.3, 1, np.nan], rel=0.02, nan_ok=True)
    assert found.hydrogen_mol_kg / physical.hydrogen_mol_kg == expected
    assert found.methane_mol_kg / physical.methane_mol_kg == expected


def test_a_set_far_from_the_physical_model_is_not_believed(tmp_path):
    run_recipe("solubility", tmp_path / "set", quick=True, data=write(tmp_path, points(3)))
    state = 305, 12e6, 0.5, 0.5, 0
    assert SolubilityModel(tmp_path / "set").dissolved(*state) == SolubilityModel().dissolved(
        *state
    )


def test_data_that_fall_with_pressure_give_no_set(tmp_path):
    wrong = points()._replace(total_mol_kg=0.3 - INPUTS[:, 1] / 1e8)
    with pytest.raises(InputError, match=r"wrong trend.*pressure_pa"):
        run_recipe("solubility", tmp_path / "set", quick=True, data=write(tmp_path, wrong))
    assert not (tmp_path / "set").exists()


@pytest.mark.parametrize("method", methods.METHODS)
def test_each_graph_agrees_with_its_model(method):
    model = methods.fit(method, points(), quick=True, seed=0)
    (found,) = evaluate([model.graph(placeholder("rows", (5, None)))], rows=INPUTS.T)
    assert found[0] == pytest.approx(model.predict(INPUTS), rel=1e-6)


def test_the_trend_check_passes_an_offset_and_catches_a_ripple():
    def rippled(inputs):
        return methods.physical(inputs) * (1 + 0.05 * np.sin(inputs[:, 0]))

    assert methods.wrong_trends(lambda inputs: methods.physical(inputs) + 0.03, INPUTS) == []
    assert methods.wrong_trends(rippled, INPUTS) == ["temperature_k"]


def test_williams_finds_a_far_point_and_a_wrong_one():
    inputs, errors = INPUTS.copy(), np.resize([0.01, -0.01], len(INPUTS))
    inputs[3, 1], errors[7] = 6e7, 0.1
    assert np.flatnonzero(methods.williams(inputs, errors).outliers).tolist() == [3, 7]


def test_relevancy_has_the_physical_signs():
    signs = np.sign(methods.relevancy(points()))
    assert signs == pytest.approx([-1, 1, -1, -1, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("50,1e7,1,0,0,0.1", "temperature"), ("320,1e7,1,0,0,80", "solubility"), ("320,1e7", "hyd")],
)
def test_a_bad_point_is_named(tmp_path, row, cause):
    (path := tmp_path / "lab.csv").write_text(f"{HEADER}\n320,1e7,1,0,0,0.1\n{row}\n")
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        read_solubilities(path)

import numpy as np
import pytest

from benchmarks.hydrate_refit import errors_k, fit, refits_without
from meterd.errors import InputError
from meterd.gas.composition import INDEX
from meterd.gas.hydrate.parameters import REFIT, UNCERTAINTY_K, Refit
from meterd.training.measurements import read_equilibria
from meterd.training.runner import run_recipe

HEADER = "temperature_k,pressure_mpa,methane,propane,meg_wt\n"


def read(tmp_path, text):
    (tmp_path / "rig.csv").write_text(text)
    return read_equilibria(tmp_path / "rig.csv")


def test_a_laboratory_sheet(tmp_path):
    points = read(
        tmp_path,
        "Rig 2\nT (°C);P (barg);CH4;C3H8;C5+;MEG (wt%)\n5,5;40;97,5;2;0,5;20\n\n9;30;98;2;;\n",
    )
    assert points.temperature_k == pytest.approx([278.65, 282.15])
    assert points.pressure_pa == pytest.approx([4_101_325, 3_101_325])
    assert points.fractions[:, INDEX["n_pentane"]] == pytest.approx([0.005, 0])
    assert points.inhibitors["meg"].tolist() == [0.2, 0]
    assert points.study.tolist() == ["rig", "rig"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no points"),
        (HEADER + "7,5,0.9,0.1,0", "line 2: temperature is '7'"),
        (HEADER + "280,,0.9,0.1,0", "line 2: pressure is ''"),
        (HEADER + "280,5,0.7,0.1,0", "line 2: .*add up"),
        (HEADER + "280,5,0.9,0.1,90", "line 2: meg is '90'"),
        (HEADER.replace("meg", "kcl") + "280,5,0.9,0.1,5", "column 'kcl_wt'"),
        (HEADER.replace("meg_wt", "meg") + "280,5,0.9,0.1,5", "column 'meg'"),
    ],
)
def test_bad_measurements(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_the_shipped_constants_are_the_fit_and_hold_for_studies_left_out(shared):
    points = read_equilibria(shared / "data/hydrate_equilibria.csv")
    assert fit(points) == pytest.approx(REFIT, abs=2e-3)
    left_out = np.empty(len(points.study))
    for study, refit in refits_without(points).items():
        left_out[points.study == study] = errors_k(points.take(points.study == study), refit)
    published = errors_k(points, Refit())
    for rows in (points.fresh, ~points.fresh):
        assert np.abs(left_out[rows]).mean() < np.abs(published[rows]).mean()
    assert np.sqrt(np.mean(left_out[points.fresh] ** 2)) <= UNCERTAINTY_K


def test_a_poor_network_costs_speed_but_not_accuracy(tmp_path):
    scores = run_recipe("hydrate", tmp_path / "set", quick=True).scores["temperature"]
    assert 10 < scores["answered_pct"] < 100
    assert scores["max_error_k"] < 0.1

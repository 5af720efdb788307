import sys

import pytest
import typer
from typer.testing import CliRunner

from meterd.cli.train import train
from meterd.errors import InputError, MeterdError
from meterd.inference.analyser import Analyser
from meterd.inference.card import Provenance
from meterd.training.job import Trained
from meterd.training.report import Report
from meterd.training.runner import recipe_names, replacing, run_recipe, write_set


def run(*arguments):
    app = typer.Typer()
    app.command()(train)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(folder, content, score=lambda _: {}):
    trained = Trained("test", {"model.onnx": content}, (), "none", score, report=Report("Test"))
    with replacing(folder) as scratch:
        write_set(scratch, trained, Provenance("test", 0, True, "none", {}))


@pytest.mark.usefixtures("quarter_size")
def test_a_quick_run_gives_a_usable_set(tmp_path):
    result = run("default", "--out", tmp_path / "set", "--seed", 7, "--quick")
    assert "line, field" in result.stdout
    analyser = Analyser(tmp_path / "set")
    assert analyser.estimate(293.15, 4e5, 2.8395, 428.08).z == pytest.approx(0.99217, abs=0.0006)
    assert analyser.digest != Analyser().digest
    card = analyser.models.card
    assert (card.made.seed, card.made.quick) == (7, True)
    assert card.scores["line, exact"]["mean_calorific_value_error_pct"] < 1


def test_a_set_is_replaced_whole_or_not_at_all(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    write(tmp_path / "set", b"first")
    write(tmp_path / "set", b"second")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "set", b"third", interrupt)
    assert (tmp_path / "set/model.onnx").read_bytes() == b"second"
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds notes\.txt"):
        run_recipe("default", tmp_path)
    with pytest.raises(InputError, match="cannot write there"):
        run_recipe("default", tmp_path / "notes.txt")


def test_an_unknown_recipe(tmp_path):
    with pytest.raises(InputError, match="did you mean 'default'"):
        run_recipe("defaults", tmp_path)


def test_the_help_lists_every_recipe():
    first_words = {line.split()[0] for line in run("--help").stdout.splitlines() if line.split()}
    assert first_words >= set(recipe_names())


@pytest.mark.parametrize(
    ("recipe", "option", "takes"), [("default", "--data", "--gases"), ("paper", "--gases", "no")]
)
def test_an_option_that_the_recipe_does_not_take(tmp_path, recipe, option, takes):
    with pytest.raises(
        InputError, match=f"{recipe} recipe does not take {option}; it takes {takes}"
    ):
        run(recipe, "--out", tmp_path, option, "file.csv")


def test_without_the_train_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "meterd.training.runner")
    monkeypatch.setitem(sys.modules, "joblib", None)
    with pytest.raises(MeterdError, match="`train` extra"):
        run("--out", tmp_path)

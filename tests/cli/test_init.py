import re

import pytest

from meterd.daemon.config.file import load_config
from meterd.testing import run_command
from tests.support import ROOT


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_writes_the_example_and_never_over_a_file(tmp_path):
    file = tmp_path / "meterd.toml"
    assert run_command("init").returncode == 0
    again = run_command("init", "--name", "south")
    assert again.returncode == 2
    assert "exists" in again.stderr
    assert file.read_text() == (ROOT / "config/minimal.toml").read_text()


def test_options_and_the_commented_keys_are_valid(tmp_path):
    file = tmp_path / "new" / "site.toml"
    options = "--name", "Süd 2", "--reference", "60 °f / 60 °f", "--systemd"
    run_command("init", file, *options).check_returncode()
    file.write_text(re.sub(r"(?m)^# (?=\w+ = |\[)", "", file.read_text()))
    site = load_config(file).site
    assert (site.name, site.reference, site.display_units) == ("Süd 2", "60F/60F", "us")
    assert str(site.state_dir) == "/var/lib/meterd"


@pytest.mark.parametrize(("key", "value"), [("name", 'a"\nb'), ("reference", "15")])
def test_a_wrong_option_writes_nothing(tmp_path, key, value):
    result = run_command("init", f"--{key}", value)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert f"{key}: " in result.stderr

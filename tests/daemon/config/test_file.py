import shutil

import pytest

from meterd.daemon.config.file import load_config
from meterd.errors import InputError
from meterd.testing import Bench
from tests.support import ROOT, meterd, write_config

EXAMPLES = sorted(path for path in (ROOT / "config").glob("*.toml") if "[site]" in path.read_text())


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_load(path):
    assert load_config(path).runs


@pytest.mark.parametrize("command", ["check", "run"])
def test_every_problem_at_once(tmp_path, command):
    mistakes = {
        "site.reference": None,
        "site.comit_interval_s": 5,
        "mqtt.url": "http://broker",
        "buses.field.timeout_s": -1,
        "devices.dt1.driver": "generic-densty",
        "runs.main.pressure": "pt2",
        "runs.main.temperature": "ft1",
        "runs.main.fallback.pressure": {"mode": "fixed", "value": 40},
    }
    result = meterd(command, "--config", write_config(tmp_path, mistakes))
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    for expected in (
        "8 problems",
        "site.reference: required: combustion/volume",
        "site.comit_interval_s: unknown key 'comit_interval_s'; did you mean 'commit_interval_s'?",
        "mqtt.url: should be mqtt://HOST:PORT",
        "buses.field.timeout_s: Input should be greater than 0",
        "did you mean 'generic-density'?",
        "runs.main.pressure: unknown device 'pt2'; did you mean 'pt1'?",
        "runs.main.temperature: ft1 gives no temperature_k",
        'runs.main.fallback.pressure.value: write a number and its unit, such as "40 bar"',
    ):
        assert expected in result.stderr
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("name", ["a/b", "a+", "#", "$SYS", "", "line\n", "x" * 65])
def test_a_name_cannot_reshape_a_topic(tmp_path, name):
    with pytest.raises(InputError, match=r"site\.name: a name goes into MQTT topics"):
        load_config(write_config(tmp_path, {"site.name": name}))


def test_a_password_in_the_url_is_refused_without_being_shown(tmp_path):
    with pytest.raises(InputError, match="password_file") as error:
        load_config(write_config(tmp_path, {"mqtt.url": "mqtt://me:s3cret@broker"}))
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"x")])
def test_a_missing_or_altered_model_file_is_named(tmp_path, harm):
    shutil.copytree(ROOT / "models/default", tmp_path / "own")
    config = write_config(tmp_path, {"runs.main.models": "own"})
    load_config(config)
    harm(tmp_path / "own/gas.onnx")
    with pytest.raises(InputError, match=r"runs\.main\.models: .*own/gas\.onnx"):
        load_config(config)


def test_a_file_from_windows_reads_the_same(tmp_path):
    path = write_config(tmp_path)
    clean = load_config(path)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_config(path) == clean


@pytest.mark.parametrize("name", ["chromatograph.toml", "sensor-cell.toml"])
def test_simulated_examples_meter(tmp_path, name):
    shutil.copytree(ROOT / "config", tmp_path, dirs_exist_ok=True, ignore=lambda *_: ["state"])
    with Bench(tmp_path / name) as site:
        site.run(10)
        assert [site.live(run)["quality"] for run in site.daemon.site.runs] == ["good"]

"""What a user gets outside the checkout."""

import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, meterd


@pytest.mark.long
def test_the_wheel_holds_the_data_and_runs_the_demo(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert {"meterd/models/default/gas.onnx", "meterd/systemd/meterd.service"} <= names
    assert all(name.startswith("meterd/") and "__pycache__" not in name for name in names)

    def installed(*arguments):
        return meterd(*arguments, cwd=tmp_path / "site", check=True).stdout

    assert "meterd/config/minimal.toml" in names
    installed("init")
    assert "is valid" in installed("check", "--config", "meterd.toml")
    assert f"--config {tmp_path}/site/meterd.toml" in installed(
        "systemd", "--config", "meterd.toml"
    )

    # `python -m` looks in the working folder first, and so does the daemon that the demo starts.
    demo = [sys.executable, "-m", "meterd", "demo", "--duration", "5"]
    shown = subprocess.run(demo, cwd=tmp_path / "site", capture_output=True, text=True, timeout=60)
    assert (shown.returncode, shown.stderr) == (0, "")
    assert "mosquitto_sub -h 127.0.0.1 -p" in shown.stdout
    assert "Quality good" in shown.stdout
    assert "\x1b" not in shown.stdout

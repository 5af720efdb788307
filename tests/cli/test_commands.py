import tomllib

from meterd.testing import run_command
from tests.support import ROOT, meterd


def test_the_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    result = meterd("--version")
    assert (result.returncode, result.stdout) == (0, f"meterd {version}\n")


def test_the_bench_runs_a_command_that_takes_no_configuration(bench):
    assert "live" in bench().command("schema").stdout.split()


def test_a_mistyped_command_gets_a_suggestion():
    result = run_command("calibrat")
    assert (result.returncode, "'calibrate'" in result.stderr) == (2, True)

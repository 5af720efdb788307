import tomllib

from tests.support import ROOT, meterd


def test_it_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    result = meterd("--version")
    assert (result.returncode, result.stdout) == (0, f"meterd {version}\n")


def test_the_bench_runs_a_command_that_takes_no_configuration(bench):
    assert "live" in bench().command("schema").stdout.split()

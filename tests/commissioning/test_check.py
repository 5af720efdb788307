import os
import select

import pytest

from meterd.simulator.server import serve_rtu
from meterd.testing import run_command
from tests.support import write_config


@pytest.fixture
def check(tmp_path, stack):
    """Checks the minimal site on a pseudo-terminal, which must hear nothing."""
    ours, theirs = os.openpty()
    stack.callback(os.close, ours)
    stack.callback(os.close, theirs)

    def run(**bus):
        keys = {"url": f"rtu://{os.ttyname(theirs)}"} | bus
        result = run_command("check", "--config", write_config(tmp_path, {"buses.field": keys}))
        assert not select.select([ours], [], [], 0)[0]
        return result

    return run


# Four requests of 8 bytes, replies of 9, 9, 13 and 9, and eight gaps of 3.5: 100 characters.
@pytest.mark.parametrize(
    ("bus", "level", "time"),
    [
        ({}, "note", "104 ms of frames, gaps and pauses, or 184 ms"),
        ({"baud": 1200, "parity": "even", "stop_bits": 2, "pause_s": 0.1}, "problem", "1260 ms"),
        ({"baud": 1050}, "warning", "952 ms"),
        ({"baud": 300}, "problem", "3333 ms"),
    ],
)
def test_polling_against_the_baud_rate(check, bus, level, time):
    result = check(**bus)
    assert f"{level}: buses.field: " in result.stdout
    assert time in result.stdout
    assert result.returncode == 0


def test_polling_that_leaves_readings_stale_fails(check):
    result = check(baud=300, pause_s=0.5)
    assert "would always be stale" in result.stderr
    assert (result.returncode, result.stdout) == (2, "")


def test_timeout_as_long_as_the_cycle(check):
    assert "warning: buses.field.timeout_s" in check(timeout_s=1).stdout
    assert "warning:" not in check(timeout_s=0.9).stdout


def test_bare_adapter_number_draws_a_warning(check):
    assert "use the adapter's path in /dev/serial/by-id/" in check(url="rtu:///dev/ttyUSB97").stdout


def test_link_draws_no_warning_and_is_followed_afresh(check, served, tmp_path):
    link = tmp_path / "usb-adapter-if00-port0"
    assert "warning:" not in check(url=f"rtu://{link}").stdout
    for pressure_kpa in 500, 900:
        link.unlink(missing_ok=True)
        link.symlink_to(served(serve_rtu, pressure_pa=1e3 * pressure_kpa).removeprefix("rtu://"))
        assert (
            f" {pressure_kpa}  kPa"
            in run_command("probe", "--config", tmp_path / "meterd.toml").stdout
        )


@pytest.mark.parametrize(
    ("driver", "keys", "warns"),
    [
        ("cell", {}, True),
        ("cell", {"max_u95_pct": 5}, True),
        ("cell", {"max_u95_pct": 5.1}, False),
        ("cell", {"max_u95_pct": 5.1, "instruments": {"conductivity_pct": 3}}, True),
        ("cell-hot", {}, False),
    ],
)
def test_limit_that_one_conductivity_cannot_meet(tmp_path, driver, keys, warns):
    run = {f"runs.main.{k}": v for k, v in ({"cell": "x", "density": None} | keys).items()}
    cell = {"bus": "field", "unit": 5, "driver": f"generic-conductivity-{driver}"}
    result = run_command("check", "--config", write_config(tmp_path, run | {"devices.x": cell}))
    assert ("warning: runs.main.max_u95_pct: x gives one conductivity" in result.stdout) == warns
    assert ("will be disturbed" in result.stdout) == warns
    assert result.returncode == 0

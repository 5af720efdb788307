from urllib.parse import urlsplit

import msgspec
import pytest

from meterd.commissioning.capture import Capture
from meterd.testing import run_command
from tests.field.drivers.replay import replayed

V12 = {"function": 4, "address_base": 1, "order": "CDAB"}


@pytest.mark.parametrize(
    ("driver", "keys", "options", "value"),
    [
        ("krohne-altosonic-v12-enron", V12, ["--watch", 0], "path_6_gain_2_db"),
        ("generic-chromatograph", {}, [], "methane"),
        ("generic-gauge-pressure", {}, ["--atmosphere", "98.5 kPa"], "pressure_pa"),
    ],
)
def test_a_record_replays_and_names_no_place(served, tmp_path, driver, keys, options, value):
    url, path = served(scenario={"devices": [{"unit": 9, "driver": driver} | keys]}), tmp_path / "c"
    given = [f"--set={key}={v}" for key, v in (keys | {"serial_number": "SN7"}).items()]
    command = "probe", url, "--unit", 9, "--driver", driver, *given, *options, "--record", path
    assert run_command(*command).returncode == 0
    capture = msgspec.json.decode(text := path.read_text(), type=Capture)
    assert (capture.origin, value in capture.values) == ("unconfirmed", True)
    assert replayed(capture) == (capture.values, {}, capture.status)
    assert not any(word in text for word in (urlsplit(url).hostname, "tcp", "SN7", str(tmp_path)))

    again = run_command(*command)
    assert (again.returncode, "File exists" in again.stderr, path.read_text()) == (2, True, text)


def test_a_refusal_is_recorded_and_silence_is_not(served, tmp_path):
    url, path = served(), tmp_path / "capture.json"
    options = "--driver", "generic-ultrasonic", "--timeout", 0.2, "--record", path
    assert "Nothing was recorded" in run_command("probe", url, "--unit", 9, *options).stdout
    assert run_command("probe", url, "--unit", 1, *options).returncode == 1
    capture = msgspec.json.decode(path.read_text(), type=Capture)
    assert [reply.exception for reply in capture.replies] == [2]
    assert replayed(capture) == ({}, capture.problems, {})

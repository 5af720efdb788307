import os
import re
import select
import threading
import tty
from contextlib import closing

import pytest

from meterd.field.drivers.loader import find_driver
from meterd.field.modbus.bus import open_bus
from meterd.field.modbus.request import Request
from meterd.field.modbus.settings import BusSettings
from meterd.simulator.server import serve_rtu, serve_rtu_tcp, serve_tcp
from meterd.testing import run_command

# Keller's communication protocol 3.5: P1 is 0.960701 bar.
KELLER_REQUEST = bytes.fromhex("01 03 00 02 00 02 65 CB")
KELLER_REPLY = bytes.fromhex("01 03 04 3F 75 F0 7B E3 DE")
ILLEGAL_ADDRESS = bytes.fromhex("01 83 02 C0 F1")


@pytest.fixture
def keller(stack):
    """A transmitter on a pseudo-terminal. Gives its URL and the frames that it has heard."""

    def serve(echo):
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        heard, stop = [], threading.Event()

        def answer():
            while not stop.is_set():
                if select.select([ours], [], [], 0.02)[0]:
                    heard.append(frame := os.read(ours, 256))
                    reply = KELLER_REPLY if frame == KELLER_REQUEST else ILLEGAL_ADDRESS
                    os.write(ours, frame * echo + reply)

        thread = threading.Thread(target=answer)
        thread.start()
        stack.callback(lambda: (stop.set(), thread.join(), os.close(ours), os.close(theirs)))
        return f"rtu://{os.ttyname(theirs)}", heard

    return serve


@pytest.mark.parametrize("echo", [False, True])
def test_echo_is_detected(keller, echo):
    url, heard = keller(echo)
    result = run_command("probe", url, "--unit", 1, "--address", 2, "--quantity", "Pressure")
    assert result.returncode == 0
    assert "3F75 F07B" in result.stdout
    assert "address 2, float32 ABCD: 0.9607007 bar" in result.stdout
    assert "illegal data address" in result.stdout
    assert re.search(r"round trip \d", result.stdout)
    assert ("the adapter echoes" in result.stdout) == echo
    assert {frame[1] for frame in heard} == {3}


@pytest.mark.parametrize("asked", [10, 12])
@pytest.mark.parametrize("order", ["ABCD", "CDAB", "BADC", "DCBA"])
def test_address_off_by_one_shows_in_every_order(served, tmp_path, asked, order):
    (tmp_path / "odd.toml").write_text(
        f'[values.pressure]\naddress = 11\ntype = "float32"\norder = "{order}"\nunit = "kPa(a)"'
    )
    url = served(
        scenario={"devices": [{"unit": 7, "driver": find_driver("odd", tmp_path)}]},
        pressure_pa=4_012_345,
    )
    result = run_command("probe", url, "--unit", 7, "--address", asked, "--quantity", "pressure")
    assert re.findall(r"address (\d+), float32 (\w+): (\S+) kPa", result.stdout) == [
        ("11", order, "4012.345")
    ]
    assert "illegal data address" in result.stdout


@pytest.mark.parametrize("server", [serve_tcp, serve_rtu_tcp, serve_rtu])
def test_scan_lists_the_units(served, server):
    result = run_command(
        "probe", served(server), "--scan", "--ids", "2-5", "--address", 2, "--timeout", 0.3
    )
    assert re.findall(r"unit (\d+): answers", result.stdout) == ["2", "3", "4"]
    assert "unit 2: answers with Modbus exception 2" in result.stdout
    assert result.returncode == 0


def test_driver_gives_engineering_values(served):
    url = served(flow_m3_h=1234.5)
    result = run_command("probe", url, "--unit", 3, "--driver", "generic-ultrasonic")
    assert re.search(r"flow +1234.5 +m³/h +ok", result.stdout)
    assert result.returncode == 0
    wrong = run_command("probe", url, "--unit", 1, "--driver", "generic-ultrasonic")
    assert "illegal data address" in wrong.stdout
    assert wrong.returncode == 1


@pytest.mark.parametrize(
    ("driver", "shown"),
    [
        ("generic-chromatograph", r"(?s)methane +95.5600 +mol%.*sum +100.0000.*result number +1"),
        ("generic-conductivity-cell", r"thermal conductivity +3\d\.\d+ +mW/\(m·K\) +ok"),
        ("generic-carbon-dioxide", r"carbon dioxide +1.92 +mol% +ok"),
    ],
)
def test_driver_shows_an_analyser(served, driver, shown):
    url = served(scenario={"devices": [{"unit": 1, "driver": driver}]})
    result = run_command("probe", url, "--unit", 1, "--driver", driver)
    assert re.search(shown, result.stdout)
    assert result.returncode == 0
    silent = run_command("probe", url, "--unit", 2, "--driver", driver, "--timeout", 0.05)
    assert "no reply" in silent.stdout
    assert silent.returncode == 1


@pytest.mark.parametrize("server", [serve_tcp, serve_rtu_tcp, serve_rtu])
def test_silent_unit(served, server):
    result = run_command("probe", served(server), "--unit", 9, "--timeout", 0.05)
    assert "Unit 9: no reply. Check the" in result.stdout
    assert ("swapping A and B" in result.stdout) == (server is serve_rtu)
    assert result.returncode == 1


@pytest.mark.parametrize("options", [["--unit", 1], ["--scan"]])
def test_port_held_by_another(served, options):
    url = served(serve_rtu)
    with closing(open_bus(BusSettings(url=url))) as bus:
        bus.read(Request(1, 3, 0, 2))
        result = run_command("probe", url, *options)
    assert "the port is in use, perhaps by the meterd daemon" in result.stderr
    assert result.returncode == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give a URL with --unit"),
        (["--driver", "generic-pressure"], "give a URL with --unit"),
        (["--unit", 0], "broadcast"),
        (["--scan", "--ids", "9-1"], "--ids takes"),
        (["--scan", "--unit", 1], "--unit has no use"),
        (["--unit", 1, "--parity", "mark"], "parity"),
        (["--unit", 1, "--parity", "7E1"], "7 data bits are not spoken"),
        (["--unit", 1, "--record", "file"], "--record has no use"),
        (["--unit", 1, "--quantity", "presure"], "did you mean 'pressure'"),
        (["--unit", 1, "--driver", "generic-pressure", "--set", "order"], "KEY=VALUE"),
    ],
)
def test_bad_options_send_nothing(keller, options, message):
    url, heard = keller(echo=False)
    result = run_command("probe", url, *options)
    assert message in result.stderr
    assert (result.returncode, heard) == (2, [])

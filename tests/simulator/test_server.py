import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.framer import FramerRTU

from meterd.clock import DrivenClock
from meterd.errors import InputError, MeterdError
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import open_bus
from meterd.field.modbus.request import RefusedError, Request
from meterd.field.modbus.settings import BusSettings, parse_address
from meterd.field.poller import Poller
from meterd.simulator.fake import FakeBus
from meterd.simulator.faults import Fault, Faults, parse_shares
from meterd.simulator.scenario import load_scenario
from meterd.simulator.server import serve_rtu, serve_rtu_tcp, serve_tcp
from meterd.simulator.station import Station

EXAMPLE = Path(__file__).parents[2] / "config/scenario.toml"
every_transport = pytest.mark.parametrize(
    "serve", [serve_tcp, serve_rtu_tcp, serve_rtu], ids=["tcp", "rtu+tcp", "rtu"]
)


@pytest.fixture
def station():
    return Station(load_scenario(EXAMPLE), DrivenClock())


@every_transport
def test_real_bus_reads_what_the_fake_one_does(station, serve):
    devices = {
        str(device.unit): DeviceSettings(bus="b", unit=device.unit, driver=device.driver)
        for device in station.scenario.devices
    }
    station.set_online(2, False)
    expected = Poller({"b": FakeBus(station)}, devices, DrivenClock()).poll(30)
    assert [bool(poll.values) for poll in expected.values()] == [True, False, True, True]
    with serve(station) as server:
        bus = open_bus(BusSettings(url=server.url, timeout_s=0.3))
        with closing(Poller({"b": bus}, devices, DrivenClock())) as poller:
            assert poller.poll(30) == expected


@every_transport
def test_against_the_pymodbus_client(station, serve):
    station.override(1, "pressure_pa", 100_250)
    with serve(station) as server:
        scheme, target = server.url.split("://")
        if scheme == "rtu":
            client = ModbusSerialClient(target)
        else:
            host, port = parse_address(target)
            assert host == "127.0.0.1"
            framer = FramerType.SOCKET if scheme == "tcp" else FramerType.RTU
            client = ModbusTcpClient(host, port=port, framer=framer)
        with client:
            assert client.read_holding_registers(0, count=2).registers == [0x42C8, 0x8000]
            assert client.read_holding_registers(1, count=1).registers == [0x8000]
            assert client.read_holding_registers(2, count=2).exception_code == 2
            assert client.write_register(0, 1).exception_code == 1


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="mbpoll is not installed")
@pytest.mark.parametrize("serve", [serve_tcp, serve_rtu], ids=["tcp", "rtu"])
def test_mbpoll_reads_what_meterd_does(station, serve):
    with serve(station) as server:
        settings = BusSettings(url=server.url, timeout_s=5)
        where = ["-b", "9600", "-P", "none", settings.target]
        if settings.scheme == "tcp":
            host, port = parse_address(settings.target)
            where = ["-p", str(port), host]
        for unit, count in (1, 1), (2, 1), (3, 2), (4, 1):
            options = f"-m {settings.scheme} -a {unit} -0 -r 0 -c {count} -t 4:float -B -1 -o 5"
            output = subprocess.check_output(["mbpoll", *options.split(), *where], text=True)
            theirs = [float(text) for text in re.findall(r"^\[\d+\]:\s+(\S+)", output, re.M)]
            with closing(open_bus(settings)) as bus:
                ours = struct.unpack(f">{count}f", bus.read(Request(unit, 3, 0, 2 * count)))
            assert theirs == pytest.approx(ours, rel=1e-5)  # it prints six digits


def test_faults_follow_their_seed():
    def sent(seed):
        faults = Faults(dict.fromkeys([Fault.CORRUPT, Fault.NOISE, Fault.SHORT], 0.3), seed)
        message, framer = Request(1, 3, 0, 1).message, FramerRTU(True, None)
        return [faults.spoil(message, b"\x01\x03\x02ab", framer, 0) for _ in range(20)]

    assert sent(1) == sent(1) != sent(2)


@pytest.mark.parametrize(
    ("text", "message"),
    [("lat=5", "late"), ("late", "late=5"), ("all=101", "100 %"), ("echo=nan", "100 %")],
)
def test_mistaken_fault(text, message):
    with pytest.raises(InputError, match=message):
        Faults(parse_shares([text]))


def test_command_injects_faults():
    code = "import typer; from meterd.cli.simulate import simulate; typer.run(simulate)"
    command = [sys.executable, "-c", code, "--transport", "rtu", "--fault", "exception=100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            settings = BusSettings(url=process.stdout.readline().split()[-1], timeout_s=5)
            with closing(open_bus(settings)) as bus, pytest.raises(RefusedError, match="busy"):
                bus.read(Request(1, 3, 0, 2))
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Faults injected: 1 exception" in process.stdout.read()


def test_a_client_that_sends_rubbish_disturbs_no_other(station):
    with serve_tcp(station) as server, closing(open_bus(BusSettings(url=server.url))) as bus:
        with socket.create_connection(parse_address(server.url.removeprefix("tcp://"))) as rude:
            rude.sendall(bytes(range(256)))
        assert bus.read(request := Request(4, 3, 0, 2)) == station.read(request)


def test_port_in_use(station):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(MeterdError, match="already in use"),
        serve_tcp(station, port=taken.getsockname()[1]),
    ):
        pass


def test_command_serves_until_sigterm_and_prints_the_truth():
    code = "import typer; from meterd.cli.simulate import simulate; typer.run(simulate)"
    command = [sys.executable, "-c", code, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            with closing(open_bus(BusSettings(url=url, timeout_s=5))) as bus:
                assert len(bus.read(Request(3, 3, 0, 4))) == 8
        finally:
            process.send_signal(signal.SIGTERM)
        output = process.stdout.read()
    assert process.returncode == 0
    assert float(re.search(r"main forward: ([\d.]+) MJ", output)[1]) > 0

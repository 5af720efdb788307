import os
import random
import re
import select
import shutil
import socket
import subprocess
import tty
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Thread

import pytest
from pymodbus.framer.base import FramerRTU

from meterd.listening import free_port
from meterd.outputs.modbus import server, units
from tests.outputs.modbus.support import Host, printed_map, request
from tests.support import alike_runs, daemon_process, eventually, is_listening, meterd, write_config

TEST_WORDS = bytes.fromhex("449a500012345678")


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(server, "_TEND_S", 0.05)


@contextmanager
def terminal(link):
    """A pseudo-terminal behind a symbolic link. Gives its other end."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    link.symlink_to(os.ttyname(theirs))
    try:
        yield ours
    finally:
        link.unlink()
        os.close(ours)
        os.close(theirs)


@contextmanager
def null_modem(one, other):
    done = Event()

    def carry(ends):
        while not done.is_set():
            for end in select.select(ends, [], [], 0.05)[0]:
                os.write(ends[end], os.read(end, 512))

    with terminal(one) as a, terminal(other) as b:
        thread = Thread(target=carry, args=({a: b, b: a},))
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def rtu(message):
    return FramerRTU(True, None).intern_encode(bytes.fromhex(message), 0)


def heard(descriptor, wait_s=5):
    return os.read(descriptor, 512) if select.select([descriptor], [], [], wait_s)[0] else b""


def is_closed(host):
    with suppress(ConnectionResetError):
        return host.socket.recv(1) == b""
    return True


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="mbpoll is not installed")
def test_mbpoll_reads_the_daemon_over_tcp_and_a_serial_line(tmp_path, mosquitto):
    broker, port, line = mosquitto(), free_port(), tmp_path / "host"
    topics = broker.subscribe()
    keys = {"mqtt.url": broker.url, "buses.field.url": "fake://", "site.cycle_s": 0.1}
    keys["modbus_server"] = {"listen": port, "serial": "tty", "units": {"main": 17}}
    config = write_config(tmp_path, keys)
    rows = printed_map(meterd("registers", "--config", config).stdout)

    def mbpoll(where, name, type, *written):
        row = rows["main", name]
        options = f"-a {row['unit']} -0 -r {row['address']} -t {type} -B -1 -o 5".split()
        done = subprocess.run(
            ["mbpoll", *options, *where, *written], capture_output=True, text=True
        )
        found = re.search(r"^\[\d+\]:\s+(\S+)", done.stdout, re.M)
        return float(found[1]) if found else done.stderr

    tcp, serial = ["-p", str(port), "127.0.0.1"], ["-m", "rtu", "-b", "9600", "-P", "none", line]
    with null_modem(tmp_path / "tty", line), daemon_process(config) as daemon:
        live = topics.wait("main/live", lambda live: live["quality"] == "good")
        eventually(lambda: is_listening(port))
        for where in tcp, serial:
            assert mbpoll(where, "test_float", "4:float") == 1234.5
            assert mbpoll(where, "test_integer", "3:int") == 0x12345678
            assert mbpoll(where, "quality", "4") == 1
            rate_mw = mbpoll(where, "energy_rate_mw", "4:float")
            assert rate_mw == pytest.approx(live["energy_rate_mw"], rel=1e-4)
            assert "Illegal function" in mbpoll(where, "quality", "4", "1")
            assert "Illegal function" in mbpoll(where, "test_float", "4:float", "1")
        with Host(port, rows) as host:
            beat = host.value("heartbeat")
            write_config(tmp_path, alike_runs(2) | keys)
            assert meterd("reload", "--config", config).returncode == 0
            assert host.value("heartbeat") > beat  # on the same connection
            assert host.read(18, 0, 4) == TEST_WORDS
        write_config(tmp_path, keys | {"modbus_server": None})
        assert meterd("reload", "--config", config).returncode == 0
        assert not is_listening(port)
        daemon.terminate()
        assert daemon.wait() == 0
    assert topics.all("alarms/modbus_server")[0]["state"] == "normal"


def test_a_line_is_shared_with_other_devices(served, tmp_path):
    ask, answer = rtu("010300000004"), rtu("010308" + TEST_WORDS.hex())
    others = [rtu("020300000001"), rtu("021000000002"), rtu("0203021234"), rtu("000600000001")]
    with terminal(tmp_path / "tty") as line:
        served({"modbus_server.serial": "tty"})
        for before in (*others, answer, rtu("018302"), random.Random(1).randbytes(100)):
            os.write(line, before + ask)
            assert heard(line) == answer
        for byte in ask:
            os.write(line, bytes([byte]))
        assert heard(line) == answer
        os.write(line, others[0] + rtu("018302") + ask[:-1] + b"?")
        assert heard(line, 0.2) == b""


def test_ports_that_are_absent_or_taken_are_retried(served, tmp_path, monkeypatch):
    monkeypatch.setattr(units, "UNITS_ON_A_PORT", 1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        site, _ = served(alike_runs(2) | {"modbus_server.serial": "tty"}, port=port - 1)
        assert f"{port}: Address already in use; cannot open {tmp_path}/tty" in site.server.problem
        site.daemon.output_problems = {"modbus_server": site.server.problem}
        site.run(11)
        assert site.broker.retained("alarms/modbus_server")["state"] == "warning"
    for _ in range(2):  # an adapter is plugged in, pulled, and plugged in again
        with terminal(tmp_path / "tty") as line:
            eventually(lambda: not site.server.problem)
            os.write(line, rtu("010300020002"))
            assert heard(line) == rtu("01030412345678")
        eventually(lambda: site.server.problem)
    with Host(port) as host:
        assert host.read(1, 0, 4) == TEST_WORDS


def test_requests_may_be_split_or_sent_ahead(served):
    _, host = served()
    frames = b"".join(request(1, 0, 4, transaction=n) for n in range(100))
    host.socket.sendall(frames[:5])
    host.socket.sendall(frames[5:])
    for n in range(100):
        reply = host.socket.recv(17, socket.MSG_WAITALL)
        assert (int.from_bytes(reply[:2]), reply[9:]) == (n, TEST_WORDS)


def test_bad_hosts_lose_only_their_own_connection(served):
    site, host = served()
    with Host(site.port) as garbled, Host(site.port) as slow, Host(site.port) as deaf:
        slow.socket.sendall(request(1, 0, 4)[:9])
        garbled.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert is_closed(garbled)
        with pytest.raises(ConnectionError):  # noqa: PT012
            while True:
                deaf.socket.sendall(request(1, 0, 125) * 50)
                assert host.read(1, 0, 4) == TEST_WORDS
        assert host.read(1, 0, 4) == TEST_WORDS


def test_random_requests_get_an_answer_each(served):
    _, host = served()
    draw = random.Random(16)
    for _ in range(500):
        pdu = bytes([1, draw.choice([3, 4, draw.randrange(128)])]) + draw.randbytes(
            draw.randrange(7)
        )
        host.socket.sendall(b"\0\1\0\0\0" + bytes([len(pdu)]) + pdu)
        assert host.socket.recv(300)[6:8] in (pdu[:2], bytes([1, pdu[1] | 0x80]))


def test_idle_connections_give_way_and_working_ones_do_not(served):
    site, host = served({"modbus_server.max_connections": 2, "modbus_server.idle_timeout_s": 1})
    host.read(1, 0, 4)
    with ExitStack() as stack:
        idle, second = (stack.enter_context(Host(site.port)) for _ in range(2))
        assert second.read(1, 0, 4) == TEST_WORDS
        assert is_closed(idle)
        assert is_closed(stack.enter_context(Host(site.port)))
        assert host.read(1, 0, 4) == TEST_WORDS
        assert is_closed(second)  # after its second of silence

"""The real process, real Modbus and a real broker."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from functools import partial

import pytest

from meterd.clock import SystemClock
from meterd.daemon.control import ask
from meterd.listening import free_port
from meterd.metering.commands import Maintain
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_rtu, serve_tcp
from meterd.simulator.station import Station
from meterd.store.database import open_for_writing
from tests.kills import kill_repeatedly
from tests.support import daemon_process, eventually, instruments, meterd, write_config

QUICK = {"site.cycle_s": 0.1, "site.commit_interval_s": 0.2}
PRINTED_READINGS = instruments(  # section 2.1.4 of the MSM-FR paper
    ultrasonic={"fixed": {"sound_speed_m_s": 428.08}}, density={"fixed": {"density_kg_m3": 2.8395}}
)


@pytest.fixture
def station():
    return Station(Scenario.model_validate({"devices": PRINTED_READINGS}), SystemClock())


@pytest.mark.parametrize(("serve", "protocol"), [(serve_tcp, "5"), (serve_rtu, "3.1.1")])
def test_the_papers_worked_example(tmp_path, mosquitto, station, serve, protocol):
    broker = mosquitto()
    heard = broker.subscribe()
    with serve(station) as server:
        wiring = {"mqtt.url": broker.url, "mqtt.protocol": protocol, "buses.field.url": server.url}
        with daemon_process(write_config(tmp_path, QUICK | wiring | {"site.cycle_s": 0.2})):
            live = heard.wait("main/live", lambda live: live["quality"] == "good")
            first = heard.wait("main/totals", lambda totals: totals["forward"]["energy_mj"])
            last = heard.wait("main/totals", lambda totals: seconds(first, totals) > 1)
    assert round(live["isentropic_index"], 3) == 1.301
    assert live["isentropic_index"] == pytest.approx(1.3008, abs=1e-4)
    assert live["z"] == pytest.approx(0.99217, abs=0.0006)
    energy_mj = last["forward"]["energy_mj"] - first["forward"]["energy_mj"]
    assert energy_mj / seconds(first, last) * 3600 == pytest.approx(1_459_918.7, rel=0.01)


def seconds(first, last):
    elapsed = datetime.fromisoformat(last["time"]) - datetime.fromisoformat(first["time"])
    return elapsed.total_seconds()


def test_absent_broker_and_devices_are_retried(tmp_path, mosquitto, station):
    broker, port = mosquitto(), free_port()
    heard = broker.subscribe()
    broker.stop()
    wiring = {"mqtt.url": broker.url, "buses.field.url": f"tcp://127.0.0.1:{port}"}
    with daemon_process(write_config(tmp_path, QUICK | wiring)) as daemon:
        eventually(lambda: "Connection refused; retrying" in daemon.log.read_text())
        broker.start()
        live = heard.wait("main/live")
        assert (live["quality"], live["z"], live["pressure_pa"]) == ("bad", None, None)
        assert heard.wait("main/alarms/hydrate")["state"] == "unknown"
        assert heard.wait("main/totals")["forward"]["line_volume_m3"] == 0
        with serve_tcp(station, port=port):
            heard.wait("main/live", lambda live: live["quality"] == "good")
    assert heard.all("events")[0]["kind"] == "start"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_late_subscriber_sees_offline(tmp_path, mosquitto, stop):
    broker = mosquitto()
    heard = broker.subscribe()
    with daemon_process(write_config(tmp_path, {"mqtt.url": broker.url})) as daemon:
        heard.wait("status", lambda status: status["state"] == "online")
        daemon.send_signal(stop)
        heard.wait("status", lambda status: status["state"] == "offline")
    assert broker.subscribe().wait("status") == {"state": "offline"}


def test_sigterm_commits_what_was_counted_since_the_last_commit(tmp_path, mosquitto, station):
    broker = mosquitto()
    heard = broker.subscribe()
    with serve_tcp(station) as server:
        wiring = {"mqtt.url": broker.url, "buses.field.url": server.url}
        config = write_config(tmp_path, QUICK | wiring | {"site.commit_interval_s": 600})
        with daemon_process(config) as daemon:
            eventually(lambda: len(heard.all("main/live")) > 5)
            daemon.terminate()
            assert daemon.wait(5) == 0
    heard.wait("status", lambda status: status["state"] == "offline")
    totals = heard.all("main/totals")[-1]
    assert totals["time"] == heard.all("main/live")[-1]["time"]
    assert totals["forward"]["energy_mj"] > 0
    assert heard.all("events")[-1]["kind"] == "stop"


def test_sigterm_does_not_wait_for_a_hung_broker_or_device(tmp_path, mosquitto):
    broker = mosquitto()
    heard = broker.subscribe()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bus = {"url": f"tcp://127.0.0.1:{silent.getsockname()[1]}", "timeout_s": 10}
        config = write_config(tmp_path, {"mqtt.url": broker.url, "buses.field": bus})
        with daemon_process(config) as daemon:
            heard.wait("status")
            broker.process.send_signal(signal.SIGSTOP)
            daemon.terminate()
            assert daemon.wait(5) == 0


def test_the_watchdog_is_fed_by_cycles(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0meterd-test-{free_port()}")
        systemd.settimeout(20)
        environment = {"NOTIFY_SOCKET": "@" + name[1:], "WATCHDOG_USEC": "300000"}
        closed = {"mqtt.url": f"mqtt://127.0.0.1:{free_port()}", "buses.field.url": "fake://"}
        with daemon_process(write_config(tmp_path, QUICK | closed), **environment) as daemon:
            assert systemd.recv(999) == b"READY=1"
            assert [systemd.recv(999) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            daemon.terminate()
            while (message := systemd.recv(999)) == b"WATCHDOG=1":
                pass
            assert message == b"STOPPING=1"


def test_a_second_daemon_on_the_same_state_is_refused(bench):
    refused = meterd("run", "--config", bench().config)
    assert refused.returncode == 1
    assert "already running" in refused.stderr


@pytest.mark.long
def test_sigkill_loses_and_doubles_nothing(tmp_path, mosquitto):
    assert abs(kill_repeatedly(tmp_path, mosquitto(), kills=5, seed=1)) < 0.05


def test_commits_are_synchronous(tmp_path):
    with closing(open_for_writing(tmp_path)) as database:
        assert database.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL


def test_commands_and_publishing_go_on_together(tmp_path, mosquitto, station):
    broker = mosquitto()
    heard = broker.subscribe()
    with serve_tcp(station) as server:
        config = write_config(
            tmp_path, QUICK | {"mqtt.url": broker.url, "buses.field.url": server.url}
        )
        with daemon_process(config), ThreadPoolExecutor(4) as pool:
            heard.wait("main/live")
            requests = [Maintain("main", "pressure", 60)] * 200
            assert all(pool.map(partial(ask, tmp_path / "state"), requests))
            heard.wait("main/live", lambda live: "pressure" in live["problems"])
            eventually(lambda: len(heard.all("events")) == 202)
            assert (
                '"running": true' in meterd("status", "--config", config, "--format", "json").stdout
            )


def test_a_dead_bus_worker_stops_the_cycles_that_feed_the_watchdog(bench, monkeypatch):
    site = bench()
    monkeypatch.setattr(site.station, "read", lambda request: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        site.run(1)

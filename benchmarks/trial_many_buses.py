"""A daemon with a device on each of thousands of Modbus TCP buses, started with 1,024 files."""

import resource
import time

import psutil
import pytest

from meterd.clock import SystemClock
from meterd.field.capacity import MAX_BUSES, raise_file_limit
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from tests.slow_link import slow_link
from tests.support import PRESSURE, daemon_process, eventually, meterd, write_config

pytestmark = pytest.mark.timeout(0)


@pytest.mark.parametrize("count", [1100, MAX_BUSES])
def test_every_bus_is_read_and_a_broker_that_comes_later_is_reached(tmp_path, mosquitto, count):
    broker, hard = mosquitto(), raise_file_limit()
    heard = broker.subscribe()
    with (
        serve_tcp(Station(Scenario(noise_pct=0.01), SystemClock())) as server,
        slow_link(broker, 1e8) as link,
    ):
        link.up = False
        keys = {"mqtt.url": link.url, "buses.field.url": server.url, "site.cycle_s": 2}
        for n in range(1, count):
            keys[f"buses.b{n}"] = {"url": server.url, "timeout_s": 3}
            keys[f"devices.d{n}"] = {"bus": f"b{n}", "unit": PRESSURE, "driver": "generic-pressure"}
        config = write_config(tmp_path, keys | {"buses.field.timeout_s": 3})
        assert meterd("check", "--config", config).returncode == 0
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        with daemon_process(config) as daemon:
            raise_file_limit()
            process = psutil.Process(daemon.pid)
            eventually(lambda: process.num_fds() > count, 120)
            link.up = True  # only now, so that the broker's socket comes after the buses'

            def online():
                return {t for t, m in list(heard.messages) if "devices/" in t and m["online"]}

            eventually(lambda: time.sleep(1) or len(online()) == count + 3, 50)
            heard.wait("main/live", lambda live: live["quality"] == "good", 60)
            print(
                f"\n{count} buses: {process.num_threads()} threads, {process.num_fds()} files, "
                f"{process.memory_info().rss / 1e6:.0f} MB, "
                f"{process.cpu_percent(10):.0f} % of a core on a 2 s cycle"
            )
            asked_s = time.monotonic()
            daemon.terminate()
            assert daemon.wait() == 0
            print(f"stopped in {time.monotonic() - asked_s:.1f} s")

"""How late a hydrate alarm comes over 2 kB/s from five runs: `meterd run`, in real time."""

import time
from datetime import datetime

import pytest

from meterd.clock import DrivenClock, SystemClock
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from tests.slow_link import slow_link
from tests.support import HOUR_S, RICH, TEMPERATURE, alike_runs, daemon_process, write_config

pytestmark = pytest.mark.timeout(0)

BYTES_S = 2000
STEADY_S = 60
GAS = {"gas": RICH, "pressure_pa": 4e6, "temperature_k": 298}


def age_s(payload):
    return time.time() - datetime.fromisoformat(payload["time"]).timestamp()


@pytest.mark.parametrize("case", ["steady", "backlog", "slowed"])
def test_a_hydrate_alarm(tmp_path, mosquitto, bench, case):
    """`backlog` follows two hours of outage; `slowed` is fast until just before the line cools."""
    broker, keys = mosquitto(), alike_runs(5)
    heard = broker.subscribe()
    if case == "backlog":
        site = bench(keys, clock=DrivenClock(time.time() - 2 * HOUR_S - 5), **GAS)
        site.broker.set_online(False)
        site.clock.advance(2 * HOUR_S)
        site.run(1)
        site.stop()
    station = Station(Scenario(noise_pct=0.01, runs={"main": GAS}), SystemClock())
    with serve_tcp(station) as server, slow_link(broker, BYTES_S) as link:
        link.bytes_s = 1e7 if case == "slowed" else BYTES_S
        keys |= {"mqtt.url": link.url, "buses.field.url": server.url}
        with daemon_process(write_config(tmp_path, keys)):
            heard.wait("status")
            time.sleep(STEADY_S)
            link.bytes_s, first = BYTES_S, len(heard.messages)
            station.override(TEMPERATURE, "temperature_k", 275)
            alarm = heard.wait("main/alarms/hydrate", lambda a: a["state"] == "alarm", 600)
            print(f"\n{case}: the alarm came {age_s(alarm):.1f} s after it was raised")
            time.sleep(30)
            count = len(heard.all("main/live"))
            live = heard.wait("main/live", lambda _: len(heard.all("main/live")) > count, 600)
            topics = [topic for topic, _ in heard.messages[first:]]
            lives = [topics.count(f"{run}/live") for run in keys["runs"]]
            print(f"live came {age_s(live):.1f} s old; since the line cooled, by run: {lives}")
            print(f"records: {sum('/records/' in topic for topic in topics)}")
            print(f"connections: {link.connections}; longest queue: {link.most_queued_bytes} bytes")

"""The edge node at a real broker, heard by a host on Eclipse Tahu's codec."""

import re
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import ExitStack, closing

import pytest

from meterd.clock import DrivenClock, SystemClock
from meterd.daemon.outlets import Outlets
from meterd.listening import free_port
from meterd.outputs.sparkplug.edge import FACT, Memory
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from meterd.store import keyvalue
from tests.outputs.sparkplug.support import NCMD, REBIRTH, hours, values
from tests.support import HOUR_S, ROOT, daemon_process, eventually, run_coarsely, write_config

ON = {"sparkplug.group": "gas"}


def bd_seq(host, kind):
    return values(host.next(kind))["bdSeq"]


def is_metering(message):
    return (values(message).get("energy_rate_mw") or 0) > 0


def test_a_daemon_through_a_kill_a_broker_restart_a_rebirth_and_a_host_outage(
    bench, mosquitto, hosts
):
    broker = mosquitto()
    with serve_tcp(Station(Scenario(noise_pct=0.01), SystemClock())) as field, ExitStack() as stack:
        config = ON | {"sparkplug.primary_host": "scada", "buses.field.url": field.url}
        # The node begins with no broker, and then three hours close that no host hears of.
        site = bench(config, clock=DrivenClock(time.time() - 3 * HOUR_S - 5))
        with closing(Outlets(site.daemon, site.clock)) as outlets:
            outlets.follow()
        run_coarsely(site, 3 * HOUR_S)
        site.stop()
        config |= {"mqtt.url": broker.url, "site.cycle_s": 0.2, "site.commit_interval_s": 60}
        path = write_config(site.config.parent, config)

        daemon = stack.enter_context(daemon_process(path))
        eventually(lambda: "the primary host scada is not online" in daemon.log.read_text())
        host = hosts(broker.url, "scada")
        assert bd_seq(host, "NBIRTH") == 0
        daemon.kill()
        assert bd_seq(host, "NDEATH") == 0

        daemon = stack.enter_context(daemon_process(path))
        assert bd_seq(host, "NBIRTH") == 1
        host.next("DDATA", is_metering)

        host.tell(publish=NCMD, hex="ff" * 100)
        host.tell(publish=NCMD, metrics=REBIRTH)
        assert bd_seq(host, "NBIRTH") == 1
        host.next("DDATA", is_metering)

        broker.stop()
        broker.start()
        assert bd_seq(host, "NBIRTH") == 2
        host.next("DDATA", is_metering)
        assert host.faults == []

        bystander = hosts(broker.url)
        host.process.kill()
        assert bd_seq(bystander, "NDEATH") == 2
        host = hosts(broker.url, "scada")
        assert bd_seq(host, "NBIRTH") == 3
        host.next("DDATA", lambda message: hours([message]) == [(3, True)])
        assert hours(host.heard)[:3] == [(1, True), (2, True), (3, True)]
        sent = [values(m) for m in host.heard if hours([m])][:3]
        assert [hour["records/hour/forward/energy_mj"] for hour in sent] == [
            hour["forward"]["energy_mj"] for hour in site.broker.payloads("main/records/hour")[:3]
        ]

        daemon.send_signal(signal.SIGTERM)
        assert bd_seq(host, "NDEATH") == 3
        assert (daemon.wait(10), host.faults) == (0, [])
    assert "Traceback" not in daemon.log.read_text()


class Served:
    """A bench with its outputs open, tended as the service would."""

    def __init__(self, site):
        self.site, self.outlets = site, Outlets(site.daemon, site.clock)
        self.outlets.follow()

    def until(self, condition):
        def tended():
            self.outlets.tend()
            self.outlets.report()
            return condition()

        return eventually(tended)

    def online(self):
        self.until(lambda: not self.problem)

    @property
    def problem(self):
        return self.site.daemon.output_problems["sparkplug"]

    @property
    def memory(self):
        self.site.daemon.commit()
        return keyvalue.get(self.site.daemon.database, FACT, Memory)


@pytest.fixture
def served(bench):
    with ExitStack() as stack:

        def make(config):
            one = Served(bench(ON | config))
            stack.callback(one.outlets.close)
            return one

        yield make


def test_a_new_name_or_new_mqtt_settings_reconnect(served, mosquitto, hosts):
    port = free_port()
    broker = mosquitto(f"listener {port} 127.0.0.1", "protocol websockets")
    host, config = hosts(broker.url), ON | {"mqtt.url": broker.url}
    edge = served(config)
    edge.online()
    assert bd_seq(host, "NBIRTH") == 0
    websocket = {"mqtt.url": f"ws://127.0.0.1:{port}", "mqtt.protocol": "3.1.1"}
    for number, change in enumerate([websocket, {"site.name": "south"}], 1):
        write_config(edge.site.config.parent, config := config | change)
        edge.site.reload()
        edge.outlets.follow()
        edge.online()
        assert bd_seq(host, "NDEATH") == number - 1
        birth = host.next("NBIRTH")
        assert (birth["node"], values(birth)["bdSeq"]) == (edge.site.daemon.snapshot.name, number)
    edge.site.clock.advance(10)  # with no cycle
    host.next("DDATA", lambda message: values(message).get("quality", "") is None)
    assert host.faults == []


def test_the_guides_rights_suffice_a_renewed_password_is_used_and_the_cursor_is_stored(
    served, mosquitto, hosts, tmp_path
):
    rights = re.findall("^topic .*", (ROOT / "docs/guides/ignition.md").read_text(), re.M)
    (acl := tmp_path / "acl").write_text("\n".join(["topic #", "user north", *rights, ""]))
    (password := tmp_path / "password").write_text("old")
    broker = mosquitto(f"acl_file {acl}")
    login = {"mqtt.username": "north", "mqtt.password_file": str(password)}
    host = hosts(broker.url, "scada")
    edge = served({"mqtt.url": broker.url, "sparkplug.primary_host": "scada"} | login)
    edge.online()
    host.tell(publish=NCMD, metrics=REBIRTH)
    assert [bd_seq(host, "NBIRTH") for _ in range(2)] == [0, 0]
    password.write_text("new")
    edge.site.reload()
    edge.outlets.follow()
    edge.online()
    assert (bd_seq(host, "NDEATH"), bd_seq(host, "NBIRTH")) == (0, 1)

    run_coarsely(edge.site, HOUR_S + 600)
    edge.until(lambda: hours(host.heard))
    assert edge.memory == Memory(2, {"main": {"hour": 0, "day": 0}})
    edge.site.run(61)
    edge.until(lambda: edge.memory.cursors["main"]["hour"] == 1)


def test_a_huge_command_is_not_held_in_memory(served, mosquitto, hosts):
    broker = mosquitto()
    host, edge = hosts(broker.url), served({"mqtt.url": broker.url})
    edge.online()
    host.next("NBIRTH")
    tracemalloc.start()
    try:
        host.tell(publish=NCMD, zeros=10_000_000)
        host.tell(publish=NCMD, metrics=REBIRTH)
        assert bd_seq(host, "NBIRTH") == 0
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_the_rate_limit_holds_births_back(served, mosquitto, hosts):
    broker = mosquitto()
    host = hosts(broker.url)
    edge = served({"mqtt.url": broker.url, "mqtt.max_messages_per_s": 0.1})
    edge.until(lambda: host.heard[1:])
    edge.outlets.close()
    host.next("NDEATH")
    assert [message["kind"] for message in host.heard[1:3]] == ["NBIRTH", "NDEATH"]


@pytest.mark.parametrize(
    ("lines", "anonymous", "problem"),
    [
        ([], False, "refused: Not authorized"),
        (["max_packet_size 4000"], True, "DBIRTH/north/main is larger than the 4000 bytes"),
    ],
)
def test_a_broker_that_will_not_have_it_raises_the_alarm(
    served, mosquitto, lines, anonymous, problem
):
    edge = served({"mqtt.url": mosquitto(*lines, anonymous=anonymous).url})
    edge.until(lambda: problem in edge.problem)
    edge.site.run(305)
    alarm = edge.site.broker.retained("alarms/sparkplug")
    assert (alarm["state"], problem in alarm["cause"]) == ("warning", True)


def test_only_its_settings_are_imported_until_it_is_wanted():
    code = "import sys, meterd.daemon.service; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if "sparkplug." in name] == [
        "meterd.outputs.sparkplug.settings"
    ]

"""Sites behind their own brokers, bridged to a central one by the files in config/mosquitto."""

import os
import select
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress

import pytest
import trustme
from msgspec.json import encode

from meterd.daemon.config.file import load_config
from meterd.listening import free_port
from meterd.outputs.mqtt.client import MqttLink
from meterd.outputs.mqtt.settings import MqttSettings
from meterd.simulator.scenario import Scenario
from meterd.store import outbox
from meterd.testing import Bench
from tests.support import HOUR_S, MOSQUITTO, ROOT, Mosquitto, eventually, write_config

EXAMPLES = ROOT / "config/mosquitto"
OFFICE = ("office", "change-me")

pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is not installed")


class ExampleBroker(Mosquitto):
    """Runs an example file, with this test's folders and ports."""

    def __init__(self, folder, example, changes):
        folder.mkdir()
        super().__init__(folder)
        text = "user root\n" * (os.geteuid() == 0) + (EXAMPLES / example).read_text()
        own = {"listener 1883": f"listener {self.port}", "/var/lib/mosquitto": folder}
        for old, new in (own | {"/etc/mosquitto": folder.parent} | changes).items():
            assert old in text
            text = text.replace(old, str(new))
        self._file.write_text(text)


class Line:
    """A site's link. When `state` is "silent" it swallows bytes; when "cut" it hangs up."""

    def __init__(self, far_port):
        self.state = "up"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, args=[far_port], daemon=True).start()

    def _serve(self, far_port):
        while self.state != "closed":
            with (
                suppress(OSError),
                self._listener.accept()[0] as near,
                socket.create_connection(("127.0.0.1", far_port)) as far,
            ):
                # A reset, since a plain close within the TLS handshake can hang Mosquitto 2.0.11.
                near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self._carry({near: far, far: near})

    def _carry(self, other):
        while self.state in ("up", "silent"):
            for end in select.select(list(other), [], [], 0.02)[0]:
                if not (data := end.recv(65536)):
                    return
                if self.state == "up":
                    other[end].sendall(data)

    def close(self):
        self.state = "closed"
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class Site(Bench):
    """The daemon on a driven clock, with a real link to its broker."""

    def start(self):
        config = load_config(self.config)
        self.broker = MqttLink(config.mqtt, config.site.name)
        connect(self.broker)
        super().start()

    def handed_over(self):
        """Every seq so far, none of which is still in the outbox."""
        self.daemon.commit()
        assert outbox.depth(self.daemon.database) == 0
        return set(range(1, outbox.last_seq(self.daemon.database) + 1))


def connect(link):
    eventually(lambda: [link.exchange(0.02)] and not link.problem and link.settled)


def publish(broker, site, topic, *payloads):
    with closing(MqttLink(MqttSettings(url=broker.url), site)) as link:
        connect(link)
        for payload in payloads:
            link.send(topic, encode(payload), retain=False)
        connect(link)


def seqs(heard, site):
    return {p["seq"] for topic, p in heard.messages if topic.startswith(site) and "seq" in p}


class Fleet:
    def __init__(self, folder, stack):
        self._folder, self._keep, self._tls_port = folder, stack.enter_context, free_port()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / "central.pem")
        issued.private_key_pem.write_to_path(folder / "central.key")
        (folder / "central.acl").write_text((EXAMPLES / "central.acl").read_text())
        passwords = folder / "passwords"
        passwords.write_text("north:change-me\nsouth:change-me\noffice:change-me\n")
        subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
        loopback = {"8883 0.0.0.0": f"{self._tls_port} 127.0.0.1"}
        central = self._keep(ExampleBroker(folder / "central", "central.conf", loopback))
        self.heard = central.subscribe("meterd/#", login=OFFICE)
        self.links = central.subscribe("meterd-links/#", login=OFFICE)

    def broker(self, name, changes=None, state="up"):
        line = self._keep(closing(Line(self._tls_port)))
        line.state = state
        own = {
            "central.example:8883": f"127.0.0.1:{line.port}",
            "restart_timeout 5 30": "restart_timeout 1 2",
            "north": name,
        }
        broker = ExampleBroker(self._folder / name, "site.conf", own | (changes or {}))
        return self._keep(broker), line

    def site(self, name, broker):
        keys = {"site.name": name, "site.cycle_s": 10, "mqtt.url": broker.url}
        return self._keep(Site(write_config(self._folder / name, keys), Scenario()))

    def link_becomes(self, name, state):
        eventually(lambda: self.links.all(name)[-1:] == [state])


@pytest.fixture
def fleet(tmp_path):
    with ExitStack() as stack:
        yield Fleet(tmp_path, stack)


@pytest.mark.long
def test_a_cut_link_loses_no_seq(fleet):
    (north_broker, line), (south_broker, _) = fleet.broker("north"), fleet.broker("south")
    north, south = fleet.site("north", north_broker), fleet.site("south", south_broker)
    eventually(lambda: seqs(fleet.heard, "north") == north.handed_over())

    line.state = "silent"  # what is under way is never acknowledged
    north.run(120)
    line.state = "cut"
    fleet.link_becomes("north", 0)
    north.run(3 * HOUR_S)  # over Mosquitto's default limit of 1,000 messages
    south.run(300)
    eventually(lambda: seqs(fleet.heard, "south") == south.handed_over())
    sent = north.handed_over()
    assert len(sent - seqs(fleet.heard, "north")) > 180
    north.stop()
    assert fleet.heard.all("north/status")[-1] == {"state": "online"}  # only the link's topic tells

    north_broker.stop()
    north_broker.start()
    line.state = "up"
    fleet.link_becomes("north", 1)
    eventually(lambda: sent <= seqs(fleet.heard, "north"))
    fleet.heard.wait("north/status", lambda status: status["state"] == "offline")


@pytest.mark.parametrize(
    ("changes", "killed", "kept"),
    [
        ({}, False, True),
        ({"max_queued_messages 0": "max_queued_messages 2"}, False, False),
        ({"cleansession false": "cleansession true"}, False, False),
        ({}, True, False),
    ],
    ids=["as shipped", "a full queue", "a clean session", "killed before it saves"],
)
def test_what_delivery_rests_on_before_the_link_has_ever_been_up(fleet, changes, killed, kept):
    broker, line = fleet.broker("north", changes, state="cut")
    publish(broker, "north", "events", *({"seq": seq} for seq in range(1, 51)))
    if killed:
        broker.process.kill()
        broker.process.wait()
        broker.start()
    line.state = "up"
    fleet.link_becomes("north", 1)
    eventually(lambda: publish(broker, "north", "last", {}) or fleet.heard.all("north/last"))
    assert (len(seqs(fleet.heard, "north")) == 50) == kept


def test_a_site_cannot_write_the_topics_of_another(fleet):
    broker, _ = fleet.broker("north", {"topic meterd/north/#": "topic meterd/#"})
    publish(broker, "south", "events", {"seq": 1})
    publish(broker, "north", "events", {"seq": 1})
    fleet.heard.wait("north/events")
    assert not [topic for topic, _ in fleet.heard.messages if topic.startswith("south")]


def test_the_example_subscriber_counts_each_hour_once(bench, mosquitto, tmp_path):
    site, broker = bench({"site.cycle_s": 10, "site.commit_interval_s": 600}), mosquitto()
    site.run(2 * HOUR_S + 600)
    first, second = site.broker.payloads("main/records/hour")[:2]
    tomorrow = second | {"seq": 9999, "start": "2099-01-01T00:00:00.000Z"}
    example = [sys.executable, ROOT / "examples/daily_energy.py"]
    command = [*example, "127.0.0.1", str(broker.port), tmp_path / "energy.db"]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        try:
            assert process.stderr.readline() == "subscribed\n"
            publish(broker, "north", "main/records/hour", second, first, second, tomorrow)
            publish(broker, "south", "main/records/hour", first)
            lines = [process.stdout.readline().split() for _ in range(5)]
        finally:
            process.kill()
    a, b = (hour["forward"]["energy_mj"] for hour in (first, second))
    assert min(a, b) > 0
    assert [line[0] for line in lines] == ["north"] * 4 + ["south"]
    assert [float(line[3]) for line in lines] == pytest.approx([b, a + b, a + b, b, a])

import signal
import socket
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from meterd.outputs.mqtt.client import MqttLink
from meterd.outputs.mqtt.settings import MqttSettings
from tests.support import eventually


def outcome(**settings):
    """None if a link with these settings connects, else its problem."""
    with closing(MqttLink(MqttSettings(**settings), "north")) as link:
        untried = link.problem
        eventually(lambda: link.exchange(0.05) or link.problem != untried)
        return link.problem


@pytest.fixture
def guarded(tmp_path, mosquitto):
    passwords = tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "north", "s3cret pass"], check=True)
    return mosquitto(f"password_file {passwords}", anonymous=False)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_password(guarded, protocol, caplog):
    login = {"url": guarded.url, "protocol": protocol, "username": "north"}
    assert outcome(**login, password="s3cret pass") is None
    assert outcome(**login, password="wrong-s3cret") == "refused: Not authorized"
    assert "s3cret" not in caplog.text


def test_password_from_a_systemd_credential(guarded, tmp_path, monkeypatch):
    (tmp_path / "mqtt-password").write_text("s3cret pass\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert outcome(url=guarded.url, username="north") is None


def test_sites_of_one_name_under_two_prefixes(mosquitto):
    broker = mosquitto()
    heard = broker.subscribe("acme/#")
    gas, test = (
        MqttLink(MqttSettings(url=broker.url, topic_prefix=prefix), "north")
        for prefix in ("acme/gas", "acme/test/")
    )
    with closing(gas), closing(test):
        for link in gas, test:
            eventually(lambda link=link: link.exchange(0.05) and link.settled)
        heard.wait("test/north/status")
        assert heard.all("gas/north/status") == [{"state": "online"}]


@pytest.mark.parametrize("prefix", ["", "a/#", "a/+/b", "/a", "a//b", "$SYS", "a\0", "a" * 201])
def test_a_prefix_is_plain_topic_levels(prefix):
    with pytest.raises(ValueError, match="topic levels"):
        MqttSettings(url="mqtt://127.0.0.1:1", topic_prefix=prefix)


def test_a_broker_that_refuses_mqtt_5_gets_3_1_1():
    def old_broker(listener):
        while True:
            client, _ = listener.accept()
            level = client.recv(999).partition(b"MQTT")[2][0]
            client.sendall(bytes([0x20, 2, 0, level != 4]))  # CONNACK; 1 is "unacceptable version"
            if level == 4:
                return client

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(20)
        accepted = pool.submit(old_broker, listener)
        url = f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
        with closing(MqttLink(MqttSettings(url=url), "north")) as link:
            eventually(lambda: link.exchange(0.05) or link.problem is None)
        accepted.result().close()


def test_a_broker_that_stops_reading_costs_no_memory_and_is_left(mosquitto, monkeypatch):
    broker = mosquitto()
    with closing(MqttLink(MqttSettings(url=broker.url), "north")) as link:
        eventually(lambda: link.exchange(0.05) and link.settled)
        broker.process.send_signal(signal.SIGSTOP)
        link.send("events", b"{}", retain=False, seq=1)
        tracemalloc.start()
        for _ in range(500):  # 50 MB
            link.offer([("main/live", bytes(100_000))])
            assert link.exchange(0) == []
        held_bytes, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert held_bytes < 1e6

        monkeypatch.setattr("meterd.outputs.mqtt.client._ACK_TIMEOUT_S", 0.1)
        eventually(lambda: link.exchange(0.05) or link.problem)
        assert "no acknowledgement" in link.problem
        monkeypatch.undo()
        broker.process.send_signal(signal.SIGCONT)
        eventually(lambda: link.exchange(0.05) or link.problem is None)
        assert link.session == 2

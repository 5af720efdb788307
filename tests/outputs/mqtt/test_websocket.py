import socket
import threading
from contextlib import closing

import pytest
from websockets.sync.server import serve

from meterd.listening import free_port
from meterd.outputs.mqtt.client import MqttLink
from meterd.outputs.mqtt.settings import MqttSettings
from tests.linked import LinkedSite
from tests.support import alike_runs, eventually


def test_a_site_delivers_over_websocket(tmp_path, mosquitto):
    port = free_port()
    broker = mosquitto(f"listener {port} 127.0.0.1", "protocol websockets", "socket_domain ipv4")
    heard = broker.subscribe()
    keys = alike_runs(20) | {"mqtt.url": f"ws://127.0.0.1:{port}/mqtt"}
    with closing(LinkedSite(tmp_path, keys)) as site:
        for _ in range(5):
            site.deliver()
            site.cycle(0)
        site.deliver()
        assert site.daemon.delivery.link.session == 1
    eventually(lambda: sum(topic.endswith("/live") for topic, _ in heard.messages) == 20 * 6)


def test_the_path_is_asked_for_and_a_ping_is_answered():
    paths = []

    def broker(peer):
        peer.recv()
        if peer.ping().wait(10):
            peer.send(b"\x20\x03\0\0\0")  # CONNACK
            for _ in peer:
                pass

    def route(peer, request):
        paths.append(request.path)
        return None if request.path == "/gas/mqtt" else peer.respond(404, "")

    listener = socket.create_server(("127.0.0.1", 0))
    url = f"ws://127.0.0.1:{listener.getsockname()[1]}"
    with serve(broker, sock=listener, subprotocols=["mqtt"], process_request=route) as server:
        threading.Thread(target=server.serve_forever).start()
        for path, problem in ("", "no WebSocket is offered at /mqtt"), ("/gas/mqtt", "None"):
            with closing(MqttLink(MqttSettings(url=url + path), "north")) as link:
                eventually(lambda link=link: link.exchange(0.02) or "yet" not in str(link.problem))
                assert str(link.problem).startswith(problem)
    assert paths == ["/mqtt", "/gas/mqtt"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "https://127.0.0.1/mqtt"}, "should be mqtt://"),
        ({"url": "mqtt://127.0.0.1/mqtt"}, "should be mqtt://"),
        ({"url": "ws://127.0.0.1/mqtt?token=x"}, r"no \?query"),
        ({"url": "ws://127.0.0.1/a b"}, "no space"),
        ({"url": "ws://127.0.0.1", "alpn": "mqtt"}, "alpn needs"),
        ({"url": "wss://127.0.0.1", "alpn": "h2,mqtt"}, "one protocol name"),
        ({"url": "ws://127.0.0.1", "client_id": ""}, "printable"),
        ({"url": "ws://127.0.0.1", "client_id": "a\0"}, "printable"),
    ],
)
def test_a_wrong_setting_is_named(keys, message):
    with pytest.raises(ValueError, match=message):
        MqttSettings(**keys)

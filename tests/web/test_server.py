"""The limits that the manual states for the HTTP server, each over a real socket."""

import logging
import os
import resource
import select
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from meterd.web import server as web
from meterd.web.routes import Response
from meterd.web.settings import HttpSettings

LARGE_BYTES = 30_000_000  # more than the kernel buffers for one connection


class StubRoutes:
    def __init__(self, *_):
        pass

    def answer(self, target):
        if target == "/broken":
            raise RuntimeError("a detail for the log alone")
        return Response(bytes(LARGE_BYTES) if target == "/large" else b"ok\n")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack, monkeypatch):
    monkeypatch.setattr(web, "Routes", StubRoutes)
    return lambda listen=0: stack.enter_context(
        closing(web.WebServer(HttpSettings(listen=listen), None, None))
    )


@pytest.fixture
def connect(stack):
    def connect(server, request=b""):
        url = urlsplit(server.url)
        client = stack.enter_context(socket.create_connection((url.hostname, url.port), 10))
        client.sendall(request)
        return client

    return connect


def head(line="GET /", *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Connection: close", *headers, "", ""]).encode()


def received(client):
    """Everything that the server sends before it hangs up."""
    parts = []
    with suppress(ConnectionResetError):
        while part := client.recv(1 << 20):
            parts.append(part)
    return b"".join(parts)


def is_readable(client, within_s):
    poll = select.poll()
    poll.register(client, select.POLLIN)
    return bool(poll.poll(1e3 * within_s))


def test_the_limits_are_those_of_the_manual():
    assert (web.MAX_CLIENTS, web.REQUEST_S, web.RESPONSE_S) == (32, 5, 60)


def test_the_33rd_client_waits_for_a_place(start, connect, monkeypatch):
    monkeypatch.setattr(web, "REQUEST_S", 60)
    server = start()
    silent = [connect(server) for _ in range(31)]
    assert received(connect(server, head())).endswith(b"ok\n")
    silent.append(connect(server))
    waiting = connect(server, head())
    assert not is_readable(waiting, 0.3)
    silent[0].close()
    assert received(waiting).endswith(b"ok\n")


def test_a_request_that_trickles_in_is_cut_off(start, connect, monkeypatch):
    monkeypatch.setattr(web, "REQUEST_S", 0.4)
    server, start_s = start(), time.monotonic()
    client = connect(server, b"GET /")
    with suppress(ConnectionError):
        while not is_readable(client, 0.05) and time.monotonic() < start_s + 5:
            client.sendall(b"a")
    assert 0.4 <= time.monotonic() - start_s < 5
    assert received(client) == b""


def test_an_answer_that_is_taken_too_slowly_is_cut_off(start, connect, monkeypatch):
    monkeypatch.setattr(web, "RESPONSE_S", 0.4)
    client, size = connect(start(), head("GET /large")), 0
    for _ in range(16):  # never idle for long, so only a limit on the whole answer can end it
        size += len(client.recv(200_000))
        time.sleep(0.05)
    assert 0 < size + len(received(client)) < LARGE_BYTES


def test_an_answer_may_take_longer_than_a_request(start, connect, monkeypatch):
    monkeypatch.setattr(web, "REQUEST_S", 0.4)
    client = connect(start(), head("GET /large"))
    time.sleep(1)
    assert len(received(client)) > LARGE_BYTES


def test_an_overlong_request_is_not_served(start, connect):
    server = start()
    fitting, overlong = (f"Cookie: {'a' * (web.MAX_REQUEST_BYTES + n)}" for n in (-100, 0))
    assert received(connect(server, head("GET /", fitting))).endswith(b"ok\n")
    assert not received(connect(server, head("GET /", overlong))).endswith(b"ok\n")


def test_a_body_is_refused_without_waiting_for_it(start, connect):
    client = connect(start(), head("POST /", "Content-Length: 100000000"))
    assert received(client).split()[1] == b"501"


def test_an_idle_server_never_wakes(start, connect):
    before = set(threading.enumerate())
    received(connect(start(), head()))
    time.sleep(0.5)
    threads = set(threading.enumerate()) - before

    def sleeps():
        files = [Path(f"/proc/self/task/{thread.native_id}/status") for thread in threads]
        lines = [line for file in files for line in file.read_text().splitlines()]
        return [line for line in lines if line.startswith("voluntary_ctxt_switches")]

    if not (counted := sleeps()):
        pytest.skip("this kernel does not count context switches")
    time.sleep(1.5)
    assert sleeps() == counted


@pytest.mark.parametrize("clients", [0, web.MAX_CLIENTS])
def test_close_frees_the_port_and_waits_for_no_client(start, connect, clients):
    server = start()
    for _ in range(clients):
        connect(server)
    time.sleep(0.2)
    start_s = time.monotonic()
    server.close()
    again = start(urlsplit(server.url).port)
    assert time.monotonic() - start_s < 1
    assert received(connect(again, head())).endswith(b"ok\n")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", b"200"),
        ("127.0.0.1", b"200"),
        ("[::1]:80", b"200"),
        ("other.example", b"403"),
        ("localhost.other.example", b"403"),
        ("[::1", b"403"),
    ],
)
def test_loopback_answers_only_to_its_own_names(start, connect, host, status):
    assert received(connect(start(), head("GET /", f"Host: {host}"))).split()[1] == status


def test_head_gives_the_security_headers_and_no_body(start, connect):
    headers, body = received(connect(start(), head("HEAD /"))).decode().split("\r\n\r\n")
    assert body == ""
    assert "Content-Security-Policy: default-src 'none'; script-src 'self';" in headers
    assert set(headers.splitlines()) >= {
        "Content-Length: 3",
        "X-Content-Type-Options: nosniff",
        "Referrer-Policy: no-referrer",
        "Cache-Control: no-store",
        "Server: meterd",
    }


def test_ipv6(start, connect):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    server = start("[::1]:0")
    assert server.url.startswith("http://[::1]:")
    assert received(connect(server, head())).endswith(b"ok\n")


def test_only_a_failure_is_logged(start, connect, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    server = start()
    for request in head(), head("POST /"), b"nonsense\r\n\r\n":
        received(connect(server, request))
    assert not caplog.records
    assert capfd.readouterr() == ("", "")
    answer = received(connect(server, head("GET /broken")))
    assert answer.split()[1] == b"500"
    assert b"a detail" not in answer
    assert "a detail" in caplog.text


def test_descriptors_above_1023(start, connect, stack):
    soft, hard = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2048:
        pytest.skip("the limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    for _ in range(1024):
        stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    assert received(connect(start(), head())).endswith(b"ok\n")

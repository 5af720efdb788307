"""TLS against Mosquitto. Each failure names its cause in the log."""

import socket
import ssl
import subprocess
from contextlib import closing
from datetime import datetime

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from meterd.daemon.config.file import load_config
from meterd.errors import InputError
from meterd.listening import free_port
from meterd.outputs.mqtt.client import MqttLink
from meterd.outputs.mqtt.settings import MqttSettings
from tests.support import eventually, is_listening, meterd, write_config

PAST = {"not_before": datetime(2020, 1, 1), "not_after": datetime(2021, 1, 1)}
REFUSED = "the broker refuses the client certificate: "


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, issued in {
        "good": authority.issue_cert("127.0.0.1"),
        "wrong-host": authority.issue_cert("broker.example"),
        "expired": authority.issue_cert("127.0.0.1", **PAST),
        "stranger": trustme.CA().issue_cert("127.0.0.1"),
    }.items():
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    key, certificate = ((folder / name).read_bytes() for name in ("good.key", "good.pem"))
    (folder / "both.pem").write_bytes(key + certificate)
    (folder / "windows.pem").write_bytes(b"\xef\xbb\xbf" + certificate.replace(b"\n", b"\r\n"))
    (folder / "cut.pem").write_bytes(certificate[:300])
    (folder / "empty.pem").touch()
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"secret"),
    )
    (folder / "locked.key").write_bytes(locked)
    return folder


@pytest.fixture
def attempt(files, mosquitto, caplog):
    """What is logged when a link first tries a broker that has this certificate."""

    def logged(certificate, *lines, scheme="mqtts", host="127.0.0.1", **own):
        port, stem = free_port(), files / certificate
        served = f"certfile {stem}.pem", f"keyfile {stem}.key", f"cafile {files}/ca.pem"
        if scheme == "wss":
            lines += "protocol websockets", "socket_domain ipv4"
        mosquitto(f"listener {port} 127.0.0.1", *served, *lines)
        eventually(lambda: is_listening(port))
        paths = {key: files / name for key, name in ({"ca_file": "ca.pem"} | own).items() if name}
        settings = MqttSettings(url=f"{scheme}://{host}:{port}", **paths)
        with caplog.at_level("INFO"), closing(MqttLink(settings, "north")) as link:
            eventually(lambda: link.exchange(0.02) or caplog.text)
        return caplog.text

    return logged


@pytest.mark.parametrize(
    ("certificate", "cause"),
    [
        ("good", "connected with MQTT 5"),
        ("wrong-host", "certificate is not valid for '127.0.0.1'"),
        ("expired", "the broker's certificate is not accepted: certificate has expired"),
        ("stranger", "the broker's certificate is not accepted: unable to get local issuer"),
    ],
)
def test_the_brokers_certificate(attempt, certificate, cause):
    assert cause in attempt(certificate)


@pytest.mark.parametrize(
    ("certificate", "lines", "cause"),
    [
        ("good", [], "connected with MQTT 5"),
        ("wrong-host", [], "certificate is not valid for '127.0.0.1'"),
        ("good", ["require_certificate true"], "the broker requires a client certificate"),
    ],
)
def test_over_websocket(attempt, certificate, lines, cause):
    assert cause in attempt(certificate, *lines, scheme="wss")


def test_an_authority_by_mosquittos_recipe_under_python_3_13s_defaults(attempt, files, monkeypatch):
    """mosquitto-tls(7) gives the authority no key usage, and the broker only a common name."""
    for command in (
        "req -new -x509 -extensions v3_ca -newkey rsa:2048 -nodes -subj /CN=ca"
        " -keyout plain-ca.key -out plain-ca.pem",
        "req -new -newkey rsa:2048 -nodes -subj /CN=localhost -keyout plain.key -out plain.csr",
        "x509 -req -in plain.csr -CA plain-ca.pem -CAkey plain-ca.key -CAcreateserial"
        " -out plain.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=files, check=True, capture_output=True)
    default = ssl.create_default_context

    def strict(**options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert "connected" in attempt("plain", host="localhost", ca_file="plain-ca.pem")


def test_alpn_and_the_client_id_reach_the_broker(files):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files / "good.pem", files / "good.key")
    context.set_alpn_protocols(["x-amzn-mqtt-ca"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        url = f"mqtts://127.0.0.1:{listener.getsockname()[1]}"
        keys = {"alpn": "x-amzn-mqtt-ca", "client_id": "thing-7", "ca_file": files / "ca.pem"}
        with (
            closing(MqttLink(MqttSettings(url=url, **keys), "north")) as link,
            context.wrap_socket(listener.accept()[0], server_side=True) as peer,
        ):
            assert peer.selected_alpn_protocol() == "x-amzn-mqtt-ca"
            assert b"\x00\x07thing-7" in peer.recv(999)
            peer.sendall(b"\x20\x03\0\0\0")  # CONNACK
            eventually(lambda: link.exchange(0.02) or link.session)
            peer.shutdown(socket.SHUT_RDWR)


def test_the_systems_authorities_are_the_default(attempt):
    assert "the broker's certificate is not accepted" in attempt("good", ca_file=None)


@pytest.mark.parametrize(
    ("cert_file", "key_file", "cause"),
    [
        ("good.pem", "good.key", "connected"),
        ("windows.pem", "good.key", "connected"),
        ("both.pem", None, "connected"),
        (None, None, "the broker requires a client certificate"),
        ("stranger.pem", "stranger.key", REFUSED + "it does not trust the issuer"),
        ("expired.pem", "expired.key", REFUSED + "it has expired"),
    ],
)
def test_the_clients_certificate(attempt, cert_file, key_file, cause):
    lines = "require_certificate true", "tls_version tlsv1.3"
    assert cause in attempt("good", *lines, cert_file=cert_file, key_file=key_file)


def configured(folder, files, **names):
    keys = {f"mqtt.{key}_file": str(files / name) for key, name in names.items()}
    return write_config(folder, {"mqtt.url": "mqtts://127.0.0.1:1"} | keys)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"ca": "good.key"}, "ca_file .* holds no certificate"),
        ({"ca": "empty.pem"}, "ca_file .* holds no certificate"),
        ({"cert": "cut.pem", "key": "good.key"}, "cert_file .* holds no certificate"),
        ({"cert": "good.key", "key": "good.pem"}, "cert_file .* holds no certificate"),
        ({"cert": "good.pem", "key": "good.pem"}, "key_file .* holds no private key"),
        ({"cert": "good.pem"}, "key_file is not given"),
        ({"key": "good.key"}, "key_file needs cert_file"),
        ({"cert": "good.pem", "key": "locked.key"}, "has a passphrase"),
        ({"cert": "absent.pem"}, "there is no file"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, files, names, message):
    with pytest.raises(InputError, match=message):
        load_config(configured(tmp_path, files, **names))


def test_check_reports_a_key_that_does_not_match(tmp_path, files):
    config = configured(tmp_path, files, cert="good.pem", key="expired.key")
    checked = meterd("check", "--config", config)
    assert checked.returncode == 2
    assert "expired.key holds the key of another certificate" in checked.stderr

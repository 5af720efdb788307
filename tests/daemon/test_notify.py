import os
import socket
import uuid

import pytest

from meterd.clock import DrivenClock
from meterd.daemon.notify import Notifier


class Manager:
    """The receiving end, as systemd holds it."""

    def __init__(self, receiver, address):
        self.receiver = receiver
        self.address = address
        self.clock = DrivenClock()

    def notifier(self, **environ):
        return Notifier({"NOTIFY_SOCKET": self.address, **environ}, self.clock.boot_s)

    def received(self):
        messages = []
        while True:
            try:
                messages.append(self.receiver.recv(65536, socket.MSG_DONTWAIT).decode())
            except BlockingIOError:
                return messages


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        if request.param == "path":
            address = str(tmp_path_factory.mktemp("notify") / "socket")
            receiver.bind(address)
        else:
            address = f"@meterd-test-{uuid.uuid4()}"
            receiver.bind("\0" + address[1:])
        yield Manager(receiver, address)


def live_a_life(notifier):
    notifier.ready()
    notifier.status("2 runs, 5 °C")
    notifier.alive()
    notifier.stopping()


def test_from_start_to_stop(manager):
    notifier = manager.notifier(WATCHDOG_USEC="30000000", WATCHDOG_PID=str(os.getpid()))
    live_a_life(notifier)
    assert manager.received() == ["READY=1", "STATUS=2 runs, 5 °C", "WATCHDOG=1", "STOPPING=1"]


def test_watchdog_is_fed_thrice_a_timeout_and_only_by_cycles(manager):
    notifier = manager.notifier(WATCHDOG_USEC="30000000")
    fed_at = []
    for second in range(35):
        notifier.alive()
        fed_at += [second] * len(manager.received())
        manager.clock.advance(1)
    assert fed_at == [0, 10, 20, 30]
    manager.clock.advance(60)
    notifier.status("stalled")
    assert manager.received() == ["STATUS=stalled"]


@pytest.mark.parametrize(
    "environ",
    [
        {},
        {"WATCHDOG_USEC": "0"},
        {"WATCHDOG_USEC": "soon"},
        {"WATCHDOG_USEC": "30000000", "WATCHDOG_PID": str(os.getpid() + 1)},
    ],
)
def test_no_feed_without_a_watchdog_of_our_own(manager, environ):
    manager.notifier(**environ).alive()
    assert manager.received() == []


def test_status_stays_one_short_line(manager):
    manager.notifier().status("north\nSTOPPING=1\0\udcff" + "𝜅" * 10_000)
    (message,) = manager.received()
    assert message.startswith("STATUS=north STOPPING=1  𝜅")
    assert len(message.encode()) < 4096


def test_full_queue_does_not_block_and_what_matters_is_resent(manager):
    notifier = manager.notifier(WATCHDOG_USEC="30000000")
    for _ in range(2000):
        notifier.status("filler")
    notifier.ready()
    notifier.alive()
    assert set(manager.received()) == {"STATUS=filler"}
    notifier.alive()
    notifier.alive()
    assert manager.received() == ["READY=1", "WATCHDOG=1"]


@pytest.mark.parametrize("name", ["absent", "too-long" * 20])
def test_unreachable_socket_raises_nothing(tmp_path, name):
    live_a_life(Notifier({"NOTIFY_SOCKET": str(tmp_path / name), "WATCHDOG_USEC": "1"}))
    assert not list(tmp_path.iterdir())


def test_only_the_given_environment_counts(manager, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", manager.address)
    live_a_life(Notifier({"WATCHDOG_USEC": "1"}))
    assert manager.received() == []

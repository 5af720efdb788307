"""Paces the daemon in real time, and answers to signals and systemd."""

import logging
import os
import signal
import socket
from collections import deque
from contextlib import suppress
from pathlib import Path
from threading import Thread

from meterd.clock import Clock
from meterd.daemon import memory
from meterd.daemon.control import Reload
from meterd.daemon.daemon import Daemon
from meterd.daemon.notify import Notifier
from meterd.daemon.operators import UNKNOWN, sender_of
from meterd.daemon.outlets import Outlets
from meterd.errors import MeterdError
from meterd.metering.commands import Command

log = logging.getLogger(__name__)

_LONGEST_WAIT_S = 1.0  # the broker's keep-alive needs attention
_GIVE_BACK_CYCLES = 60


def next_due_s(due_s: float, began_s: float, cycle_s: float) -> float:
    """Makes up for a cycle that began late, but never in a burst."""
    return max(due_s + cycle_s, began_s + cycle_s / 2)


class Signals:
    """Notes each signal, and makes `fileno` readable so that a wait ends at once."""

    def __init__(self) -> None:
        self.stop = False
        self._senders: deque[str] = deque(maxlen=1)  # of the SIGHUP that waits
        self._reader, self._writer = socket.socketpair(
            type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK
        )
        signal.set_wakeup_fd(self._writer.fileno())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "stop", True))
        # A handler is not told the sender. It serves only threads that began before the block.
        signal.signal(signal.SIGHUP, lambda *_: self._senders.append(UNKNOWN))
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
        Thread(target=self._await_hangups, name="signals", daemon=True).start()

    @property
    def reload(self) -> bool:
        return bool(self._senders)

    def fileno(self) -> int:
        return self._reader.fileno()

    def take_reload(self) -> str | None:
        """Says who has sent SIGHUP, if anyone has."""
        with suppress(BlockingIOError):
            self._reader.recv(4096)
        return self._senders.pop() if self._senders else None

    def _await_hangups(self) -> None:
        while True:
            self._senders.append(sender_of(signal.sigwaitinfo({signal.SIGHUP})))
            with suppress(BlockingIOError):
                self._writer.send(b"\0")


class Service:
    def __init__(self, path: Path, daemon: Daemon, clock: Clock, signals: Signals) -> None:
        self._path, self._daemon, self._clock, self._signals = path, daemon, clock, signals
        self._notifier = Notifier(os.environ)
        self._outlets = Outlets(daemon, clock)

    def run(self) -> None:
        """Cycles until SIGTERM or SIGINT."""
        daemon, clock, signals = self._daemon, self._clock, self._signals
        log.info("metering at site %s, runs: %d", daemon.config.site.name, len(daemon.site.runs))
        due_s = clock.boot_s() + daemon.config.site.cycle_s
        daemon.cycle()
        self._outlets.follow()
        memory.settle(len(daemon.site.runs))
        self._notifier.ready()
        while not signals.stop:
            self._idle(due_s)
            if sender := signals.take_reload():
                with suppress(MeterdError):  # it has been logged
                    self._reload(sender, "SIGHUP")
            if not signals.stop and (began_s := clock.boot_s()) >= due_s:
                self._outlets.report()
                self._outlets.make_way()
                daemon.cycle()
                self._notifier.alive()
                daemon.work_ahead()
                if daemon.snapshot.cycles % _GIVE_BACK_CYCLES == 0:
                    memory.give_back()
                due_s = next_due_s(due_s, began_s, daemon.config.site.cycle_s)
        self._notifier.stopping()
        self._outlets.close()
        daemon.stop()
        log.info("stopped")

    def _idle(self, until_s: float) -> None:
        daemon, signals = self._daemon, self._signals
        wake = [signals.fileno(), daemon.control.fileno()]
        left_s = until_s - self._clock.boot_s()
        while not (signals.stop or signals.reload):
            self._outlets.tend()
            daemon.idle(min(max(left_s, 0), _LONGEST_WAIT_S), wake)
            daemon.control.answer(self._grant)
            if (left_s := until_s - self._clock.boot_s()) <= 0:
                return

    def _grant(self, request: Command | Reload) -> str:
        if isinstance(request, Reload):
            return self._reload(request.by)
        return self._daemon.grant(request)

    def _reload(self, by: str, via: str = "") -> str:
        try:
            answer = self._daemon.reload(self._path, by, via)
        except MeterdError as error:
            log.error("not reloaded, so the old configuration stays: %s", error)
            self._notifier.status(f"Not reloaded: {error}")
            raise
        log.info("reloaded %s", self._path)
        self._notifier.status("")
        self._outlets.follow()
        return answer

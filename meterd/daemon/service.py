"""Paces the daemon in real time, and answers to signals and systemd."""

import gc
import logging
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from meterd.clock import Clock
from meterd.daemon.config.file import Config
from meterd.daemon.control import Reload
from meterd.daemon.daemon import Daemon
from meterd.daemon.notify import Notifier
from meterd.errors import MeterdError
from meterd.metering.commands import Command

if TYPE_CHECKING:
    from meterd.web.server import WebServer

log = logging.getLogger(__name__)

_LONGEST_WAIT_S = 1.0  # the broker's keep-alive needs attention
_COLLECT_AFTER = 100_000  # allocations


class Signals:
    """Notes each signal, and makes `fileno` readable so that a wait ends at once."""

    def __init__(self) -> None:
        self.stop = self.reload = False
        self._reader, self._writer = socket.socketpair(
            type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK
        )
        signal.set_wakeup_fd(self._writer.fileno())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "stop", True))
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "reload", True))

    def fileno(self) -> int:
        return self._reader.fileno()

    def take_reload(self) -> bool:
        wanted, self.reload = self.reload, False
        if wanted:
            with suppress(BlockingIOError):
                self._reader.recv(4096)
        return wanted


class Service:
    def __init__(self, path: Path, daemon: Daemon, clock: Clock, signals: Signals) -> None:
        self._path, self._daemon, self._clock, self._signals = path, daemon, clock, signals
        self._notifier = Notifier(os.environ)
        self._web: WebServer | None = None

    def run(self) -> None:
        """Cycles until SIGTERM or SIGINT."""
        daemon, clock, signals = self._daemon, self._clock, self._signals
        log.info("metering at site %s, runs: %d", daemon.config.site.name, len(daemon.site.runs))
        due_s = clock.boot_s() + daemon.config.site.cycle_s
        daemon.cycle()
        self._web = self._serve(daemon.config)
        # Each cycle makes and drops many small records, none of them in a reference cycle. Left
        # to itself, the collector would spend a fifth of a large site's time on them.
        gc.freeze()
        gc.set_threshold(_COLLECT_AFTER)
        self._notifier.ready()
        while not signals.stop:
            self._idle(due_s)
            if signals.take_reload():
                with suppress(MeterdError):  # it has been logged
                    self._reload()
            if not signals.stop and clock.boot_s() >= due_s:
                daemon.cycle()
                self._notifier.alive()
                due_s = max(due_s + daemon.config.site.cycle_s, clock.boot_s())  # never in bursts
        self._notifier.stopping()
        if self._web:
            self._web.close()
        daemon.stop()
        log.info("stopped")

    def _idle(self, until_s: float) -> None:
        daemon, signals = self._daemon, self._signals
        wake = [signals.fileno(), daemon.control.fileno()]
        left_s = until_s - self._clock.boot_s()
        while not (signals.stop or signals.reload):
            daemon.idle(min(max(left_s, 0), _LONGEST_WAIT_S), wake)
            daemon.control.answer(self._grant)
            if (left_s := until_s - self._clock.boot_s()) <= 0:
                return

    def _grant(self, request: Command | Reload) -> str:
        if isinstance(request, Reload):
            return self._reload(request.by)
        return self._daemon.grant(request)

    def _reload(self, by: str = "") -> str:
        daemon, old = self._daemon, self._daemon.config
        try:
            answer = daemon.reload(self._path, by)
        except MeterdError as error:
            log.error("not reloaded, so the old configuration stays: %s", error)
            self._notifier.status(f"Not reloaded: {error}")
            raise
        log.info("reloaded %s", self._path)
        self._notifier.status("")
        if daemon.config.http != old.http or not self._web:
            if self._web:
                self._web.close()
            self._web = self._serve(daemon.config)
        return answer

    def _serve(self, config: Config) -> "WebServer | None":
        if not config.http:
            return None
        from meterd.web.server import WebServer

        try:
            server = WebServer(config.http, lambda: self._daemon.snapshot, self._clock)
        except MeterdError as error:  # no reason to leave gas uncounted
            log.error("%s; metering goes on without the page, until a reload", error)
            return None
        log.info("status page at %s", server.url)
        return server

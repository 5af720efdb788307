"""Tells systemd how the daemon is doing, by the protocol of sd_notify(3)."""

import math
import os
import socket
import time
from collections.abc import Callable, Mapping

from meterd.outputs.text import printable

_FEEDS_PER_TIMEOUT = 3  # a feed waits for the next cycle, so two would cut it fine
_MAX_STATUS_CHARACTERS = 500  # systemd drops a message of over 4,096 bytes


class Notifier:
    """Sends the daemon's state to systemd, if that started it. It never blocks or raises."""

    def __init__(
        self, environ: Mapping[str, str], monotonic_s: Callable[[], float] = time.monotonic
    ) -> None:
        address = environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._monotonic_s = monotonic_s
        self._feed_interval_s = _watchdog_timeout_s(environ) / _FEEDS_PER_TIMEOUT
        self._next_feed_s = -math.inf
        self._ready_is_unsent = False

    def ready(self) -> None:
        self._ready_is_unsent = not self._send("READY=1")

    def alive(self) -> None:
        """Feeds the watchdog, and resends what systemd missed. Call it after every cycle."""
        if self._ready_is_unsent:
            self.ready()
        now_s = self._monotonic_s()
        if self._feed_interval_s and now_s >= self._next_feed_s and self._send("WATCHDOG=1"):
            self._next_feed_s = now_s + self._feed_interval_s

    def status(self, text: str) -> None:
        """Sets the line that `systemctl status` shows."""
        # A line break would start another command, and a NUL would void the message.
        self._send(f"STATUS={printable(text[:_MAX_STATUS_CHARACTERS])}")

    def stopping(self) -> None:
        self._ready_is_unsent = False
        self._send("STOPPING=1")

    def _send(self, message: str) -> bool:
        if not self._address:
            return False
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
        except OSError:
            return False
        return True


def _watchdog_timeout_s(environ: Mapping[str, str]) -> float:
    """The watchdog's timeout, or zero if there is none or it watches another process."""
    microseconds, pid = environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if not microseconds.isdecimal() or environ.get("WATCHDOG_PID", pid) != pid:
        return 0.0
    return float(microseconds) / 1e6

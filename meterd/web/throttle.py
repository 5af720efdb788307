"""Keeps requests from crowding out the cycle, with which they share the interpreter."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from meterd.errors import MeterdError

_CPU_SHARE = 0.2
_LONGEST_WAIT_S = 10.0


class CpuThrottle:
    """Admits one request at a time, and rests after each in proportion to its CPU time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rested_s = 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_LONGEST_WAIT_S):
            raise MeterdError("the server is busy")
        time.sleep(max(self._rested_s - time.monotonic(), 0))
        start_s, start_cpu_s = time.monotonic(), time.thread_time()
        try:
            yield
        finally:
            self._rested_s = start_s + (time.thread_time() - start_cpu_s) / _CPU_SHARE
            self._lock.release()

"""Asks quick devices one after another, and leaves their replies to be decoded together.

Each wait for a reply hands the processor to another program, after which Python runs at a third of
its speed for a while. So the less that is done between two waits, the less a round costs.
"""

from collections import deque
from collections.abc import Iterable

from meterd.clock import Clock
from meterd.field.modbus.bus import ModbusBus
from meterd.field.modbus.exchange import Answer
from meterd.field.modbus.request import Request


class ReadAhead:
    """Stands for a bus and for the clock, so that devices are polled as if one by one."""

    waits = True

    def __init__(self, bus: ModbusBus, clock: Clock) -> None:
        self.answers: deque[Answer] = deque()
        self.close, self.now = bus.close, clock.now
        self._bus, self._boot_s = bus, clock.boot_s
        self._answered_s: float | None = None

    def fetch(self, requests: Iterable[Request]) -> None:
        self.answers = deque(self._bus.read_in_a_row(requests, self._boot_s))

    def read(self, request: Request) -> bytes:
        if self.answers and self.answers[0][0] is request:
            _, data, self._answered_s = self.answers.popleft()
            return data
        self._answered_s = None
        return self._bus.read(request)

    def boot_s(self) -> float:
        """Gives the time of an answer that has just been taken, and otherwise the present."""
        answered_s, self._answered_s = self._answered_s, None
        return self._boot_s() if answered_s is None else answered_s

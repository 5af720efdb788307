"""Real libmodbus slaves, which all hear each other on one line of pseudo-terminals."""

import os
import select
import subprocess
import sys
import threading
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from ctypes.util import find_library
from pathlib import Path

import pytest

from meterd.clock import SystemClock
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import open_bus
from meterd.field.modbus.settings import BusSettings
from meterd.field.poller import Poller

ALIVE = 1, 2, 3
CASES = [  # the order of the units, and the timeout
    ((4, 1, 2, 3), 0.2),
    ((4, 1, 2, 3), 0.3),
    ((4, 1, 2, 3), 0.6),
    ((1, 4, 2, 3), 0.2),
    ((1, 2, 3, 4, 5), 0.5),
    ((4, 1, 5, 2, 6, 3), 0.1),
]


def shared_line(stack):
    """Starts the slaves, and gives the master's port."""
    ends, ports, stop = [], [], threading.Event()
    for _ in range(1 + len(ALIVE)):
        ours, theirs = os.openpty()
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        tty.setraw(theirs)
        ends.append(ours)
        ports.append(os.ttyname(theirs))

    def carry():
        while not stop.is_set():
            for speaker in select.select(ends, [], [], 0.05)[0]:
                data = os.read(speaker, 256)
                for listener in set(ends) - {speaker}:
                    os.write(listener, data)

    (wire := threading.Thread(target=carry)).start()
    stack.callback(wire.join)
    stack.callback(stop.set)
    for port, unit in zip(ports[1:], ALIVE, strict=True):
        command = [sys.executable, "-S", Path(__file__).with_name("libmodbus_slave.py"), port]
        slave = stack.enter_context(subprocess.Popen([*command, str(unit)], stdout=subprocess.PIPE))
        stack.callback(slave.kill)
        assert slave.stdout.readline() == b"ready\n"
    return ports[0]


def cycles(order, timeout_s):
    """Yields, each second, the units that gave their own value in that cycle."""
    clock = SystemClock()
    devices = {str(u): DeviceSettings(bus="b", unit=u, driver="generic-pressure") for u in order}
    with ExitStack() as stack:
        settings = BusSettings(url=f"rtu://{shared_line(stack)}", baud=19200, timeout_s=timeout_s)
        poller = stack.enter_context(closing(Poller({"b": open_bus(settings)}, devices, clock)))
        while True:
            start_s = clock.boot_s()
            polls = {int(n): p for n, p in poller.poll(0.8).items() if p.values}
            assert all(poll.values == {"pressure_pa": 1e3 * unit} for unit, poll in polls.items())
            yield {unit for unit, poll in polls.items() if poll.boot_s >= start_s}
            time.sleep(max(start_s + 1 - clock.boot_s(), 0))


def settles(case):
    """Whether all that are alive come to answer for six cycles on end, in which the dead retry."""
    running = 0
    with closing(cycles(*case)) as seen:
        for _ in range(40):
            running = running + 1 if next(seen) == set(ALIVE) else 0
            if running == 6:
                return True
    return False


@pytest.mark.skipif(not find_library("modbus"), reason="libmodbus is not installed")
@pytest.mark.long
def test_dead_units_keep_no_libmodbus_slave_offline():
    with ThreadPoolExecutor(len(CASES)) as pool:
        settled = dict(zip(map(str, CASES), pool.map(settles, CASES), strict=True))
    assert settled == dict.fromkeys(settled, True)

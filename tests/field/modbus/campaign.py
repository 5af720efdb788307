"""Polls through a faulty line, and checks each value against what its register held."""

import time
from collections import Counter
from contextlib import closing
from hashlib import blake2b

from meterd.field.modbus.bus import open_bus
from meterd.field.modbus.request import HeldError, ReadError, RefusedError, Request
from meterd.field.modbus.settings import BusSettings
from meterd.simulator.faults import Fault, Faults
from meterd.simulator.server import serve_rtu, serve_rtu_tcp, serve_tcp

SERVERS = {"tcp": serve_tcp, "rtu+tcp": serve_rtu_tcp, "rtu": serve_rtu}
UNITS = range(1, 6)
ADDRESSES = (100, 200, 0x0400)  # at the last, an echo starts as a reply does
TIMEOUT_S = 0.03


class Registers:
    """In place of a station. Every block of every unit differs, and changes with `epoch`."""

    def __init__(self):
        self.epoch = 0
        self.offline = set()

    def is_online(self, unit):
        return unit not in self.offline

    def request_for(self, unit, function, address, count):
        return Request(unit, function, address, count)

    def read(self, request):
        key = f"{request.unit} {request.address} {self.epoch}".encode()
        return blake2b(key, digest_size=2 * request.count).digest()


def open_meterd(url):
    return open_bus(
        BusSettings(url=url, timeout_s=TIMEOUT_S, late_reply_s=2 * TIMEOUT_S, baud=115_200)
    )


def campaign(scheme, polls, seed, share=0.1, kinds=tuple(Fault), client=open_meterd):
    """A poll reads three blocks of one length from one unit: the hardest case for RTU.

    Returns the count of each outcome, and of each fault.
    """
    # Each unplugging fails every poll for half a second, so it is the rarest fault.
    shares = {kind: share / len(kinds) / (10 if kind is Fault.UNPLUG else 1) for kind in kinds}
    faults = Faults(shares, seed, late_s=1.5 * TIMEOUT_S, unplugged_s=TIMEOUT_S)
    registers, outcomes = Registers(), Counter()
    with SERVERS[scheme](registers, faults=faults) as server, closing(client(server.url)) as bus:
        while outcomes["polls"] < polls:
            registers.epoch += 1
            try:
                poll(bus, registers, UNITS[registers.epoch % len(UNITS)], outcomes)
            except ReadError as error:
                if isinstance(error, HeldError) or str(error).startswith("cannot open"):
                    time.sleep(TIMEOUT_S / 5)
                    continue  # nothing was asked, so it is no poll
                outcomes["failed"] += 1
            outcomes["polls"] += 1
    return outcomes, faults.injected


def poll(bus, registers, unit, outcomes):
    for address in ADDRESSES:
        request = Request(unit, 3, address, 2)
        try:
            outcomes["right" if bus.read(request) == registers.read(request) else "wrong"] += 1
        except RefusedError:
            outcomes["refused"] += 1

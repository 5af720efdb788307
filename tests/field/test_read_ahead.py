"""Replies that are decoded together are those of their own devices, whatever befalls a round."""

import time
from collections import Counter
from contextlib import closing, contextmanager

import pytest

from meterd.clock import SystemClock
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import ModbusBus
from meterd.field.modbus.settings import BusSettings
from meterd.field.poller import Poller
from meterd.simulator.faults import Fault, Faults
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station

UNITS = range(1, 13)
DRIVER = "generic-pressure"


class Gauges(Station):
    """Each shows its unit id in bar."""

    def __init__(self):
        devices = [{"unit": u, "driver": DRIVER, "fixed": {"pressure_pa": u * 1e5}} for u in UNITS]
        super().__init__(Scenario(devices=devices), SystemClock())
        self.asked, self.delays_s = Counter(), {}

    def read(self, request):
        self.asked[request.unit] += 1
        time.sleep(self.delays_s.get(request.unit, 0))
        return super().read(request)


class CountingBus(ModbusBus):
    singly = 0

    def read(self, request):
        self.singly += 1
        return super().read(request)


@contextmanager
def polling(station, faults=None, timeout_s=2.0):
    devices = {f"{unit}": DeviceSettings(bus="b", unit=unit, driver=DRIVER) for unit in UNITS}
    with serve_tcp(station, faults=faults) as server:
        bus = CountingBus(BusSettings(url=server.url, timeout_s=timeout_s))
        with closing(Poller({"b": bus}, devices, SystemClock())) as poller:
            poller.poll(10)
            yield poller, bus


def shown(polls):
    return {int(name): p.values["pressure_pa"] / 1e5 for name, p in polls.items() if p.values}


def test_a_sound_round_is_read_ahead():
    with polling(Gauges()) as (poller, bus):
        bus.singly = 0
        assert shown(poller.poll(10)) == {unit: unit for unit in UNITS}
        assert bus.singly < len(UNITS) / 2  # a busy machine may make one reply late


@pytest.mark.parametrize("delay_s", [0.03, 0.15])
def test_a_slow_unit_is_asked_once_and_the_delay_is_its_own(delay_s):
    with polling(station := Gauges()) as (poller, _):
        station.delays_s[5] = delay_s
        polls, health = poller.poll(10), poller.health()
    assert shown(polls) == {unit: unit for unit in UNITS}
    assert set(station.asked.values()) == {2}
    assert polls["5"].boot_s - polls["4"].boot_s >= delay_s
    assert health["5"].latency_s >= delay_s


@pytest.mark.parametrize("fault", [fault for fault in Fault if fault != Fault.UNPLUG])
def test_a_fault_in_the_middle_gives_no_unit_anothers_value(fault):
    faults = Faults({}, seed=1, late_s=0.4)
    with polling(Gauges(), faults, timeout_s=0.3) as (poller, _):
        faults.inject(None, None, None, None, fault)
        found = shown(poller.poll(10))
    assert all(bar == unit for unit, bar in found.items())
    assert found.keys() >= set(UNITS) - {5, 6}

import logging
import math
import threading
from contextlib import closing
from itertools import pairwise

import pytest

from meterd.clock import DrivenClock
from meterd.field.device_settings import DeviceSettings
from meterd.field.drivers.loader import find_driver
from meterd.field.modbus.request import ReadError, RefusedError
from meterd.field.poller import DeviceHealth, Poller
from meterd.simulator.fake import FakeBus
from meterd.simulator.scenario import DEFAULT_DRIVERS, Scenario
from meterd.simulator.station import Station

DEVICES = {
    name: DeviceSettings(bus="field", unit=unit, driver=DEFAULT_DRIVERS[unit - 1])
    for unit, name in enumerate(["pt", "tt", "ft", "dt"], start=1)
}


class TimedBus(FakeBus):
    """A silent device holds it for its timeout on the driven clock, by default 0.3 s."""

    def __init__(self):
        self.clock = DrivenClock()
        self.asked = []
        super().__init__(Station(Scenario(), self.clock))

    def read(self, request):
        self.asked.append((request.unit, self.clock.boot_s()))
        if not self.station.is_online(request.unit):
            self.clock.advance(min(request.timeout_s or 0.3, request.retry_wait_s))
        return super().read(request)


@pytest.fixture
def bus():
    return TimedBus()


@pytest.fixture
def poller(bus):
    return Poller({"field": bus}, DEVICES, bus.clock)


def cycle(bus, poller, wait_s=0.8):
    bus.clock.advance(math.floor(bus.clock.boot_s()) + 1 - bus.clock.boot_s())
    return poller.poll(wait_s)


def test_values_arrive_in_si(poller):
    polls = poller.poll(1)
    assert polls["pt"].values == {"pressure_pa": 400_000}
    assert polls["tt"].values == {"temperature_k": 293.15}
    assert polls["ft"].values["flow_m3_s"] == pytest.approx(10_000 / 3600)
    assert poller.health()["dt"] == DeviceHealth(True, None, 0.0, polls=1, errors=0)


def test_nan_spoils_only_its_own_quantity(bus, poller):
    poller.poll(1)
    bus.station.override(3, "flow_m3_s", math.nan)
    poll = poller.poll(1)["ft"]
    assert (list(poll.values), poll.problems) == (
        ["sound_speed_m_s"],
        {"flow_m3_s": "not a number"},
    )
    assert poller.health()["ft"] == DeviceHealth(
        True, "flow_m3_s: not a number", 0.0, 2, 1, unusable=1
    )


def test_dead_device_backs_off_delays_nobody_and_returns(bus, poller, caplog):
    caplog.set_level(logging.INFO)
    cycle(bus, poller)
    bus.station.set_online(1, False)
    cycle(bus, poller)
    bus.asked.clear()
    for _ in range(3600):
        polls = cycle(bus, poller)
        assert (polls["pt"].values, polls["pt"].problems) == ({}, {"pressure_pa": "no reply"})
        assert polls["pt"].boot_s >= polls["dt"].boot_s == math.floor(bus.clock.boot_s())
    assert 360 <= sum(unit == 1 for unit, _ in bus.asked) < 500
    assert not poller.health()["pt"].online
    bus.station.set_online(1, True)
    assert [cycle(bus, poller)["pt"].values for _ in range(10)][-1] == {"pressure_pa": 400_000}
    assert caplog.messages == ["device pt: no reply", "device pt: reading again"]


def test_many_dead_devices_take_turns_within_the_cycle(bus):
    dead = {f"x{n}": DEVICES["pt"].model_copy(update={"unit": n}) for n in range(10, 20)}
    poller = Poller({"field": bus}, dead | DEVICES, bus.clock)
    cycle(bus, poller)
    bus.asked.clear()
    for _ in range(10):
        start_s = cycle(bus, poller)["pt"].boot_s
        assert bus.clock.boot_s() - start_s <= 0.8
    assert {unit for unit, _ in bus.asked} == {1, 2, 3, 4, *range(10, 20)}


@pytest.mark.parametrize(
    ("count", "timeout_s", "cycle_s"), [(1, 5, 1), (3, 0.9, 1), (30, 3, 1), (2, 0.5, 7)]
)
def test_dead_devices_are_retried_within_10_s_and_cost_no_cycle(bus, count, timeout_s, cycle_s):
    dead = {
        f"x{unit}": DeviceSettings(
            bus="field", unit=unit, driver=DEFAULT_DRIVERS[0], timeout_s=timeout_s
        )
        for unit in range(10, 10 + count)
    }
    poller = Poller({"field": bus}, dead | DEVICES, bus.clock)
    poller.poll(0.8)
    bus.asked.clear()
    for _ in range(100):
        start_s = bus.clock.boot_s()
        poller.poll(0.8)
        assert bus.clock.boot_s() - start_s < 1
        bus.clock.advance(start_s + cycle_s - bus.clock.boot_s())
    for device in dead.values():
        times_s = [at_s for unit, at_s in bus.asked if unit == device.unit]
        assert max(b - a for a, b in pairwise([*times_s, bus.clock.boot_s()])) <= 10


def test_a_whole_bus_returns_in_one_cycle_even_if_the_wait_is_short(bus, poller):
    for unit in range(1, 5):
        bus.station.set_online(unit, False)
    cycle(bus, poller)
    for unit in range(1, 5):
        bus.station.set_online(unit, True)
    assert all(poll.values for poll in cycle(bus, poller, wait_s=0.1).values())


@pytest.mark.parametrize(
    ("error", "kept"), [(RefusedError(2), {"pressure_pa": 0}), (ReadError("no reply"), {})]
)
def test_refusal_spoils_one_block_and_silence_all(tmp_path, error, kept):
    class Bus:
        waits = False

        def read(self, request):
            if request.address:
                raise error
            return bytes(4)

    (tmp_path / "two.toml").write_text(
        'values.pressure = { address = 0, type = "float32", unit = "bar(a)" }\n'
        'values.temperature = { address = 8, type = "float32", unit = "K" }'
    )
    device = DeviceSettings(bus="b", unit=1, driver=find_driver("two", tmp_path))
    poll = Poller({"b": Bus()}, {"d": device}, DrivenClock()).poll(1)["d"]
    assert poll.values == kept
    assert poll.problems == dict.fromkeys(device.quantities - kept.keys(), str(error))


def test_unit_that_the_bus_holds_is_not_asked(bus, poller):
    def read(request):
        raise ReadError("no reply", hold_s=1.4)

    bus.read = read
    attempts = []
    for _ in range(3):
        cycle(bus, poller)
        attempts.append(poller.health()["pt"].polls)
    assert attempts == [1, 1, 2]


def test_busy_bus_holds_up_no_other_and_is_not_restarted(bus):
    release, asked = threading.Event(), []

    class Stuck(FakeBus):
        waits = True

        def read(self, request):
            asked.append(request)
            release.wait()
            return super().read(request)

    devices = DEVICES | {"slow": DEVICES["pt"].model_copy(update={"bus": "stuck"})}
    with closing(Poller({"stuck": Stuck(bus.station), "field": bus}, devices, bus.clock)) as poller:
        for _ in range(3):
            assert poller.poll(0.01).keys() == DEVICES.keys()
        threading.Timer(0.1, release.set).start()
        assert poller.poll(30)["slow"].values == {"pressure_pa": 400_000}
    assert len(asked) == 1


def test_bug_in_a_worker_is_raised(bus):
    bus.waits, bus.read = True, lambda request: 1 / 0
    with (
        closing(Poller({"field": bus}, DEVICES, bus.clock)) as poller,
        pytest.raises(ZeroDivisionError),
    ):
        poller.poll(30)


def test_close_ends_a_read_quietly(connect, scripted, caplog):
    asked = threading.Event()
    bus = connect("tcp://" + scripted(lambda line, frame: asked.set()), timeout_s=10)
    poller = Poller({"field": bus}, DEVICES, DrivenClock())
    assert poller.poll(0) == {}
    assert asked.wait(30)
    (worker,) = [thread for thread in threading.enumerate() if thread.name == "bus field"]
    poller.close()
    worker.join(5)
    assert not worker.is_alive()
    assert not caplog.messages

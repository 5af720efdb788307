"""A counter against the flow rate, on a clock that the probe's own waiting drives."""

import math
import random
import struct

import pytest

from meterd.clock import DrivenClock
from meterd.commissioning import counters
from meterd.field.device_settings import DeviceSettings
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from meterd.testing import run_command
from tests.support import LEAN, instruments, write_config

UNITS = {"flow": "m3/h", "sound_speed": "m/s", "forward_volume": "m3", "reverse_volume": "m3"}


def flowsic(scale, **keys):
    scales = {"forward_volume": scale, "reverse_volume": scale}
    fixed = {"address_base": 0, "order": "ABCD", "error_counters": "separate", "units": UNITS}
    return {"driver": "sick-flowsic600", "scales": scales} | fixed | keys


@pytest.fixture
def clock(monkeypatch):
    clock = DrivenClock()
    monkeypatch.setattr(counters, "monotonic", clock.boot_s)
    monkeypatch.setattr(counters, "sleep", clock.advance)
    return clock


class Meter:
    """A FLOWSIC600 whose registers are brought up to date only now and then."""

    def __init__(self, clock, flow_m3_h, count_m3, refresh_s=0.01, start=0.5, noise=0.0):
        self.clock, self.random = clock, random.Random(1)
        self.keys = flow_m3_h, count_m3, refresh_s, start, noise

    def read(self, request):
        flow_m3_h, count_m3, refresh_s, start, noise = self.keys
        self.clock.advance(self.random.uniform(0.005, 0.05))
        if request.address != 5010:
            return struct.pack(">f", flow_m3_h * self.random.uniform(1 - noise, 1 + noise))
        shown_s = self.clock.boot_s() // refresh_s * refresh_s - 100
        counts = math.floor(start + abs(flow_m3_h) / 3600 * shown_s / count_m3) % 2**32
        return struct.pack(">4I", *((counts, 0, 7, 0) if flow_m3_h > 0 else (7, 0, counts, 0)))


def judged(meter, scale, watch_s=5, **keys):
    device = DeviceSettings(bus="b", unit=1, **flowsic(scale, **keys))
    return counters.compare_counters({"ft": (device, meter)}, watch_s)["ft"]


@pytest.mark.parametrize(
    ("flow_m3_h", "scale", "keys", "said"),
    [
        (300, 100, {}, "forward_volume counts 1,000 times more"),
        (-300, 1, {}, "reverse_volume counts 10 times more"),
        (3000, 0.001, {}, "100 times less than the flow rate gives. Multiply"),
        (3000, 0.1, {"units": UNITS | {"forward_volume": "ft3"}}, "35.3 times less"),
        (3000, 0.1, {"units": UNITS | {"flow": "m3/s"}}, "3,600 times less"),
        (3000, 0.25, {}, "about 2."),
        (3000, -0.1, {}, "sign of its scale"),
    ],
)
def test_a_wrong_scale_is_named(clock, flow_m3_h, scale, keys, said):
    verdict = judged(Meter(clock, flow_m3_h, 0.1), scale, **keys)
    assert (verdict.sound, said in verdict.text) == (False, True), verdict.text


def test_a_right_scale_is_never_blamed(clock):
    draw, agreed = random.Random(18), 0
    for _ in range(200):
        count_m3, flow_m3_h = 10 ** draw.randint(-3, 1), 10 ** draw.uniform(0, 4.5)
        refresh_s = draw.choice([0.01, 0.25, 1, 2, 10])
        meter = Meter(clock, flow_m3_h, count_m3, refresh_s, 1e5 + draw.random(), noise=0.03)
        verdict = judged(meter, count_m3)
        assert verdict.sound, (meter.keys, verdict.text)
        agreed += "agrees" in verdict.text
    assert 50 < agreed < 200


def test_a_fine_counter_is_soon_judged_even_as_it_wraps(clock):
    assert "agrees" in judged(Meter(clock, 3600, 0.001, start=2**32 - 600), 0.001, 60).text
    assert clock.boot_s() < 103


def test_a_coarse_counter_needs_a_longer_watch(clock):
    assert "not compared" in judged(Meter(clock, 300, 1), 1000).text
    assert "1,000 times more" in judged(Meter(clock, 300, 1), 1000, 60).text
    assert "needs a flow" in judged(Meter(clock, 0, 1), 1).text


@pytest.mark.parametrize(("scale", "status"), [(0.1, 0), (100, 1)])
def test_the_verdict_and_the_status_follow(clock, stack, tmp_path, scale, status):
    scenario = {"runs": {"main": {"flow_m3_h": 300, "gas": LEAN}}}
    scenario["devices"] = instruments(ultrasonic=flowsic(0.1))
    url = stack.enter_context(serve_tcp(Station(Scenario.model_validate(scenario), clock))).url
    keys = {f"devices.ft1.{key}": value for key, value in flowsic(scale).items()}
    run = run_command("probe", "--config", write_config(tmp_path, keys | {"buses.field.url": url}))
    options = [f"--set=scales.{name}_volume={scale}" for name in ("forward", "reverse")]
    options += [f"--set=units.{name}={unit}" for name, unit in UNITS.items()]
    options += ["--set=address_base=0", "--set=order=ABCD", "--set=error_counters=separate"]
    device = run_command("probe", url, "--unit", 3, "--driver", "sick-flowsic600", *options)
    assert ("Plausible" in run.stdout) == (not status)
    for result in run, device:
        assert ("1,000 times more" if status else "agrees with the flow rate") in result.stdout
        assert (result.returncode, "Not plausible" in result.stdout) == (status, bool(status))

"""Counters, the cut-off and the error curve."""

import math

import pytest

from meterd.field.drivers.loader import find_driver
from tests.support import FLOWMETER, HOUR_S, assert_totaliser_agrees, events, flags, instruments

COUNTER = "forward_volume_m3"
LITRES = """
[values.flow]
address = 0
type = "float32"
unit = "m3/h"
[values.sound_speed]
address = 2
type = "float32"
unit = "m/s"
[values.forward_volume]
address = 4
type = "uint32"
unit = "L"
"""


@pytest.fixture
def counting(bench):
    """A cubic metre a second, unless told otherwise."""

    def make(config=None, driver="generic-ultrasonic-counter", start_m3=500_000, meter=None, **run):
        meter = {"driver": driver, "offset": {COUNTER: start_m3}} | (meter or {})
        scenario = {"devices": instruments(ultrasonic=meter), "noise_pct": 1e-4}
        config = {"devices.ft1.driver": driver} | (config or {})
        site = bench(config, scenario=scenario, **({"flow_m3_h": 3600} | run))
        site.run(5)
        return site

    return make


def volume(site, part="forward"):
    return site.totals()[part]["line_volume_m3"]


def assert_true_volume(site, within_m3=1e-3):
    true_m3 = site.station.truth().forward.line_volume_m3
    assert volume(site) == pytest.approx(true_m3, abs=within_m3)
    assert_totaliser_agrees(site)


def renumber(site, reading_m3, seconds):
    """From now on the counter runs on from another value."""
    for second in range(seconds):
        site.station.override(FLOWMETER, COUNTER, reading_m3 + second + 1)
        site.run(1)


def test_volume_comes_from_the_counter_not_the_rate(counting):
    site = counting(meter={"offset_pct": {"flow_m3_s": 5}}, flow_m3_h=[(20, 3600), (40, -1800)])
    site.run(60)
    assert_true_volume(site)
    assert volume(site, "reverse") == pytest.approx(site.station.truth().reverse.line_volume_m3)
    assert volume(site, "forward_disturbed") == 0


@pytest.mark.parametrize("glitch", [0, 500_004.9, 500_300, 1.8e19, -1, math.nan])
@pytest.mark.parametrize("seconds", [1, 30])
def test_a_glitch_adds_nothing(counting, glitch, seconds):
    site = counting()
    site.station.override(FLOWMETER, COUNTER, glitch)
    site.run(seconds)
    site.station.override(FLOWMETER, COUNTER, None)
    site.run(20)
    assert_true_volume(site)
    assert 0 < volume(site, "forward_disturbed") < seconds + 2
    assert not events(site, "counter_reset") + events(site, "counter_replaced")


def test_rollover(counting, tmp_path):
    (tmp_path / "litres.toml").write_text(LITRES)
    site = bench_with_driver(counting, tmp_path, start_m3=2**32 / 1000 - 20)
    site.run(40)
    assert_true_volume(site, within_m3=0.002)
    assert (len(events(site, "counter_rollover")), volume(site, "forward_disturbed")) == (1, 0)


def bench_with_driver(counting, folder, **options):
    meter = {"driver": find_driver("litres", folder)}
    return counting({"site.driver_dir": "."}, "litres", meter=meter, **options)


@pytest.mark.parametrize(
    ("reading_m3", "kind"), [(0, "reset"), (70_000, "replaced"), (9_000_000, "replaced")]
)
def test_reset_and_replacement(counting, reading_m3, kind):
    site = counting()
    renumber(site, reading_m3, 40)
    assert_true_volume(site)
    assert len(events(site, f"counter_{kind}")) == 1
    assert volume(site, "forward_disturbed") < 15


def test_a_reset_during_an_outage_is_no_rollover(counting, tmp_path):
    (tmp_path / "litres.toml").write_text(LITRES)
    site = bench_with_driver(counting, tmp_path, start_m3=4_000_000)
    site.stop()
    site.clock.advance(10 * HOUR_S)
    site.station.override(FLOWMETER, COUNTER, 30_000)
    site.start()
    renumber(site, 30_000, 20)
    assert volume(site) == pytest.approx(5 + 30_020, abs=0.01)  # all that can be shown
    assert events(site, "counter_reset")


@pytest.mark.parametrize("later_m3_h", [7200, 360])
def test_catch_up_after_the_meter_was_unreachable(counting, later_m3_h):
    site = counting({"site.cycle_s": 5}, flow_m3_h=[(60, 3600), (60, later_m3_h)])
    site.station.set_online(FLOWMETER, False)
    site.run(1200 if later_m3_h > 3600 else 120)
    site.station.set_online(FLOWMETER, True)
    seen = []
    for _ in range(20):
        seen.append(volume(site))
        site.run(60)
    assert seen == sorted(seen)
    assert_true_volume(site)
    assert events(site, "counter_catch_up")
    assert "volume_recovered" in flags(site)


def test_catch_up_after_a_restart_goes_to_the_hours_it_belongs_to(counting):
    site = counting()
    site.crash()
    site.clock.advance(3 * HOUR_S)
    site.start()
    assert_true_volume(site)
    hours = site.broker.payloads("main/records/hour")
    assert [hour["forward"]["line_volume_m3"] for hour in hours] == pytest.approx([3600] * 3)
    assert hours[1]["forward_disturbed"] == hours[1]["forward"]
    assert hours[1]["uncounted_s"] == 0


def test_a_counter_covers_a_gap_of_unknown_length(counting):
    site = counting()
    site.stop()
    site.clock.advance(HOUR_S)
    site.clock.reboot()
    site.clock.synchronised = False
    site.start()
    assert_true_volume(site)


def test_a_stuck_counter_does_not_pass_for_no_flow(counting):
    site = counting()
    site.station.override(FLOWMETER, COUNTER, 500_005)
    site.run(120)
    assert_true_volume(site, within_m3=0.01)
    assert volume(site, "forward_disturbed") == pytest.approx(120, abs=0.01)


def test_a_coarse_counter_is_not_accused(counting):
    site = counting(flow_m3_h=360, start_m3=0, meter={"fixed": {COUNTER: 0}})
    for second in range(6, 1001):
        site.station.override(FLOWMETER, COUNTER, second // 100 * 10)
        site.run(1)
    assert (volume(site), volume(site, "forward_disturbed")) == (100, 0)


@pytest.mark.parametrize("driver", ["generic-ultrasonic", "generic-ultrasonic-counter"])
def test_low_flow_cut_off(bench, driver):
    config = {"runs.main.low_flow_m3_h": 5, "devices.ft1.driver": driver}
    scenario = {"devices": instruments(ultrasonic={"driver": driver})}
    site = bench(config, scenario=scenario, flow_m3_h=[(0, 4), (60, -4)])
    site.run(60)
    assert (volume(site), volume(site, "reverse"), site.live()["energy_rate_mw"]) == (0, 0, 0)
    assert site.broker.payloads("main/records/minute")[0]["flow_time_s"] == 0


def test_error_curve(counting):
    site = counting({"runs.main.error_curve": [[5400, 0.2], [1800, 0.6]]})
    assert volume(site) == pytest.approx(5 / 1.004)
    assert site.live()["line_flow_m3_h"] == pytest.approx(3600 / 1.004, rel=1e-5)


def test_an_outages_energy_is_recovered_whichever_device_returns_first(counting):
    site = counting({"site.cycle_s": 10})
    for unit in range(1, 5):
        site.station.set_online(unit, False)
    site.run(HOUR_S)
    for unit in FLOWMETER, 1, 2, 4:
        site.station.set_online(unit, True)
        site.run(10)
    true_mj = site.station.truth().forward.energy_mj
    assert site.totals()["forward"]["energy_mj"] == pytest.approx(true_mj, rel=0.01)


def test_a_counter_read_with_the_wrong_scale_is_not_good(counting):
    site = counting(meter={"offset_pct": {COUNTER: -90}})
    site.run(180)
    assert site.live()["problems"] == {"counter": "disagrees with the flow rate"}
    assert site.broker.retained("main/alarms/range")["state"] == "warning"
    assert volume(site, "forward_disturbed") > 5

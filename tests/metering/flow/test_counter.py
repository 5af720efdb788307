"""A flowmeter's counter beside its rate, the cut-off and the error curve."""

import math
from functools import partial

import pytest

from meterd.field.drivers.loader import find_driver
from tests.metering.flow.support import (
    COUNTER,
    RATE,
    START_M3,
    alarm,
    assert_true_volume,
    away,
    hold,
    metered,
    show,
    true_m3,
    uncounted_s,
    volume,
)
from tests.support import FLOWMETER, HOUR_S, events, flags, instruments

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
    return partial(metered, bench)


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


def bench_with_driver(counting, folder, start_m3):
    meter = {"driver": find_driver("litres", folder), "offset": {COUNTER: start_m3}}
    return counting({"site.driver_dir": "."}, "litres", meter=meter)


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
    assert volume(site) < 10  # one reading books nothing
    site.run(15)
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
    site.run(15)
    assert_true_volume(site)


def test_a_stuck_counter_does_not_pass_for_no_flow(counting):
    site = counting()
    site.station.override(FLOWMETER, COUNTER, 500_005)
    site.run(120)
    assert_true_volume(site, within_m3=0.01)
    assert volume(site, "forward_disturbed") == pytest.approx(120, abs=0.01)


def test_a_coarse_counter_is_not_accused(counting):
    site = counting(flow_m3_h=360, meter={"fixed": {COUNTER: 0}, "offset": {}})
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


@pytest.mark.parametrize("error_pct", [-90, -6, 6])
def test_a_counter_read_with_the_wrong_scale_is_not_good(counting, error_pct):
    site = counting(meter={"offset_pct": {COUNTER: error_pct}})
    site.run(180)
    assert site.live()["problems"] == {"counter": "disagrees with the flow rate"}
    assert site.broker.retained("main/alarms/range")["state"] == "warning"
    assert alarm(site)["state"] == "alarm"
    assert volume(site, "forward_disturbed") > 5


@pytest.mark.parametrize("flow_m3_h", [20, 300, 5000])
@pytest.mark.parametrize("scale", [2, 1000])
def test_a_scale_that_is_too_large_books_no_more_than_the_rate(counting, flow_m3_h, scale):
    site = counting(meter={"offset_pct": {COUNTER: 100 * (scale - 1)}}, flow_m3_h=flow_m3_h)
    site.run(120)
    assert volume(site) == pytest.approx(true_m3(site), rel=0.02)
    assert (site.live()["quality"], alarm(site)["state"]) == ("disturbed", "alarm")


@pytest.mark.parametrize("scale", [0.1, 0.6, 1.5])
def test_the_witness_that_has_changed_is_the_one_that_is_doubted(counting, scale):
    site = counting()
    site.run(300)
    show(site, 300, lambda m3: START_M3 + 305 + scale * (m3 - 305))
    assert volume(site) == pytest.approx(true_m3(site), rel=0.01)
    assert "flow rate, which is used instead" in alarm(site)["cause"]


@pytest.mark.parametrize("stall_s", [8, 30, 600])
@pytest.mark.parametrize("jumps", [False, True])
def test_a_stall_costs_no_gas_and_doubles_none(counting, stall_s, jumps):
    site = counting()
    hold(site, COUNTER, START_M3 + 5, stall_s)
    show(site, 90, lambda m3: START_M3 + m3 - (0 if jumps else stall_s))
    assert_true_volume(site, within_m3=0.01)
    assert site.live()["quality"] == "good"


@pytest.mark.parametrize("jumps", [False, True])
def test_a_stall_across_an_outage(counting, jumps):
    site = counting()
    site.station.override(FLOWMETER, COUNTER, START_M3 + 5)
    site.run(100)
    away(site, HOUR_S)
    stalled_s = 0 if jumps else 100
    site.station.override(FLOWMETER, COUNTER, START_M3 + true_m3(site) - stalled_s)
    site.start()
    show(site, 30, lambda m3: START_M3 + m3 - stalled_s)
    assert_true_volume(site, within_m3=15)


@pytest.mark.parametrize("stuck_m3_s", [0, 0.3, 5, -1])
def test_a_stuck_rate_gives_way_to_a_running_counter(counting, stuck_m3_s):
    site = counting()
    site.run(20)
    site.station.override(FLOWMETER, RATE, stuck_m3_s)
    site.run(120)
    live = site.live()
    assert (live["quality"], live["line_flow_m3_h"]) == ("disturbed", pytest.approx(3600, rel=0.01))
    assert "used alone" in alarm(site)["cause"]
    site.station.override(FLOWMETER, RATE, None)
    site.run(90)
    assert_true_volume(site, within_m3=0.01)
    assert volume(site, "reverse") == 0
    assert (site.live()["quality"], alarm(site)["state"]) == ("good", "normal")


@pytest.mark.parametrize("later_m3_h", [0, 7200])
def test_a_rate_that_sticks_where_it_was_hides_no_change_of_flow(counting, later_m3_h):
    site = counting(flow_m3_h=[(60, 3600), (70, later_m3_h)])
    site.run(30)
    hold(site, RATE, 1.0, 300)
    assert_true_volume(site, within_m3=5)
    assert site.live()["line_flow_m3_h"] == pytest.approx(later_m3_h, rel=0.01)


def test_a_counter_goes_on_without_a_rate(counting):
    site = counting({"runs.main.fallback.flow.limit_s": 30}, flow_m3_h=[(60, 3600), (200, 7200)])
    hold(site, RATE, math.nan, 300)
    site.run(30)
    assert_true_volume(site)
    assert uncounted_s(site) == 0


@pytest.mark.parametrize("polls", [1, 5, 40])
@pytest.mark.parametrize("error_m3", [-400_000, 20_000, 16_000_000])
def test_a_false_count_after_an_outage_books_nothing(counting, polls, error_m3):
    site = counting()
    away(site, HOUR_S)
    site.station.override(FLOWMETER, COUNTER, START_M3 + true_m3(site) + error_m3)
    site.start()
    show(site, polls - 1, lambda m3: START_M3 + m3 + error_m3)
    assert volume(site) <= true_m3(site)
    show(site, 40, lambda m3: START_M3 + m3)
    assert_true_volume(site)
    assert alarm(site)["state"] == "normal"


@pytest.mark.parametrize("count_m3", [100_000, 520_000, 9_000_000])
def test_a_meter_swapped_in_an_outage_is_left_for_an_adjustment(counting, count_m3):
    site = counting()
    away(site, HOUR_S)
    site.station.override(FLOWMETER, COUNTER, count_m3)
    site.start()
    renumber(site, count_m3, 120)
    assert volume(site) == pytest.approx(5 + 900 + 120, abs=0.01)  # the fallback's limit
    assert uncounted_s(site) == pytest.approx(HOUR_S - 900, abs=0.01)
    (event,) = events(site, "counter_unexplained")
    assert event["detail"]["unmeasured_s"] == pytest.approx(HOUR_S, abs=1)
    assert (site.live()["quality"], alarm(site)["state"]) == ("good", "alarm")


def test_a_debt_is_not_good_while_it_is_worked_off(counting):
    site = counting(flow_m3_h=[(10, 3600), (10, 1800)])
    site.station.set_online(FLOWMETER, False)
    site.run(120)
    site.station.set_online(FLOWMETER, True)
    site.run(60)
    assert "worked off" in site.live()["problems"]["counter"]
    assert "worked off" in alarm(site)["cause"]
    site.run(150)
    assert_true_volume(site)
    assert site.live()["quality"] == "good"


@pytest.mark.parametrize("count_m3", [0, 515, 9000])
def test_an_idle_counter_that_jumps_disturbs_only_briefly(counting, count_m3):
    site = counting(meter={"offset": {COUNTER: START_M3, "reverse_volume_m3": 500}})
    site.station.override(FLOWMETER, "reverse_volume_m3", count_m3)
    site.run(120)
    assert (volume(site, "reverse"), site.live()["quality"]) == (0, "good")
    assert volume(site, "forward_disturbed") < 15


def test_a_counter_is_known_by_its_count_and_not_by_its_address(counting):
    site = counting()
    away(site, HOUR_S)
    text = site.config.read_text()
    site.config.write_text(text.replace("buses.field", "buses.new").replace('"field"', '"new"'))
    site.start()
    site.run(15)
    assert_true_volume(site)


@pytest.mark.parametrize("refresh_s", [5, 20])
def test_a_counter_that_is_refreshed_seldom_is_not_accused(counting, refresh_s):
    site = counting(meter={"fixed": {COUNTER: 0}, "offset": {}})
    show(site, 400, lambda m3: m3 // refresh_s * refresh_s)
    assert (volume(site), volume(site, "forward_disturbed")) == (pytest.approx(400, abs=5), 0)


def test_a_damped_and_noisy_rate_is_no_disagreement(counting):
    meter = {"lag_s": {RATE: 15}, "noise_pct": {RATE: 1.5}}
    steps = [(30, 3600), (31, 9000), (200, 9000), (201, 900), (400, 900), (430, 5000)]
    site = counting(meter=meter, flow_m3_h=steps)
    site.run(700)
    assert_true_volume(site)
    assert volume(site, "forward_disturbed") == 0

"""A flowmeter that has no counter."""

from functools import partial

import pytest

from tests.metering.flow.support import RATE, assert_true_volume, away, hold, metered, volume
from tests.support import FLOWMETER


@pytest.fixture
def rating(bench):
    return partial(metered, bench, driver="generic-ultrasonic")


@pytest.mark.parametrize("polls", [1, 4])
@pytest.mark.parametrize("spike_m3_s", [3, 250])
def test_a_spike_is_neither_shown_as_good_nor_booked(rating, spike_m3_s, polls):
    site = rating()
    hold(site, RATE, spike_m3_s, polls)
    assert site.live()["problems"] == {"flow": "not yet borne out"}
    assert site.live()["line_flow_m3_h"] == pytest.approx(3600, rel=1e-4)
    site.run(5)
    assert_true_volume(site)


@pytest.mark.parametrize("lone_m3_s", [-20, 0, 0.5, 2])
def test_a_lone_reading_is_metered_as_the_flow_around_it(rating, lone_m3_s):
    site = rating()
    hold(site, RATE, lone_m3_s, 1)
    site.run(5)
    assert_true_volume(site)
    assert volume(site, "forward_disturbed") > 0


@pytest.mark.parametrize("lone_m3_s", [0, 2, 250])
@pytest.mark.parametrize("restart", [False, True])
def test_a_lone_reading_is_not_held_through_a_silence(rating, lone_m3_s, restart):
    site = rating()
    hold(site, RATE, lone_m3_s, 1)
    if restart:
        away(site, 300)
        site.start()
    else:
        site.station.set_online(FLOWMETER, False)
        site.run(300)
    assert_true_volume(site, within_m3=2)


def test_a_lone_reading_after_an_outage_does_not_size_it(rating):
    site = rating()
    away(site, 300)
    site.station.override(FLOWMETER, RATE, 2.0)
    site.start()
    site.station.override(FLOWMETER, RATE, None)
    site.run(10)
    assert_true_volume(site, within_m3=1)


@pytest.mark.parametrize(("before_m3_h", "after_m3_h"), [(3600, 7200), (3600, 90_000), (0, 3600)])
def test_a_real_rise_is_counted_in_full(rating, before_m3_h, after_m3_h):
    site = rating(flow_m3_h=[(10.5, before_m3_h), (10.5, after_m3_h)])
    site.run(30)
    assert_true_volume(site)
    assert volume(site, "forward_disturbed") < 8 * after_m3_h / 3600
    assert site.live()["quality"] == "good"


def test_a_ramp_through_zero_is_no_spike(rating):
    site = rating(flow_m3_h=[(10, 3600), (31, -3600)])
    site.run(60)
    assert volume(site, "forward_disturbed") == volume(site, "reverse_disturbed") == 0


def test_noise_about_zero_is_no_spike(rating):
    site = rating(meter={"noise": {RATE: 10 / 3600}}, flow_m3_h=0)
    site.run(60)
    for _ in range(120):
        site.run(1)
        assert "flow" not in site.live()["problems"]

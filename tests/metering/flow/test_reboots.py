"""Reboots after which the time is not known at once."""

import pytest

from tests.metering.flow.support import (
    COUNTER,
    START_M3,
    alarm,
    assert_true_volume,
    away,
    metered,
    show,
    true_m3,
    uncounted_s,
    volume,
)
from tests.support import DAY_S, FLOWMETER, HOUR_S, events

SLOW = {"site.cycle_s": 5}
NEVER_SET_S = -56 * 365 * DAY_S


def reboot(site, away_s, error_s):
    away(site, away_s, reboot=True, synchronised=False)
    site.clock.step(error_s)
    site.start()


def synchronise(site, error_s):
    site.clock.step(-error_s)
    site.clock.synchronised = True
    site.run(60)


@pytest.mark.parametrize("error_s", [0, -120, DAY_S, NEVER_SET_S])
@pytest.mark.parametrize("away_s", [120, HOUR_S])
def test_a_gap_is_estimated_once_it_is_timed(bench, away_s, error_s):
    site = metered(bench, SLOW, "generic-ultrasonic")
    reboot(site, away_s, error_s)
    site.run(120)
    assert volume(site) == pytest.approx(25 + 120, abs=0.01)
    synchronise(site, error_s)
    assert volume(site, "forward_disturbed") == pytest.approx(min(away_s, 900), abs=0.01)
    assert volume(site) + uncounted_s(site) == pytest.approx(true_m3(site), abs=0.01)
    assert [event["detail"] for event in events(site, "gap_timed")] == [{"duration_s": away_s}]


def test_a_clock_that_is_never_synchronised_gives_the_gap_but_no_estimate(bench):
    site = metered(bench, {"site.cycle_s": 10}, "generic-ultrasonic")
    reboot(site, 600, 0)
    site.run(960)
    assert (volume(site, "forward_disturbed"), uncounted_s(site)) == (0, 600)


@pytest.mark.parametrize("error_s", [-HOUR_S, DAY_S, NEVER_SET_S])
def test_a_catch_up_waits_for_a_clock_that_bears_it_out(bench, error_s):
    site = metered(bench, SLOW)
    reboot(site, HOUR_S, error_s)
    site.run(300)
    assert volume(site) == pytest.approx(25 + 300, abs=0.01)
    assert alarm(site)["state"] == "alarm"
    synchronise(site, error_s)
    assert_true_volume(site)
    assert (uncounted_s(site), alarm(site)["state"]) == (0, "normal")
    (hour,) = site.broker.payloads("main/records/hour")
    assert hour["forward"]["line_volume_m3"] == pytest.approx(HOUR_S)


def test_a_counter_that_lost_its_power_too_does_not_hide_the_gap(bench):
    site = metered(bench, SLOW)
    site.station.override(FLOWMETER, COUNTER, START_M3 + 25)
    reboot(site, 600, -600)  # as a box without a battery finds its clock
    show(site, 120, lambda m3: START_M3 + m3 - 600)
    site.clock.step(600)
    site.clock.synchronised = True
    show(site, 60, lambda m3: START_M3 + m3 - 600)
    assert_true_volume(site, within_m3=0.01)
    assert events(site, "counter_unexplained")

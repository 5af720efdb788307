"""A flowmeter of a cubic metre a second, whose registers a test can falsify."""

import pytest

from tests.support import FLOWMETER, assert_totaliser_agrees, instruments

COUNTER, RATE = "forward_volume_m3", "flow_m3_s"
START_M3 = 500_000


def metered(bench, config=None, driver="generic-ultrasonic-counter", meter=None, **run):
    meter = {"driver": driver, "offset": {COUNTER: START_M3}} | (meter or {})
    if driver == "generic-ultrasonic":
        del meter["offset"]
    scenario = {"devices": instruments(ultrasonic=meter), "noise_pct": 1e-4}
    config = {"devices.ft1.driver": driver} | (config or {})
    site = bench(config, scenario=scenario, **({"flow_m3_h": 3600} | run))
    site.run(5 * site.daemon.config.site.cycle_s)
    return site


def volume(site, part="forward"):
    return site.totals()[part]["line_volume_m3"]


def true_m3(site):
    return site.station.truth().forward.line_volume_m3


def assert_true_volume(site, within_m3=1e-3):
    assert volume(site) == pytest.approx(true_m3(site), abs=within_m3)
    assert_totaliser_agrees(site)


def show(site, seconds, count_m3):
    """Runs with the counter showing a function of the true volume."""
    cycle_s = site.daemon.config.site.cycle_s
    for _ in range(round(seconds / cycle_s)):
        site.clock.advance(cycle_s)
        site.station.override(FLOWMETER, COUNTER, count_m3(true_m3(site)))
        site.cycle()


def hold(site, quantity, value, seconds):
    site.station.override(FLOWMETER, quantity, value)
    site.run(seconds)
    site.station.override(FLOWMETER, quantity, None)


def away(site, seconds, reboot=False, synchronised=True):
    """Stops the daemon for a while. The caller starts it again."""
    site.stop()
    site.clock.advance(seconds)
    if reboot:
        site.station.elapsed_s()
        site.clock.reboot()
        site.station.elapsed_s()
        site.clock.synchronised = synchronised


def alarm(site):
    return site.broker.retained("main/alarms/flowmeter")


def uncounted_s(site):
    return site.daemon.state.runs["main"].totaliser.open_periods[2].accumulation.uncounted_s

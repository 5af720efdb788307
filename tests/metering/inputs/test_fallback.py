"""Fallbacks, maintenance, and the alarms that tell of them."""

import pytest

from meterd.metering.inputs.readings import FreshPolls, Poll
from tests.support import DENSITY, FLOWMETER, HOUR_S, LEAN, PRESSURE, events, flags

SLOW = {"site.cycle_s": 10}
FLOW = {"flow_m3_h": 3600, "gas": LEAN, "pressure_pa": 4e6}


def lose(site, unit, seconds):
    """How many seconds' worth of energy, and of line volume, is counted meanwhile."""
    rate_mw = site.live()["energy_rate_mw"]
    site.station.set_online(unit, False)
    site.run(seconds)
    totals = site.totals()
    assert totals["forward"] == totals["forward_disturbed"]
    return totals["forward"]["energy_mj"] / rate_mw, totals["forward"]["line_volume_m3"]


def states(site, topic):
    return [alarm["state"] for alarm in site.broker.payloads(topic)]


@pytest.mark.parametrize(
    ("unit", "volume_s"), [(PRESSURE, 1800), (DENSITY, 1800), (FLOWMETER, 910)]
)
def test_the_last_good_value_lasts_fifteen_minutes(bench, unit, volume_s):
    site = bench(SLOW, **FLOW)
    assert lose(site, unit, 1800) == pytest.approx((910, volume_s), abs=10)
    assert (site.live()["quality"], site.live()["energy_rate_mw"]) == ("bad", None)
    minutes = site.broker.payloads("main/records/minute")
    assert sum(minute["uncounted_s"] for minute in minutes) == pytest.approx(890, abs=10)
    assert states(site, "main/alarms/fallback") == ["normal", "warning", "alarm"]


@pytest.mark.parametrize(
    ("input", "unit", "value", "share"),
    [
        ("pressure", PRESSURE, "20 bar", 0.48),
        ("gas", DENSITY, LEAN, 1),
        ("flow", FLOWMETER, "0 m3/h", 0),
    ],
)
def test_a_fixed_value_has_no_time_limit(bench, input, unit, value, share):
    site = bench(SLOW | {f"runs.main.fallback.{input}": {"mode": "fixed", "value": value}}, **FLOW)
    assert lose(site, unit, HOUR_S)[0] / HOUR_S == pytest.approx(share, abs=0.01)
    assert "uncounted" not in flags(site)


def test_stop(bench):
    site = bench({"runs.main.fallback.pressure.mode": "stop"}, **FLOW)
    assert lose(site, PRESSURE, 60) == pytest.approx((1, 60))


def test_totals_outlast_a_restart_with_every_device_off(bench):
    site = bench(**FLOW)
    site.run(30)
    before = site.totals()["forward"]["energy_mj"]
    site.crash()
    site.clock.advance(HOUR_S)
    for unit in range(1, 5):
        site.station.set_online(unit, False)
    site.start()
    site.run(20)
    assert site.totals()["forward"]["energy_mj"] == pytest.approx(before * 930 / 30)
    assert site.live()["quality"] == "bad"


def test_a_frozen_value_is_disturbed_after_an_hour_and_loses_nothing(bench):
    site = bench(SLOW, **FLOW)
    site.run(HOUR_S)
    assert site.live()["quality"] == "good"
    site.run(HOUR_S)
    assert site.live()["problems"]["pressure"] == "frozen"
    assert site.broker.retained("main/alarms/range")["state"] == "warning"
    assert site.totals()["forward"]["line_volume_m3"] == pytest.approx(2 * HOUR_S)
    assert site.totals()["forward"]["energy_mj"] == pytest.approx(
        site.station.truth().forward.energy_mj, rel=0.01
    )


def test_a_line_at_rest_is_not_frozen(bench):
    site = bench(SLOW, flow_m3_h=0)
    site.run(2 * HOUR_S)
    assert site.live()["quality"] == "good"


@pytest.mark.parametrize(
    ("input", "unit", "quantity"),
    [("pressure", PRESSURE, "pressure_pa"), ("density", DENSITY, "density_kg_m3")],
)
def test_maintenance_holds_an_input_until_it_expires(bench, input, unit, quantity):
    site = bench(SLOW, **FLOW)
    good = site.live()
    assert (
        site.command("maintain", "--run", "main", "--input", input, "--minutes", 30).returncode == 0
    )
    site.station.override(unit, quantity, good[quantity] * 1.01)
    site.run(600)
    site.crash()
    site.start()
    site.run(1190)
    assert site.live()["problems"] == {input: "held for maintenance"}
    assert site.live()["energy_rate_mw"] == pytest.approx(good["energy_rate_mw"])
    site.station.override(unit, quantity, None)
    site.run(20)
    assert site.live()["quality"] == "good"
    assert events(site, "maintenance")[0]["detail"]["held"] == {quantity: good[quantity]}
    assert len(events(site, "maintenance_expired")) == 1
    assert "maintenance" in flags(site)


def test_maintenance_can_be_ended_and_names_mistakes(bench):
    site, options = bench(), ("maintain", "--run", "main", "--input")
    assert "did you mean 'pressure'" in site.command(*options, "presure").stderr
    assert "up to 1440 minutes" in site.command(*options, "flow", "--minutes", 9999).stderr
    assert "not being held" in site.command(*options, "flow", "--end").stderr
    site.command(*options, "flow")
    site.run(1)
    assert site.live()["quality"] == "disturbed"
    site.command(*options, "flow", "--end")
    site.run(1)
    assert site.live()["quality"] == "good"


def test_alarms_are_acknowledged_and_survive_a_restart(bench):
    site = bench()
    site.station.set_online(DENSITY, False)
    site.run(15)
    assert "did you mean 'fallback'" in site.command("ack", "falback").stderr
    assert site.command("ack", "main/fallback").stdout == "Acknowledged main/fallback.\n"
    site.crash()
    site.start()
    site.run(15)
    alarms = site.broker.payloads("main/alarms/fallback")
    seen = [(alarm["state"], alarm["acknowledged"]) for alarm in alarms]
    assert seen == [("normal", True), ("warning", False), ("warning", True)]
    assert events(site, "acknowledgement")[0]["detail"]["by"]
    assert "device-dt1" in site.command("ack", "--all").stdout
    site.run(900)
    worse = site.broker.retained("main/alarms/fallback")
    assert (worse["state"], worse["acknowledged"]) == ("alarm", False)


def test_a_brief_fault_raises_no_alarm(bench):
    site = bench()
    site.station.set_online(PRESSURE, False)
    site.run(1)
    site.station.set_online(PRESSURE, True)
    site.run(30)
    for topic in "main/alarms/fallback", "main/alarms/hydrate", "alarms/device-pt1":
        assert states(site, topic) == ["normal"]


def test_a_station_that_answers_236_for_everything_is_not_good(bench):
    site = bench()
    for unit, quantity, value in [
        (1, "pressure_pa", 236e3),
        (2, "temperature_k", 236 + 273.15),
        (3, "sound_speed_m_s", 236),
        (4, "density_kg_m3", 236),
    ]:
        site.station.override(unit, quantity, value)
        site.run(1)
        assert site.live()["quality"] == "disturbed"


def test_each_devices_health_is_published(bench):
    site = bench()
    site.run(65)
    assert site.broker.retained("devices/pt1")["polls"] == 61
    site.station.set_online(PRESSURE, False)
    site.run(1)
    health = site.broker.retained("devices/pt1")
    assert (health["online"], health["problem"], health["time"]) == (
        False,
        "no reply",
        site.live()["time"],
    )
    assert site.broker.retained("devices/tt1")["latency_s"] == 0


def test_a_reading_that_is_too_old_is_stale():
    poll = Poll(100.0, {"pressure_pa": 4e6}, {})
    polls = [FreshPolls({"pt1": poll}, oldest_s) for oldest_s in (99.0, 101.0)]
    assert [fresh.read("pt1", "pressure_pa") for fresh in polls] == [4e6, "stale"]

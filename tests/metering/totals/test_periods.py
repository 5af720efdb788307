"""Records, the gas day, and clocks that misbehave."""

from datetime import datetime

import pytest

from meterd.clock import DrivenClock
from meterd.daemon.operators import operator
from meterd.metering.totals.amounts import Accumulation, Counts, Totals
from tests.support import (
    DAY_S,
    HOUR_S,
    assert_totaliser_agrees,
    events,
    flags,
    run_coarsely,
    write_config,
)

SLOW = {"site.cycle_s": 10, "site.commit_interval_s": 600}
EUROPE = SLOW | {"site.time_zone": "Europe/Amsterdam", "site.gas_day_start_hour": 6}
FLOW = {"flow_m3_h": 3600, "scenario": {"noise_pct": 1e-4}}  # a cubic metre a second


def at(time):
    return DrivenClock(datetime.fromisoformat(time).timestamp())


def volume(message):
    return message["forward"]["line_volume_m3"]


@pytest.mark.parametrize(
    ("start", "end", "hours"),
    [  # as published by BBL Company and EnergyStock
        ("2018-10-27T04:00:00.000Z", "2018-10-28T05:00:00.000Z", 25),
        ("2019-03-30T05:00:00.000Z", "2019-03-31T04:00:00.000Z", 23),
    ],
)
def test_daylight_saving_days(bench, start, end, hours):
    # Cycles are usual around each full hour, and one long one, which is no gap, spans the rest.
    site = bench(EUROPE, clock=at(start), **FLOW)
    for _ in range(hours):
        site.run(60)
        run_coarsely(site, HOUR_S - 120, HOUR_S)
        site.run(60)
    site.run(60)
    (day,) = site.broker.payloads("main/records/day")
    hourly = site.broker.payloads("main/records/hour")
    assert (day["start"], day["end"], day["flow_time_s"]) == (start, end, hours * HOUR_S)
    assert len({hour["start"] for hour in hourly}) == hours
    assert len(site.broker.payloads("main/records/minute")) == 60 * hours + 1
    assert volume(day) == pytest.approx(hours * HOUR_S, rel=1e-6)
    assert day["forward_disturbed"]["energy_mj"] == 0
    assert_totaliser_agrees(site)


def test_hours_follow_a_zone_that_is_not_a_whole_hour_from_utc(bench):
    site = bench(SLOW | {"site.time_zone": "Asia/Kolkata"}, clock=at("2026-05-01T10:20Z"))
    site.run(900)
    (hour,) = site.broker.payloads("main/records/hour")
    assert (hour["end"], hour["flags"]) == ("2026-05-01T10:30:00.000Z", ["partial"])


def test_a_cycle_across_a_boundary_is_split(bench):
    site = bench(SLOW, clock=at("2026-05-01T10:00:57Z"), flow_m3_h=3600)
    site.run(70)
    assert [volume(m) for m in site.broker.payloads("main/records/minute")] == pytest.approx(
        [3, 60]
    )


def test_averages_are_weighted_by_flow(bench):
    site = bench(
        {"runs.main.smoothing_s": 0},
        flow_m3_h=[(30.5, 100), (30.5, 900)],
        temperature_k=[(30.5, 280), (30.5, 300)],
    )
    site.run(60)
    (minute,) = site.broker.payloads("main/records/minute")
    assert minute["averages"]["temperature_k"] == pytest.approx(298, abs=0.1)
    heat = minute["forward"]["energy_mj"] / minute["forward"]["base_volume_m3"]
    assert minute["averages"]["calorific_value_mj_m3"] == pytest.approx(heat, rel=1e-4)


@pytest.mark.parametrize("step_s", [HOUR_S, -HOUR_S, 3000 * DAY_S, -300 * DAY_S])
def test_a_clock_step_changes_no_quantity(bench, step_s):
    site = bench(SLOW, **FLOW)
    site.run(630)
    site.clock.step(step_s)
    site.run(4000)
    assert volume(site.totals()) == pytest.approx(4630, rel=1e-6)
    assert site.totals()["forward_disturbed"]["energy_mj"] == 0
    assert [event["detail"] for event in events(site, "clock_step")] == [{"step_s": step_s}]
    assert "clock_step" in flags(site)
    minutes = site.broker.payloads("main/records/minute")
    assert len({minute["start"] for minute in minutes}) == len(minutes) > 15
    assert_totaliser_agrees(site)


def test_a_boot_in_1970_keeps_counting_and_closing_periods(bench):
    site = bench(SLOW, **FLOW)
    site.run(600)
    site.stop()
    site.clock.advance(300)
    site.station.elapsed_s()
    site.clock.reboot()
    true_s, site.clock.wall_s, site.clock.synchronised = site.clock.wall_s, 20, False
    site.start()
    site.run(HOUR_S)
    assert volume(site.totals()) == pytest.approx(600 + HOUR_S, rel=1e-6)  # nothing is guessed
    (hour,) = site.broker.payloads("main/records/hour")
    assert hour["start"].startswith("2026")
    assert {"gap_unknown", "clock_untrusted"} <= set(hour["flags"])
    site.clock.wall_s, site.clock.synchronised = true_s + HOUR_S, True
    site.run(60)
    assert volume(site.totals()) == pytest.approx(960 + HOUR_S, rel=1e-6)
    assert_totaliser_agrees(site)


@pytest.mark.parametrize("step_s", [HOUR_S, -HOUR_S, DAY_S, -DAY_S, 365 * DAY_S])
@pytest.mark.parametrize("wrong_s", [120, 840])
def test_a_briefly_wrong_clock_leaves_the_records_as_they_would_be(bench, step_s, wrong_s):
    site = bench(SLOW, clock=at("2026-05-01T23:55Z"), **FLOW)
    site.run(60)
    site.clock.step(step_s)
    site.run(wrong_s)
    site.clock.step(-step_s)
    site.run(1140 - wrong_s)
    assert [volume(m) for m in site.broker.payloads("main/records/minute")] == pytest.approx(
        [60] * 20
    )
    (day,) = site.broker.payloads("main/records/day")
    assert (day["end"], volume(day)) == ("2026-05-02T00:00:00.000Z", pytest.approx(300))


def test_a_clock_that_was_a_day_ahead_for_long_makes_no_day_too_long(bench):
    site = bench(SLOW, clock=at("2026-05-01T12:00Z"), **FLOW)
    site.run(60)
    for step_s in DAY_S, -DAY_S:
        site.clock.step(step_s)
        site.run(1200)
    assert site.broker.payloads("main/records/minute")[-1]["end"] == "2026-05-01T12:41:00.000Z"
    site.clock.advance(2 * DAY_S)
    site.run(60)
    days = site.broker.payloads("main/records/day")
    assert len({day["start"] for day in days}) == len(days) == 4
    assert max(day["duration_s"] for day in days) == DAY_S
    assert_totaliser_agrees(site)


@pytest.mark.parametrize("reboot", [False, True])
@pytest.mark.parametrize(("away_s", "estimated_s"), [(120, 120), (40 * DAY_S, 900)])
def test_time_away_is_estimated_for_a_limited_time(bench, reboot, away_s, estimated_s):
    site = bench(SLOW, **FLOW)
    site.run(60)
    site.crash()
    site.clock.advance(away_s)
    if reboot:
        site.clock.reboot()
    site.start()
    totals, minutes = site.totals(), site.broker.payloads("main/records/minute")
    assert totals["forward_disturbed"]["line_volume_m3"] == pytest.approx(estimated_s, rel=1e-5)
    assert sum(minute["uncounted_s"] for minute in minutes) == pytest.approx(away_s - estimated_s)
    assert [volume(minute) for minute in minutes[:3]] == pytest.approx([60] * 3, rel=1e-5)
    assert len(minutes) < 1200
    assert_totaliser_agrees(site)


def test_a_trickle_still_counts_after_thirty_years():
    thirty_years = Accumulation(Totals(Counts(energy_uj=10**27)))  # 1,000 GW
    after = thirty_years + Accumulation(Totals(Counts(energy_uj=1)))
    assert after.totals.forward.energy_uj - 10**27 == 1


def test_records_carry_the_hashes_and_each_change_is_audited(bench, tmp_path):
    site = bench(SLOW | {"mqtt.username": "north", "mqtt.password": "s3cret"})
    site.run(90)
    site.stop()
    write_config(tmp_path, SLOW | {"runs.main.hydrate.alarm_k": 4, "runs.main.models": "paper"})
    site.start()
    site.run(60)
    changes = {e["detail"]["key"]: e["detail"] for e in events(site, "configuration")}
    assert changes["runs.main.hydrate.alarm_k"] == {
        "key": "runs.main.hydrate.alarm_k",
        "old": 3,
        "new": 4,
        "by": operator(),
        "via": "start",
    }
    assert changes.keys() >= {"runs.main.models", "models.main", "mqtt.username"}
    assert "s3cret" not in str(site.broker.received)
    first, second = site.broker.payloads("main/records/minute")
    assert first["configuration_hash"] != second["configuration_hash"]
    assert first["models_hash"] != second["models_hash"]
    assert second["flags"] == ["configuration_changed"]


def test_unlike_quantities_are_never_mixed(bench, tmp_path):
    site = bench(SLOW)
    site.run(90)
    before = site.totals()
    site.stop()
    write_config(tmp_path, SLOW | {"site.reference": "25/0"})
    with pytest.raises(ValueError, match="give the runs new names"):
        site.start()

    wiring = site.daemon.config.runs["main"].model_dump(exclude_unset=True)
    write_config(tmp_path, SLOW | {"site.reference": "25/0", "runs": {"new": wiring}})
    site.start()
    site.run(60)
    (day,) = site.broker.payloads("main/records/day")  # closed, as the run has gone
    assert (day["reference"], day["forward"]) == ("20/20", before["forward"])
    assert site.broker.retained("main/alarms/hydrate")["state"] == "unknown"
    assert site.totals("new")["reference"] == "25/0"
    assert_totaliser_agrees(site, "new")

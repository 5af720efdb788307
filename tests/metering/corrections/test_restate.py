"""`meterd restate` and `meterd close`, on the bench."""

import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from meterd.clock import DrivenClock
from tests.support import (
    DAY_S,
    HOUR_S,
    LEAN,
    RICH,
    assert_totaliser_agrees,
    events,
    instruments,
    run_coarsely,
    take_sample,
)

SLOW = {"site.cycle_s": 10, "site.commit_interval_s": 600}
ANALYSED = {"runs.main.analysis": {n: 100 * x for n, x in LEAN.items()}}
ANALYSED |= dict.fromkeys(["runs.main.density", "runs.main.sound_speed"])
FIRST_HOURS = "--from", "2026-01-01T00:00", "--to", "2026-01-01T03:00"


@pytest.fixture
def metered(bench):
    def make(config=None, hours=3, clock=None, **faulty):
        run = {"gas": LEAN, "pressure_pa": 4e6, "flow_m3_h": 3600} | faulty.pop("run", {})
        scenario = {"devices": instruments(**faulty), "noise_pct": 1e-3}
        site = bench(SLOW | (config or {}), scenario=scenario, clock=clock, **run)
        run_coarsely(site, hours * HOUR_S)
        return site

    return make


def restate(site, *options, status=0):
    done = site.command("restate", "--run", "main", "--reason", "Proving", *options)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def adjustments(site):
    return site.broker.payloads("main/adjustments")


def adjusted_mj(site):
    return sum(one["energy_mj"] for one in adjustments(site))


def error_pct(site):
    totals, true = site.totals(), site.station.truth()
    final_mj = totals["forward"]["energy_mj"] - totals["reverse"]["energy_mj"] + adjusted_mj(site)
    return 100 * (final_mj / (true.forward.energy_mj - true.reverse.energy_mj) - 1)


def test_a_flowmeter_that_read_high_is_adjusted_and_no_record_changes(metered):
    site = metered(ANALYSED, ultrasonic={"offset_pct": {"flow_m3_s": 2}})
    totals, report = site.totals(), site.command("report", "--by", "hour", "--format", "csv").stdout
    assert "Nothing was booked" in restate(site, *FIRST_HOURS, "--error", "flow=2%", "--dry-run")
    assert not adjustments(site)
    shown = restate(site, *FIRST_HOURS, "--error", "flow=2%")
    assert "-1.961" in shown
    assert error_pct(site) == pytest.approx(0, abs=0.002)
    (one,) = adjustments(site)
    assert (one["start"], one["end"]) == ("2026-01-01T00:00:00.000Z", "2026-01-01T03:00:00.000Z")
    assert (one["reason"], one["number"], one["month"]) == ("Proving", 1, "2026-01")
    assert one["by"]
    assert "flow error +2 %" in one["method"]
    assert one["forward"]["line_volume_m3"] == pytest.approx(-0.02 * 3 * 3600, rel=1e-4)
    assert [event["detail"]["number"] for event in events(site, "adjustment")] == [1]
    assert site.totals()["forward"] == totals["forward"]
    assert site.command("report", "--by", "hour", "--format", "csv").stdout == report
    assert site.command("verify").returncode == 0
    assert_totaliser_agrees(site)


@pytest.mark.parametrize("config", [ANALYSED, {}], ids=["analysed", "inferred"])
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ({"pressure": {"offset_pct": {"pressure_pa": 0.2}}}, "pressure=0.2%"),
        ({"pressure": {"offset": {"pressure_pa": -8000}}}, "Pressure = -0.08 barg"),
        ({"temperature": {"offset": {"temperature_k": 0.5}}}, "temperature=0.9°F"),
    ],
)
def test_an_instruments_error_is_taken_out(metered, config, fault, error):
    site = metered(config, **fault)
    wrong_pct = error_pct(site)
    restate(site, *FIRST_HOURS, "--error", error)
    true = site.station.truth()
    right = site.daemon.site.runs["main"].source
    if config:
        assert error_pct(site) == pytest.approx(0, abs=0.002)
    else:  # what the models make of exact readings
        readings = true.temperature_k, true.pressure_pa, true.density_kg_m3, true.sound_speed_m_s
        exact_mj = right.estimate(
            **dict(zip(right.inputs, readings, strict=True))
        ).line_energy_mj_m3
        exact_pct = 100 * (exact_mj * 3 * 3600 / true.forward.energy_mj - 1)
        assert error_pct(site) == pytest.approx(exact_pct, abs=0.02)
    assert abs(wrong_pct - error_pct(site)) > 0.15


def test_an_error_that_grew(metered):
    site = metered(
        ANALYSED,
        ultrasonic={"drift_pct": {"flow_m3_s": [(0, 0), (3 * HOUR_S, 3)]}},
        run={"flow_m3_h": [(HOUR_S, 1000), (HOUR_S + 600, 5000)]},
    )
    before_pct = error_pct(site)
    restate(site, *FIRST_HOURS, "--error", "flow=3%", "--growing")
    assert abs(error_pct(site)) < 0.02 * before_pct


def test_the_same_facts_book_nothing_more(metered):
    site = metered(run={"flow_m3_h": [(0, 1000), (3 * HOUR_S, 5000)]})
    part = "--from", "2026-01-01T00:20", "--to", "2026-01-01T01:45"
    facts = "--error", "flow=2%", "--error", "pressure=0.1%"
    restate(site, *part, *facts)
    within = "--from", "2026-01-01T00:30", "--to", "2026-01-01T01:10"
    for options in (*part, *facts), part, FIRST_HOURS, within, (*within, *facts):
        assert "nothing is booked" in restate(site, *options)
    assert len(adjustments(site)) == 1


def test_a_later_figure_takes_the_place_of_an_earlier(metered):
    site = metered(ANALYSED, ultrasonic={"offset_pct": {"flow_m3_s": 1}})
    restate(site, "--from", "2026-01-01T00:30", "--to", "2026-01-01T02:00", "--error", "flow=4%")
    restate(site, *FIRST_HOURS, "--error", "flow=1%")
    assert error_pct(site) == pytest.approx(0, abs=0.002)


def test_a_reversal_undoes_an_adjustment_and_its_facts(metered):
    site = metered(ANALYSED)
    restate(site, *FIRST_HOURS, "--error", "flow=2%")
    restate(site, "--reverse", 1)
    first, second = adjustments(site)
    assert (second["energy_mj"], second["reverses"]) == (-first["energy_mj"], 1)
    assert "nothing is booked" in restate(site, *FIRST_HOURS)
    for number, why in (1, "was reversed by 2"), (2, "is a reversal"), (3, "has no adjustment 3"):
        assert why in restate(site, "--reverse", number, status=2)


def test_reverse_flow_is_adjusted_in_its_own_direction(metered):
    site = metered(ANALYSED, ultrasonic={"offset_pct": {"flow_m3_s": 2}}, run={"flow_m3_h": -3600})
    restate(site, *FIRST_HOURS, "--error", "flow=2%")
    (one,) = adjustments(site)
    assert one["energy_mj"] == -one["reverse"]["energy_mj"] > 0
    assert error_pct(site) == pytest.approx(0, abs=0.002)


def test_the_days_before_a_result_are_put_right(metered, tmp_path):
    site = metered(density={"offset_pct": {"density_kg_m3": 0.12}}, run={"gas": RICH})
    site.run(180)
    sample = take_sample(site, tmp_path)
    site.run(180)
    run_coarsely(site, 3 * HOUR_S)
    said = site.command("calibrate", *sample).stdout
    assert "meterd restate --run main --from 2026-01-01" in said
    assert abs(error_pct(site)) > 0.5
    shown = restate(site, "--from", "2026-01-01")
    restated_pct = error_pct(site)
    assert abs(restated_pct) < 0.15
    (one,) = adjustments(site)
    assert f"{one['energy_mj']:,.1f}" in said
    *_, before_u95, _, after_u95, _, _ = shown.splitlines()[3].split()
    assert float(after_u95) < float(before_u95) / 3
    site.run(60)  # the live figure now rests on the same analysis
    live_mj_m3 = site.live()["energy_rate_mw"] * 3600 / site.live()["line_flow_m3_h"]
    true = site.station.truth().forward
    assert 100 * (live_mj_m3 * true.line_volume_m3 / true.energy_mj - 1) == pytest.approx(
        restated_pct, abs=0.02
    )

    assert site.command("calibrate", "--run", "main", "--undo").returncode == 0
    restate(site, "--from", "2026-01-01")
    assert abs(error_pct(site)) > 0.5


def test_an_error_that_an_analysis_has_shown_is_not_taken_out_twice(metered, tmp_path):
    site = metered(pressure={"offset_pct": {"pressure_pa": 0.15}}, hours=1)
    site.run(180)
    sample = take_sample(site, tmp_path)
    site.run(180)
    site.command("calibrate", *sample)
    run_coarsely(site, HOUR_S)
    restate(site, "--from", "2026-01-01", "--error", "pressure=0.15%")
    assert abs(error_pct(site)) < 0.04


def test_gas_that_was_not_counted_is_stated_once(metered):
    site = metered(ANALYSED | {"runs.main.fallback.flow.mode": "stop"}, hours=1)
    site.stop()
    site.clock.advance(HOUR_S)
    site.start()
    run_coarsely(site, HOUR_S)
    restate(site, *FIRST_HOURS, "--add", "line_volume=3000 m3")
    (one,) = adjustments(site)
    assert (one["start"][11:16], one["end"][11:16]) == ("01:00", "02:00")
    assert "nothing is booked" in restate(site, *FIRST_HOURS, "--add", "line volume=3000m³")
    restate(site, *FIRST_HOURS, "--add", "line_volume=3600m3")
    assert "nothing is booked" in restate(site, *FIRST_HOURS)
    assert error_pct(site) == pytest.approx(0, abs=0.005)
    other = "--from", "2026-01-01T01:00", "--to", "2026-01-01T02:00", "--add", "energy=1GJ"
    assert "overlaps" in restate(site, *other, status=2)


def test_gas_without_readings_is_named_and_left(metered):
    site = metered(ANALYSED, hours=1)
    site.station.set_online(1, False)
    site.run(600)
    shown = restate(site, "--from", "2026-01-01", "--error", "temperature=1K")
    assert "had no sound readings" in shown


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (("--from", "2026-01-01", "--to", "2026-01-01"), "still open"),
        (("--from", "2026-01-01T04:00"), "still open"),
        (("--from", "2026-01-01T02:00", "--to", "2026-01-01T01:00"), "reversed"),
        (("--from", "2026-01-01T00:00", "--to", "2026-01-01T02:00"), "expired"),
        (("--from", "2026-01-01T01:00", "--error", "flow=2"), "a number and its unit"),
        (("--from", "2026-01-01T01:00", "--error", "flow=2m3/h"), "in percent"),
        (("--from", "2026-01-01T01:00", "--error", "flow=102%"), "too large"),
        (("--from", "2026-01-01T01:00", "--error", "temperature=1%"), "ambiguous"),
        (("--from", "2026-01-01T01:00", "--error", "density=1%"), "unknown input"),
        (("--from", "2026-01-01T01:00", "--error", "flow=1%", "--error", "flow=2%"), "twice"),
        (("--from", "2026-01-01T01:00", "--add", "volume=2m3"), "unknown amount"),
        (("--from", "2026-01-01T01:00", "--error", "flow=1%", "--reason", " "), "--reason"),
        (("--from", "2026-01-01T01:00", "--error", "flow=1%", "--reason", "a\nb"), "one line"),
    ],
)
def test_what_is_refused_books_nothing(metered, options, why):
    site = metered(ANALYSED | {"retention.hour_days": 2 / 24})
    assert why in restate(site, *options, status=2)
    assert not adjustments(site)


def test_a_correction_of_a_closed_month_is_on_the_open_one(metered):
    clock = DrivenClock(datetime.fromisoformat("2026-01-31T22:00Z").timestamp())
    site = metered(ANALYSED, hours=1, clock=clock)
    assert "still open" in site.command("close", "--month", "2026-01").stderr
    run_coarsely(site, 2 * HOUR_S)
    restate(site, "--from", "2026-01-31", "--error", "flow=1%")
    assert site.command("close", "--month", "2026-1").returncode == 0
    site.stop()
    site.start()
    restate(site, "--from", "2026-01-31", "--error", "flow=2%")
    months = [(one["start"][:7], one["month"]) for one in adjustments(site)]
    assert months == [("2026-01",) * 2, ("2026-02",) * 2, ("2026-01", "2026-02"), ("2026-02",) * 2]
    assert "closed 2026-01 at" in site.command("close", "--month", "2026-01").stdout
    assert len(events(site, "month_closed")) == 1


def test_a_long_correction_is_booked_whole(metered):
    site = metered(ANALYSED | {"runs.main.fallback.flow.limit_s": 40 * DAY_S}, hours=0)
    site.clock.advance(35 * DAY_S)
    site.run(10)
    restate(site, "--from", "2026-01-01", "--to", "2026-02-04", "--error", "flow=-1%")
    assert [one["number"] for one in adjustments(site)] == [1] * 35


@pytest.mark.parametrize("change", ["DELETE FROM", "UPDATE"])
def test_verify_sees_a_changed_adjustment(metered, change):
    site = metered(ANALYSED, hours=1)
    restate(site, "--from", "2026-01-01", "--error", "flow=1%")
    site.stop()
    how = " SET body = replace(body, 'Proving', 'Whim')" * (change == "UPDATE")
    with closing(sqlite3.connect(site.config.parent / "state/meterd.db")) as database, database:
        database.execute(f"{change} adjustments{how}")
    done = site.command("verify")
    assert (done.returncode, "adjustment" in done.stdout + done.stderr) == (1, True)

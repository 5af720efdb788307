"""`meterd report --by month`, on the bench."""

import csv
import json
import math
from datetime import datetime
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

from meterd.clock import DrivenClock
from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.totals.amounts import Accumulation, Counts, Totals
from meterd.reports.statement_figures import doubt_of
from tests.support import DAY_S, HOUR_S, run_coarsely, write_config

METHANE = {"pressure": "pt1", "temperature": "tt1", "flow": "ft1", "analysis": {"methane": 1}}
SITE = {"site.cycle_s": 10, "site.commit_interval_s": 600, "site.reference": "25/0"}
KNOWN = SITE | {"runs.main": METHANE | {"flowmeter_u95_pct": 1.0}}
HOSTILE = '=1+1 <script>alert("x")</script>, &amp;'


@pytest.fixture
def metered(bench):
    """Meters two hours of each of January and February."""

    def make(config, **run):
        clock = DrivenClock(datetime.fromisoformat("2026-01-31T22:00Z").timestamp())
        run |= {"gas": {"methane": 1}, "pressure_pa": 4e6}
        site = bench(config, clock=clock, scenario={"noise_pct": 1e-3}, **run)
        go_on(site, 4)
        return site

    return make


def go_on(site, hours):
    run_coarsely(site, hours * HOUR_S, 1200)
    site.totals()


def done(site, *command):
    result = site.command(*command)
    assert result.returncode == 0, result.stderr
    return result.stdout


def shown(site, month, form, *options):
    choice = "--by", "month", "--from", month, "--to", month
    return done(site, "report", *choice, "--format", form, *options)


def statement(site, month, *options):
    (found,) = json.loads(shown(site, month, "json", *options))["statements"]
    return found


def restate(site, *options, run="main", reason="Proving"):
    done(site, "restate", "--run", run, "--reason", reason, *options)


def test_a_month_as_metered_adjusted_and_final(metered):
    site = metered(KNOWN)
    restate(site, "--from", "2026-01", "--to", "2026-01", "--error", "flow=2%")
    (record,) = site.broker.payloads("main/records/day")
    january = statement(site, "Jan 2026")
    total, energy_mj = january["total"], record["forward"]["energy_mj"]
    assert (january["month_state"], statement(site, "2026-02")["month_state"]) == ("over", "open")
    assert total["metered_energy_mj"] == energy_mj
    assert total["final_energy_mj"] == pytest.approx(energy_mj / 1.02, rel=1e-5)
    assert total["adjusted_energy_mj"] == site.broker.payloads("main/adjustments")[0]["energy_mj"]
    # ISO 6976 gives methane 890.58 kJ/mol and 39.83 MJ/m³ at 25/0, and a mole of CO2 is 44.01 g.
    assert total["final_calorific_value_mj_m3"] == pytest.approx(39.83, abs=0.005)
    assert total["co2_kg"] == pytest.approx(total["final_energy_mj"] * 44.01 / 890.58, rel=1e-4)
    assert (total["co2_is_estimate"], total["u95_includes_flowmeter"]) == (False, True)
    gas_pct = record["averages"]["energy_u95_pct"]
    assert total["u95_pct"] == pytest.approx(math.hypot(gas_pct, 1.0), rel=1e-3)
    assert total["unrecorded_s"] == pytest.approx((31 * 24 - 2) * HOUR_S)
    assert [day["final_energy_mj"] for day in january["days"][:30]] == [None] * 30

    restate(site, "--reverse", 1)
    undone = statement(site, "2026-01")
    assert undone["total"]["final_energy_mj"] == energy_mj
    assert [one["reverses"] for one in undone["adjustments"]] == [None, 1]


def test_an_inferred_gas_in_reverse_with_an_outage(metered):
    site = metered(SITE, flow_m3_h=-500)
    site.clock.advance(HOUR_S)
    go_on(site, 1)
    total, text = statement(site, "2026-02")["total"], shown(site, "2026-02", "table")
    day = json.loads(done(site, "report", "--format", "json"))["periods"][-1]
    assert -total["final_energy_mj"] == total["final_reverse_energy_mj"] > 0
    assert total["disturbed_pct"] == pytest.approx(
        100 * day["reverse_disturbed"]["energy_mj"] / day["reverse"]["energy_mj"]
    )
    assert total["uncounted_pct"] == pytest.approx(100 * day["uncounted_s"] / day["duration_s"])
    assert min(total["disturbed_pct"], total["uncounted_pct"]) > 0
    for words in "WITHOUT the flowmeter's", "kg, an estimate", "OPEN", "may add any error":
        assert words in text


def test_a_closed_month_never_changes(metered):
    site = metered(KNOWN)
    restate(site, "--from", "2026-01-31", "--to", "2026-01-31", "--error", "flow=1%")
    done(site, "close", "--month", "Jan 2026")
    before = [shown(site, "2026-01", form) for form in ("json", "html")]
    assert json.loads(before[0])["statements"][0]["closed_by"]

    restate(site, "--from", "2026-01-31", "--to", "2026-01-31", "--error", "flow=3%")
    later = {"site.time_zone": "Asia/Tokyo", "runs.main": METHANE | {"flowmeter_u95_pct": 0.2}}
    write_config(site.config.parent, KNOWN | later)
    site.reload()
    go_on(site, 1)
    assert [shown(site, "2026-01", form) for form in ("json", "html")] == before

    rows = list(csv.DictReader(shown(site, "2026-02", "csv", "--total").splitlines()))
    assert [row["state"] for row in rows] == ["open", "prior_period", "sum", "sum_with_prior"]
    day, prior, own, whole = (float(row["final_energy_mj"]) for row in rows)
    january_mj = statement(site, "2026-01")["total"]["metered_energy_mj"]
    assert prior == pytest.approx(january_mj * (1 / 1.03 - 1 / 1.01), rel=1e-3)
    assert (rows[1]["gas_day"], own, whole) == ("2026-01-31", day, pytest.approx(day + prior))

    site.clock.wall_s -= 48 * HOUR_S
    go_on(site, 1)
    result = site.command("report", "--by", "month", "--to", "2026-01", "--format", "json")
    assert result.stdout == before[0]
    assert "made after its month was closed" in result.stderr


def test_a_station_has_its_runs_adjustments_and_all_their_doubt(metered):
    gate = {"runs.second": METHANE, "runs.fuel": METHANE}
    gate |= {"stations.gate": {"add": ["main", "second"], "subtract": ["fuel"]}}
    site = metered(KNOWN | gate)
    write_config(site.config.parent, KNOWN | gate | {"stations.gate": {"add": ["main"]}})
    site.reload()
    go_on(site, 2)
    restate(site, "--from", "2026-01-31", "--error", "flow=2%", run="fuel")
    main, second, fuel = (
        statement(site, "2026-01", "--run", run)["total"] for run in ("main", "second", "fuel")
    )
    station = statement(site, "2026-01", "--station", "gate")
    assert station == statement(site, "2026-01", "--run", "gate")
    total = station["total"]
    for key in "final_energy_mj", "adjusted_base_volume_m3", "co2_kg":
        assert total[key] == pytest.approx(main[key] + second[key] - fuel[key], rel=1e-9)
    assert not total["u95_includes_flowmeter"]
    assert total["u95_energy_mj"] == pytest.approx(
        2 * second["u95_energy_mj"] + fuel["u95_energy_mj"]
    )
    # Fuel was in the station for two of February's four hours.
    own, of_fuel = (statement(site, "2026-02", "--run", run)["total"] for run in ("gate", "fuel"))
    assert own["adjusted_energy_mj"] == pytest.approx(-of_fuel["adjusted_energy_mj"] / 2, rel=1e-3)


def test_a_reason_stays_text(metered):
    site = metered(KNOWN)
    restate(site, "--from", "2026-01-31", "--error", "flow=2%", reason=HOSTILE)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(done(site, "report", "--by", "month", "--format", "html"))
    assert (tags.count("article"), tags.count("script"), texts.count(HOSTILE)) == (2, 0, 2)
    rows = list(csv.DictReader(shown(site, "2026-01", "csv").splitlines()))
    assert (len(rows), rows[-1]["reasons"]) == (31, f"'{HOSTILE}")


def test_a_damaged_day_stops_the_statement(metered):
    site = metered(KNOWN)
    site.daemon.database.execute("UPDATE records SET checksum = 0 WHERE span = 'day'")
    result = site.command("report", "--by", "month")
    assert (result.returncode, result.stdout) == (1, "")
    assert "day record 1 of run 'main' is damaged" in result.stderr
    assert (
        "no record or adjustment"
        in site.command("report", "--by", "month", "--to", "2025-06").stderr
    )


def test_a_closed_month_that_has_partly_expired_is_refused(metered):
    site = metered(KNOWN | {"retention.day_days": 2})
    site.clock.advance(28 * DAY_S)
    site.run(1000)
    done(site, "close", "--month", "2026-02")
    result = site.command("report", "--by", "month")
    assert (result.returncode, result.stdout) == (1, "")
    assert "have expired" in result.stderr


def _restated(number, hours, u95_pct, reverses=None):
    start_ms, end_ms = (hour * 3_600_000 for hour in hours)
    words = dict.fromkeys(("run", "reference", "method", "reason"), "")
    one = Adjustment(start_ms=start_ms, end_ms=end_ms, pieces=(), energy_u95_pct=u95_pct, **words)
    return replace(one, number=number, reverses=reverses)


@pytest.mark.parametrize(
    ("booked", "u95_pct"),
    [
        ([], 2.0),
        ([(1, (0, 24), 0.9), (2, (0, 24), 0.3)], 0.3),
        ([(1, (0, 23), 0.3)], 2.0),
        ([(1, (0, 12), 0.5), (2, (12, 24), 0.3)], 0.5),
        ([(1, (0, 24), 0.9), (2, (0, 24), 0.3), (3, (0, 24), 0.3, 2)], 0.9),
        ([(1, (0, 24), None)], 2.0),
    ],
)
def test_a_days_uncertainty_is_the_last_that_stands(booked, u95_pct):
    both_ways = Totals(Counts(60 * 10**12), Counts(40 * 10**12))
    day = Accumulation(both_ways, 24 * HOUR_S, sums={"energy_u95_pct": (2.0, 1.0, 4.0)})
    doubt = doubt_of(day, [_restated(*one) for one in booked])
    assert (doubt + doubt).energy_mj == pytest.approx(2 * u95_pct)

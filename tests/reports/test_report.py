import csv
import json
from datetime import datetime

import pytest

from meterd.clock import DrivenClock
from meterd.metering.totals.amounts import Accumulation, Counts, Totals
from meterd.reports.periods import ReportRow, Sums
from meterd.store import ledger
from tests import series

BERLIN = {"site.time_zone": "Europe/Berlin", "site.gas_day_start_hour": 6}


def metered(bench, start, hours, **run):
    site = bench(BERLIN, clock=DrivenClock(datetime.fromisoformat(start).timestamp()), **run)
    for _ in range(hours * 6):
        site.clock.advance(599)
        site.run(1)
    site.run(30)
    site.totals()
    return site


def rows(site, *options):
    result = site.command("report", "--format", "csv", *options)
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(result.stdout.splitlines()))


@pytest.mark.parametrize(
    ("day", "offset", "hours"), [("2026-03-28", "+01:00", 23), ("2026-10-24", "+02:00", 25)]
)
def test_days_on_which_the_clocks_change(bench, day, offset, hours):
    site = metered(bench, f"{day}T06:00{offset}", 26)
    (whole,) = rows(site, "--from", day, "--to", day)
    parts = rows(site, "--by", "hour", "--from", day, "--to", day)
    assert float(whole["forward_line_volume_m3"]) == pytest.approx(10_000 * hours)
    assert len({part["local_start"] for part in parts}) == len(parts) == hours
    assert {part["gas_day"] for part in parts} == {day}
    assert sum(" 02:00" in part["local_start"] for part in parts) == hours - 23
    options = "--by", "hour", "--from", day, "--to", day, "--format", "json"
    (total,) = json.loads(site.command("report", *options).stdout)["sums"]
    assert total["forward"] == site.broker.payloads("main/records/day")[0]["forward"]


def test_the_open_period_and_missing_ones_are_marked_and_not_summed(bench):
    site = metered(bench, "2026-01-05T08:00+01:00", 2, flow_m3_h=-500)
    options = "--by", "hour", "--from", "5 Jan 2026", "--to", "2026-01-05 12:00"
    found = rows(site, *options)
    assert [r["state"] for r in found] == ["no_record", "closed", "closed", "open", "no_record"]
    assert found[0]["forward_energy_mj"] == ""
    table = site.command("report", *options).stdout
    assert "no records until 2026-01-05 08:00+01:00" in table
    assert "10:00+01:00 OPEN" in table
    assert table.splitlines()[-1].split()[::4] == ["reverse", "1,000.0"]
    assert len(rows(site, "--by", "minute")) == 60
    *same, total = rows(site, *options, "--total")
    assert (same, total["state"]) == (found, "sum")
    assert float(total["reverse_line_volume_m3"]) == pytest.approx(1000)
    month = rows(site, "--from", "2026-01", "--to", "01/2026")
    assert (month[0]["start"], month[-1]["end"][:13]) == (
        "2026-01-01T05:00:00.000Z",
        "2026-02-01T05",
    )


def test_energy_units(bench):
    site = metered(bench, "2026-01-05T08:00+01:00", 1)
    energy_mj = site.broker.payloads("main/records/hour")[0]["forward"]["energy_mj"]
    for unit, mj in {"MJ": 1, "gj": 1e3, "kWh": 3.6, "MWh": 3600, "MMBtu": 1055.056}.items():
        row = rows(site, "--by", "hour", "--unit", unit)[1]
        assert float(row[f"forward_energy_{unit.lower()}"]) == pytest.approx(energy_mj / mj)


def test_sums_are_exact_and_keep_references_apart():
    sums = Sums()
    counted = [("a", "0/0", 2**60), ("b", "0/0", 1), ("c", "15/15", 5)]
    closed = [
        ReportRow(run, "closed", 0, 1, Accumulation(Totals(Counts(energy_uj))), reference)
        for run, reference, energy_uj in counted
    ]
    assert list(sums.passing(closed)) == closed
    overall = {row.reference: row.accumulation.totals.forward.energy_uj for row in sums.over_runs()}
    assert overall == {"0/0": 2**60 + 1, "15/15": 5}


def test_a_run_name_stays_text(bench):
    site = bench()
    site.daemon.database.execute("DELETE FROM runs")  # no configuration may have such a name
    ledger.save_runs(site.daemon.database, {"=1+[b]2": site.daemon.state.runs["main"]})
    assert rows(site)[0]["run"] == "'=1+[b]2"
    assert "Run =1+[b]2" in site.command("report").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", "2026-02-02", "--to", "2026-02-01"], "before it starts"),
        (["--from", "01/02/2026"], "year-month-day"),
        (["--from", "2026-10-25 02:30"], "comes twice"),
        (["--to", "9999-12-31"], "between the years"),
        (["--from", "2026-13"], "is not a month"),
        (["--format", "html"], "add --by month"),
        (["--run", "mian"], "did you mean 'main'"),
        (["--unit", "calorie"], "unknown unit 'calorie'; choose one of energy"),
        (["--unit", "ML"], "unknown unit 'ML'"),
    ],
)
def test_bad_options_are_explained(bench, options, cause):
    result = bench(BERLIN).command("report", *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_plot(bench, tmp_path, monkeypatch):
    site = metered(bench, "2026-01-05T08:00+01:00", 2)
    options = "report", "--by", "hour", "--unit", "GJ", "--plot", tmp_path / "plot.svg"
    assert site.command(*options).returncode == 0
    drawn = (tmp_path / "plot.svg").read_text()
    assert all(text in drawn for text in ("GJ per hour", "still open", "no records"))
    monkeypatch.setattr("meterd.plotting.find_spec", lambda _: None)
    assert "meterd[plot]" in site.command(*options).stderr


@pytest.mark.parametrize(
    ("by", "key"), [("day", "forward_energy_mj"), ("month", "final_energy_mj")]
)
def test_a_column_of_the_csv_adds_up_to_the_sites_gas(bench, by, key):
    config = series.settings() | {"stations.gate.add": ["main"]}
    site = bench(config, scenario=series.scenario({}, {}))
    site.run(60)
    energy_mj = site.totals()["forward"]["energy_mj"]
    assert sum(float(row[key] or 0) for row in rows(site, "--by", by)) == pytest.approx(energy_mj)
    for options, runs in {
        ("--total",): {"main", "check", "stations/gate"},
        ("--run", "check"): {"check"},
        ("--station", "gate"): {"stations/gate"},
    }.items():
        assert {row["run"] for row in rows(site, "--by", by, *options)} == runs

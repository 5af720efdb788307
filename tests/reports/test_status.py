import json
import os

import pytest

from meterd.metering.commands import Maintain
from tests.support import DAY_S, meterd


@pytest.fixture
def site(bench):
    """Cold enough for hydrates, and just past the end of a gas day."""
    site = bench(temperature_k=276, pressure_pa=4e6)
    site.clock.step(DAY_S - 60)
    site.run(90)
    site.totals()
    return site


def status(site):
    return json.loads(site.command("status", "--format", "json").stdout)


def test_it_agrees_with_the_topics(site):
    found = status(site)
    run = found["runs"]["main"]
    assert (found["running"], found["current"], found["age_s"]) == (True, True, 0)
    assert (run["live"], run["totals"]) == (site.live(), site.totals())
    yesterday_mj = site.broker.payloads("main/records/day")[0]["forward"]["energy_mj"]
    assert run["yesterday"]["forward_mj"] == yesterday_mj
    total_mj = run["totals"]["forward"]["energy_mj"]
    assert run["today"]["forward_mj"] == pytest.approx(total_mj - yesterday_mj)
    first = found["alarms"][0]
    assert (first["name"], first["state"], first["acknowledged"]) == ("hydrate", "alarm", False)
    assert f"{site.live()['calorific_value_mj_m3']:.3f} MJ/m³ ±" in site.command("status").stdout


@pytest.mark.parametrize("cause", ["stopped", "stalled", "rebooted"])
def test_old_values_never_look_current(site, cause):
    {"stopped": site.crash, "stalled": lambda: site.clock.advance(60)}.get(
        cause, site.clock.reboot
    )()
    found = status(site)
    run = found["runs"]["main"]
    assert (found["running"], found["current"]) == (cause != "stopped", False)
    assert (run["quality"], run["live"], run["last_known"]) == ("stale", None, site.live())
    assert "STALE" in site.command("status").stdout


def test_an_old_open_day_is_not_today(site):
    site.stop()
    site.clock.advance(DAY_S)
    run = status(site)["runs"]["main"]
    assert run["today"] is None
    assert (run["yesterday"]["gas_day"], run["yesterday"]["closed"]) == ("2026-01-02", False)


def test_maintenance_and_the_backlog(site):
    site.broker.set_online(False)
    site.daemon.grant(Maintain("main", "pressure", 600))
    found = status(site)
    assert found["runs"]["main"]["maintenance_until"] == {"pressure": "2026-01-02T00:10:30.000Z"}
    assert found["outbox"] == {"waiting": 1, "refused": 0, "lost": 0}


def test_many_runs_take_a_line_each(bench):
    fixed = {"pressure": "pt1", "temperature": "tt1", "flow": "ft1", "analysis": {"methane": 1}}
    site = bench({f"runs.extra{n}": fixed for n in range(5)})
    assert sum(x.startswith("extra") for x in site.command("status").stdout.splitlines()) == 5
    narrowed = site.command("status", "--run", "extra3").stdout
    assert "Run extra3" in narrowed
    assert "main" not in narrowed


def test_it_needs_only_the_site_table_and_changes_nothing(site, tmp_path):
    site.stop()
    site.config.write_text(site.config.read_text().replace("generic-", "lost-") + "\n[nonsense]\n")
    before = (tmp_path / "state/meterd.db").read_bytes()
    for name in "status", "report", "verify":
        profiled = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        result = meterd(name, "--config", site.config, env=profiled)
        assert result.returncode == 0
        assert "numpy" in result.stderr
        assert "onnxruntime" not in result.stderr
    assert (tmp_path / "state/meterd.db").read_bytes() == before


def test_another_user_leaves_no_files_behind(site, tmp_path, monkeypatch):
    site.stop()
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr("os.geteuid", lambda: os.getuid() + 1)
    assert "belongs to another user" in site.command("status").stderr
    assert sorted(tmp_path.rglob("*")) == before

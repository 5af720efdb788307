"""Each fault on the bench fires the alerts that it should, and at no time any other."""

import os
import re
import shutil
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from meterd.testing import MemoryBroker
from tests.support import PRESSURE, take_sample
from tests.web.prometheus import RULES, TARGET, Prometheus, promtool, whole_site

FIRING = 'ALERTS{alertstate="firing"}'
CHECK_DENSITY = 8  # a unit id
FAULTS = []


def alert(name, severity, **labels):
    return {"alertname": f"Meterd{name}", "severity": severity, **labels}


def fault(*alerts, config=None, errors=(), **main):
    def register(play):
        FAULTS.append(pytest.param(play, alerts, (config, *errors), main, id=play.__name__))
        return play

    return register


def named(query):
    return f"group by (alertname, severity, run, alarm, device) ({query})"


class Disk:
    free_bytes = 50e9

    def statvfs(self, _):
        return SimpleNamespace(f_bavail=int(self.free_bytes), f_frsize=1)


@pytest.fixture
def disk(monkeypatch):
    disk = Disk()
    monkeypatch.setattr(os, "statvfs", disk.statvfs)
    return disk


@fault()
def nothing_but_a_restart_and_short_outages(site, prometheus, disk):
    site.stop()
    prometheus.get_no_answer(1)
    site.start()
    site.broker.set_online(False)
    prometheus.watch(3)
    site.broker.set_online(True)
    for _ in range(4):
        site.reload()
        prometheus.watch(5)


@fault(flow_m3_h=0)
def no_flow_to_compare(site, prometheus, disk):
    assert site.broker.retained("main/alarms/comparison")["state"] == "unknown"


@fault(alert("NotScraped", "critical"))
def no_target(site, prometheus, disk):
    prometheus.lose_the_target(7)


@fault(alert("Down", "critical"))
def daemon_down(site, prometheus, disk):
    prometheus.get_no_answer(20)


@fault(alert("CyclesStopped", "critical"))
def stall(site, prometheus, disk):
    prometheus.watch_a_stall(20)


@fault(alert("Restarting", "warning"))
def crash_loop(site, prometheus, disk):
    for _ in range(3):
        site.crash()
        site.start()
        prometheus.watch(2)


@fault(alert("TotalFell", "critical"))
def state_emptied(site, prometheus, disk):
    site.stop()
    shutil.rmtree(site.daemon.config.site.state_dir)
    site.start()
    prometheus.watch(3)


@fault(
    alert("HighWarning", "warning", run="main", alarm="hydrate-outlet"),
    config={"runs.main.hydrate.points.outlet": {"temperature": "288.3 K"}},
)
def cool_watch_point(site, prometheus, disk):
    pass


@fault(
    alert("HighAlarm", "critical", run="main", alarm="hydrate-outlet"),
    config={"runs.main.hydrate.points.outlet": {"temperature": "280 K"}},
)
def cold_watch_point(site, prometheus, disk):
    pass


@fault(
    alert("DeviceOffline", "warning", alarm="device-pt1", device="pt1"),
    alert("HighWarning", "warning", run="main", alarm="fallback"),
    alert("HydrateUnknown", "critical", run="main", alarm="hydrate"),
    alert("HydrateUnknown", "critical", run="main", alarm="hydrate-outlet"),
)
def transmitter_lost(site, prometheus, disk):
    site.station.set_online(PRESSURE, False)
    prometheus.watch(12)
    site.station.set_online(PRESSURE, True)
    prometheus.watch(8)
    prometheus.expect(named(FIRING))


# Without its density a run assumes the gas that is worst for hydrates, which is news of its own.
ASSUMED_GAS = alert("HighAlarm", "critical", run="check", alarm="hydrate")


@fault(alert("HighWarning", "warning", run="check", alarm="fallback"), ASSUMED_GAS)
def implausible_reading(site, prometheus, disk):
    site.station.override(CHECK_DENSITY, "density_kg_m3", 900)
    prometheus.watch(3)
    assert site.broker.retained("check/alarms/range")["state"] == "warning"


@fault(
    alert("MediumAlarm", "warning", alarm="device-density2"),
    alert("HighWarning", "warning", run="check", alarm="fallback"),
    ASSUMED_GAS,
)
def unusable_reading(site, prometheus, disk):
    site.station.override(CHECK_DENSITY, "density_kg_m3", float("nan"))
    prometheus.watch(3)


@fault(
    alert("MediumAlarm", "warning", run="main", alarm="range"),
    config={"runs.main.max_u95_pct": 0.5},
)
def gas_too_uncertain(site, prometheus, disk):
    prometheus.watch(10)


@fault(
    alert("HighAlarm", "critical", run="main", alarm="comparison"),
    errors=[("check", "flow", "drift_pct", [(300, 0), (300, 5)])],
)
def meters_disagree(site, prometheus, disk):
    prometheus.watch(12)
    assert site.broker.retained("check/alarms/comparison")["state"] == "alarm"


@fault(
    alert("LowAlarm", "info", run="main", alarm="calibration"),
    config={"runs.main.calibration_days": 0.001},
)
def old_analysis(site, prometheus, disk):
    done = site.command("calibrate", *take_sample(site, site.config.parent))
    assert done.returncode == 0, done.stderr
    prometheus.watch(3)


@fault(alert("QualityNotGood", "warning", run="check"))
def reading_flickers(site, prometheus, disk):
    for _ in range(10):
        site.run(50)
        site.station.override(CHECK_DENSITY, "density_kg_m3", 900)
        site.run(10)
        prometheus.scrape()
        site.station.override(CHECK_DENSITY, "density_kg_m3", None)


@fault(alert("NotDelivering", "warning", alarm="outbox"))
def broker_away(site, prometheus, disk):
    site.broker.set_online(False)
    prometheus.watch_coarsely(55)
    assert site.daemon.health.outbox_depth > 150


@fault(alert("NotDelivering", "warning", alarm="outbox"))
def broker_refuses(site, prometheus, disk):
    site.broker.refusing.add("main/records/minute")
    prometheus.watch(3)


@fault(alert("OutboxGrowing", "warning"))
def link_too_slow(site, prometheus, disk):
    with patch.object(MemoryBroker, "room", 0):
        prometheus.watch_coarsely(55)


@fault(alert("DiskFilling", "warning"))
def disk_fills(site, prometheus, disk):
    for _ in range(65):
        disk.free_bytes -= 50e6
        prometheus.watch_coarsely(1)


@fault(alert("HighAlarm", "critical", alarm="disk"))
def disk_full(site, prometheus, disk):
    disk.free_bytes = 1e6
    prometheus.watch_coarsely(65)


@pytest.mark.parametrize(("play", "alerts", "changes", "main"), FAULTS)
def test_a_fault_fires_its_alerts_and_no_others(bench, disk, play, alerts, changes, main):
    site = whole_site(bench, *changes, **main)
    prometheus = Prometheus(site)
    prometheus.watch(4)
    play(site, prometheus, disk)
    prometheus.expect(named(f"max_over_time({FIRING}[1d])"), *((one, 1) for one in alerts))
    prometheus.verify()


def test_every_rule_is_fired_by_some_fault():
    fired = {one["alertname"] for case in FAULTS for one in case.values[1]}
    assert fired == set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_an_alert_says_where_and_what(bench, disk):
    disk.free_bytes = 100e6
    site = whole_site(bench, {"runs.main.hydrate.points.outlet": {"temperature": "288.3 K"}})
    prometheus = Prometheus(site)
    prometheus.watch(2)
    alerts = [
        {
            "exp_labels": TARGET | labels | {"priority": "high", "severity": "warning"},
            "exp_annotations": {
                "summary": summary,
                "description": "The status page and `meterd status` give the cause.",
            },
        }
        for labels, summary in (
            ({"alarm": "disk"}, "north: disk is raised"),
            ({"alarm": "hydrate-outlet", "run": "main"}, "north/main: hydrate-outlet is raised"),
        )
    ]
    told = {"eval_time": "1m", "alertname": "MeterdHighWarning", "exp_alerts": alerts}
    prometheus.verify(alert_rule_test=[told])


@pytest.mark.parametrize("kind", ["rules", "config"])
def test_promtool_accepts_the_files(kind):
    file = RULES if kind == "rules" else RULES.with_name("prometheus.yml")
    done = promtool("check", kind, "--lint-fatal", file)
    assert done.returncode == 0, done.stdout + done.stderr

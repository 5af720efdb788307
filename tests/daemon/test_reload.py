import signal

import pytest

from meterd.clock import SystemClock
from meterd.daemon.operators import operator
from meterd.errors import InputError
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_rtu
from meterd.simulator.station import Station
from tests.kills import seconds
from tests.support import (
    PRESSURE,
    assert_totaliser_agrees,
    daemon_process,
    events,
    eventually,
    meterd,
    write_config,
)


def test_a_reload_loses_no_gas_and_is_audited(bench, tmp_path):
    site = bench(flow_m3_h=3600)
    site.run(30)
    wiring = site.daemon.config.runs["main"].model_dump(exclude_unset=True)
    write_config(tmp_path, {"site.cycle_s": 2, "devices.pt1.timeout_s": 0.1, "runs.second": wiring})
    site.reload()
    site.run(40)
    for run, volume_m3 in ("main", 70), ("second", 40):
        assert site.totals(run)["forward"]["line_volume_m3"] == pytest.approx(volume_m3)
        assert site.totals(run)["forward_disturbed"]["line_volume_m3"] == 0
        assert_totaliser_agrees(site, run)
    keys = {event["detail"]["key"] for event in events(site, "configuration")}
    assert keys >= {"site.cycle_s", "devices.pt1.timeout_s", "runs.second"}

    write_config(tmp_path)
    site.reload()
    assert site.live("second")["quality"] == "bad"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"site.reference": "0/0"}, "new names"), ({"site.state_dir": "b"}, "restart")],
)
def test_what_cannot_be_applied_changes_nothing(bench, tmp_path, change, message):
    site = bench()
    write_config(tmp_path, change | {"runs.main.max_u95_pct": 0.1})
    with pytest.raises(InputError, match=message):
        site.reload()
    site.run(2)
    assert (site.live()["reference"], site.live()["quality"]) == ("20/20", "good")
    assert len(events(site, "configuration")) == 1


def test_sighup(tmp_path, mosquitto, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    first, second = mosquitto(), mosquitto()
    before, after = first.subscribe(), second.subscribe()
    with serve_rtu(Station(Scenario(), SystemClock())) as server:
        keys = {"site.cycle_s": 0.2, "site.commit_interval_s": 0.2, "buses.field.url": server.url}
        with daemon_process(write_config(tmp_path, keys | {"mqtt.url": first.url})) as daemon:
            start = before.wait("main/totals", lambda totals: totals["forward"]["energy_mj"])
            write_config(tmp_path, keys | {"runs.main.presure": "pt1"})
            daemon.send_signal(signal.SIGHUP)
            refusal = before.wait("events", lambda event: event["kind"] == "reload_refused")
            assert "did you mean 'pressure'" in refusal["detail"]["reason"]
            assert (refusal["detail"]["by"], refusal["detail"]["via"]) == (operator(), "SIGHUP")
            assert "the old configuration stays" in daemon.log.read_text()
            asked = meterd("reload", "--config", tmp_path / "meterd.toml")
            assert (asked.returncode, "did you mean" in asked.stderr) == (2, True)

            write_config(tmp_path, keys | {"mqtt.url": second.url, "buses.field.baud": 19200})
            daemon.send_signal(signal.SIGHUP)
            before.wait("status", lambda status: status["state"] == "offline")
            eventually(lambda: len(after.all("main/totals")) > 3)
    end = after.all("main/totals")[-1]
    volume_m3 = end["forward"]["line_volume_m3"] - start["forward"]["line_volume_m3"]
    assert volume_m3 == pytest.approx((seconds(end) - seconds(start)) * 10_000 / 3600, rel=0.003)
    assert end["forward_disturbed"] == start["forward_disturbed"]
    ended = before.wait("main/alarms/hydrate", lambda alarm: alarm["seq"] is None)
    assert (ended["state"], before.all("main/live")[-1]["quality"]) == ("unknown", "bad")
    heard = (m for _, m in before.messages + after.messages if m.get("cause") != ended["cause"])
    numbers = {m["seq"] for m in heard if "seq" in m}
    assert numbers == set(range(1, len(numbers) + 1))


def test_live_messages_keep_their_period_except_for_a_change_of_quality(bench):
    site, times = bench({"mqtt.live_period_s": 10}), set()
    for _ in range(25):
        site.run(1)
        times.add(site.live()["time"][17:19])
    assert times == {"00", "10", "20"}
    site.station.set_online(PRESSURE, False)
    site.run(1)
    assert site.live()["quality"] == "disturbed"


def test_the_audit_log_names_who_reloaded(bench, tmp_path, monkeypatch):
    monkeypatch.setattr("meterd.daemon.control.operator", lambda: "operator")
    site = bench()
    for smoothing_s, status in (30, 0), (-1, 2):
        write_config(tmp_path, {"runs.main.smoothing_s": smoothing_s})
        assert site.command("reload").returncode == status
    for kind in "configuration", "reload_refused":
        assert events(site, kind)[-1]["detail"]["by"] == "operator"

"""`meterd audit`, and the alarms' history."""

import json
import sqlite3
from contextlib import closing

import pytest

from meterd.auditing.words import KINDS, entry_in_words
from meterd.daemon.operators import operator
from meterd.metering.alarms import Alarm, AlarmChange
from meterd.store import alarm_history, database
from meterd.store.audit import AuditEntry
from tests.auditing.support import FORMULA, PASSWORD, listed, rows
from tests.store.support import SLOW, state_dir
from tests.support import PRESSURE, write_config


def test_the_log_has_what_was_published_and_each_change_names_its_operator(busy):
    lines = listed(busy)
    entries = [line for line in lines if line["number"]]
    keys = "number", "time", "kind", "run", "detail", "hash"
    published = [[event[key] for key in keys] for event in busy.broker.payloads("events")]
    assert [[entry[key] for key in keys] for entry in entries] == published
    assert {entry["by"] for entry in entries} == {operator()}
    assert {line["kind"] for line in lines} <= set(KINDS)
    changed = [line["detail"]["key"] for line in listed(busy, "--kind", "configuration")]
    assert changed == [None, "devices.pt1.serial_number", "mqtt.password"]
    assert PASSWORD not in json.dumps(lines)


def test_filters(busy):
    every = listed(busy)
    for options, wanted in {
        ("--kind", "alarm", "--kind", "start"): lambda one: one["kind"] in ("alarm", "start"),
        ("--run", "main"): lambda one: one["run"] == "main",
        ("--by", operator()): lambda one: one["by"],
        ("--to", "2026-01-01"): lambda one: one["time"] < "2026-01-02",
        ("--from", "2026-01-01T04:00"): lambda one: one["time"] >= "2026-01-01T04",
    }.items():
        assert [] != listed(busy, *options) == list(filter(wanted, every)) != every
    assert listed(busy, "--by", "nobody-at-all") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--kind", "calibrations"), "did you mean 'calibration'"),
        (("--run", "mian"), "did you mean 'main'"),
        (("--from", "2026-01-03", "--to", "2026-01-01"), "reversed"),
    ],
)
def test_a_wrong_filter_is_named(busy, options, message):
    done = busy.command("audit", *options)
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)


def test_words_and_csv(busy):
    table = busy.command("audit").stdout
    assert "devices.pt1.serial_number changed from P-1 to P-2" in table
    assert "Adjustment 1 adds -" in table
    assert "certificate: LAB-2" in table
    sheet = rows(busy.command("audit", "--format", "csv", "--kind", "calibration").stdout)
    assert [json.loads(row["detail"])["note"] for row in sheet] == [FORMULA] * 2
    assert entry_in_words(AuditEntry(1, "", "new_kind", None, {"a": 1})) == "New kind (a: 1)"


def test_an_alarm_is_listed_as_it_was_published(busy):
    published = busy.broker.payloads("alarms/device-pt1")[1:]
    stored = [line["detail"] for line in listed(busy, "--kind", "alarm")]
    stored = [one for one in stored if one["alarm"] == "device-pt1"]
    told = [[(a["state"], a["acknowledged"], a["cause"]) for a in x] for x in (stored, published)]
    assert told[0] == told[1]
    raised, _, cleared = stored
    assert (cleared["state"], cleared["began"]) == ("normal", raised["since"])
    assert (cleared["worst"], cleared["worst_cause"]) == ("alarm", raised["cause"])


def test_a_flapping_alarm_is_summed_up_and_pushes_out_only_itself(monkeypatch):
    monkeypatch.setattr(alarm_history, "ROWS_KEPT", 25)
    with closing(database.create(":memory:")) as stored:

        def change(name, state, at_ms):
            alarm = Alarm(state, "high", at_ms, f"why {state}")
            alarm_history.add(stored, AlarmChange("main", name, alarm), at_ms)

        def kept():
            return list(alarm_history.between(stored, 0, 2**60))

        change("rare", "alarm", 0)
        for step in range(100):
            change("flapping", "alarm" if step == 50 else ("warning", "normal")[step % 2], step)
        _, *first_hour = kept()
        assert (len(first_hour), sum(one.changes for one in first_hour)) == (10, 100)
        last = first_hour[-1]
        assert (last.state, last.worst, last.worst_cause) == ("normal", "alarm", "why alarm")
        for step in range(1, 600):
            change("flapping", ("normal", "warning")[step % 2], step * 60_000)
        assert [one.name for one in kept()] == ["rare"] + ["flapping"] * 25
        assert not list(alarm_history.problems(stored))


def test_history_outlasts_a_rebuild_and_damage_is_named_with_no_daemon(bench, tmp_path):
    site = bench(SLOW)
    site.station.set_online(PRESSURE, False)
    site.run(60)
    before = listed(site, "--kind", "alarm")
    (state_dir(site) / "meterd.db").unlink()
    site.totals()
    site.stop()
    write_config(tmp_path, SLOW | {"devices.pt1.unit": 9})
    site.start()
    site.stop()
    assert listed(site, "--kind", "alarm")[: len(before)] == before != []
    for kind in "configuration", "instrument_changed":
        detail = listed(site, "--kind", kind)[-1]["detail"]
        assert (detail["by"], detail["via"]) == (operator(), "start")
    assert site.command("verify").returncode == 0

    with closing(sqlite3.connect(state_dir(site) / "meterd.db", isolation_level=None)) as stored:
        stored.execute("UPDATE alarm_history SET body = replace(body, 'alarm', 'normal')")
        stored.execute("DELETE FROM alarm_history WHERE rowid = 1")
        stored.execute("UPDATE setups SET body = body || 'x' WHERE rowid = 1")
        stored.execute("UPDATE audit SET body = replace(body, 'start', 'stop') WHERE number = 1")
    found = site.command("verify").stdout
    assert all(text in found for text in ("device-pt1' does not match", "1 too few", "setup 1"))
    done = site.command("audit")
    assert done.returncode == 1
    assert "alarm's change is damaged" in done.stdout
    assert "does not follow from the one before" in done.stdout

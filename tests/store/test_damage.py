"""Rows that are damaged or lost."""

import csv
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from meterd.errors import InputError
from meterd.metering.gas_quality.history import AnalysisRecord
from meterd.store import audit
from tests.store.flips import Sweep
from tests.store.support import SLOW, assert_noticed, assert_whole, flip, state_dir
from tests.support import DENSITY, events

SECOND_RECORD = "(SELECT seq FROM outbox WHERE topic = 'main/records/minute' LIMIT 1 OFFSET 1)"


@pytest.fixture
def site(bench):
    """Three minute records wait in the outbox."""
    site = bench(SLOW)
    site.broker.set_online(False)
    site.run(180)
    return site


def alter(site, statement):
    with closing(sqlite3.connect(state_dir(site) / "meterd.db")) as database, database:
        assert database.execute(statement).rowcount


def test_each_flipped_bit_is_harmless_or_noticed(tmp_path):
    assert len(Sweep(tmp_path).run(60, seed=1)) == 4


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize(
    ("change", "unsent"),
    [
        ("topic = 'main/secords/minute'", 0),
        ("payload = replace(payload, '\"duration_s\":6', '\"duration_s\":7')", 0),
        ("lane = 3", 0),
        ("payload = x'ff00'", 1),
    ],
)
def test_a_damaged_message_is_mended_or_set_aside(site, change, unsent, running):
    if not running:
        site.stop()
    alter(site, f"UPDATE outbox SET {change} WHERE seq = {SECOND_RECORD}")
    assert "does not match its checksum" in site.command("verify").stdout
    site.broker.set_online(True)
    if not running:
        site.start()
    site.run(20)
    minutes = site.broker.payloads("main/records/minute")
    assert [record["duration_s"] for record in minutes] == [60] * (3 - unsent)
    detail = assert_noticed(site, "outbox_damaged")
    assert (len(detail["mended"]), len(detail["set_aside"])) == (1 - unsent, unsent)
    assert site.daemon.database.execute("SELECT count(*) FROM set_aside").fetchone() == (unsent,)
    assert site.broker.retained("health")["messages_damaged"] == unsent
    assert len(events(site, "outbox_damaged")) == 1
    assert_whole(site)


def test_an_alarm_whose_message_is_lost_is_told_again(site):
    site.station.set_online(DENSITY, False)
    site.run(30)
    site.stop()
    alter(site, "DELETE FROM outbox WHERE topic = 'alarms/device-dt1'")
    assert "it should hold" in site.command("verify").stdout
    site.broker.set_online(True)
    site.start()
    assert assert_noticed(site, "outbox_damaged")["unsent"] == 1
    assert site.broker.retained("alarms/device-dt1")["state"] == "alarm"
    assert_whole(site)


def test_a_page_that_a_commit_cannot_write_to_is_left_behind(site):
    site.stop()
    with closing(sqlite3.connect(file := state_dir(site) / "meterd.db")) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'records_in_order'"
        (page,) = database.execute(query).fetchone()
    flip(file, (page - 1) * 1024, 6)
    site.broker.set_online(True)
    site.start()
    site.run(60)
    assert "malformed" in assert_noticed(site, "database_rebuilt")["cause"]
    assert len(site.broker.payloads("main/records/minute")) == 4
    assert_whole(site)


def test_an_audit_entry_with_a_damaged_number_blocks_no_later_one(site):
    site.stop()
    alter(site, "UPDATE audit SET number = 6 WHERE number = 2")
    site.broker.set_online(True)
    for _ in range(2):
        site.start()
        site.stop()
    assert len(events(site, "stop")) == 3
    assert_noticed(site, "database_rebuilt")
    assert "audit entry 2: missing" in site.command("verify").stdout


def test_a_damaged_record_is_no_record_and_fails_the_report(site):
    alter(
        site, "UPDATE records SET body = replace(body, 'flow_s\":6', 'flow_s\":7') WHERE number = 2"
    )
    result = site.command("report", "--by", "minute", "--format", "csv")
    assert result.returncode == 1
    assert "minute record 2 of run 'main' is damaged" in result.stderr
    states = [row["state"] for row in csv.DictReader(result.stdout.splitlines())]
    assert states[-4:] == ["closed", "no_record", "closed", "open"]


def test_a_damaged_audit_entry_is_listed_as_such(site):
    alter(site, "UPDATE audit SET body = replace(body, 'north', 'south')")
    assert [entry.kind for entry in audit.latest(site.daemon.database, 9, 3)] == [
        "damaged",
        "start",
    ]


@pytest.mark.parametrize(
    "statement",
    ["UPDATE analyses SET body = replace(body, '0.96', '0.97')", "DELETE FROM analyses"],
)
def test_a_damaged_analysis_is_not_metered_by(site, statement):
    state, analysis = (
        site.daemon.state,
        AnalysisRecord(sampled_ms=0, composition={"methane": 0.96, "ethane": 0.04}, readings={}),
    )
    site.daemon.state = replace(
        state, histories={"main": state.history("main").with_analysis(analysis)}
    )
    site.stop()
    alter(site, statement)
    assert "analysis" in site.command("verify").stdout
    with pytest.raises(InputError, match="analysis"):
        site.start()

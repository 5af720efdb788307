"""Delivery through outages, refusals and a full disk."""

import sqlite3

import pytest

from meterd.errors import InputError
from tests.support import (
    DAY_S,
    DENSITY,
    HOUR_S,
    assert_totaliser_agrees,
    daemon_process,
    events,
    eventually,
    stored_periods,
    write_config,
)

SLOW = {"site.cycle_s": 10}


def numbered(messages):
    return [payload["seq"] for _, payload in messages if payload.get("seq")]


def assert_none_missing(messages):
    seen = set(numbered(messages))
    assert seen == set(range(1, len(seen) + 1))


def pass_time(site, seconds):
    """A cycle every two hours still closes every minute, and is far quicker."""
    for _ in range(seconds // (2 * HOUR_S)):
        site.clock.advance(2 * HOUR_S - 10)
        site.run(10)


@pytest.mark.long
def test_thirty_days_offline_then_full_delivery_with_alarms_first(bench):
    site = bench(SLOW)
    site.broker.set_online(False)
    pass_time(site, 30 * DAY_S)
    site.station.set_online(DENSITY, False)
    site.run(30)
    site.crash()
    site.start()
    site.broker.received.clear()
    site.broker.set_online(True)
    site.run(20)
    topics = [message.topic for message in site.broker.received]
    assert topics.index("alarms/device-dt1") < topics.index("main/records/minute")
    assert len(site.broker.payloads("main/records/minute")) == 30 * 1440
    assert len(site.broker.payloads("main/records/day")) == 30
    assert site.broker.retained("health")["outbox_depth"] < 5


def test_a_resend_is_identical(bench):
    site = bench(SLOW)
    site.run(60)
    site.crash()  # before the acceptance is on disk
    site.start()
    first, again = (m for m in site.broker.received if m.topic == "main/records/minute")
    assert first == again


def test_a_refused_alarm_is_kept_and_never_buries_a_newer_one(bench):
    site = bench(SLOW)
    site.broker.refusing = {"alarms/device-dt1"}
    site.station.set_online(DENSITY, False)
    site.run(900)  # long enough for retries to have become rare
    assert len(site.broker.payloads("main/records/minute")) == 15
    assert site.broker.retained("health")["outbox_refused"] == 1
    assert site.broker.retained("alarms/outbox")["state"] == "alarm"
    site.broker.refusing = set()
    site.station.set_online(DENSITY, True)
    site.run(400)
    states = [alarm["state"] for alarm in site.broker.payloads("alarms/device-dt1")]
    assert states == ["normal", "normal", "alarm"]
    assert site.broker.retained("alarms/device-dt1")["state"] == "normal"
    assert site.broker.retained("alarms/outbox")["state"] == "normal"
    assert_none_missing(site.broker.received)


# With no limit on its queue, Mosquitto 2.0.11 hangs up on a denied message.
@pytest.mark.parametrize("queue", [1000, 0])
def test_mosquittos_access_list_loses_nothing(tmp_path, mosquitto, queue):
    acl = tmp_path / "acl"
    acl.write_text("topic readwrite meterd/#\ntopic deny meterd/north/events\n")
    broker = mosquitto(f"acl_file {acl}", f"max_queued_messages {queue}")
    heard = broker.subscribe()
    quick = {"mqtt.url": broker.url, "site.cycle_s": 0.1, "site.commit_interval_s": 0.1}
    with daemon_process(write_config(tmp_path, quick)) as daemon:
        heard.wait("health", lambda health: health["outbox_refused"] == 2)
        heard.wait("main/alarms/hydrate")
        assert "refuses events" in daemon.log.read_text()
        broker.stop()
        acl.write_text("topic readwrite meterd/#\n")
        broker.start()
        eventually(lambda: len(heard.all("events")) >= 2)
    assert_none_missing(heard.messages)


def test_retention(bench):
    site = bench(SLOW | {"retention": {"minute_days": 0.25, "hour_days": 0.5}})
    pass_time(site, DAY_S)
    stored = [sum(one.closed for one in stored_periods(site, span)) for span in ("minute", "hour")]
    assert stored == [360, 12]


def test_under_pressure_minute_records_go_first_and_are_counted(bench, tmp_path):
    site = bench(SLOW | {"retention.max_size_mb": 1})
    site.broker.set_online(False)
    pass_time(site, 2 * DAY_S)
    assert (tmp_path / "state/meterd.db").stat().st_size < 1.5e6
    site.broker.set_online(True)
    site.run(10)
    lost = site.broker.retained("health")["minute_records_lost"]
    assert 0 < lost == 2 * 1440 - len(site.broker.payloads("main/records/minute"))
    assert len(site.broker.payloads("main/records/hour")) == 48
    assert events(site, "minute_records_dropped")
    assert len(site.broker.payloads("alarms/disk")) > 1


def test_a_full_disk_is_survived(bench):
    site = bench(SLOW)
    site.daemon.database.execute("PRAGMA max_page_count = 1")  # no page more than it has
    site.run(600)
    stuck = site.broker.retained("main/totals")
    site.station.set_online(DENSITY, False)
    site.run(120)
    assert site.broker.retained("main/totals") == stuck  # what is not on disk is not published
    assert site.broker.retained("health")["disk"] == "failing"
    for topic in "alarms/disk", "alarms/device-dt1":
        alarm = site.broker.retained(topic)
        assert (alarm["state"], alarm["seq"]) == ("alarm", None)

    site.daemon.database.execute("PRAGMA max_page_count = 1000000")
    site.run(60)
    assert len(site.broker.payloads("main/records/minute")) == 13
    assert site.broker.retained("alarms/disk")["state"] == "normal"
    assert site.broker.retained("alarms/device-dt1")["seq"]
    assert_none_missing(site.broker.received)
    assert_totaliser_agrees(site)


def change_a_digit(path):
    with sqlite3.connect(path) as database:
        database.execute("UPDATE runs SET body = replace(body, '[2', '[1')")
    database.close()


def set_version(path):
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"no database" * 500), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (change_a_digit, "checksum"),
        (set_version, "newer meterd"),
    ],
)
def test_a_damaged_or_newer_database_is_refused_and_left_alone(bench, tmp_path, harm, message):
    site = bench(SLOW)
    site.run(120)
    site.stop()
    harm(path := tmp_path / "state/meterd.db")
    harmed = path.read_bytes()
    with pytest.raises(InputError, match=message):
        site.start()
    assert path.read_bytes() == harmed

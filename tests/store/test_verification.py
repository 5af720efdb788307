import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from meterd.simulator.scenario import Scenario
from meterd.store import database
from meterd.store.checksums import checksum
from meterd.store.verification import verify
from meterd.testing import Bench
from tests.support import DAY_S, HOUR_S, write_config

NO_SOCKET = shutil.ignore_patterns("*.sock", "ballast")


def pass_hours(site, hours):
    for _ in range(hours * 4):
        site.clock.advance(898)
        site.run(2)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Two days and a bit, in which the flow turns round."""
    folder = tmp_path_factory.mktemp("sound")
    flow = {"flow_m3_h": [[0, 9000], [30 * HOUR_S, 9000], [50 * HOUR_S, -4000]]}
    with Bench(write_config(folder), Scenario.model_validate({"runs": {"main": flow}})) as site:
        pass_hours(site, 50)
        site.run(150)
        for _ in range(2):
            site.stop()
            site.start()
        site.stop()
    return SimpleNamespace(folder=folder, head=site.broker.payloads("events")[-1])


@pytest.fixture
def site(sound, tmp_path):
    with Bench(write_config(tmp_path), Scenario()) as site:
        site.stop()
    site.file = tmp_path / "state/meterd.db"
    shutil.copytree(sound.folder / "state", site.file.parent, ignore=NO_SOCKET, dirs_exist_ok=True)
    return site


def altered(site, script):
    with closing(sqlite3.connect(site.file)) as connection:
        connection.create_function("added", 3, added)
        connection.create_function("checksum", -1, checksum)
        connection.executescript(script)
        assert connection.total_changes
    return site.command("verify")


def change(span, number, assignment):
    """Alters a record and its checksum, as only a fault of meterd's own would."""
    summed = "checksum = checksum(run, span, number, start_ms, body)"
    where = f"WHERE span = '{span}' AND number = {number};"
    return f"UPDATE records SET {assignment} {where} UPDATE records SET {summed} {where}"


def plus(path, amount):
    return f"body = added(body, '{path}', {amount})"


def added(body, path, amount):
    """Adds to an energy. SQLite's own JSON functions stop at 64 bits, and totals do not."""
    document = inner = json.loads(body)
    *keys, last = path.split(".")
    for key in keys:
        inner = inner[key]
    inner.setdefault(last, [0, 0, 0, 0])[0] += amount
    return json.dumps(document)


ENERGY = "period.tally.totals.forward"
OPENING = "period.opening.forward"
DISTURBED = "period.tally.totals.forward_disturbed"
REFERENCE = "body = json_set(body, '$.reference', '0/0')"


def test_sound_books_pass_and_the_head_is_the_one_published(site, sound):
    result = site.command("verify")
    assert result.returncode == 0
    assert f"entry {sound.head['number']}, with hash {sound.head['hash']}" in result.stdout


@pytest.mark.parametrize(
    ("script", "where", "what"),
    [
        ("UPDATE audit SET body = replace(body, 'north', 'south')", "entry 2", "hash"),
        ("UPDATE audit SET hash = 'f' WHERE number = 3", "entry 3", "hash"),
        ("UPDATE audit SET body = CAST(x'ff00' AS TEXT) WHERE number = 3", "entry 3", "be read"),
        ("DELETE FROM audit WHERE number = 1", "entry 1", "missing"),
        ("DELETE FROM audit WHERE number = 3", "entry 3", "missing"),
        ("DELETE FROM audit WHERE number > 4", "entry 5", "missing"),
        ("DELETE FROM facts WHERE name = 'audit_head'", "entry 1", "past the recorded end"),
        ("DELETE FROM audit; DELETE FROM facts WHERE name = 'audit_head'", "entry 1", "empty"),
        ("UPDATE facts SET body = '[' WHERE name = 'audit_head'", "audit log", "damaged"),
        ("DELETE FROM records WHERE span = 'hour' AND number = 7", "hour record 7", "missing"),
        ("DELETE FROM records WHERE span = 'day' AND number = 2", "day record 2", "missing"),
        ("INSERT INTO records SELECT * FROM records LIMIT 1", "minute record 1 ", "out of order"),
        (change("minute", 9, plus(ENERGY, 1)), "record 9 closed", "does not open"),
        (change("minute", 1, plus(OPENING, 1)), "minute record 1 ", "open at zero"),
        (
            change("hour", 5, plus(ENERGY, 1)) + change("hour", 6, plus(OPENING, 1)),
            "hour record 5 ",
            "minutes do not add up",
        ),
        (change("day", 2, plus(ENERGY, 1)), "day record 2 ", "hours do not add up"),
        (change("minute", 9, plus(ENERGY, -(10**17))), "minute record 9 ", "negative"),
        (change("minute", 9, plus(DISTURBED, 10**17)), "minute record 9 ", "exceeds the whole"),
        (change("hour", 3, "start_ms = 0"), "hour record 3 ", "filed as"),
        (change("hour", 3, "start_ms = 'x'"), "hour record 3 ", "filed as"),
        (change("hour", 3, "run = 'other'"), "hour record 3 ", "filed as"),
        (change("hour", 3, "body = '{'"), "hour record 3:", "cannot be read"),
        (change("hour", 3, REFERENCE), "hour record 3 ", "at 0/0"),
        (
            f"UPDATE runs SET {plus('books.minute.opening.forward', 1)}",
            "open minute",
            "open at",
        ),
        (
            f"UPDATE runs SET {plus('books.day.tally.totals.reverse', 1)}",
            "open day",
            "add up",
        ),
        (
            f"UPDATE runs SET {plus('books.minute.tally.totals.reverse', 1)}",
            "state",
            "checksum",
        ),
        ("UPDATE runs SET body = '3'", "run 'main'", "cannot be read"),
        (
            "UPDATE records SET body = replace(body, 'flow_s\":6', 'flow_s\":5')",
            "record 1 ",
            "checksum",
        ),
        ("UPDATE facts SET name = 'sep' WHERE name = 'seq'", "state", "checksum"),
        ("DELETE FROM facts WHERE name = 'seq'", "state", "missing"),
        ("DELETE FROM retained WHERE topic = 'alarms/disk'", "alarms/disk", "damaged"),
        ("DELETE FROM runs", "run 'main'", "totals are missing"),
    ],
)
def test_the_first_wrong_entry_is_named(site, script, where, what):
    result = altered(site, script)
    first = result.stdout.splitlines()[0]
    assert result.returncode == 1
    assert where in first
    assert what in first


def test_the_oldest_records_may_have_expired(site):
    script = "DELETE FROM records WHERE span = 'minute' AND number < 1000 OR number < 2"
    assert altered(site, script).returncode == 0


@pytest.mark.parametrize("offset", [0, 1024, 200 * 1024])
def test_a_damaged_file_fails_without_a_traceback(site, offset):
    with site.file.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 4096)
    result = site.command("verify")
    assert result.returncode == 1
    assert result.stdout.startswith("file:") or "damaged" in result.stderr


def test_clock_steps_and_a_new_calendar_raise_no_false_finding(bench, tmp_path):
    site = bench()
    for step_s in HOUR_S, -HOUR_S, 40 * DAY_S, -40 * DAY_S, -1800:
        pass_hours(site, 1)
        site.clock.step(step_s)
    for changes in {"site.time_zone": "Asia/Kolkata"}, {"site.gas_day_start_hour": 6}:
        site.stop()
        write_config(tmp_path, changes)
        site.start()
        pass_hours(site, 26)
    with database.reading(tmp_path / "state") as stored:
        verdict = verify(stored)
    assert verdict.findings == []
    assert verdict.records > 3000

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from meterd.daemon.operators import operator
from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests.daemon.test_outbox import assert_none_missing
from tests.store.support import (
    SLOW,
    assert_no_period_comes_twice,
    assert_no_seq_is_reused,
    assert_noticed,
    assert_whole,
    back_up,
    cut_power,
    skip,
    state_dir,
)
from tests.support import DENSITY, HOUR_S, events, instruments, write_config


@pytest.fixture
def site(bench):
    site = bench(SLOW)
    site.run(130)
    site.backup = back_up(site)
    skip(site, HOUR_S)
    site.stop()
    return site


def copy_by_hand(site):
    shutil.rmtree(state_dir(site))
    state_dir(site).mkdir()
    shutil.copy(site.backup, state_dir(site) / "meterd.db")


@pytest.mark.parametrize("option", [[], ["--from"]])
def test_a_restore_is_audited_and_takes_nothing_back(site, option, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    published = site.broker.retained("main/totals")
    old, backup = (state_dir(site) / "meterd.db").read_bytes(), site.backup.read_bytes()
    done = site.command("restore", *option, site.backup)
    assert done.returncode == 0
    assert published["time"] in done.stdout
    assert (state_dir(site) / "replaced-1/meterd.db").read_bytes() == old
    assert site.backup.read_bytes() == backup
    assert (state_dir(site) / "meterd.db").stat().st_mode & 0o777 == 0o600
    assert "a backup" in site.command("verify").stdout
    site.start()
    assert site.totals()["forward"] == published["forward"]
    detail = assert_noticed(site, "restored")
    assert (detail["cause"], detail["by"]) == ("backup", operator())
    assert len(site.broker.payloads("main/restored/hour")) == 1
    site.run(60)
    site.stop()
    site.start()
    assert len(events(site, "restored")) == 1
    assert_whole(site)


def test_an_older_backup_and_then_a_newer_one(site):
    site.start()
    site.run(60)
    newer = back_up(site, "newer.db")
    for backup in site.backup, newer:
        site.run(60)
        site.stop()
        assert site.command("restore", backup).returncode == 0
        site.start()
    assert_whole(site)


@pytest.mark.parametrize("synchronised", [True, False])
def test_one_backup_copied_by_hand_twice_at_one_time(site, synchronised):
    site.clock.synchronised = synchronised
    for restores in 1, 2:
        copy_by_hand(site)
        assert site.command("verify").returncode == 0
        site.start()
        site.stop()
        assert len(events(site, "restored")) == restores
    assert assert_noticed(site, "restored")["witness"] == "missing"
    assert_no_seq_is_reused(site)


def test_with_no_witness_the_periods_until_the_start_are_kept_apart(site):
    copy_by_hand(site)
    site.broker.received, earlier = [], site.broker.received
    site.start()
    site.run(180)
    flagged = ["restored" in one["flags"] for one in site.broker.payloads("main/records/minute")]
    assert flagged == [True, False, False]
    assert all("restored" in one["flags"] for one in site.broker.payloads("main/restored/minute"))
    site.broker.received += earlier
    assert_no_period_comes_twice(site)


def test_with_no_witness_a_counter_keeps_the_totals_from_going_down(bench):
    counter = "generic-ultrasonic-counter"
    devices = instruments(ultrasonic={"driver": counter})
    site = bench(SLOW | {"devices.ft1.driver": counter}, scenario={"devices": devices})
    site.run(60)
    site.backup = back_up(site)
    skip(site, HOUR_S)
    site.stop()
    copy_by_hand(site)
    site.start()
    site.run(300)
    true_m3 = site.station.truth().forward.line_volume_m3
    assert site.totals()["forward"]["line_volume_m3"] == pytest.approx(true_m3, rel=1e-3)
    assert_whole(site)


def test_a_clock_that_is_far_ahead_at_the_restore_keeps_no_later_record_back(site):
    copy_by_hand(site)
    site.clock.step(3 * HOUR_S)
    site.clock.synchronised = False
    site.start()
    site.clock.step(-3 * HOUR_S)
    site.clock.synchronised = True
    site.run(10)
    restored = len(site.broker.payloads("main/restored/minute"))
    skip(site, 3.25 * HOUR_S)
    assert len(site.broker.payloads("main/restored/minute")) == restored


def test_a_backups_alarms_are_not_published_as_current(site):
    site.station.set_online(DENSITY, False)
    site.start()
    site.run(60)
    site.stop()
    site.command("restore", site.backup)
    site.broker.received.clear()
    site.start()
    site.run(60)
    states = [alarm["state"] for alarm in site.broker.payloads("alarms/device-dt1")]
    assert states[-1] == "alarm"
    assert "normal" not in states


def test_messages_that_were_waiting_are_still_sent(site):
    site.broker.set_online(False)
    site.start()
    site.run(180)
    site.stop()
    assert "will still be sent" in site.command("restore", site.backup).stdout
    site.broker.set_online(True)
    site.start()
    assert_none_missing(site.broker.received)
    assert_whole(site)


def test_a_database_that_was_set_aside_can_be_brought_back(site):
    site.start()
    site.run(120)
    cut_power(site)
    site.command("restore", site.backup)
    assert site.command("restore", state_dir(site) / "replaced-1/meterd.db").returncode == 0
    site.start()
    assert not site.broker.payloads("main/restored/minute")
    assert_whole(site)


def test_a_restore_that_is_cut_short_at_any_rename(site, tmp_path, monkeypatch):
    shutil.copytree(state_dir(site), tmp_path / "before", ignore=shutil.ignore_patterns("*.sock"))
    published = site.broker.retained("main/totals")["forward"]
    for allowed in range(4):
        shutil.rmtree(state_dir(site))
        shutil.copytree(tmp_path / "before", state_dir(site))
        left = iter(range(allowed))

        def rename(path, target, left=left):
            if next(left, None) is None:
                raise OSError(5, "Input/output error")
            os.rename(path, target)  # noqa: PTH104
            return target

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", rename)
            patch.setattr(Path, "replace", rename)
            assert site.command("restore", site.backup).returncode == 1
        site.broker.received.clear()
        site.start()
        assert site.totals()["forward"] == published
        assert (
            len(events(site, "restored"))
            == len([*state_dir(site).glob("replaced-1")])
            == (allowed > 0)
        )
        site.stop()


def another_sites(site):
    folder = site.config.with_name("south")
    folder.mkdir()
    with Bench(write_config(folder, {"site.name": "south"}), Scenario()) as other:
        return back_up(other)


def damaged(site):
    with closing(sqlite3.connect(site.backup)) as database, database:
        database.execute("UPDATE records SET body = replace(body, '60.0', '61.0')")
    return site.backup


def emptied(site):
    site.backup.write_bytes(b"")
    return site.backup


def running(site):
    site.start()
    return site.backup


@pytest.mark.parametrize(
    ("prepare", "status", "cause"),
    [
        (another_sites, 2, "of site 'south'"),
        (damaged, 2, "checksum"),
        (emptied, 2, "not a backup"),
        (lambda site: site.config, 2, "not a backup"),
        (lambda site: site.config.parent, 2, "not a file"),
        (lambda site: state_dir(site) / "meterd.db", 2, "own database"),
        (running, 1, "stop it first"),
    ],
)
def test_a_refusal_changes_nothing(site, prepare, status, cause):
    def files():
        return {f.name: f.read_bytes() for f in state_dir(site).iterdir() if f.is_file()}

    file = prepare(site)
    before = files()
    result = site.command("restore", file)
    assert result.returncode == status
    assert cause in result.stderr
    assert files() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_leaves_the_files_to_the_folders_owner(site):
    os.chown(state_dir(site), 4321, 4321)
    (state_dir(site) / "lock").unlink()
    site.command("restore", site.backup)
    for name in "meterd.db", "lock", "replaced-1":
        assert (state_dir(site) / name).stat().st_uid == 4321

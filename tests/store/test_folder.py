"""Files are deleted or replaced under the running daemon."""

import shutil

import pytest

from meterd.errors import MeterdError
from tests.daemon.test_outbox import assert_none_missing
from tests.store.support import (
    SLOW,
    assert_no_seq_is_reused,
    assert_noticed,
    assert_whole,
    back_up,
    cut_power,
    state_dir,
)
from tests.support import events


def delete(pattern):
    return lambda folder, _: [file.unlink() for file in folder.glob(pattern)]


def swap_folder(folder, backup):
    folder.rename(folder.with_name("moved"))
    folder.mkdir()
    shutil.copy(backup, folder / "meterd.db")


@pytest.mark.parametrize(
    "harm",
    [
        delete("meterd.db"),
        delete("meterd.db-wal"),
        delete("meterd.db-shm"),
        delete("*"),
        lambda folder, _: shutil.rmtree(folder),
        lambda folder, backup: backup.replace(folder / "meterd.db"),
        lambda folder, _: (folder / "meterd.db-wal").write_bytes(b""),
        swap_folder,
    ],
)
def test_the_database_is_rebuilt_at_the_next_commit(bench, harm):
    site = bench(SLOW)
    backup = back_up(site)
    site.run(130)
    site.stop()
    site.start()
    site.broker.set_online(False)
    site.run(130)
    harm(state_dir(site), backup)
    site.run(10)
    site.reload()
    assert site.command("maintain", "--run", "main", "--input", "pressure").returncode == 0
    with pytest.raises(MeterdError, match="already running"):
        site.start()
    cut_power(site)
    site.broker.set_online(True)
    site.start()
    assert "meterd.db" in assert_noticed(site, "database_rebuilt")["cause"]
    assert not events(site, "restored")
    assert_none_missing(site.broker.received)
    assert_whole(site)


def test_a_file_written_over_in_place_costs_records_but_no_total(bench):
    site = bench(SLOW)
    backup = back_up(site)
    site.run(130)
    site.stop()
    site.start()
    shutil.copy(backup, state_dir(site) / "meterd.db")
    site.run(60)
    published = site.totals()
    cut_power(site)
    site.start()
    assert "overwritten" in assert_noticed(site, "database_rebuilt")["cause"]
    assert site.totals() == published
    assert_no_seq_is_reused(site)


def test_a_folder_that_cannot_be_made_again_is_waited_for(bench):
    site = bench(SLOW)
    site.run(70)
    published = site.totals()
    shutil.rmtree(state_dir(site))
    state_dir(site).touch()
    site.run(120)
    assert site.broker.retained("main/totals") == published
    assert site.broker.retained("alarms/disk")["state"] == "alarm"
    state_dir(site).unlink()
    site.run(10)
    assert_noticed(site, "database_rebuilt")
    assert_none_missing(site.broker.received)
    assert_whole(site)


def test_a_witness_or_socket_that_is_deleted_comes_back(bench):
    site = bench(SLOW)
    for name in "witness", "control.sock", "lock":
        (state_dir(site) / name).unlink()
    site.run(10)
    assert site.command("ack", "--all").returncode == 0
    cut_power(site)
    site.start()
    assert site.broker.retained("alarms/storage")["state"] == "normal"


def test_a_checkpoint_is_no_disturbance(bench):
    site = bench(SLOW)
    site.run(60)
    site.daemon.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    site.run(10)
    assert site.broker.retained("alarms/storage")["state"] == "normal"

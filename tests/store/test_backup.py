import shutil

import pytest


def test_a_restored_backup_carries_on_from_its_totals_and_seq(bench, tmp_path):
    site = bench()
    site.run(130)
    backed_up = site.totals()["forward"]["energy_mj"]
    seq = max(message.payload.get("seq", 0) for message in site.broker.received)
    copy = tmp_path / "safe/copy.db"
    copy.parent.mkdir()
    assert site.command("backup", "--out", copy).returncode == 0
    assert list(copy.parent.iterdir()) == [copy]
    assert copy.stat().st_mode & 0o777 == 0o600
    site.run(130)
    latest = site.totals()["forward"]
    site.stop()

    (tmp_path / "state").rename(tmp_path / "aside")
    (tmp_path / "state").mkdir()
    shutil.copy(copy, tmp_path / "state/meterd.db")
    assert site.command("verify").returncode == 0
    site.broker.received.clear()
    site.start()
    restored = site.totals()
    assert site.broker.payloads("events")[0]["seq"] == seq + 1
    assert restored["forward"] == pytest.approx(latest, rel=1e-4)
    since = latest["energy_mj"] - backed_up
    assert restored["forward_disturbed"]["energy_mj"] == pytest.approx(since, rel=1e-3)


def test_a_commit_in_progress_is_neither_waited_for_nor_copied(bench, tmp_path):
    site = bench()
    site.daemon.database.execute("BEGIN IMMEDIATE")
    site.daemon.database.execute("DELETE FROM audit")
    assert site.command("backup", "--out", tmp_path / "copy.db").returncode == 0


@pytest.mark.parametrize(
    ("out", "status", "cause"),
    [
        ("meterd.toml", 2, "already exists"),
        ("state/copy.db", 2, "in the state folder"),
        ("absent/copy.db", 1, "No such file"),
    ],
)
def test_a_wrong_destination_is_refused(bench, tmp_path, out, status, cause):
    site = bench()
    before = site.config.read_text(), sorted(tmp_path.rglob("*"))
    result = site.command("backup", "--out", tmp_path / out)
    assert result.returncode == status
    assert cause in result.stderr
    assert (site.config.read_text(), sorted(tmp_path.rglob("*"))) == before


def test_a_copy_that_fails_the_check_is_kept_and_reported(bench, tmp_path):
    site = bench()
    site.daemon.database.execute("DELETE FROM audit WHERE number = 1")
    result = site.command("backup", "--out", tmp_path / "copy.db")
    assert result.returncode == 1
    assert "audit entry 1: missing" in result.stdout
    assert (tmp_path / "copy.db").exists()

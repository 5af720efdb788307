import pytest


def test_a_backup_is_one_private_file(bench, tmp_path):
    copy = tmp_path / "safe/copy.db"
    copy.parent.mkdir()
    assert bench().command("backup", "--out", copy).returncode == 0
    assert list(copy.parent.iterdir()) == [copy]
    assert copy.stat().st_mode & 0o777 == 0o600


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

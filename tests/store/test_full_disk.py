"""The daemon starts on a file system that something else has filled to its last block."""

import logging
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests.store.support import (
    SLOW,
    assert_no_seq_is_reused,
    assert_no_total_went_down,
    assert_noticed,
    assert_whole,
    cut_power,
)
from tests.store.test_released_formats import FORMAT_1, STATION, STORED_S, clock_after, restore
from tests.support import DENSITY, events, write_config

PRIVATELY = ["unshare", "--map-root-user", "--mount"]
MOUNT = 'mount -t tmpfs -o size=24m small "$0" && exec "$@"'


def fill(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while file.write(bytes(2**16)):
            pass
    assert not shutil.disk_usage(folder).free


def assert_meters_in_memory_and_then_saves(site, folder):
    published = site.broker.payloads("main/totals")
    site.run(120)
    assert site.live()["quality"] == "good"
    site.station.set_online(DENSITY, False)
    site.run(30)
    for topic in "alarms/disk", "alarms/device-dt1":
        alarm = site.broker.retained(topic)
        assert (alarm["state"], alarm["seq"]) == ("alarm", None)
    since = site.broker.payloads("main/totals")[len(published) :]
    assert all([totals] == published[-1:] for totals in since)  # only what is on the disk
    (folder / "filler").unlink()
    site.run(20)
    true_m3 = site.daemon.state.tick.elapsed_s * 10_000 / 3600
    assert site.totals()["forward"]["line_volume_m3"] == pytest.approx(true_m3, rel=1e-3)
    assert site.broker.retained("alarms/device-dt1")["seq"]
    assert site.broker.retained("alarms/storage")["state"] == "normal"
    assert_whole(site)


def with_ballast(folder):
    with Bench(write_config(folder, SLOW), Scenario()) as site:
        site.run(60)
        site.stop()
        fill(folder)
        site.start()
        site.run(120)
        assert site.broker.retained("health")["disk"] == "short"
        assert len(site.broker.payloads("main/records/minute")) == 3
        assert site.command("verify").returncode == 0


def without_ballast(folder, halt=Bench.stop):
    with Bench(write_config(folder, SLOW), Scenario()) as site:
        site.run(60)
        halt(site)
        (folder / "state/ballast").unlink(missing_ok=True)
        fill(folder)
        site.start()
        assert_meters_in_memory_and_then_saves(site, folder)
        assert len(events(site, "start")) == 2


def after_a_power_cut(folder):
    without_ballast(folder, cut_power)


def a_new_site(folder):
    config = write_config(folder, SLOW)
    fill(folder)
    with Bench(config, Scenario()) as site:
        assert_meters_in_memory_and_then_saves(site, folder)
        assert events(site, "start")[0]["seq"] == 1


def room_made_by_deleting_the_state(folder):
    with Bench(write_config(folder, SLOW), Scenario()) as site:
        site.run(60)
        site.stop()
        (folder / "state/ballast").unlink()
        fill(folder)
        site.start()
        shutil.rmtree(folder / "state")
        (folder / "filler").unlink()
        site.run(20)
        assert_noticed(site, "database_rebuilt")
        assert_no_seq_is_reused(site)
        assert_no_total_went_down(site)


def before_an_upgrade(folder):
    restore("site.sql", folder)
    config = Path(shutil.copy(FORMAT_1 / "meterd.toml", folder))
    fill(folder)
    with Bench(config, STATION, clock=clock_after(STORED_S)) as site:
        site.run(20)
        assert (site.live()["quality"], site.broker.retained("health")["disk"]) == (
            "good",
            "failing",
        )
        (folder / "filler").unlink()
        site.run(20)
        volume_m3 = site.totals()["forward"]["line_volume_m3"]
        assert volume_m3 == pytest.approx((STORED_S + 40) * 10_000 / 3600, rel=1e-3)
        assert site.command("verify").returncode == 0
        assert (folder / "state/meterd.db.format-1").exists()


def test_starts_on_a_full_file_system(tmp_path):
    """They share one process, since only a namespace of its own lets a user mount anything."""
    mounted = [*PRIVATELY, "sh", "-c", MOUNT, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], check=False).returncode:
        pytest.skip("this user cannot mount a small file system")
    command = [*mounted, sys.executable, "-m", "tests.store.test_full_disk", tmp_path]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    logging.disable()
    for case in (
        with_ballast,
        without_ballast,
        after_a_power_cut,
        a_new_site,
        room_made_by_deleting_the_state,
        before_an_upgrade,
    ):
        (place := Path(sys.argv[1], case.__name__)).mkdir()
        case(place)
        shutil.rmtree(place)

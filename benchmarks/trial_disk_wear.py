"""Bytes that one run sends to the disk in a day, with default settings. Needs a real disk."""

from pathlib import Path

import pytest

from benchmarks import run_kinds
from meterd.clock import DrivenClock
from meterd.testing import Bench
from tests.support import HOUR_S, write_config

HOURS = 4


def written_bytes():
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["write_bytes"])


@pytest.mark.timeout(0)
@pytest.mark.parametrize("kind", ["plain", "analyses"])
def test_bytes_written_a_day(tmp_path, kind):
    keys, clock = run_kinds.site_keys([kind], ["fake://"]), DrivenClock()
    run_kinds.store_analyses(tmp_path / "state", [kind], 1, clock.wall_s)
    config = write_config(tmp_path, keys | {"site.state_dir": "state"})
    with Bench(config, run_kinds.scenario([kind]), clock) as site:
        site.daemon.database.execute("PRAGMA synchronous = FULL")
        site.run(HOUR_S)
        before = written_bytes()
        site.run(HOURS * HOUR_S)
        a_day_mb = (written_bytes() - before) / 1e6 * 24 / HOURS
    print(f"{kind}: {a_day_mb:.0f} MB written a day")
    assert 0 < a_day_mb <= 150

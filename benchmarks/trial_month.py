"""Closes the guide's month on other gases and errors: `pytest -s benchmarks/trial_month.py`."""

import pytest

from benchmarks.stopwatch import time_command
from tests import month
from tests.support import HOUR_S


@pytest.mark.timeout(0)
@pytest.mark.parametrize("seed", range(1, 4))
def test_the_statement_against_the_truth(seed, tmp_path):
    site, true_mj, _ = month.live_through(tmp_path, seed, cycle_s=HOUR_S)
    with site:
        total = month.statement(site)["total"]
    metered, final = (total[f"{key}_energy_mj"] / true_mj - 1 for key in ("metered", "final"))
    print(f"\nmetered {metered:+.3%}, final {final:+.3%}, U95 {total['u95_pct']:.2f} %")
    january = "--run", "main", "--from", "2027-01-01", "--to", "2027-01-31"
    restate = "restate", "--config", site.config, *january, "--error", "pressure=1%", "--dry-run"
    time_command("restating a month", *restate)
    assert abs(final) < 0.001

"""The guide "Closing a month", followed from start to end against the simulator's truth."""

import pytest

from tests import month
from tests.support import HOUR_S


@pytest.mark.long
def test_the_guide_closes_a_month_within_a_tenth_of_a_per_cent(tmp_path, monkeypatch):
    # As in a long outage, the hours between two cycles get one minute record each, and not sixty.
    monkeypatch.setattr("meterd.metering.totals.periods._LONG_GAP_MS", 0)
    site, true_mj, said = month.live_through(tmp_path, seed=0, cycle_s=3 * HOUR_S)
    with site:
        statement = month.statement(site)
        assert site.command("verify").returncode == 0

    total = statement["total"]
    assert statement["month_state"] == "closed"
    assert total["metered_energy_mj"] > 1.015 * true_mj
    assert total["final_energy_mj"] == pytest.approx(true_mj, rel=0.001)
    assert total["final_energy_mj"] == pytest.approx(true_mj, abs=total["u95_energy_mj"])
    assert total["u95_pct"] < 0.5
    assert "Restating would change" in said["calibrate"]
    assert "pressure is suspect" in said["audit"]
    assert "agrees with itself" in said["verify january.zip"]

"""Whatever goes wrong together, the guarantees hold."""

import pytest

from tests.campaign.sequences import Sequence, Step, draw, play
from tests.campaign.shrinking import explain
from tests.campaign.sites import Site

SEEDS, QUICK_SEEDS, BATCH = 300, 100, 10
FIRSTS = [
    pytest.param(first, marks=[pytest.mark.long] * (first >= QUICK_SEEDS))
    for first in range(0, SEEDS, BATCH)
]


@pytest.mark.parametrize("first", FIRSTS)
def test_no_sequence_breaks_a_guarantee(first):
    for seed in range(first, first + BATCH):
        for guarantee in play(draw(seed)).broken:
            pytest.fail(explain(seed, guarantee), pytrace=False)


def test_a_restore_onto_a_full_disk_serves_no_lower_totals():
    steps = Step("restore", {"how": "command"}, lasts=1, wait=1), Step("full_disk", {}, 10, 0)
    site = Site(meter="coarse", flow="changing", peak_m3_h=200_000, limit_s=60, modbus=True)
    assert not play(Sequence(site, steps)).broken


@pytest.mark.parametrize("away_cycles", [1, 3])
def test_a_start_on_a_full_disk_publishes_the_totals_that_were_saved_but_not_sent(away_cycles):
    steps = (
        Step("broker_away", {}, lasts=away_cycles, wait=1),
        Step("full_disk", {}, lasts=away_cycles, wait=0),
        Step("reboot", {"how": "stop", "away_s": 60}, lasts=1, wait=0),
    )
    outcome = play(Sequence(Site(modbus=True), steps))
    assert "registers_agree_with_the_topics" in outcome.exercised
    assert not outcome.broken


@pytest.mark.parametrize(("count_m3", "away_s"), [(15_000, 172_800), (122_000, 3_000)])
def test_a_glitch_after_a_swap_and_an_outage_takes_no_gas_back(count_m3, away_s):
    steps = (
        Step("swap", {"count_m3": count_m3}, lasts=1, wait=8),
        Step("reboot", {"how": "stop", "away_s": away_s}, lasts=1, wait=4),
        Step("glitch", {"way": "forward", "count_m3": 1_000_000}, lasts=2, wait=0),
    )
    assert not play(Sequence(Site(peak_m3_h=200_000), steps)).broken

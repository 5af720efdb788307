"""Whatever goes wrong together, the guarantees hold."""

import pytest

from tests.campaign.sequences import draw, play
from tests.campaign.shrinking import explain

SEEDS, BATCH = 300, 10


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_no_sequence_breaks_a_guarantee(first):
    for seed in range(first, first + BATCH):
        for guarantee in play(draw(seed)).broken:
            pytest.fail(explain(seed, guarantee), pytrace=False)

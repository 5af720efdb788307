"""5,000 seeded bit flips in a site's database and witness. Each must be harmless or noticed."""

import pytest

from tests.store.flips import Sweep


@pytest.mark.timeout(0)
def test_bit_flips(tmp_path):
    outcomes = Sweep(tmp_path).run(5000, seed=2)
    for outcome, count in outcomes.most_common():
        print(f"{count:>6,}  {outcome}")
    assert len(outcomes) == 4

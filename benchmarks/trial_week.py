"""A week with instrument offsets, noise, changing gas and one calibration."""

from itertools import pairwise

import pytest

from tests.sources import field_instruments
from tests.support import DAY_S, LEAN, RICH, take_sample, write_config

pytestmark = pytest.mark.timeout(0)


def blend(share):
    return {name: (1 - share) * LEAN.get(name, 0) + share * RICH[name] for name in RICH}


def daily(*values):
    return [(n * DAY_S / len(values), values[n % len(values)]) for n in range(7 * len(values))]


@pytest.mark.parametrize("seed", range(5))
def test_each_day_is_within_three_tenths_of_a_percent(bench, tmp_path, seed):
    site = bench(
        scenario={"devices": field_instruments(seed), "noise_pct": 0.02, "seed": seed},
        gas=[(day * DAY_S, blend(s)) for day, s in enumerate([0.5, 0.2, 0, 0.4, 0.9, 1, 0.6, 0.3])],
        flow_m3_h=daily(900, 2600, 1900, 2300),
        pressure_pa=daily(5.2e6, 4.1e6, 4.6e6),
        temperature_k=daily(283, 291),
    )
    site.run(300)
    options = take_sample(site, tmp_path)
    site.run(180)
    assert site.command("calibrate", *options).returncode == 0
    site.stop()  # the rest goes at a tenth of the rate, to save time
    write_config(tmp_path, {"site.cycle_s": 10, "site.commit_interval_s": 600})
    site.start()
    true_mj = [0]
    for day in range(7):
        site.run(DAY_S - 480 * (day == 0))
        true_mj.append(site.station.truth().forward.energy_mj)
    days = site.broker.payloads("main/records/day")
    errors_pct = [
        100 * (day["forward"]["energy_mj"] / (end - start) - 1)
        for day, (start, end) in zip(days, pairwise(true_mj), strict=True)
    ]
    print("daily energy errors, %:", *(f"{error:+.2f}" for error in errors_pct))
    assert max(map(abs, errors_pct)) < 0.3

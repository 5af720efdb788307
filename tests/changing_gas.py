"""Meters a gas that turns rich and lean again, while flow, pressure and temperature swing."""

import pytest

from meterd.clock import DrivenClock
from tests.sources import EXACT
from tests.support import DAY_S, HOUR_S, LEAN, RICH


def meter_changing_gas(bench, hours):
    """Plays a day's changes in the last `hours` of a gas day, and checks totals and records."""

    def in_time(*points):
        return [(hour * HOUR_S * hours / 24, value) for hour, value in points]

    site = bench(
        {"site.cycle_s": 10, "site.reference": "25/0", "runs.main.instruments": EXACT},
        clock=DrivenClock(DrivenClock().wall_s + DAY_S - hours * HOUR_S),
        flow_m3_h=in_time((0, 800), (8, 3000), (24, 1000)),
        pressure_pa=in_time((0, 5.5e6), (12, 3.8e6), (24, 5e6)),
        temperature_k=in_time((0, 281), (14, 293), (24, 283)),
        gas=in_time((0, LEAN), (9, RICH), (15, RICH), (24, LEAN)),
    )
    site.run(hours * HOUR_S)
    totals, true = site.totals(), site.station.truth(reference="25/0").forward
    assert totals["forward"]["energy_mj"] == pytest.approx(true.energy_mj, rel=0.005)
    assert totals["forward"]["base_volume_m3"] == pytest.approx(true.base_volume_m3, rel=0.002)
    assert totals["forward"]["mass_kg"] == pytest.approx(true.mass_kg, rel=1e-4)
    assert totals["forward"]["line_volume_m3"] == pytest.approx(true.line_volume_m3, rel=1e-6)
    assert totals["forward_disturbed"]["energy_mj"] == 0
    counts = [len(site.broker.payloads(f"main/records/{s}")) for s in ("minute", "hour", "day")]
    assert counts == [60 * hours, hours, 1]

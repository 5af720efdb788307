import csv

import pytest

from meterd.testing import run_command
from tests.support import LEAN, RICH

READINGS = ("time", "temperature_k", "pressure_pa", "density_kg_m3", "sound_speed_m_s")


def test_calc_gives_the_daemons_figures_from_its_readings(bench, tmp_path):
    site = bench(
        {"runs.main.smoothing_s": 0},
        flow_m3_h=[(0, 500), (60, 3000)],
        pressure_pa=[(0, 3e6), (60, 5e6)],
        gas=[(0, LEAN), (60, RICH)],
    )
    with (tmp_path / "log.csv").open("w") as file:
        log = csv.writer(file)
        log.writerow([*READINGS, "flow_m3_h"])
        for second in range(61):
            site.run(min(second, 1))
            log.writerow([site.live()[key] for key in (*READINGS, "line_flow_m3_h")])
    *_, last = csv.DictReader(run_command("calc", tmp_path / "log.csv").stdout.splitlines())
    metered_mj = site.totals()["forward"]["energy_mj"]
    assert float(last["total_energy_mj"]) == pytest.approx(metered_mj, rel=1e-6)
    assert float(last["z"]) == pytest.approx(site.live()["z"], rel=1e-5)

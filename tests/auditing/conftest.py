import pytest

from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests.auditing.support import FORMULA, KEYS, PASSWORD, TWO_DAYS
from tests.support import DAY_S, HOUR_S, LEAN, PRESSURE, run_coarsely, take_sample, write_config


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    """Two days and an hour, in which all that an auditor asks about has happened."""
    folder = tmp_path_factory.mktemp("busy")
    scenario = Scenario.model_validate({"runs": {"main": {"gas": LEAN}}, "noise_pct": 1e-3})
    with Bench(write_config(folder, KEYS), scenario) as site:

        def do(*arguments):
            done = site.command(*arguments)
            assert done.returncode == 0, done.stderr

        for certificate in "LAB-1", "LAB-2":
            run_coarsely(site, 2 * HOUR_S, HOUR_S)
            site.run(400)
            site.totals()
            sample = take_sample(site, folder)
            do("calibrate", *sample, "--certificate", certificate, "--note", FORMULA)
        run_coarsely(site, 2 * HOUR_S, HOUR_S)
        do("calibrate", "--run", "main", "--undo")
        site.station.set_online(PRESSURE, False)
        site.run(60)
        do("ack", "--all")
        site.station.set_online(PRESSURE, True)
        site.run(60)
        run_coarsely(site, 4 * HOUR_S, HOUR_S)
        do("replace", "--run", "main", "--input", "pressure")
        changed = {"devices.pt1.serial_number": "P-2", "mqtt.password": PASSWORD * 2}
        write_config(folder, KEYS | changed)
        do("reload")
        run_coarsely(site, 2 * DAY_S - 9 * HOUR_S, HOUR_S)
        do("restate", "--run", "main", *TWO_DAYS, "--error", "flow=2%", "--reason", FORMULA)
        do("export", *TWO_DAYS, "--out", folder / "package.zip")
        yield site

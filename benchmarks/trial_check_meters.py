"""False alarms and detection on pairs of meters: `pytest -s benchmarks/trial_check_meters.py`."""

from random import Random

import pytest

from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests import series
from tests.support import LEAN, RICH, write_config

PAIRS, FAULT_AT_S = 20, 900
# Standard deviations, in %: the default uncertainties, and a flowmeter with a U95 of 0.7 %.
SPREADS = {
    "pressure": 0.05,
    "temperature": 0.035,
    "density": 0.05,
    "sound_speed": 0.05,
    "flow": 0.35,
}


def pair(seed, folder, restless, *errors):
    random = Random(seed)
    pascal = random.choice((1e6, 4e6, 6.5e6))
    kept = random.choice((0.995, 0.995, 0.9, 0.5))
    pressures = [(0, 1), (600, 1), (900, 0.9), (1500, 1.05)] if restless else [(0, 1)]
    main = {"pressure_pa": [(t, pascal * share) for t, share in pressures], "gas": LEAN}
    if restless:
        main["flow_m3_h"] = [(300, 10_000), (330, 3_000), (1200, 3_000), (1260, 12_000)]
        main["gas"] = [(1600, LEAN), (1900, RICH)]
    check = {"pressure_pa": [(t, kept * p) for t, p in main["pressure_pa"]], "temperature_k": 290}
    for run in series.FIRST_UNITS:
        errors += tuple((run, n, "offset_pct", random.gauss(0, s)) for n, s in SPREADS.items())
        errors += ((run, "density", "lag_s", random.uniform(5, 60)),)
    scenario = Scenario.model_validate(series.scenario(main, check, *errors) | {"seed": seed})
    (folder := folder / str(seed)).mkdir()
    return Bench(write_config(folder, series.settings()), scenario)


def alarms(site):
    return [m for m in site.broker.payloads("check/alarms/comparison") if m["state"] == "alarm"]


@pytest.mark.timeout(600)
def test_sound_pairs_raise_few_alarms(tmp_path):
    causes = []
    for seed in range(100, 100 + 2 * PAIRS):
        with pair(seed, tmp_path, restless=True) as site:
            site.run(2700)
            causes += (f"{seed}: {alarm['cause']}" for alarm in alarms(site)[:1])
    print(f"\n{len(causes)} of {2 * PAIRS} sound pairs alarmed", *causes, sep="\n")
    assert len(causes) <= 2


@pytest.mark.parametrize(("name", "size_pct"), [("flow", 2), ("pressure", 0.5)])
def test_a_fault_is_caught_and_the_sound_meter_is_never_blamed(tmp_path, name, size_pct):
    caught = named = 0
    step = ("main", name, "drift_pct", [(FAULT_AT_S, 0), (FAULT_AT_S, size_pct)])
    for seed in range(PAIRS):
        with pair(seed, tmp_path, False, step) as site:
            site.run(FAULT_AT_S + 660)
            causes = "".join(alarm["cause"] for alarm in alarms(site))
            caught, named = caught + bool(causes), named + ("main is suspect" in causes)
            assert "check is suspect" not in causes
    print(f"\n{name} {size_pct} % high: {caught} of {PAIRS} caught in 11 minutes, {named} named")
    assert caught >= 0.75 * PAIRS

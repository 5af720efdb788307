"""A record holds what it takes to restate its period."""

import pytest

from meterd import Analyser
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.metering.totals.amounts import Totals
from tests.sources import NO_DENSITY, with_device
from tests.support import (
    DENSITY,
    HOUR_S,
    LEAN,
    PRESSURE,
    RICH,
    instruments,
    stored_periods,
    take_sample,
    write_config,
)

SLOW = {"site.cycle_s": 5}
GAS_READINGS = ("temperature_k", "pressure_pa", "density_kg_m3", "sound_speed_m_s")


def energy_mj(readings, line_volume_m3):
    gas = Analyser().estimate(*(readings[key] for key in GAS_READINGS))
    mol_m3 = readings["pressure_pa"] / (gas.z * GAS_CONSTANT_J_MOL_K * readings["temperature_k"])
    return line_volume_m3 * mol_m3 * gas.gross_heat_j_mol / 1e6


def hour(site):
    return site.broker.payloads("main/records/hour")[0]


def test_an_hours_segments_give_its_energy_where_its_averages_do_not(bench):
    site = bench(
        SLOW | {"runs.main.smoothing_s": 0},
        gas=[(900, LEAN), (2100, RICH)],
        pressure_pa=[(0, 3e6), (1800, 3.3e6), (1800, 6e6)],
        temperature_k=[(0, 280), (HOUR_S, 300)],
    )
    site.run(HOUR_S)
    record = hour(site)
    metered_mj, volume_m3 = record["forward"]["energy_mj"], record["forward"]["line_volume_m3"]
    parts = [energy_mj(s["readings"], s["forward"]["line_volume_m3"]) for s in record["segments"]]
    assert sum(parts) == pytest.approx(metered_mj, rel=5e-4)
    assert energy_mj(record["averages"], volume_m3) != pytest.approx(metered_mj, rel=0.01)
    assert len(record["segments"]) < 30


def test_a_steady_hour_has_one_segment_with_the_readings_as_they_came(bench):
    driver = "template-density-meter"
    meter = {"device_applies": ["temperature", "sound_speed"]}
    fixed = {"density_kg_m3": 2.7, "meter_temperature_k": 308}
    site = bench(
        SLOW
        | {"devices.dt1.driver": driver, "runs.main.density_meter": meter}
        | {"runs.main.error_curve": [[0, 2]], "runs.main.frozen_after_s": 2 * HOUR_S},
        scenario={"devices": instruments(density={"driver": driver, "fixed": fixed})},
    )
    site.run(HOUR_S)
    (segment,) = hour(site)["segments"]
    assert segment["readings"]["density_kg_m3"] == pytest.approx(2.7)
    assert hour(site)["averages"]["density_kg_m3"] == pytest.approx(2.7 * 308 / 293.15, rel=2e-3)
    (stored,) = stored_periods(site, "hour")[0].period.accumulation.segments
    assert stored.indicated_m3 == pytest.approx(10_000)
    assert segment["forward"]["line_volume_m3"] == pytest.approx(10_000 / 1.02)


def test_segments_part_at_a_new_analysis_a_new_instrument_a_fault_and_an_outage(bench, tmp_path):
    spare = {"unit": 5, "driver": "generic-density"}
    site = bench(SLOW, scenario={"devices": [*instruments(), spare], "noise_pct": 1e-3})
    site.run(600)
    assert site.command("calibrate", *take_sample(site, tmp_path)).returncode == 0
    site.run(600)
    write_config(tmp_path, SLOW | {"devices.dt1.unit": DENSITY + 1})
    site.reload()
    site.run(600)
    site.station.set_online(PRESSURE, False)
    site.run(300)
    site.stop()
    site.clock.advance(100)
    site.station.set_online(PRESSURE, True)
    site.start()
    site.run(1400)

    first, calibrated, replaced, substituted, away = hour(site)["segments"]
    assert (first["analysis"], replaced["analysis"]) == (None, calibrated["analysis"])
    assert calibrated["analysis"] == "laboratory 2026-01-01T00:10:00.000Z"
    assert first["instruments"] == calibrated["instruments"]
    assert dict(first["instruments"].items() ^ replaced["instruments"].items()).keys() == {
        "density"
    }
    assert replaced["readings"].keys() - substituted["readings"].keys() == {"pressure_pa"}
    assert (away["duration_s"], away["readings"]) == (100, {})
    for span in "minute", "hour", "day":
        for record in stored_periods(site, span):
            whole = record.period.accumulation
            assert sum((s.totals for s in whole.segments), Totals()) == whole.totals


def test_a_chromatographs_results_are_raw_readings(bench):
    config, scenario = with_device("chromatograph")
    site = bench(config | NO_DENSITY, scenario=scenario, gas=RICH)
    site.run(120)
    (segment,) = stored_periods(site, "minute")[1].period.accumulation.segments
    assert segment.analysis == "chromatograph"
    assert {n: segment.readings[f"chromatograph.{n}"] for n in RICH} == pytest.approx(RICH)

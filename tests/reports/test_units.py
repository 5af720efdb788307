"""The factors are those of NIST Special Publication 811, appendix B."""

import csv
import json
import re

import pytest

from meterd import Analyser

PSI_PA, FT3_M3, LB_KG, MMBTU_MJ = 6894.757, 0.02831685, 0.4535924, 1055.056
BTU_FT3_MJ_M3, LB_FT3_KG_M3 = 0.03725895, 16.01846


@pytest.fixture
def site(bench):
    extra = {"pressure": "pt1", "temperature": "tt1", "flow": "ft1", "analysis": {"methane": 1}}
    runs = {f"runs.extra{n}": extra for n in range(3)}
    site = bench({"site.display_units": "us", **runs}, pressure_pa=4e6)
    site.run(70)
    site.totals()
    return site


def test_status_in_us_units(site):
    live, text = site.live(), site.command("status", "--run", "main").stdout
    expected = {
        ("pressure", "psia"): live["pressure_pa"] / PSI_PA,
        ("temperature", "°F"): live["temperature_k"] * 1.8 - 459.67,
        ("density", "lb/ft³"): live["density_kg_m3"] / LB_FT3_KG_M3,
        ("sound speed", "ft/s"): live["sound_speed_m_s"] / 0.3048,
        ("line flow", "ft³/h"): live["line_flow_m3_h"] / FT3_M3,
        ("energy rate", "MMBtu/h"): live["energy_rate_mw"] * 3600 / MMBTU_MJ,
        ("gross CV", "Btu/ft³"): live["calorific_value_mj_m3"] / BTU_FT3_MJ_M3,
        ("hydrate margin", "°F"): live["hydrate_margin_k"] * 1.8,
    }
    shown = {key: re.search(r"{} +(\S+) {}".format(*key), text)[1] for key in expected}
    for key, value in expected.items():
        assert float(shown[key].replace(",", "")) == pytest.approx(value, rel=1e-5, abs=0.06)
    assert "at 20/20" in text
    assert "14.696 psia" in text
    line = next(x for x in site.command("status").stdout.splitlines() if x.startswith("main"))
    assert line.split()[2:4] == [shown["energy rate", "MMBtu/h"], shown["gross CV", "Btu/ft³"]]
    assert (
        "4,000.0 kPa" in site.command("status", "--run", "main", "--display-units", "metric").stdout
    )
    assert (
        json.loads(site.command("status", "--format", "json").stdout)["runs"]["main"]["live"]
        == live
    )


def test_reports_in_us_units(site, tmp_path):
    def report(*options):
        return site.command("report", "--by", "minute", "--run", "main", *options).stdout

    def closed(rows):
        return next(row for row in rows if row["state"] == "closed")

    metric = closed(json.loads(report("--format", "json", "--display-units", "Metric"))["periods"])
    amounts, means = metric["forward"], metric["averages"]
    forward = {
        "energy_mmbtu": amounts["energy_mj"] / MMBTU_MJ,
        "base_volume_mcf": amounts["base_volume_m3"] / FT3_M3 / 1000,
        "line_volume_mcf": amounts["line_volume_m3"] / FT3_M3 / 1000,
        "mass_lb": amounts["mass_kg"] / LB_KG,
    }
    averages = {
        "pressure_psia": means["pressure_pa"] / PSI_PA,
        "temperature_f": means["temperature_k"] * 1.8 - 459.67,
        "density_lb_ft3": means["density_kg_m3"] / LB_FT3_KG_M3,
        "sound_speed_ft_s": means["sound_speed_m_s"] / 0.3048,
        "calorific_value_btu_ft3": means["calorific_value_mj_m3"] / BTU_FT3_MJ_M3,
        "z": means["z"],
    }
    us = closed(json.loads(report("--format", "json"))["periods"])
    assert us["forward"] == pytest.approx(forward)
    assert {key: us["averages"][key] for key in averages} == pytest.approx(averages)
    row = closed(csv.DictReader(report("--format", "csv").splitlines()))
    assert {key: float(row[f"forward_{key}"]) for key in forward} == pytest.approx(forward)
    assert {key: float(row[f"average_{key}"]) for key in averages} == pytest.approx(averages)
    assert (row["reference"], row["reference_pressure_psia"]) == ("20/20", "14.695949")
    table = report("--unit", "GJ", "--plot", tmp_path / "plot.svg")
    assert f"{averages['calorific_value_btu_ft3']:,.1f}" in table
    for text in table, (tmp_path / "plot.svg").read_text():
        assert all(word in text for word in ("GJ", "Btu/ft³", "20/20", "14.696 psia"))


def test_a_contracts_base_pressure_and_units(bench):
    louisiana = "60F/60F at 15.025 psia"
    settings = {"site.reference": "60F/60F at 103.594 kPa", "site.display_units": "us"}
    settings |= {"site.units": ["Dth", "MMcf/d"], "runs.main.hydrate.water_content": "7 lb/MMscf"}
    site = bench(settings)
    site.run(70)
    totals, live = site.totals(), site.live()
    assert totals["reference"] == live["reference"] == louisiana
    usual = Analyser(reference="60F/60F").estimate(*map(live.get, Analyser.inputs))
    ratio = live["calorific_value_mj_m3"] / usual.calorific_value_mj_m3
    assert ratio == pytest.approx(15.025 / 14.696, rel=1e-4)
    water = site.daemon.config.runs["main"].hydrate.water_content
    assert water == pytest.approx(7 / 47_484 * 14.696 / 15.025, rel=1e-5)

    status = site.command("status").stdout
    assert f"{live['base_flow_m3_h'] * 24 / FT3_M3 / 1e6:.3f} MMcf/d" in status
    assert "14.696" not in status
    options = "report", "--unit", "kWh/m3", "--unit", "Ccf", "--format"
    row = list(csv.DictReader(site.command(*options, "csv").stdout.splitlines()))[-1]
    assert (row["reference"], row["reference_pressure_psia"]) == (louisiana, "15.025")
    energy_mj, volume_m3 = (totals["forward"][key] for key in ("energy_mj", "base_volume_m3"))
    expected = {
        "forward_energy_dth": energy_mj / MMBTU_MJ,
        "forward_base_volume_ccf": volume_m3 / FT3_M3 / 100,
        "average_calorific_value_kwh_m3": energy_mj / volume_m3 / 3.6,
    }
    assert {key: float(row[key]) for key in expected} == pytest.approx(expected, rel=1e-5)
    pinned = json.loads(site.command("report", "--format", "json", "--display-units", "us").stdout)
    assert pinned["reference_pressure_psia"] == pytest.approx(15.025)
    assert "energy_mmbtu" in pinned["periods"][-1]["forward"]

import csv
import io
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from meterd import Analyser, Analysis
from meterd.calc.energy.options import CalcSettings
from meterd.calc.energy.sampling import ReadingsAtSampling
from meterd.calc.energy.table import calculate
from meterd.errors import InputError
from meterd.gas.composition import to_fractions
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.conductivity import cell_readings
from meterd.testing import run_command
from tests.gases import gas, named, truth

START = datetime(2024, 2, 13, 6, tzinfo=UTC)
HEADER = "time,temperature_k,pressure_pa,density_kg_m3,sound_speed_m_s,flow (m3/s)"
COMPONENTS = list(gas(oxygen=0))
AIRY = gas(nitrogen=0.0079, oxygen=0.0021)
OFF = (1, 1, 1.002, 1)


def at(hour):
    return (START + timedelta(hours=hour)).isoformat()


def read(in_line, factors=OFF, pressure_pa=4e6):
    return truth(in_line, 288.15, pressure_pa)[0][0] * factors


def export(*rows):
    return "\n".join([HEADER, *(f"{at(n)},{','.join(map(str, r))},1" for n, r in enumerate(rows))])


def laboratory(*samples):
    lines = [["Sampled", "Certificate", *COMPONENTS]]
    for hour, one in samples:
        lines.append([at(hour), f"C{hour}", *(str(100 * one.get(n, 0)) for n in COMPONENTS)])
    return "\n".join(map(",".join, lines))


def true_mw(in_line):
    heat_j_mol = properties(to_fractions(in_line), parse_reference("20/20")).gross_heat_j_mol
    return heat_j_mol * 4 / (truth(in_line, 288.15, 4e6)[1][0] * GAS_CONSTANT_J_MOL_K * 288.15)


@pytest.fixture
def calc(tmp_path):
    def run(text, **options):
        (tmp_path / "in.csv").write_text(text)
        for name in {"analyses", "analysis"} & set(options):
            (tmp_path / f"{name}.csv").write_text(options[name])
            options[name] = tmp_path / f"{name}.csv"
        out = io.StringIO()
        summary = calculate(tmp_path / "in.csv", out, CalcSettings(**options))
        return list(csv.DictReader(out.getvalue().splitlines())), summary

    return run


def test_every_row_is_restated_from_all_the_analyses(calc):
    text = export(*[read(gas())] * 6)
    (plain, *_), _ = calc(text)
    (row, *_), summary = calc(text, analyses=laboratory((4, gas()), (2.3, gas())))
    assert "2 of 2 used" in summary
    assert float(plain["energy_rate_mw"]) != pytest.approx(true_mw(gas()), rel=5e-3)
    assert float(row["energy_rate_mw"]) == pytest.approx(true_mw(gas()), rel=2e-3)
    readings = {name: float(value) for name, value in named(read(gas())).items()}
    start_s = START.timestamp()
    both = [Analysis(time_s=start_s + 3600 * h, composition=gas(), **readings) for h in (2.3, 4)]
    for cells, analyses in (row, both), (plain, []):
        found = Analyser().with_analyses(analyses).estimate(time_s=start_s, **readings)
        assert float(cells["energy_rate_mw"]) == pytest.approx(found.line_energy_mj_m3, rel=1e-6)
        assert float(cells["energy_u95_pct"]) == pytest.approx(found.energy_u95_pct, rel=1e-4)
        assert list(cells)[-1] == "energy_u95_pct"


def test_an_analysis_with_air_is_left_out_unless_accepted(calc):
    text, table = export(*[read(gas(), 1)] * 2), laboratory((1, AIRY))
    rows, summary = calc(text, analyses=table)
    assert "('C1') left out" in summary
    assert "air in the sample bottle" in summary
    assert rows == calc(text)[0]
    accepted, summary = calc(text, analyses=table, accept=True)
    assert "1 of 1 used" in summary
    assert accepted != rows


def test_an_analysis_needs_a_sound_row_with_flow_near_it(calc):
    text = export(*[read(gas())] * 2).removesuffix("1") + "0"
    _, summary = calc(text, analyses=laboratory((1.5, gas()), (30, gas())), accept=True)
    assert summary.count("within an hour") == 2
    assert "0 of 2 used" in summary


@pytest.mark.parametrize(
    ("heading", "volumes"),
    [
        ("counter (m3)", [0, 9, 18, 27, 27, 27, 27, 27, 27]),
        ("volume (m3)", [0, 9, 18, 27, 27, 27, 27, 27, 27]),
        ("volume (m3)", [9, 8, 9, 7, 0, 0, 0, 0, 0]),
        ("hourly volume (m3)", [9, 9, 9, 9, 0, 0, 0, 0, 0]),
    ],
)
def test_a_volume_shows_the_rows_with_no_flow_too(calc, heading, volumes):
    header, *rows = export(*[read(gas())] * len(volumes)).splitlines()
    lines = [f"{row[:-1]}{volume}" for row, volume in zip(rows, volumes, strict=True)]
    text = "\n".join([header.replace("flow (m3/s)", heading), *lines])
    _, summary = calc(text, analyses=laboratory((1, gas()), (6, gas())))
    assert "('C6') left out: No sound row" in summary
    assert "1 of 2 used" in summary


def test_an_analysis_clears_a_gas_that_looks_like_a_mistake(calc):
    poor = gas(nitrogen=0.12)
    text = export(read(poor, 1, 5e6))
    assert "gauge" in calc(text)[0][0]["reason"]
    assert calc(text, analyses=laboratory((0, poor)))[0][0]["quality"] == "good"


def test_an_accepted_analysis_does_not_clear_a_real_mistake(calc):
    text = export(read(gas(), (1, 0.975, 1, 1)))
    (row,), summary = calc(text, analyses=laboratory((0, gas())), accept=True)
    assert "gauge" in summary
    assert row["reason"].startswith("pressure: gauge")


def test_rows_with_a_fault_or_no_time_are_not_good(calc):
    text = export(read(gas()), read(gas(), (1, 1, 1.012, 1)), read(gas())).replace(at(2), "?")
    rows, _ = calc(text, analyses=laboratory((0, gas())))
    assert [row["quality"] for row in rows] == ["good", "disturbed", "bad"]


def test_a_history_tells_a_fault_from_another_gas(calc):
    weekly = [(168 * week, gas()) for week in range(8)]
    text = export(*[read(gas())] * (weekly[-1][0] + 1), read(gas(), (1, 1, 1.012, 1)))
    rows, _ = calc(text, analyses=laboratory(*weekly))
    assert rows[-1]["reason"].startswith("instruments")


def test_readings_are_averaged_across_chunks_unless_the_gas_was_changing():
    sampled = ReadingsAtSampling([0, 1000], ["sound_speed_m_s"])
    for times_s, speeds in ([-100, 200, 990], [400, 500, 400]), ([1010, 100], [404, 400.2]):
        sampled.add(np.array(times_s), {"sound_speed_m_s": np.array(speeds)})
    assert sampled.readings(0) == {"sound_speed_m_s": pytest.approx(400.1)}
    with pytest.raises(InputError, match="changing"):
        sampled.readings(1)


def test_times_with_no_offset_need_a_zone_beside_times_with_one(calc):
    text, table = export(read(gas())), laboratory((1, gas())).replace("+00:00", "")
    with pytest.raises(InputError, match="--time-zone"):
        calc(text, analyses=table)
    assert "1 of 1 used" in calc(text, analyses=table, time_zone="Europe/Berlin")[1]


def test_a_known_gas_needs_only_temperature_and_pressure(calc):
    report = "\n".join(f"{name},{share}" for name, share in gas().items())
    rows, _ = calc("T (K),P (bar),flow (m3/s)\n288.15,40,1\n,40,1", analysis=report)
    assert [row["quality"] for row in rows] == ["good", "bad"]
    assert float(rows[0]["energy_rate_mw"]) == pytest.approx(true_mw(gas()), rel=1e-4)
    assert float(rows[0]["energy_u95_pct"]) > float(rows[0]["calorific_value_u95_pct"]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--analyses", "lab.csv"), "not standard input"),
        (("--analyses", "lab.csv", "--analysis", "gas.csv"), "neither"),
        (("--accept",), "is for --analyses"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    done = run_command("calc", "-", *options)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_sensor_cell_learns_too(calc):
    kelvin, pascal, speed, cold, co2, *_ = cell_readings(to_fractions(gas()), 293.15, 1.2e5)
    text = (
        "time,T (K),P (bar),cell T (K),cell P (Pa),SOS (m/s),conductivity (W/(m·K)),CO2 (mol/mol),"
        f"flow (m3/s)\n{at(0)},288.15,40,{kelvin},{pascal},{speed},{1.01 * cold},{co2},1"
    )
    (row,), _ = calc(text, analyses=laboratory((0, gas())))
    assert float(row["energy_rate_mw"]) == pytest.approx(true_mw(gas()), rel=3e-3)

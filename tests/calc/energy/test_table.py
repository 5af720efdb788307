from datetime import datetime, timedelta

import pytest

from meterd import Analyser, ConductivityAnalyser
from meterd.errors import InputError
from meterd.gas.composition import to_fractions
from meterd.gas.gerg2008 import line_state
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.testing import run_command
from tests.support import RICH, meterd

HEADER = "temperature_k,pressure_pa,density_kg_m3,sound_speed_m_s"
ROW = "293.15,400000,2.8395,428.08"
CLEAN = f"{HEADER}\n{ROW}\n"
HEAT = "calorific_value_mj_m3"


def flowing(*rows):
    """From pairs of seconds and m³/h."""
    return f"time_s,flow_m3_h,{HEADER}\n" + "".join(f"{t},{q},{ROW}\n" for t, q in rows)


def column(rows, name):
    return [float(row[name]) if row[name] else None for row in rows]


def test_results_are_those_of_the_api(calc):
    text = f"{HEADER},H2 (mol %),carbon_dioxide\n{ROW},2,0.01\n"
    (row,) = calc(text, reference="15/15")
    gas = Analyser(reference="15/15").estimate(293.15, 4e5, 2.8395, 428.08, 0.02, 0.01)
    for name in ("z", HEAT, "calorific_value_u95_pct", "wobbe_index_mj_m3"):
        assert float(row[name]) == pytest.approx(getattr(gas, name), rel=1e-6)


@pytest.mark.parametrize("heading", ["Wasserstoff (mol %)", "Hydrogène (% mol)", "idrogeno [%]"])
def test_hydrogen_is_read_in_other_languages(calc, heading):
    blend = calc(f"{HEADER},H2 (mol %)\n{ROW},10\n")
    assert column(calc(f"{HEADER},{heading}\n{ROW},10\n"), HEAT) == column(blend, HEAT)
    assert column(blend, HEAT) != column(calc(CLEAN), HEAT)


@pytest.mark.parametrize("heading", ["xH2 (%)", "mol % H2", "Wasserstoffanteil (%)", "y_CO2 mol"])
def test_a_column_that_may_be_a_share_is_not_passed_over(calc, heading):
    with pytest.raises(InputError, match=r"may be the (hydrogen|carbon_dioxide)"):
        calc(f"{HEADER},{heading}\n{ROW},10\n")


@pytest.mark.parametrize("heading", ["H2S (ppm)", "H2O (ppm)", "H2 alarm", "Kohlenwasserstoff (%)"])
def test_a_column_of_something_else_is_passed_over(calc, heading):
    assert column(calc(f"{HEADER},{heading}\n{ROW},10\n"), HEAT) == column(calc(CLEAN), HEAT)


@pytest.mark.parametrize(
    "text",
    [
        "Temp (°F),P [psia],Density (lb/ft³),SOS (ft/s)\n68,58.0150951,0.17726419,1404.461942",
        "\ufeffExport; pressure\r\n\r\nT °C;P bar(a);Line density, kg/m3;Speed of sound m/s\r\n"
        ";;;\r\n20,0;4;2,8395;428,08\r\n",
        "sep=;\nT (°C);P (Pa);rho (kg/m³);VOS (m/s)\n20;400.000;2,8395;428,08".encode("cp1252"),
        "Temperature\tPT-101 Pressure\tDensity\tSoundSpeed\ndegC\tkPa\tkg/m3\tm/s\n"
        "20\t400\t2.8395\t428.08",
        f'{HEADER},Ambient temperature (°C),Pressure status\n293.15, "400,000",2.8395,428.08,5,ok',
    ],
)
def test_files_as_they_are_saved(calc, text):
    assert column(calc(text), HEAT) == pytest.approx(column(calc(CLEAN), HEAT), rel=1e-5)


def test_a_row_with_a_mistake_of_setting_up_is_disturbed(calc):
    line = line_state(to_fractions(RICH), 288.15, 6e6)
    states = [(288.15, 6e6), (288.15, 6e6 - 101_325), (332.15, 6e6), (288.15, 6e6 + 101_325)]
    cells = f"{line.density_kg_m3},{line.sound_speed_m_s}"
    text = f"{HEADER}\n" + "".join(f"{kelvin},{pascal},{cells}\n" for kelvin, pascal in states)
    right, gauge, fahrenheit, _ = calc(text)
    assert (right["quality"], right["reason"]) == ("good", "")
    assert (gauge["quality"], gauge["in_range"]) == ("disturbed", "true")
    assert gauge["reason"] == "pressure: gauge pressure seems to be taken for absolute"
    assert fahrenheit["reason"] == "temperature: °F seems to be taken for °C"
    twice, right, *_ = calc(text.replace("pressure_pa", "P (Pa g)"), atmosphere="101325 Pa")
    assert twice["reason"] == "pressure: absolute pressure seems to be taken for gauge"
    assert right["quality"] == "good"


@pytest.mark.parametrize("heading", ["p (barg)", "pressure_bar_g", "Gauge pressure (bar)"])
def test_gauge_pressure_is_good_only_with_the_atmosphere_given(calc, heading):
    text = CLEAN.replace("pressure_pa", heading).replace("400000", "2.98675")
    calm = {"atmosphere_pa": 0}
    (clean,), (assumed,) = calc(CLEAN), calc(text, instruments=calm)
    (weathered,) = calc(text, atmosphere="1013.25 mbar")
    (given,) = calc(text, atmosphere="1013.25 mbar", instruments=calm)
    assert (given["quality"], assumed["quality"]) == ("good", "disturbed")
    (unsure,) = calc(CLEAN, instruments={"atmosphere_pa": 2500})
    for name in HEAT, "calorific_value_u95_pct":
        assert column([given, assumed], name) == pytest.approx(column([clean, unsure], name))
    assert "--atmosphere" in assumed["reason"]
    for name in "calorific_value_u95_pct", "energy_u95_pct":
        assert float(assumed[name]) > float(weathered[name]) > float(given[name])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("density_kg_m3", "x"), "no density column"),
        (CLEAN.replace("pressure_pa", "Pressure"), "'Pressure': names no unit"),
        (f"{HEADER},P (bar)\n{ROW},4", r"'pressure_pa' and 'P \(bar\)' could each"),
        (f"{HEADER},Flow (Sm3/h)\n{ROW},4", "unknown flow unit"),
        (f"{HEADER},H2\n{ROW},0.1", "'H2': names no unit"),
        (f"{HEADER},flow_m3_h,time\n{ROW},4,01/02/2024 10:00", "--date-order"),
        (f"{HEADER},flow_m3_h,time\n{ROW},4,45292.5", "holds no dates"),
        (HEADER.replace(",", ";") + "\n293;400.000;3;428", "'400.000'.*--decimal"),
        (f'{CLEAN}"{ROW}\n{ROW}\n', "line 3: a quotation mark"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (HEADER, "no readings"),
        ("", "empty"),
        ("x" * 200_000, "longer than the limit"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_refusals(calc, text, message):
    with pytest.raises(InputError, match=message):
        calc(text)


def test_a_column_can_be_chosen(calc):
    text = f"{HEADER},PT7 (bar)\n{ROW.replace('400000', '1')},4"
    for choice in ("pressure=PT7", "pressure=PT7 (bar)"):
        assert calc(text, columns=[choice])[0][HEAT] == calc(CLEAN)[0][HEAT]


def test_a_choice_that_would_have_no_effect_is_refused(calc):
    with pytest.raises(InputError, match="hot_conductivity has no use"):
        calc(CLEAN, columns=["hot_conductivity=x"])


def test_bad_rows_get_a_reason_and_no_results(calc):
    reasons = {
        "293.15,,2.8395,428.08": "pressure: empty",
        "Bad Input,400000,inf,428.08": "temperature: not a number; density: not a number",
        "293.15,400000,-9999,428.08": "density: out of range",
        "293.15,400000,2.8395": "sound_speed: empty",
        f"{ROW},1": "more cells than the header has; sound_speed: not a number",
    }
    *bad, good = calc("\n".join([HEADER, *reasons, ROW]))
    assert [row["reason"] for row in bad] == list(reasons.values())
    assert {(row["quality"], row["z"], row["in_range"]) for row in bad} == {("bad", "", "")}
    assert (good["quality"], good["in_range"], good["reason"]) == ("good", "true", "")


def test_doubtful_gas_is_not_good(calc):
    (impossible,) = calc(CLEAN.replace("428.08", "600"))
    assert impossible["quality"] != "good"
    assert impossible["reason"] == "gas: outside the model's range"
    assert calc(CLEAN, run={"max_u95_pct": 0.01})[0]["reason"] == "gas: too uncertain"


def test_copied_text_stays_text(calc):
    notes = ["=1+1", "-2+3", "@A1", "+x", "\t=1", "-5.5", "-1e-3", 'a,"b"\nc']
    quoted = [note.replace('"', '""') for note in notes]
    rows = calc(f"=note,Quality,{HEADER}\n" + "".join(f'"{q}",192,{ROW}\n' for q in quoted))
    assert [row["'=note"] for row in rows] == ["'" + note for note in notes[:5]] + notes[5:]
    assert (rows[0]["input_Quality"], rows[0]["quality"]) == ("192", "good")
    assert calc(f"note,{HEADER}\n-2-3,{ROW}")[0]["note"] == "'-2-3"


def test_energy_against_the_true_gas_over_many_chunks(calc):
    gas = to_fractions({"methane": 0.93, "ethane": 0.04, "propane": 0.01, "nitrogen": 0.02})
    line, true = line_state(gas, 288.15, 4e6), properties(gas, parse_reference("20/20"))
    text = f"Date,Time,flow_m3_h,{HEADER}\n" + "".join(
        f"{datetime(2024, 2, 13, 23) + timedelta(seconds=s):%d/%m/%Y,%H:%M:%S},{s / 10},"
        f"288.15,4e6,{line.density_kg_m3},{line.sound_speed_m_s}\n"
        for s in range(7201)
    )
    rows = calc(text)
    true_mj = 720 * line.density_kg_m3 / true.molar_mass_kg_mol * true.gross_heat_j_mol / 1e6
    assert float(rows[-1]["total_energy_mj"]) == pytest.approx(true_mj, rel=0.005)
    assert float(rows[-1]["total_energy_mj"]) == pytest.approx(
        float(rows[-1]["energy_rate_mw"]) * 3600
    )
    assert {row["quality"] for row in rows} == {"good"}


def test_faults_in_time_and_flow(calc):
    times = [0, 60, 120, 180, 180, 100, 240, 5000, 5060, 5120]
    flows = [1, 1, "x", 1, 1, 1, 1, 1, -1, -1]
    rows = calc(flowing(*zip(times, flows, strict=True)))
    minute = 60 * float(rows[0]["energy_rate_mw"])
    minutes = [value and round(value / minute, 4) for value in column(rows, "energy_mj")]
    assert minutes == [0, 1, None, 2, None, None, 1, None, 0, -1]
    assert [row["reason"] for row in rows[3:8]] == [
        "time: gap, interpolated",
        "time: repeats, not counted",
        "time: goes back, not counted",
        "",
        "time: gap, not counted",
    ]
    totals = [float(rows[-1][f"total_{part}energy_mj"]) for part in ("", "reverse_", "disturbed_")]
    assert totals == pytest.approx([4 * minute, minute, 2 * minute], rel=1e-5)
    assert float(rows[7]["uncounted_s"]) == 4760


def test_a_stray_comma_does_not_turn_decimals_into_thousands(calc):
    rows = calc(flowing((0, "12.345"), (1, '"4,5"'), (2, "12.3450")))
    assert [row["quality"] == "bad" for row in rows] == [False, True, False]
    assert rows[0]["energy_rate_mw"] == rows[2]["energy_rate_mw"]


def test_hourly_rows_count_in_either_order(calc):
    hours = [(0, 100), (3600, 200), (7200, 400)]
    for rows in (calc(flowing(*hours)), calc(flowing(*hours[::-1]))):
        expected_mj = 450 * 3600 * float(rows[1]["energy_rate_mw"]) / 200
        assert float(rows[-1]["total_energy_mj"]) == pytest.approx(expected_mj)
        assert {row["quality"] for row in rows} == {"good"}


def test_the_command():
    done = meterd("calc", "-", "--instrument", "density_pct=0.1", input=CLEAN)
    assert done.stdout.splitlines()[1].rpartition(",")[0].endswith(",20/20,true,good,")
    assert "1 good" in done.stderr
    refused = run_command("calc", "-", "--atmosphere", "1 kPa")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "atmosphere" in refused.stderr


CELL = "sound speed (m/s),Thermal conductivity (mW/(m·K)),CO2 (mol %),hot conductivity [mW/m/K]"


def test_a_sensor_cell_stands_in_for_density(calc):
    header = f"T (°C),P (bar),Cell temperature (°C),Cell pressure (kPa),{CELL}"
    cells = ["433.5,32.6,0.5,39.9", "433.5,32.6,0.5,", "433.5,32.6,,39.9"]
    two, one, bad = calc(header + "".join(f"\n10,60,20,110,{cell}" for cell in cells))
    for row, hot in ((two, 0.0399), (one, None)):
        gas = ConductivityAnalyser().estimate(293.15, 110e3, 433.5, 0.0326, 0.005, hot, 283.15, 6e6)
        for name in ("z", HEAT, "calorific_value_u95_pct"):
            assert float(row[name]) == pytest.approx(getattr(gas, name), rel=1e-5)
    assert (bad["quality"], bad["reason"]) == ("bad", "carbon_dioxide: empty")


def test_one_state_is_the_cells_and_a_blend_is_doubted(calc):
    text = f"T (°C),P (kPa),{CELL},H2 (%)\n20,110,433.5,32.6,0.5,39.9,2\n"
    (row,) = calc(text)
    assert row["in_range"] == "true"
    assert "blends" in row["reason"]

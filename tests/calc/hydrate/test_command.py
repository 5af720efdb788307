import csv
import io
import json

import pytest

from meterd.testing import run_command

GAS = "--gas CH4=93.2,C2=4.25,C3=1.61,CO2=0.51,N2=0.43"


def run(arguments):
    done = run_command("hydrate", "--models", "physical", *arguments.split())
    return done.returncode, done.stdout, done.stderr


def ask(arguments):
    return json.loads(run(f"{GAS} {arguments} --json")[1])


def test_either_condition_gives_the_measured_other():
    assert ask("--pressure 4.82MPa")["line"]["hydrate_temperature_k"] == pytest.approx(
        286.7, abs=0.7
    )
    line = ask("--temperature 286.7K")["line"]
    assert line["hydrate_pressure_pa"] == pytest.approx(4.82e6, rel=0.1)
    assert line["limit_pressure_pa"] < line["hydrate_pressure_pa"]
    assert line["verdict"] is None


def test_each_remedy_restores_the_margin_behind_a_regulator():
    reduction = "--pressure 70bar --outlet-pressure 30bar"
    wet = ask(f"{reduction} --temperature 295K")
    assert (wet["line"]["verdict"], wet["outlet"]["verdict"]) == ("clear", "hydrate")
    advice = wet["advice"]
    for remedy in (
        f"--temperature {295 + advice['preheat_k']}K",
        f"--temperature 295K --inhibitor methanol={100 * advice['needed_mass_fraction']}%",
    ):
        assert ask(f"{reduction} {remedy}")["outlet"]["margin_k"] == pytest.approx(3, abs=0.01)
    dry = ask(f"{reduction} --temperature 295K --dew-point -10C --dew-point-pressure line")
    assert dry["outlet"]["verdict"] == "clear"
    assert dry["outlet"]["dew_point_k"] < dry["line"]["dew_point_k"] == pytest.approx(263.15)


def test_text_and_plot(tmp_path):
    plot = tmp_path / "curve.png"
    _, out, _ = run(f"{GAS} --pressure 59barg --temperature 5C --water-kg-h 2 --plot {plot}")
    assert "60.01 bar absolute" in out
    assert "hydrate can form" in out
    assert "plus losses" in out
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{GAS} --pressure 60bar --inhibitor metanol=20%", "did you mean 'methanol'"),
        (f"{GAS} --pressure 60bar --inhibitor meg=20", "number and its unit"),
        (f"{GAS} --pressure 60bar --inhibitor meg=90%", "meg"),
        ("--gas CH4=80,C2=7 --pressure 60bar", "add up to 87"),
        (f"{GAS} --pressure 2000bar", "1 kPa to 100 MPa"),
        (f"{GAS} --temperature 60C", "245 to 305 K"),
        (f"{GAS} --pressure 990bar", "above the model's range"),
        (f"{GAS} --pressure 60bar --dew-point -10C", "--dew-point-pressure"),
        (f"{GAS} --pressure 60bar --temperature 5C --outlet-pressure 70bar", "above the pressure"),
        (GAS, "a pressure, a temperature or both"),
        ("--pressure 60bar", "give --gas"),
    ],
)
def test_refusals(arguments, message):
    status, out, err = run(arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_a_table_agrees_with_one_answer_and_a_bad_row_gets_a_reason(tmp_path):
    (tmp_path / "in.csv").write_text(
        "name;CH4;C2;C3;CO2;N2;P (barg);T (°C);MEG (wt%);outlet pressure (bar)\n"
        "=a;93,2;4,25;1,61;0,51;0,43;60;5,5;20;40\n"
        "b;93,2;4,25;1,61;0,51;0,43;60;;;\n"
        "c;80;7;3;0;0;60;5;;\n"
        "d;90;7;3;0;0;high;5;90;\n"
    )
    first, second, *bad = csv.DictReader(io.StringIO(run(str(tmp_path / "in.csv"))[1]))
    one = ask("--pressure 60barg --temperature 5.5C --inhibitor meg=20% --outlet-pressure 40bar")
    assert float(first["outlet_margin_k"]) == pytest.approx(one["outlet"]["margin_k"], abs=1e-3)
    needed = one["advice"]["needed_mass_fraction"]
    assert float(first["needed_meg_mass_fraction"]) == pytest.approx(needed, abs=1e-3)
    assert first["name"] == "'=a"
    assert (second["quality"], second["margin_k"], second["outlet_verdict"]) == ("good", "", "")
    assert [(row["quality"], row["limit_temperature_k"]) for row in bad] == [("bad", "")] * 2
    assert "add up to 90" in bad[0]["reason"]
    assert bad[1]["reason"] == "pressure: not a number; meg: must be 0 to 70 % by mass"


def test_a_long_table_keeps_each_answer_on_its_row(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("pressure (bar),temperature (C)\n" + "30,5\n-1,5\n60,10\n" * 400)
    _, *rows = run(f"{path} {GAS}")[1].splitlines()
    assert rows == rows[:3] * 400
    assert [",good," in row for row in rows[:3]] == [True, False, True]


def test_a_table_with_no_good_row_or_an_unknown_inhibitor(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("pressure (bar),temperature (C)\n-1,5\n")
    assert "0 good, 1 bad" in run(f"{path} {GAS} --outlet-pressure 4bar")[2]
    for unit in "wt%", "Gew.-%":
        path.write_text(f"pressure (bar),DEG ({unit})\n60,5\n")
        assert "unknown inhibitor 'DEG'" in run(f"{path} {GAS}")[2]


@pytest.mark.parametrize("name", ["C3+", "C4s", "Other", "LPG", "C3 (GPM)"])
def test_a_share_that_is_not_understood_refuses_the_table(tmp_path, name):
    path = tmp_path / "in.csv"
    path.write_text(f"CH4,C2,{name},pressure (bar),temperature (C)\n96.5,2.7,0.8,45,10\n")
    status, _, error = run(str(path))
    assert status == 2
    assert name.split()[-1].strip("()") in error


def test_subtotals_and_the_users_own_columns_change_nothing(tmp_path):
    path = tmp_path / "in.csv"
    answers = []
    for names, values in ("", ""), ("C3+,depth,", "2,0.5,"):
        path.write_text(f"{names}CH4,C3,C5+,pressure (bar)\n{values}98,1,1,45\n")
        answers.append(run(str(path))[1].splitlines()[1].removeprefix(values))
    assert answers[0] == answers[1]
    assert ",good," in answers[0]

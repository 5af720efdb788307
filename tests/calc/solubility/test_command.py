import csv
import io
import json

import pytest
from typer.testing import CliRunner

from meterd import brine_solubility_mol_kg
from meterd.calc.solubility.answers import write_table
from meterd.calc.solubility.options import SolubilityOptions
from meterd.cli import app
from meterd.errors import InputError
from meterd.inference.solubility import SolubilityModel

STATE = "--temperature 50C --pressure 149barg --hydrogen 20% --nacl 1.5mol/kg"
EXPECTED = brine_solubility_mol_kg(323.15, 149e5 + 101_325, 0.2, 1.5, 0)


def run(arguments, *more):
    command = ["solubility", *arguments.split(), *map(str, more)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def table(tmp_path, text, **options):
    (path := tmp_path / "states.csv").write_text(text)
    write_table(path, out := io.StringIO(), SolubilityModel(), SolubilityOptions(**options))
    return list(csv.DictReader(out.getvalue().splitlines()))


def test_one_state_as_json_text_and_plot(tmp_path):
    found = json.loads(run(f"{STATE} --brine 2t --json"))
    assert found["dissolved_mol_kg"] == pytest.approx(EXPECTED)
    assert found["base_volume_m3"] == pytest.approx(EXPECTED * 2000 / 1.08766 * 0.02405, rel=3e-3)
    assert "upper estimate" in run(STATE, "--plot", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--pressure 150bar", "give --temperature, --hydrogen, --nacl"),
        (f"{STATE} --cacl2 20g/L", "mol per kg of water"),
        (f"{STATE} --cacl2 3mol/kg", "at most 6"),
        (f"{STATE} --brine 5m3", "mass unit"),
    ],
)
def test_bad_options_name_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        run(arguments)


def test_a_table_keeps_its_bad_rows_and_takes_the_rest_from_options(tmp_path):
    text = "Well 4\nT (°C);P (barg);NaCl (mol/kg)\n50;149;1,5\n;149;1,5\n250;149;1,5\n50;149;\n"
    rows = table(tmp_path, text, hydrogen="20%", temperature="50C")
    assert [float(row["dissolved_mol_kg"]) for row in rows[:2]] == pytest.approx([EXPECTED] * 2)
    assert [row["dissolved_mol_kg"] for row in rows[2:]] == ["", ""]
    assert [row["reason"].split(":")[0] for row in rows] == ["", "", "temperature", "nacl"]


@pytest.mark.parametrize("heading", ["CaCl2 (g/L)", "cacl2_ppm", "CaCl2", "CaCl2 (mmol/kg)"])
def test_a_salt_in_another_unit_is_refused(tmp_path, heading):
    with pytest.raises(InputError, match="mol per kg of water"):
        table(tmp_path, f"T (°C),P (bar),H2 (%),{heading}\n50,150,20,1\n", nacl="0")


@pytest.mark.parametrize("chosen", ["nacl=Salt", "nacl=Salt (mol/kg)"])
def test_a_salt_column_can_be_chosen(tmp_path, chosen):
    text = "T (°C),P (barg),H2 (%),Salt (mol/kg),Ca Cl₂ [molal]\n50,149,20,1.3,0.1\n"
    (row,) = table(tmp_path, text, column=[chosen])
    assert float(row["dissolved_mol_kg"]) == pytest.approx(EXPECTED)

import json

import numpy as np
import pytest

from meterd.errors import InputError
from meterd.gas.composition import to_fractions
from meterd.gas.gerg2008 import line_state
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference


def as_printed(gas):
    return {
        "molar_mass": gas.molar_mass_kg_mol * 1e3,
        "z": gas.reference_z,
        "gross_molar": gas.gross_heat_j_mol / 1e3,
        "gross_mass": gas.gross_heat_j_mol / gas.molar_mass_kg_mol / 1e6,
        "gross_volume": gas.calorific_value_mj_m3,
        "net_volume": gas.net_calorific_value_mj_m3,
        "density": gas.reference_density_kg_m3,
        "relative_density": gas.relative_density,
        "gross_wobbe": gas.wobbe_index_mj_m3,
        "net_wobbe": gas.net_calorific_value_mj_m3 / gas.relative_density**0.5,
    }


def assert_to_the_printed_digit(composition, reference, expected):
    found = as_printed(properties(to_fractions(composition), parse_reference(reference)))
    for name, printed in expected.items():
        decimals = len(str(printed).partition(".")[2])
        assert round(float(found[name]), decimals) == printed, name


def test_annex_d2():
    gas = {
        "methane": 0.933212,
        "ethane": 0.025656,
        "propane": 0.015368,
        "nitrogen": 0.01035,
        "carbon_dioxide": 0.015414,
    }
    expected = {"molar_mass": 17.38843, "z": 0.99776224, "gross_volume": 38.410611}
    assert_to_the_printed_digit(gas, "15/15", expected)


@pytest.mark.parametrize("index", range(4))
def test_every_worked_example(shared, index):
    example = json.loads((shared / "data/iso6976_examples.json").read_text())["examples"][index]
    reference = f"{example['combustion_c']}/{example['metering_c']}"
    assert_to_the_printed_digit(example["composition"], reference, example["expected"])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("60f/60F", "60F/60F"),
        ("15 °C / 15 °C", "15/15"),
        ("25/0", "25/0"),
        ("25/0 at 1.01325 bar", "25/0"),
        ("60F/60F at 14.696 psia", "60F/60F"),
        ("60 °F/60 °F @14.730psi", "60F/60F at 14.73 psia"),
        ("60F/60F AT 101.56 kPa", "60F/60F at 14.73 psia"),
        ("60F/60F at 15.025 psia", "60F/60F at 15.025 psia"),
        ("15/15 at 1 bara", "15/15 at 100 kPa"),
    ],
)
def test_reference_spellings(text, name):
    assert parse_reference(text).name == name
    assert parse_reference(text) == parse_reference(name)


@pytest.mark.parametrize(
    ("pressure", "cause"),
    [
        ("0.25 psig", "is gauge"),
        ("14.73 kPa", "90 to 110 kPa"),
        ("14.73", "a number and its unit"),
        ("14,73 psia", "decimal point"),
        ("30 inHg", "unknown pressure unit"),
    ],
)
def test_a_wrong_base_pressure_names_the_cause(pressure, cause):
    with pytest.raises(InputError, match=f"base pressure.*{cause}"):
        parse_reference(f"60F/60F at {pressure}")


@pytest.mark.parametrize("pascal", [90e3, 110e3])
def test_compression_factors_follow_the_base_pressure_as_in_gerg_2008(pascal):
    def change(composition):
        at = [line_state(to_fractions(composition), 288.15, p).z for p in (pascal, 101_325)]
        return at[0] / at[1]

    gas, air = {"methane": 0.9, "ethane": 0.1}, {"nitrogen": 0.781, "oxygen": 0.21, "argon": 0.009}
    references = map(parse_reference, (f"15/15 at {pascal} Pa", "15/15"))
    here, usual = (properties(to_fractions(gas), reference) for reference in references)
    assert here.calorific_value_mj_m3 / usual.calorific_value_mj_m3 == pytest.approx(
        pascal / 101_325 / change(gas), abs=5e-6
    )
    assert here.relative_density / usual.relative_density == pytest.approx(
        change(air) / change(gas), abs=5e-6
    )


@pytest.mark.parametrize("text", ["20", "25/25", "15/15/15", "standard", ""])
def test_unknown_reference_says_what_is_right(text):
    with pytest.raises(InputError, match="such as 15/15"):
        parse_reference(text)


@pytest.mark.parametrize(
    ("composition", "message"),
    [
        ({"methane": 95, "ethane": 5}, "add up to 100"),
        ({"methan": 1}, "did you mean 'methane'"),
        ({"methane": 1.1, "ethane": -0.1}, "ethane must be"),
        ({"methane": np.nan}, "methane must be"),
        ({}, "add up to 0"),
    ],
)
def test_wrong_composition_names_the_cause(composition, message):
    with pytest.raises(InputError, match=message):
        to_fractions(composition)

import pytest

from meterd.testing import run_command
from tests.support import LEAN, instruments, meterd, write_config

DRIVER = "template-density-meter"
METER = {"k0": -109.934, "k1": -0.0035718, "k2": 0.000432733, "k18": 0, "k19": 0, "k3": 0, "k4": 1}


@pytest.fixture
def probe(served, tmp_path):
    url = served(
        scenario={"devices": instruments(density={"driver": DRIVER})}, gas=LEAN, pressure_pa=4e6
    )

    def run(*options, **mistyped):
        keys = {"buses.field.url": url, "devices.dt1.driver": DRIVER}
        keys["runs.main.density_meter"] = {"device_applies": []} | METER | mistyped
        return run_command("probe", "--config", write_config(tmp_path, keys), *options)

    return run


# ISO 6976 gives this gas 37.39 MJ/m³ at 20/20.
@pytest.mark.parametrize("expected", ["37.39 MJ/m3", "10.3 kWh/m³", "1010 Btu/scf"])
def test_the_expected_value_passes(probe, expected):
    result = probe("--calorific-value", expected)
    assert (result.returncode, "Plausible" in result.stdout) == (0, True)


def test_a_mistyped_constant_that_passes_for_a_gas_is_caught(probe):
    assert "Plausible" in probe(k2=0.000433733).stdout
    result = probe("--calorific-value", "37.39 MJ/m3", k2=0.000433733)
    assert "Not plausible:\n  calorific value:" in result.stdout
    assert "% from the expected 37.39" in result.stdout
    assert result.returncode == 1


def test_constants_are_suspected_when_the_readings_fit_no_gas(probe):
    assert "density_meter constants with the certificate" in probe(k2=0.000437233).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("37.4", "its unit"),
        ("37.4 MJ/kg", "unknown"),
        ("37.4 kWh/m3", "no natural gas"),
        ("", "its unit"),
    ],
)
def test_a_doubtful_expectation_is_refused(probe, text, message):
    result = probe("--calorific-value", text)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_a_fixed_analysis_is_compared_too_and_nothing_else_is_printed(served, tmp_path):
    keys = {"buses.field.url": served(gas=LEAN, pressure_pa=4e6), "runs.main.analysis": LEAN}
    config = write_config(tmp_path, keys | {"runs.main.sound_speed": None})
    result = meterd("probe", "--config", config, "--calorific-value", "37.39 MJ/m3")
    assert (result.returncode, result.stderr) == (0, "")

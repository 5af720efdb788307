import re

import pytest
import tomli_w

from meterd.field.drivers.loader import find_driver
from meterd.simulator.server import serve_rtu_tcp
from meterd.testing import run_command
from tests.support import LEAN, instruments, write_config

GAUGE = {"pressure": {"offset": {"pressure_pa": -101_325}}}
CELL = {"cell": "x", "density": None}
GRONINGEN = {
    "methane": 0.813,
    "ethane": 0.029,
    "propane": 0.004,
    "nitrogen": 0.145,
    "carbon_dioxide": 0.009,
}


@pytest.fixture
def probe(served, tmp_path):
    """Probes the minimal site, whose instruments differ from their drivers as told."""

    def run(differences, changes=None, **line):
        line = {"pressure_pa": 1_612_345, "temperature_k": 288.37, "flow_m3_h": 2345.6} | line
        url = served(scenario={"devices": instruments(**differences)}, **{"gas": LEAN} | line)
        keys = {"buses.field.url": url} | (changes or {})
        return run_command("probe", "--config", write_config(tmp_path, keys))

    return run


@pytest.fixture
def really(tmp_path):
    """A simulated device with its own register map."""

    def device(**values):
        name = "-".join(values)
        registers = {key: {"address": 0, "type": "float32"} | keys for key, keys in values.items()}
        (tmp_path / f"{name}.toml").write_text(tomli_w.dumps({"values": registers}))
        return {"driver": find_driver(name, tmp_path)}

    return device


def mistake(result):
    assert result.returncode == 1
    return re.search(r"The likely mistake:\n  (.*)", result.stdout)[1]


@pytest.mark.parametrize("pressure_pa", [4e5, 4e6, 7e6])
def test_sound_run_passes_and_leaves_no_state(probe, tmp_path, pressure_pa):
    result = probe({}, pressure_pa=pressure_pa)
    assert "Plausible" in result.stdout
    assert re.search(rf"pt1 +pressure +{pressure_pa / 1e3:.0f} +kPa absolute +ok", result.stdout)
    # ISO 6976 gives this gas 37.39 MJ/m³ at 20/20.
    found = float(re.search(r"Calorific value +(\S+)", result.stdout)[1])
    assert found == pytest.approx(37.39, rel=0.01)
    assert result.returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["meterd.toml"]


def test_gauge_pressure(probe):
    assert mistake(probe(GAUGE)) == "pt1 gives gauge pressure, and is configured as absolute"


def test_gauge_pressure_that_passes_is_doubted(probe):
    gas = {"methane": 0.92, "ethane": 0.05, "propane": 0.02, "carbon_dioxide": 0.01}
    result = probe(GAUGE, pressure_pa=7e6, gas=gas)
    assert "Doubtful" in result.stdout
    assert "pt1 gives gauge pressure" in result.stdout
    assert result.returncode == 1


def test_fahrenheit_that_passes_is_doubted(probe, really):
    result = probe({"temperature": really(temperature={"unit": "°F"})})
    assert re.search(r"Doubtful.*\n.*\n  tt1 gives °F, and is configured as °C", result.stdout)
    assert result.returncode == 1
    assert probe({}, temperature_k=332).returncode == 0


def test_absolute_pressure_taken_for_gauge(probe):
    result = probe(
        {}, {"devices.pt1.units.pressure": "kPa(g)", "site.atmospheric_pressure": "101 kPa"}
    )
    assert mistake(result) == "pt1 gives absolute pressure, and is configured as gauge"


def test_undeclared_hydrogen(probe):
    result = probe({}, gas={name: 0.9 * x for name, x in LEAN.items()} | {"hydrogen": 0.1})
    assert mistake(result) == "the gas seems to hold hydrogen that is not declared"


def test_inert_gas_at_low_pressure_is_not_doubted(probe):
    assert probe({}, gas=GRONINGEN).returncode == 0


@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [
        ("pressure", "bar(a)", "pt1 gives bar, and is configured as kPa"),
        ("pressure", "psi(a)", "pt1 gives psi, and is configured as kPa"),
        ("temperature", "K", "tt1 gives K, and is configured as °C"),
        ("density", "lb/ft3", "dt1 gives lb/ft³, and is configured as kg/m³"),
    ],
)
def test_unit(probe, really, name, unit, expected):
    assert mistake(probe({name: really(**{name: {"unit": unit}})})) == expected


def test_barg_taken_for_kpa(probe, really):
    cause = mistake(probe({"pressure": really(pressure={"unit": "bar(a)"}) | GAUGE["pressure"]}))
    assert "gives bar" in cause
    assert "gives gauge pressure" in cause


@pytest.mark.parametrize("order", ["CDAB", "BADC", "DCBA"])
def test_order_of_a_whole_device(probe, really, order):
    meter = really(
        flow={"unit": "m3/h", "order": order},
        sound_speed={"unit": "m/s", "order": order, "address": 2},
    )
    assert (
        mistake(probe({"ultrasonic": meter}))
        == f"ft1 sends its bytes in the order {order}, not ABCD"
    )


def test_address_off_by_one(probe, really):
    result = probe({"density": really(density={"unit": "kg/m3", "address": 1})})
    assert mistake(result) == "dt1 has its values one address higher than configured"


def test_two_mistakes_give_leads(probe, really):
    result = probe(
        {
            "temperature": really(temperature={"unit": "K"}),
            "density": really(density={"unit": "kg/m3", "address": 1}),
        }
    )
    assert "No one mistake" in result.stdout
    assert "tt1 gives K" in result.stdout
    assert "dt1 has its values one address higher" in result.stdout


def test_drift_is_not_blamed_on_the_configuration(probe):
    result = probe({"density": {"offset_pct": {"density_kg_m3": 25}}})
    assert "No one mistake of" in result.stdout
    assert result.returncode == 1


def test_fixed_analysis_is_judged_by_sound_speed(probe, really):
    fixed = {"runs.main.density": None, "runs.main.analysis": LEAN}
    assert probe({}, fixed).returncode == 0
    result = probe({"temperature": really(temperature={"unit": "°F"})}, fixed)
    assert mistake(result) == "tt1 gives °F, and is configured as °C"


def test_dead_device(probe):
    result = probe({}, {"devices.tt1.unit": 9})
    assert "temperature: no reply" in result.stdout
    assert result.returncode == 1


def test_no_second_master_beside_the_daemon(bench, served):
    site = bench({"buses.field.url": served(serve_rtu_tcp)})
    result = run_command("probe", "--config", site.config)
    assert "the meterd daemon is polling bus field" in result.stderr
    assert result.returncode == 1


@pytest.mark.parametrize(
    ("driver", "keys", "shown"),
    [
        ("chromatograph", {"chromatograph": "x", "density": None}, "x +methane +96.0000"),
        ("chromatograph", {"chromatograph": "x", "chromatograph_delay_s": 240}, "x +sum +100"),
        # Uncalibrated, on this gas, their U95 is 5.35 % and 3.44 %.
        ("conductivity-cell", CELL | {"max_u95_pct": 5.4}, "x +thermal conductivity"),
        ("conductivity-cell-hot", CELL | {"max_u95_pct": 3.5}, "x +hot thermal"),
        ("carbon-dioxide", {"carbon_dioxide": "x"}, "x +carbon dioxide +0.7 "),
    ],
)
def test_other_gas_sources_are_probed(served, tmp_path, driver, keys, shown):
    device = {"unit": 5, "driver": f"generic-{driver}"}
    url = served(scenario={"devices": [*instruments(), device]}, gas=LEAN, pressure_pa=4e6)

    def probe(unit):
        entry = device | {"bus": "field", "unit": unit, "timeout_s": 0.2}
        changes = {f"runs.main.{key}": value for key, value in keys.items()}
        path = write_config(tmp_path, changes | {"buses.field.url": url, "devices.x": entry})
        return run_command("probe", "--config", path)

    result = probe(5)
    assert re.search(shown, result.stdout), result.stderr
    assert "Plausible" in result.stdout
    found, u95_pct = map(float, re.findall(r"(?:Calorific value|Its U95) +(\S+)", result.stdout))
    assert found == pytest.approx(37.39, rel=u95_pct / 100)
    silent = probe(6)
    assert re.search(r"Not plausible:\n  .*: no reply", silent.stdout)
    assert silent.returncode == 1


def test_one_conductivity_is_too_uncertain_for_the_default_limit(bench, served):
    device = {"unit": 5, "driver": "generic-conductivity-cell"}
    scenario = {"devices": [*instruments(), device]}
    changes = {f"runs.main.{key}": value for key, value in CELL.items()}
    changes["devices.x"] = device | {"bus": "field"}
    site = bench(changes | {"buses.field.url": served(scenario=scenario)}, scenario=scenario)
    site.run(2)
    assert site.live()["calorific_value_u95_pct"] == pytest.approx(5.02, abs=0.01)
    assert (site.live()["quality"], site.live()["problems"]) == (
        "disturbed",
        {"gas": "too uncertain"},
    )
    result = run_command("probe", "--config", site.config)
    assert "Not plausible:\n  gas: too uncertain" in result.stdout
    assert result.returncode == 1

import re
import struct
from pathlib import Path

import numpy as np
import pytest

from meterd.clock import DrivenClock
from meterd.errors import InputError
from meterd.field.modbus.request import ReadError, RefusedError, Request
from meterd.field.modbus.settings import BusSettings
from meterd.gas import iso6976
from meterd.gas.composition import to_fractions
from meterd.gas.gerg2008 import line_state
from meterd.gas.reference import parse_reference
from meterd.simulator.fake import open_fake_bus
from meterd.simulator.scenario import Instrument, Run, Scenario, load_scenario
from meterd.simulator.station import Station
from tests.support import write_config

ROOT = Path(__file__).parents[2]
LEAN, RICH = {"methane": 0.98, "nitrogen": 0.02}, {"methane": 0.88, "ethane": 0.09, "propane": 0.03}


@pytest.fixture
def clock():
    return DrivenClock()


def read(station, unit, address=0, code=">f"):
    data = station.read(Request(unit, 3, address, struct.calcsize(code) // 2))
    return struct.unpack(code, data)[0]


def test_default_is_the_papers_worked_example(clock):
    station = Station(Scenario(), clock)
    clock.advance(3600)
    assert [read(station, unit) for unit in (1, 2, 3)] == [400, 20, 10_000]
    assert read(station, 4) == pytest.approx(2.8395, rel=2e-3)
    assert read(station, 3, 2) == pytest.approx(428.08, rel=2e-3)
    assert station.truth().z == pytest.approx(0.99217, abs=6e-4)
    assert station.truth().forward.energy_mj == pytest.approx(1_459_918.7, rel=0.01)


def test_truth_against_gerg_solved_at_every_step(clock):
    run = Run(
        flow_m3_h=[(0, 3600), (1000, -1200)],
        pressure_pa=[(0, 2e5), (1000, 12e6)],
        temperature_k=[(500, 300), (500, 275)],
        gas=[(200, LEAN), (800, RICH)],
    )
    station = Station(Scenario(runs={"main": run}), clock)
    times_s = np.arange(0.25, 1100, 0.5)
    share = np.interp(times_s, [200, 800], [0, 1])[:, None]
    fractions = (1 - share) * to_fractions(LEAN) + share * to_fractions(RICH)
    pressure_pa = np.interp(times_s, [0, 1000], [2e5, 12e6])
    state = line_state(fractions, np.where(times_s < 500, 300, 275), pressure_pa)
    gas = iso6976.properties(fractions, parse_reference("25/0"))
    line_m3 = np.interp(times_s, [0, 1000], [1, -1 / 3]) * 0.5
    moles = line_m3 * state.density_kg_m3 / gas.molar_mass_kg_mol

    for step in range(0, len(times_s), 97):
        clock.advance(times_s[step] - station.elapsed_s())
        truth = station.truth(reference="25/0")
        assert truth.density_kg_m3 == pytest.approx(state.density_kg_m3[step], rel=1e-7)
        assert truth.sound_speed_m_s == pytest.approx(state.sound_speed_m_s[step], rel=1e-7)
        assert truth.energy_rate_mw == pytest.approx((2 * moles * gas.gross_heat_j_mol)[step] / 1e6)
    clock.advance(1100 - station.elapsed_s())
    truth = station.truth(reference="25/0")
    for totals, sign in (truth.forward, 1), (truth.reverse, -1):
        passed = np.maximum(sign * moles, 0)
        assert totals.energy_mj == pytest.approx(passed @ gas.gross_heat_j_mol / 1e6, rel=1e-5)
        assert totals.base_volume_m3 == pytest.approx(sum(passed / gas.reference_mol_m3), rel=1e-5)
        assert totals.mass_kg == pytest.approx(passed @ gas.molar_mass_kg_mol, rel=1e-5)
        assert totals.line_volume_m3 == pytest.approx(375 if sign > 0 else 75)


def test_truth_and_noise_do_not_depend_on_who_asked_before(clock):
    scenario = load_scenario(ROOT / "config/scenario.toml")
    asked, left = Station(scenario, clock), Station(scenario, clock)
    reseeded = Station(scenario.model_copy(update={"seed": 2}), clock)
    for _ in range(50):
        clock.advance(7)
        asked.truth()
        read(asked, 4)
    assert asked.truth() == left.truth()
    assert read(asked, 4) == read(left, 4) != read(reseeded, 4)


def test_offsets_noise_and_fixed_readings(clock):
    devices = [
        Instrument(
            unit=1,
            driver="generic-pressure",
            offset_pct={"pressure_pa": 1},
            offset={"pressure_pa": 500},
            noise={"pressure_pa": 100},
        ),
        Instrument(unit=4, driver="generic-density", fixed={"density_kg_m3": 2.5}),
    ]
    station = Station(Scenario(devices=devices, noise_pct=1), clock)
    readings = []
    for _ in range(2000):
        clock.advance(1)
        readings.append(read(station, 1))
    assert np.mean(readings) == pytest.approx(404.5, abs=0.01)
    assert np.std(readings) == pytest.approx(0.1, rel=0.1)
    assert read(station, 4) == 2.5
    station.override(4, "density_kg_m3", 0)
    assert read(station, 4) == 0
    station.override(4, "density_kg_m3", None)
    assert read(station, 4) == 2.5


def test_counters_run_on_through_an_outage_a_step_and_a_reboot(clock):
    scenario = Scenario(
        runs={"main": Run(flow_m3_h=[(100, 3600), (100, -7200)])},
        devices=[Instrument(unit=3, driver="generic-ultrasonic-counter")],
        noise_pct=1,
    )
    station = Station(scenario, clock)
    station.set_online(3, False)
    clock.advance(60)
    clock.step(-3600)
    with pytest.raises(ReadError, match="no reply"):
        read(station, 3)
    assert station.elapsed_s() == 60
    clock.reboot()
    clock.advance(90)
    station.set_online(3, True)
    assert [read(station, 3, address, ">d") for address in (4, 8)] == [100, 100]


def test_each_run_gets_four_units(clock):
    station = Station(Scenario(runs={"a": Run(), "b": Run(pressure_pa=5e6)}), clock)
    assert (read(station, 1), read(station, 5)) == (400, 5000)
    assert station.truth(run="b").pressure_pa == 5e6
    with pytest.raises(InputError, match="name the run"):
        station.truth()


@pytest.mark.parametrize(
    "request_", [Request(1, 3, 1, 2), Request(1, 3, 9, 1), Request(1, 4, 0, 2)]
)
def test_undeclared_registers_are_refused(clock, request_):
    with pytest.raises(RefusedError, match="illegal data address"):
        Station(Scenario(), clock).read(request_)


def test_fake_url_without_a_file_does_not_look_frozen(clock):
    bus = open_fake_bus(BusSettings(url="fake://"), clock)
    first = read(bus, 1)
    clock.advance(1)
    assert first != read(bus, 1) == pytest.approx(400, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("runs.a.temperature_k = 20", "temperature_k.*200"),
        ("runs.a.flow_m3_h = [[5, 1], [4, 1]]", "4 s follows 5 s"),
        ("runs.a.flow_m3_h = [5, 1]", "points such as"),
        ("runs.a.gas = { methane = 95 }", "add up to 95"),
        ('gases.lean.methane = 1\nruns.a.gas = "leen"', "did you mean 'lean'"),
        ('devices = [{ unit = 1, driver = "generic-density", run = "b" }]', "unknown run"),
        ('[[devices]]\nunit = 1\ndriver = "generic-density"\n' * 2, "2 devices have unit 1"),
        ('[[devices]]\nunit = 1\ndriver = "generic-density"\nfixed.pressure_pa = 1', "has no"),
        ("runs.a = { gas.propane = 1, pressure_pa = [[0, 1e5], [9, 9e6]] }", "run a, from 0 s"),
    ],
)
def test_bad_scenario(tmp_path, clock, text, message):
    (path := tmp_path / "scenario.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Station(load_scenario(path), clock)


def test_documented_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(write_config(tmp_path).parent)
    *_, example = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/simulator.md").read_text(), re.S
    )
    names = {}
    exec(example, names)
    assert names["true_mj"] > 0

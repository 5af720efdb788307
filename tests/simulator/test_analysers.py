"""Sensor cells and chromatographs, from the simulated gas to the poll."""

import math

import pytest

from meterd.clock import DrivenClock
from meterd.errors import InputError
from meterd.field.device import Device
from meterd.field.device_settings import DeviceSettings
from meterd.field.reader import UNSETTLED
from meterd.gas.composition import INDEX, to_fractions
from meterd.gas.conductivity import HOT_K, thermal_conductivity_w_m_k
from meterd.gas.gerg2008 import line_state
from meterd.metering.inputs.readings import NO_NEW_RESULT
from meterd.settings.base import load
from meterd.simulator.fake import FakeBus
from meterd.simulator.scenario import Instrument, Run, Scenario
from meterd.simulator.station import Station

LEAN = {"methane": 0.96, "nitrogen": 0.02, "carbon_dioxide": 0.01, "ethane": 0.01}
RICH = {"methane": 0.86, "nitrogen": 0.02, "carbon_dioxide": 0.03, "ethane": 0.09}
CHANGE = [(0, LEAN), (1000, RICH)]
GENERIC = {"driver": "generic-chromatograph"}
DANIEL = {
    "driver": "daniel-2251",
    "address_base": 0,
    "order": "ABCD",
    "share_unit": "mol%",
    "stream": 2,
    "codes": {7: "C2"},
}
both = pytest.mark.parametrize("keys", [GENERIC, DANIEL], ids=["generic", "daniel"])


class Rig(FakeBus):
    def __init__(self, keys, gas=CHANGE, **simulated):
        self.clock, self.reads, self.after_read = DrivenClock(), 0, lambda: None
        run = Run(gas=gas, pressure_pa=5e6, temperature_k=280)
        devices = [Instrument(unit=1, **keys | simulated)]
        super().__init__(Station(Scenario(runs={"main": run}, devices=devices), self.clock))
        self.device = Device("d", DeviceSettings(bus="b", unit=1, **keys), self, self.clock)

    def read(self, request):
        data = super().read(request)
        self.reads += 1
        self.after_read()
        return data

    def poll(self, after_s=0):
        self.clock.advance(after_s)
        self.device.poll(self.clock.boot_s())
        return self.device.latest

    def methane(self, after_s=0):
        return self.poll(after_s).analysis.fractions[INDEX["methane"]]


def test_cell_reads_the_gas_at_its_own_state():
    cell = {"temperature_k": 303.15, "pressure_pa": 1.2e5}
    rig = Rig({"driver": "generic-conductivity-cell-hot"}, cell=cell)
    poll = rig.poll(300)
    gas = to_fractions(rig.station.truth().composition)
    assert poll.analysis is None
    assert poll.values == pytest.approx(
        {
            "meter_temperature_k": 303.15,
            "meter_pressure_pa": 1.2e5,
            "sound_speed_m_s": float(line_state(gas, **cell).sound_speed_m_s),
            "thermal_conductivity_w_m_k": float(thermal_conductivity_w_m_k(gas, 303.15)),
            "hot_thermal_conductivity_w_m_k": float(thermal_conductivity_w_m_k(gas, HOT_K)),
            "carbon_dioxide": 0.016,
        },
        rel=1e-6,
    )


def test_cell_of_methane_has_the_published_values():
    values = Rig({"driver": "generic-conductivity-cell"}, {"methane": 1}).poll().values
    assert values["sound_speed_m_s"] == pytest.approx(445, abs=0.5)
    assert values["thermal_conductivity_w_m_k"] == pytest.approx(0.0335, rel=0.02)


def test_carbon_dioxide_takes_an_offset():
    rig = Rig({"driver": "generic-carbon-dioxide"}, offset={"carbon_dioxide": 0.001})
    assert rig.poll().values == pytest.approx({"carbon_dioxide": 0.011})


@both
def test_result_is_of_the_gas_when_it_was_sampled(keys):
    rig = Rig(keys)
    assert rig.poll().analysis.fractions == pytest.approx(to_fractions(LEAN))
    assert [rig.methane(s) for s in (539, 1, 299, 1)] == pytest.approx([0.96, 0.93, 0.93, 0.90])
    assert rig.poll().analysis.number == (4 if keys is GENERIC else None)


def test_heavy_ends_are_lumped_and_split():
    gas = {"methane": 0.99, "hexane": 0.008, "decane": 0.002}
    rig = Rig(DANIEL, LEAN)
    rig.station.chromatograph(1).falsify(gas)
    assert rig.poll().analysis.fractions[INDEX["heptane"]] == pytest.approx(0.00353)


def test_repeatability_is_seeded_and_stands_with_its_result():
    one, other = (Rig(GENERIC, LEAN, repeatability_pct=0.1) for _ in range(2))
    assert one.methane() == one.methane(100) == other.methane() != one.methane(300)


@both
def test_sum_is_not_normalised_and_a_stopped_analyser_keeps_its_result(keys):
    rig = Rig(keys)
    rig.station.chromatograph(1).scale = 0.9
    rig.station.set_updating(1, False)
    first = rig.poll().analysis
    assert sum(first.fractions) == pytest.approx(0.9)
    assert rig.poll(2000).analysis == first
    rig.station.set_updating(1, True)
    assert rig.methane() == pytest.approx(0.9 * 0.86)


@both
@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda s: s.set_online(1, False), "no reply"),
        (lambda s: setattr(s.chromatograph(1), "scale", math.nan), "not a number"),
        (lambda s: setattr(s.chromatograph(1), "scale", -1), "is negative"),
        (lambda s: s.set_status(1, [*s.scenario.devices[0].driver.file.status][-1], 4), "reports"),
    ],
)
def test_fault_is_named(keys, spoil, why):
    rig = Rig(keys)
    rig.poll()
    spoil(rig.station)
    assert why in rig.poll().analysis
    assert why in rig.device.health.problem


@pytest.mark.parametrize(("key", "value"), [("stream", 1), ("calibrating", True)])
def test_other_gas_is_no_fault(key, value):
    rig = Rig(DANIEL)
    setattr(rig.station.chromatograph(1), key, value)
    assert rig.poll().analysis == NO_NEW_RESULT
    assert (rig.device.health.problem, rig.device.health.errors) == (None, 0)


@pytest.mark.parametrize(
    ("codes", "why"), [({}, "code 7 is unknown"), ({7: "CH4"}, "both give methane")]
)
def test_share_of_no_clear_component_is_refused(codes, why):
    assert why in Rig(DANIEL | {"codes": codes}, codes={7: "ethane"}).poll().analysis


@pytest.mark.parametrize("reads", range(1, 10))
def test_other_streams_result_is_never_taken_for_ours(reads):
    rig = Rig(DANIEL)

    def switch():
        if rig.reads == reads:
            rig.station.chromatograph(1).stream = 3
            rig.station.chromatograph(1).falsify(RICH)

    rig.after_read = switch
    found = rig.poll().analysis
    assert isinstance(found, str) or found.fractions == pytest.approx(to_fractions(LEAN))
    assert found != UNSETTLED


@pytest.mark.parametrize("reads", range(1, 12))
def test_two_results_are_never_mixed(reads):
    rig = Rig(GENERIC | {"max_registers": 8})
    rig.after_read = lambda: rig.reads == reads and rig.clock.advance(2000)
    found = rig.poll().analysis
    assert found.fractions == pytest.approx(to_fractions(LEAN if found.number == 1 else RICH))


def test_result_that_never_settles_is_a_fault():
    rig = Rig(GENERIC)
    rig.after_read = lambda: rig.clock.advance(300)
    assert rig.poll().analysis == UNSETTLED


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ('driver = "daniel-2251"', "(?s)share_unit.*stream.*codes"),
        ('driver = "daniel-2251"\ncodes = { 7 = "ehtane" }', "ethane"),
        ('driver = "generic-chromatograph"\nstream = 1', "no use for stream"),
        ('driver = "generic-pressure"\nperiod_s = 60', "no chromatograph"),
    ],
)
def test_wrong_keys_are_refused(tmp_path, keys, why):
    (path := tmp_path / "s.toml").write_text(f"[[devices]]\nunit = 1\n{keys}")
    with pytest.raises(InputError, match=why):
        load(Scenario, path)

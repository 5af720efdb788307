"""An acknowledgement covers the faults that the alarm named, and no other."""

import random

import pytest
from msgspec.structs import replace

from meterd.clock import DrivenClock
from meterd.metering import timeline
from meterd.metering.alarms import AlarmCondition, faults_in, update_alarms
from tests.support import PRESSURE, TEMPERATURE


class Panel:
    """One alarm, raised and acknowledged."""

    def __init__(self, cause, level="warning"):
        self._clock, self._tick, self.alarms, self.told = DrivenClock(), None, {}, []
        self.show(cause, 15, level)
        self.alarms["x"] = replace(self.alarms["x"], acknowledged=True)
        self.told.clear()

    def show(self, cause, seconds, level="warning", **keys):
        for _ in range(seconds):
            self._clock.advance(1)
            self._tick, _ = timeline.advance(self._tick, self._clock.now(), 5)
            condition = AlarmCondition(level, "high", cause, **keys)
            self.alarms, changed = update_alarms(self.alarms, {"x": condition}, self._tick)
            self.told += [(alarm.cause, alarm.acknowledged) for alarm in changed.values()]


@pytest.mark.parametrize("level", ["warning", "alarm", "unknown"])
@pytest.mark.parametrize("cause", ["p: lost; t: lost", "t: lost", "p: frozen", "it is suspect"])
def test_a_new_fault_is_annunciated_once(level, cause):
    panel = Panel("p: lost", level)
    panel.show(cause, 100, level)
    assert panel.told == [(cause, False)]


def test_a_fault_that_ends_is_dropped_and_is_new_when_it_returns():
    panel = Panel("p: lost; t: lost")
    panel.show("p: lost", 12)
    panel.show("p: lost; t: lost", 12)
    assert panel.told == [("p: lost", True), ("p: lost; t: lost", False)]


@pytest.mark.parametrize(("cause", "acknowledged"), [("p: lost", True), ("t: lost", False)])
def test_an_alarm_that_eases_stays_acknowledged_only_for_the_same_faults(cause, acknowledged):
    panel = Panel("flow: lost; p: lost", "alarm")
    panel.show(cause, 30)
    assert panel.told == [(cause, acknowledged)]


def test_a_measurement_is_no_new_fault_but_a_code_is():
    panel = Panel("1,000 MB left, at -0.5 K")
    for left in range(100):
        panel.show(f"{left} MB left, at {left / 10:+.1f} K", 12)
    assert panel.told == []
    panel = Panel("")
    for cause in "flow: path 1 at 3.5 %", "flow: path 1 at 4.5 %", "flow: path 2 at 4.5 %":
        panel.show(cause, 12, faults=faults_in(cause))
    assert [cause for cause, _ in panel.told] == ["flow: path 1 at 3.5 %", "flow: path 2 at 4.5 %"]


def test_faults_that_flicker_tell_nothing():
    panel = Panel("p: lost")
    for second in range(600):
        panel.show(f"p: lost; {'abc'[second % 3]}: lost", 1)
    assert panel.told == []


def test_an_input_that_fails_in_two_ways_by_turns_is_neither_hidden_nor_a_flood():
    panel, draw = Panel("p: lost"), random.Random(1)
    for _ in range(75):  # ten minutes of retries
        panel.show(f"p: lost; t: {draw.choice(['no reply', 'garbled'])}", 8)
    assert 1 <= len(panel.told) <= 3
    assert not panel.alarms["x"].acknowledged


def test_an_alarm_stored_without_its_faults_keeps_its_acknowledgement():
    panel = Panel("margin 2.0 K")
    panel.alarms["x"] = replace(panel.alarms["x"], faults={})
    panel.show("margin 1.0 K", 30, faults={"margin": "low"})
    assert panel.told == []


def test_the_next_lost_input_is_annunciated_across_a_restart(bench):
    def fallback():
        alarm = site.broker.retained("main/alarms/fallback")
        return alarm["cause"], alarm["acknowledged"]

    site = bench({"site.cycle_s": 5})
    site.station.set_online(PRESSURE, False)
    site.run(20)
    site.command("ack", "--all")
    site.crash()
    site.start()
    site.run(20)
    assert fallback() == ("pressure: no reply", True)
    site.station.set_online(TEMPERATURE, False)
    site.run(20)
    assert fallback() == ("pressure: no reply; temperature: no reply", False)
    site.command("ack", "--all")
    site.station.set_online(PRESSURE, True)
    site.run(30)
    assert fallback() == ("temperature: no reply", True)

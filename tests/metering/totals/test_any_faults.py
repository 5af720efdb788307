"""Whatever goes wrong, in any order, records, totals and the true quantity agree."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meterd.simulator.scenario import Scenario
from meterd.testing import Bench
from tests.support import FLOWMETER, assert_totaliser_agrees, instruments, write_config

DRIVER = "generic-ultrasonic-counter"
FAULTS = st.one_of(
    st.tuples(st.just("run"), st.integers(1, 12)),
    st.tuples(st.sampled_from(["crash", "stop", "reboot"]), st.integers(0, 600)),
    st.tuples(st.just("step"), st.integers(-200_000, 200_000)),
    st.tuples(st.sampled_from(["offline", "online"]), st.integers(1, 4)),
    st.tuples(st.just("glitch"), st.sampled_from([0, 1e15, float("nan")])),
    st.tuples(st.just("broker"), st.booleans()),
)


def suffer(site, fault, size):
    match fault:
        case "run":
            site.run(5 * size)
        case "crash" | "stop" | "reboot":
            site.stop() if fault == "stop" else site.crash()
            site.clock.advance(size)
            if fault == "reboot":
                site.station.elapsed_s()
                site.clock.reboot()
                site.clock.synchronised = size % 2 == 0
            site.start()
        case "step":
            site.clock.step(size)
            site.run(5)
        case "offline" | "online":
            site.station.set_online(size, fault == "online")
        case "glitch":
            site.station.override(FLOWMETER, "forward_volume_m3", size)
            site.run(5)
            site.station.override(FLOWMETER, "forward_volume_m3", None)
        case "broker":
            site.broker.set_online(size)


@pytest.mark.parametrize("counter", [True, False])
@settings(max_examples=40)
@given(faults=st.lists(FAULTS, min_size=3, max_size=14))
def test_nothing_is_lost_or_doubled(counter, faults):
    driver = DRIVER if counter else "generic-ultrasonic"
    meter = {"driver": driver, "offset": {"forward_volume_m3": 1e6} if counter else {}}
    flow = [(0, 3600), (300, 5000), (900, 2500)] if counter else 3600
    scenario = Scenario(runs={"main": {"flow_m3_h": flow}}, devices=instruments(ultrasonic=meter))
    faults = [fault for fault in faults if counter or fault[0] != "glitch"]
    with TemporaryDirectory() as folder:
        config = write_config(Path(folder), {"site.cycle_s": 5, "devices.ft1.driver": driver})
        with Bench(config, scenario) as site:
            for fault in faults:
                suffer(site, *fault)
            site.broker.set_online(True)
            for unit in range(1, 5):
                site.station.set_online(unit, True)
            site.run(300 if counter else 15)

            assert_totaliser_agrees(site)
            totals = [t["forward"] for t in site.broker.payloads("main/totals")]
            for key in totals[0]:
                assert [t[key] for t in totals] == sorted(t[key] for t in totals)
            numbered = {m.payload["seq"] for m in site.broker.received if "seq" in m.payload}
            assert numbered == set(range(1, len(numbered) + 1))

            counted_m3 = totals[-1]["line_volume_m3"]
            true_m3 = site.station.truth().forward.line_volume_m3
            day = site.daemon.state.runs["main"].totaliser.open_periods[2].accumulation
            days = site.broker.payloads("main/records/day")
            uncounted_s = day.uncounted_s + sum(d["uncounted_s"] for d in days)
            unknown = "gap_unknown" in day.flags.union(*(d["flags"] for d in days))
            assert counted_m3 <= true_m3 + 1e-3
            if counter:
                assert counted_m3 == pytest.approx(true_m3, abs=1e-3)
            elif not unknown:  # a cubic metre a second
                assert counted_m3 >= true_m3 - uncounted_s - 1e-3

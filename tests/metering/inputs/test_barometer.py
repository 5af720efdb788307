"""Gauge readings that a barometer makes absolute."""

import pytest

from meterd.daemon.config.file import load_config
from meterd.daemon.config.planner import plan_site
from meterd.errors import InputError
from tests.support import HOUR_S, LEAN, PRESSURE, instruments, write_config

BAROMETER = 9
GAUGE = {"devices.pt1.driver": "generic-gauge-pressure"}
FIXED = {"site.atmospheric_pressure": "98 kPa"}
WEATHER = [(0, 98_000), (200, 100_000), (600, 96_000)]


def barometer(unit=BAROMETER):
    return {"bus": "field", "unit": unit, "driver": "generic-barometer"}


MEASURED = {"site.atmospheric_pressure": "baro1", "devices.baro1": barometer()}


@pytest.fixture
def gauged(bench):
    def make(air=WEATHER, changes=None, extra=(), **run):
        devices = instruments(pressure={"driver": "generic-gauge-pressure"})
        devices += [{"unit": BAROMETER, "driver": "generic-barometer"}, *extra]
        return bench(
            {"site.cycle_s": 10} | GAUGE | MEASURED | (changes or {}),
            scenario={"atmospheric_pressure_pa": air, "devices": devices},
            **{"gas": LEAN, "pressure_pa": 5e5} | run,
        )

    return make


@pytest.fixture
def planned(tmp_path):
    return lambda keys: plan_site(load_config(write_config(tmp_path, keys)), "").runs["main"]


def test_weather_leaves_the_pressure_and_the_energy_right(gauged):
    site = gauged()
    for _ in range(7):
        site.run(100)
        live, truth = site.live(), site.station.truth(reference=site.live()["reference"])
        assert live["quality"] == "good"
        assert live["pressure_pa"] == pytest.approx(5e5, abs=1)
        assert live["energy_rate_mw"] == pytest.approx(truth.energy_rate_mw, rel=0.005)


def test_a_fixed_atmosphere_carries_the_weather(gauged):
    site = gauged(changes=FIXED)
    site.run(700)
    assert site.live()["pressure_pa"] == pytest.approx(502_000, abs=1)


def test_segments_hold_absolute_pressure_and_the_barometer(gauged):
    site = gauged(96_000, {"runs.main.frozen_after_s": 1e5})
    site.run(HOUR_S + 60)
    (segment,) = site.broker.payloads("main/records/hour")[0]["segments"]
    assert segment["readings"]["pressure_pa"] == pytest.approx(5e5, abs=1)
    assert segment["readings"]["atmospheric_pressure_pa"] == pytest.approx(96_000, abs=1)


def test_a_lost_barometer_is_held_and_comes_back(gauged):
    site = gauged([(400, 98_000), (1000, 97_800)], {"runs.main.frozen_after_s": 1e5})
    site.run(60)
    site.station.set_online(BAROMETER, False)
    site.run(280)
    assert site.live()["quality"] == "good"
    site.run(2 * HOUR_S)
    live, truth = site.live(), site.station.truth(reference=site.live()["reference"])
    assert (live["quality"], live["problems"]) == ("disturbed", {"barometer": "no reply"})
    assert live["pressure_pa"] == pytest.approx(500_200, abs=1)
    assert live["hydrate_margin_k"] > 0
    assert site.totals()["forward"]["energy_mj"] == pytest.approx(truth.forward.energy_mj, rel=0.01)
    site.station.set_online(BAROMETER, True)
    site.run(30)
    assert site.live()["quality"] == "good"
    assert site.live()["pressure_pa"] == pytest.approx(5e5, abs=1)


def test_a_barometer_that_never_read_is_the_standard_atmosphere(gauged):
    site = gauged(101_000, {"devices.baro1": barometer(unit=77)})
    site.run(30)
    live = site.live()
    assert (live["quality"], live["problems"]) == ("disturbed", {"barometer": "no reply"})
    assert live["pressure_pa"] == pytest.approx(500_325, abs=1)


def test_an_implausible_barometer_is_held_through_a_restart(gauged):
    site = gauged(90_000)
    site.run(30)
    site.station.override(BAROMETER, "pressure_pa", 9_000)
    site.stop()
    site.start()
    site.run(330)
    assert site.live()["problems"] == {"barometer": "out of range"}
    assert site.live()["pressure_pa"] == pytest.approx(5e5, abs=1)


def test_weather_does_not_hide_a_stuck_transmitter(gauged):
    site = gauged([(0, 101_325), (600, 101_400)], {"runs.main.frozen_after_s": 120})
    site.station.override(PRESSURE, "pressure_pa", 5e5)
    site.run(300)
    assert site.live()["problems"]["pressure"] == "frozen"
    assert "barometer" not in site.live()["problems"]


def test_a_watch_points_own_barometer_disturbs_nothing(gauged):
    changes = {
        "devices.baro2": barometer(unit=77),
        "devices.pt2": barometer(10) | {"driver": "generic-gauge-pressure"},
        "devices.pt2.atmospheric_pressure": "baro2",
        "runs.main.hydrate.points.outlet": {"pressure": "pt2"},
    }
    site = gauged(changes=changes, extra=[{"unit": 10, "driver": "generic-gauge-pressure"}])
    site.run(400)
    assert site.live()["quality"] == "good"


@pytest.mark.parametrize("key", ["site.atmospheric_pressure", "devices.pt1.atmospheric_pressure"])
@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("baro7", "barometer.*not 'baro7'"),
        ("tt1", "tt1, which gives no pressure"),
        ("pt1", "pt1, which gives gauge pressure"),
    ],
)
def test_what_is_no_barometer_is_refused_by_name(planned, key, name, problem):
    with pytest.raises(InputError, match=problem):
        planned(GAUGE | {key: name})


def test_the_sites_barometer_is_checked_though_nothing_needs_it(planned):
    with pytest.raises(InputError, match="tt1, which gives no pressure"):
        planned({"site.atmospheric_pressure": "tt1"})


def test_a_gauge_value_needs_a_fixed_atmosphere(planned):
    with pytest.raises(InputError, match=r"baro1.*write it as absolute"):
        planned(MEASURED | {"runs.main.hydrate.points.outlet": {"pressure": "59 barg"}})


@pytest.mark.parametrize(
    ("keys", "pascal"),
    [
        (FIXED, 0),
        (MEASURED, 0),
        (GAUGE | FIXED, 1000),
        (GAUGE | MEASURED, 30),
        (GAUGE | FIXED | {"runs.main.instruments.atmosphere_pa": 0}, 0),
    ],
)
def test_the_uncertainty_of_the_atmosphere(planned, keys, pascal):
    run = planned(keys)
    assert run.uncertainties.atmosphere_pa == run.source.instruments.atmosphere_pa == pascal


OWN = {"devices.pt1.atmospheric_pressure": "1 bar"}
RENAMED = {"site.atmospheric_pressure": "air", "devices.air": barometer()}


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        (FIXED, MEASURED, set()),
        (FIXED, FIXED | OWN, set()),
        (GAUGE | FIXED, GAUGE | FIXED | OWN, {"pressure"}),
        (GAUGE | FIXED, GAUGE | {"site.atmospheric_pressure": "99 kPa"}, {"pressure"}),
        (GAUGE | FIXED | OWN, GAUGE | MEASURED | OWN, set()),
        (GAUGE | FIXED, GAUGE | MEASURED, {"pressure", "barometer"}),
        (GAUGE | MEASURED, GAUGE | RENAMED, set()),
        (
            GAUGE | RENAMED,
            GAUGE | RENAMED | {"devices.air": barometer(8)},
            {"pressure", "barometer"},
        ),
    ],
)
def test_fingerprints_change_only_where_the_atmosphere_counts(planned, before, after, changed):
    old, new = planned(before).instruments, planned(after).instruments
    assert {name for name in old | new if old.get(name) != new.get(name)} == changed

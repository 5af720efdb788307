"""Hydrate margins, watch points and advice, through the whole cycle."""

import pyaga8
import pytest

import meterd
from meterd.daemon.config.file import load_config
from meterd.errors import InputError
from tests.support import DENSITY, LEAN, PRESSURE, RICH, TEMPERATURE, instruments, write_config

HYDRATE = "runs.main.hydrate"
REGULATOR = {f"{HYDRATE}.points.regulator.pressure": "30 bar"}
DRY = {f"{HYDRATE}.dew_point": "-30 °C", f"{HYDRATE}.dew_point_pressure": "70 bar"}


def states(site, alarm="hydrate"):
    return [alarm["state"] for alarm in site.broker.payloads(f"main/alarms/{alarm}")]


def point(site, name=None):
    hydrates = site.broker.retained("main/hydrate")
    return hydrates["points"][name] if name else hydrates["meter"]


def throttled_k(gas, inlet_k, inlet_pa, outlet_pa):
    """By bisection on pyaga8, which shares no code with meterd."""
    eos, composition = pyaga8.Gerg2008(), pyaga8.Composition()
    for name, share in gas.items():
        setattr(composition, name, share)
    eos.set_composition(composition)

    def enthalpy(kelvin, pascal):
        eos.temperature, eos.pressure = kelvin, pascal / 1e3
        eos.calc_density(0)
        eos.calc_properties()
        return eos.h

    wanted, low, high = enthalpy(inlet_k, inlet_pa), inlet_k - 60, inlet_k
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (middle, high) if enthalpy(middle, outlet_pa) < wanted else (low, middle)
    return low


def stepping(bench, *margins_k):
    """Spends 30 s at each margin."""
    hydrate_k = point(bench({"site.state_dir": "probe"}, pressure_pa=4e6, gas=RICH))[
        "hydrate_temperature_k"
    ]
    steps = [(30 * n + s, hydrate_k + k) for n, k in enumerate(margins_k) for s in (0, 30)]
    return bench(pressure_pa=4e6, gas=RICH, temperature_k=steps)


def test_the_alarm_waits_ten_seconds(bench):
    site = stepping(bench, 8, 2)
    site.run(39)
    assert states(site) == ["normal"]
    site.run(1)
    assert states(site) == ["normal", "alarm"]
    assert site.live()["hydrate_margin_k"] == pytest.approx(2, abs=0.2)


def test_two_levels_and_a_deadband(bench):
    site, seen = stepping(bench, 8, 4.6, 2.6, 3.25, 4, 5.25, 6), []
    site.run(29)
    for _ in range(6):
        site.run(30)
        seen.append(states(site)[-1])
    assert seen == ["warning", "alarm", "alarm", "warning", "warning", "normal"]


@pytest.mark.parametrize("unit", [PRESSURE, TEMPERATURE])
@pytest.mark.parametrize("margin_k", [1, 9])
def test_a_substitute_cannot_judge_it(bench, unit, margin_k):
    site = stepping(bench, margin_k)
    site.run(20)
    judged = states(site)[-1]
    site.station.set_online(unit, False)
    site.run(5)
    assert (site.live()["quality"], site.live()["hydrate_margin_k"]) == ("disturbed", None)
    alarm = site.broker.retained("main/alarms/hydrate")
    assert (alarm["state"], alarm["last_judged"]) == ("unknown", judged)


@pytest.mark.parametrize("gas", [LEAN, RICH])
def test_the_limit_errs_warm_and_most_when_the_gas_is_unknown(bench, gas):
    site = bench(gas=gas, pressure_pa=5e6, temperature_k=300)
    true_k, inferred = meterd.hydrate_temperature_k(gas, 5e6), point(site)
    assert true_k < inferred["hydrate_temperature_k"] < true_k + 3
    limit_pa = 5e6 + inferred["margin_pa"]
    assert meterd.hydrate_temperature_k(gas, limit_pa) == pytest.approx(298.5, abs=1.5)
    site.station.set_online(DENSITY, False)
    site.run(2000)
    assert site.broker.retained("main/hydrate")["gas_assumed"]
    assert site.live()["hydrate_temperature_k"] > inferred["hydrate_temperature_k"] + 1.5


def test_an_analysis_narrows_the_allowance_and_shows_sour_gas(bench):
    fixed = bench({"site.state_dir": "a", "runs.main.density": None, "runs.main.analysis": LEAN})
    inferred = bench({"site.state_dir": "b"}, gas=LEAN, pressure_pa=4e6)
    sour = {"CH4": 93, "C2": 2, "H2S": 5}
    told = bench({f"{HYDRATE}.analysis": sour}, gas=LEAN, pressure_pa=4e6)
    assert point(fixed)["allowance_k"] < point(inferred)["allowance_k"] - 0.3
    assert point(told)["hydrate_temperature_k"] > point(inferred)["hydrate_temperature_k"] + 3


@pytest.mark.parametrize(("water", "alarms"), [({}, True), (DRY, False)])
def test_a_wet_line_behind_a_regulator_alarms_in_time_and_a_dry_one_stays_quiet(
    bench, water, alarms
):
    site = bench(
        REGULATOR | water, gas=RICH, pressure_pa=7e6, temperature_k=[(0, 315), (1200, 298)]
    )
    hydrate_k, first_alarm_k = meterd.hydrate_temperature_k(RICH, 3e6), None
    for _ in range(120):
        site.run(10)
        outlet_k = throttled_k(RICH, site.station.truth().temperature_k, 7e6, 3e6)
        assert point(site, "regulator")["temperature_k"] == pytest.approx(outlet_k, abs=0.5)
        if first_alarm_k is None and "alarm" in states(site, "hydrate-regulator"):
            first_alarm_k = outlet_k
    assert outlet_k < hydrate_k  # it did reach the curve
    if alarms:
        assert states(site, "hydrate-regulator") == ["normal", "warning", "alarm"]
        assert first_alarm_k > hydrate_k + 3
    else:
        assert states(site, "hydrate-regulator") == states(site) == ["normal"]


def test_following_the_advice_clears_the_warning(bench):
    injection = {f"{HYDRATE}.injection": {"inhibitor": "meg", "strength": 0.8, "water_kg_h": 10}}
    line = {"gas": RICH, "pressure_pa": 7e6, "flow_m3_h": 100}
    advice = point(bench(REGULATOR | injection, temperature_k=303, **line), "regulator")
    assert advice["margin_k"] < 0
    dose = advice["inhibitor_needed"]
    assert advice["injection_kg_h"] * 0.8 / (advice["injection_kg_h"] + 10) == pytest.approx(dose)
    # 100 m³/h at 60 kg/m³ and about 2.7 kJ/(kg K)
    assert advice["preheat_kw"] / advice["preheat_k"] == pytest.approx(4.5, rel=0.1)

    dosed = REGULATOR | {"site.state_dir": "a", f"{HYDRATE}.inhibitors.meg": dose}
    heated = REGULATOR | {"site.state_dir": "b"}
    for config, inlet_k in (dosed, 303), (heated, 303 + advice["preheat_k"]):
        after = point(bench(config, temperature_k=inlet_k, **line), "regulator")
        assert after["margin_k"] == pytest.approx(5.5, abs=0.25)


def test_time_to_the_limit(bench):
    site = bench(gas=RICH, pressure_pa=4e6, temperature_k=[(0, 305), (3600, 295)])
    assert point(site)["time_to_limit_s"] is None
    site.run(600)
    assert point(site)["time_to_limit_s"] == pytest.approx(point(site)["margin_k"] * 360, rel=0.05)


@pytest.mark.parametrize(
    ("driver", "keys"),
    [
        ("generic-dew-point", {"dew_point": "mt1", "dew_point_pressure": "line"}),
        ("generic-moisture", {"water_content": "mt1"}),
    ],
)
def test_measured_water_is_assumed_present_when_its_reading_is_lost(bench, driver, keys):
    analyser = {"unit": 5, "driver": driver}
    site = bench(
        {"devices.mt1": analyser | {"bus": "field"}, HYDRATE: keys},
        scenario={"devices": [*instruments(), analyser]},
        gas=RICH,
        pressure_pa=5e6,
        temperature_k=280,
        water=40e-6,
    )
    site.run(20)
    assert states(site) == ["normal"]
    site.station.set_online(5, False)
    site.run(12)
    assert (states(site)[-1], site.live()["quality"]) == ("alarm", "good")


def test_a_measured_cold_spot_has_its_own_alarm(bench):
    thermometer = {"unit": 5, "driver": "generic-temperature"}
    site = bench(
        {
            "devices.tt2": thermometer | {"bus": "field"},
            f"{HYDRATE}.points.river.temperature": "tt2",
        },
        scenario={"devices": [*instruments(), thermometer | {"offset": {"temperature_k": -20}}]},
        gas=RICH,
        pressure_pa=4e6,
        temperature_k=300,
    )
    site.run(12)
    site.station.set_online(5, False)
    site.run(5)
    assert states(site, "hydrate-river") == ["unknown", "alarm", "unknown"]
    assert (states(site), site.live()["quality"]) == (["normal"], "good")


@pytest.mark.parametrize(("line_k", "state"), [(290, "normal"), (250, "unknown")])
def test_a_bound_can_only_prove_a_line_safe(bench, line_k, state):
    site = bench(gas=LEAN, pressure_pa=0.12e6, temperature_k=line_k)
    site.run(15)
    assert point(site)["upper_bound"]
    assert states(site) == [state]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inhibitors": {"methanl": 0.2}}, "did you mean 'methanol'"),
        ({"inhibitors": {"meg": 30}}, "mass fraction"),
        ({"analysis": {"CH4": 80, "C2": 5}}, "85"),
        ({"dew_point": "-10 °C"}, "dew_point_pressure"),
        ({"dew_point": "pt1", "dew_point_pressure": "line"}, "pt1 gives no dew_point_k"),
        ({"points": {"a": {"pressure": "pt9"}}}, "or the name of a device"),
        ({"points": {"a": {}}}, "after a regulator"),
        ({"models": "default"}, "holds density and sound speed models"),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        load_config(write_config(tmp_path, {HYDRATE: keys}))


def test_a_flickering_thermometer_does_not_hide_the_alarm(bench):
    site = bench(gas=RICH, pressure_pa=4e6, temperature_k=[(5, 300), (5, 275)])
    for second in range(120):
        site.station.set_online(TEMPERATURE, second % 8 != 0)
        site.run(1)
    assert states(site)[-1] == "alarm"


def test_a_stored_normal_does_not_outlast_a_restart_without_readings(bench):
    site = bench()
    site.stop()
    site.clock.advance(600)
    site.station.set_online(TEMPERATURE, False)
    site.start()
    assert site.broker.retained("main/alarms/hydrate")["state"] == "unknown"


def test_a_preheater_that_fails_raises_its_regulators_alarm(bench):
    heated = {"pressure": "16 bar", "inlet_temperature": "tt2"}
    thermometer = {"unit": 5, "driver": "generic-temperature"}
    keys = {f"{HYDRATE}.points.town": heated, "devices.tt2": thermometer | {"bus": "field"}}
    scenario = {"devices": [*instruments(), thermometer]}
    site = bench(keys, scenario=scenario, gas=RICH, pressure_pa=6e6, temperature_k=296)
    for inlet_k, state in (320, "normal"), (296, "alarm"):
        site.station.override(5, "temperature_k", inlet_k)
        site.run(25)
        outlet_k = throttled_k(RICH, inlet_k, 6e6, 16e5)
        assert point(site, "town")["temperature_k"] == pytest.approx(outlet_k, abs=0.5)
        assert states(site, "hydrate-town")[-1] == state
    cause = site.broker.retained("main/alarms/hydrate-town")["cause"]
    assert cause.endswith(("the preheater gives 22.8 °C", "the preheater gives 22.9 °C"))
    assert site.live()["least_hydrate_margin_k"] < 0 < site.live()["hydrate_margin_k"]
    site.station.set_online(5, False)
    site.run(5)
    assert states(site, "hydrate-town")[-1] == "unknown"
    assert (site.live()["quality"], site.live()["least_hydrate_margin_k"]) == ("good", None)


def test_an_inlet_temperature_needs_a_regulator(tmp_path):
    keys = {f"{HYDRATE}.points.town": {"temperature": "5 °C", "inlet_temperature": "30 °C"}}
    with pytest.raises(InputError, match="inlet_temperature goes with pressure alone"):
        load_config(write_config(tmp_path, keys))


@pytest.mark.parametrize(
    "change",
    [
        {"temperature_k": [(21, 290), (22, 289.7)]},
        {"pressure_pa": [(21, 5e6), (22, 5.008e6)]},
        # The molar mass is the same to 0.02 %.
        {
            "gas": [
                (21, LEAN),
                (22, LEAN | {"nitrogen": 0.001, "ethane": 0.0265, "methane": 0.9605}),
            ]
        },
    ],
    ids=lambda change: next(iter(change)),
)
def test_limit_and_advice_that_are_kept_do_not_outlast_a_small_change(bench, change):
    config = REGULATOR | {"runs.main.smoothing_s": 0}
    line = {"gas": LEAN, "pressure_pa": 5e6, "temperature_k": 290}
    site = bench(config, **line | change)
    site.run(20)
    before = point(site, "regulator")
    site.run(10)
    after = {key: points[-1][1] for key, points in change.items()}
    fresh = bench(config | {"site.state_dir": "fresh"}, **line | after)
    for key in "limit_temperature_k", "temperature_k", "margin_pa":
        assert point(site, "regulator")[key] == pytest.approx(
            point(fresh, "regulator")[key], rel=1e-6
        )
    assert point(site, "regulator") != before


@pytest.mark.parametrize("dew_point", ["20000 K", "-300 °C"])
def test_an_impossible_dew_point_is_refused(tmp_path, dew_point):
    with pytest.raises(InputError, match="dew_point"):
        load_config(write_config(tmp_path, DRY | {f"{HYDRATE}.dew_point": dew_point}))

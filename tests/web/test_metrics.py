"""The exposition is sound, and says what the topics say."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from meterd.web.metrics import _gauge
from tests.support import LEAN
from tests.web.prometheus import promtool, samples_of, selector, text_of, whole_site

# A key's ending, that of its metric, and the factor between them. The first that fits counts.
UNITS = [
    ("_mj_m3", "_joules_per_cubic_meter", 1e6),
    ("_kg_m3", "_kilograms_per_cubic_meter", 1),
    ("_m3_h", "_cubic_meters_per_second", 1 / 3600),
    ("_kg_h", "_kilograms_per_second", 1 / 3600),
    ("_g_mol", "_kilograms_per_mole", 1e-3),
    ("_m_s", "_meters_per_second", 1),
    ("_m3", "_cubic_meters", 1),
    ("_pct", "_ratio", 0.01),
    ("_pa", "_pascals", 1),
    ("_mw", "_watts", 1e6),
    ("_mj", "_joules", 1e6),
    ("_kg", "_kilograms", 1),
    ("_k", "_kelvin", 1),
    ("", "", 1),
]
OWNERS = {
    "main": ("meterd_", {"run": "main"}),
    "check": ("meterd_check_", {"run": "check"}),
    "stations/gate": ("meterd_station_", {"station": "gate"}),
}


@pytest.fixture
def site(bench):
    """Its check meter has an analysis, and so two deviations of sound speed."""
    analysed = {"runs.check.analysis": LEAN, "runs.check.density": None}
    site = whole_site(bench, analysed)
    site.run(300)
    site.station.set_online(1, False)
    site.run(20)
    site.station.set_online(1, True)
    site.run(300)
    site.totals()
    return site


def in_base_units(key, value):
    ending, unit, factor = next(row for row in UNITS if key.endswith(row[0]))
    return "compression_factor" if key == "z" else key.removesuffix(ending) + unit, value * factor


def published(site, topic):
    """The metrics that a run's or station's topics call for."""
    (prefix, owner), live = OWNERS[topic], site.live(topic)
    for key, value in live.items():
        if not isinstance(value, int | float) or key == "hydrate_temperature_k":  # the limit again
            continue
        name, value = in_base_units(key, value)
        if key.startswith("check_") or key == "hydrate_margin_k":
            yield selector(f"meterd_{name}", **owner), value
        else:
            own = "own_" * ((topic, key) == ("check", "sound_speed_deviation_pct"))
            yield selector(prefix + own + name, **owner), value
    quality = "meterd_station_quality" if "station" in owner else "meterd_quality"
    yield selector(quality, quality=live["quality"], **owner), 1
    totals = site.broker.retained(f"{topic}/totals")
    for way in "forward", "reverse":
        for part, amounts in ("", totals[way]), ("disturbed_", totals[f"{way}_disturbed"]):
            for name, value in (in_base_units(*amount) for amount in amounts.items()):
                yield selector(f"{prefix}{part}{name}_total", direction=way, **owner), value


def test_runs_check_meters_and_stations_have_the_values_of_their_topics(site):
    found = {selector(s.name, **s.labels): s.value for s in samples_of(site)}
    expected = dict(pair for topic in OWNERS for pair in published(site, topic))
    assert expected['meterd_disturbed_energy_joules_total{direction="forward", run="main"}'] > 0
    assert 'meterd_check_own_sound_speed_deviation_ratio{run="check"}' in expected
    assert 'meterd_check_sound_speed_deviation_ratio{run="check"}' in expected
    assert {name: found.get(name) for name in expected} == pytest.approx(expected, rel=1e-12)


def test_alarms_and_health_have_the_values_of_their_topics(site):
    found = {selector(s.name, **s.labels): s.value for s in samples_of(site)}
    alarms = {topic: payload for topic, payload in site.broker.received if "alarms/" in topic}
    assert {alarm["acknowledged"] for alarm in alarms.values()} == {True, False}
    for topic, alarm in alarms.items():
        run, _, name = topic.partition("alarms/")
        key = {"run": run.rstrip("/"), "alarm": name}
        level = ("normal", "unknown", "warning", "alarm").index(alarm["state"])
        assert found[selector("meterd_alarm_state", **key)] == level
        assert found[selector("meterd_alarm_acknowledged", **key)] == alarm["acknowledged"]
        assert found[selector("meterd_alarm_info", priority=alarm["priority"], **key)] == 1
    health = site.broker.retained("health")
    assert found["meterd_disk_free_bytes{}"] == pytest.approx(health["free_mb"] * 1e6)
    assert found["meterd_outbox_messages{}"] == health["outbox_depth"]
    assert found["meterd_messages_damaged_total{}"] == health["messages_damaged"]
    assert found['meterd_run_info{checks="main", reference="20/20", run="check"}'] == 1


def test_promtool_objects_only_to_the_kilogram(site):
    """It wants grams, but the kilogram is SI's unit, and those names are released."""
    done = promtool("check", "metrics", input=text_of(site))
    complaints = {line.partition(" ")[2] for line in (done.stdout + done.stderr).splitlines()}
    assert complaints == {'use base unit "grams" instead of "kilograms"'}


def test_a_label_stays_text():
    name = 'a"} 1\n\\n {0} Süd'
    (family,) = text_string_to_metric_families(_gauge("x", "X", ["run"], [([name], 1.5)]))
    assert [(sample.labels, sample.value) for sample in family.samples] == [({"run": name}, 1.5)]

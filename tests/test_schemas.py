"""The files in schemas/, against the code, real messages and the example configurations."""

import json
import re
import tomllib

import pytest
from jsonschema import Draft202012Validator

from meterd.clock import SystemClock
from meterd.daemon.config.file import load_config
from meterd.daemon.schemas import NAMES, schema_text
from meterd.errors import InputError
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from tests.support import DAY_S, LEAN, ROOT, daemon_process, meterd, write_config

TOPICS = {
    "status": "status",
    "health": "health",
    "events": "event",
    "devices/.+": "device",
    "(main/)?alarms/.+": "alarm",
    "main/records/(minute|hour|day)": "record",
    "main/live": "live",
    "main/hydrate": "hydrate",
    "main/totals": "totals",
    "main/storage": "storage",
}
WELL = {"temperature": "60 °C", "pressure": "150 bar", "brine_t": 1e6, "hydrogen": 0.1}
EVERY_TOPIC = {
    "runs.main.storage": WELL,
    "runs.main.hydrate.points.outlet": {"pressure": "2 bar"},
}
EXAMPLES = [path for path in sorted(ROOT.glob("config/*.toml")) if "scenario" not in path.name]


def validator(name):
    return Draft202012Validator(json.loads((ROOT / f"schemas/{name}.json").read_text("utf-8")))


def validated(messages):
    """The names of the schemas that were used."""
    used = {}
    for topic, payload in messages:
        (name,) = (name for pattern, name in TOPICS.items() if re.fullmatch(pattern, topic))
        check = used[name] = used.get(name) or validator(name)
        check.validate(payload)
        assert payload.keys() == check.schema["properties"].keys()
    return set(used)


def test_the_files_are_up_to_date():
    files = {path.stem: path.read_text("utf-8") for path in ROOT.glob("schemas/*.json")}
    renew = "for name in $(meterd schema); do meterd schema $name > schemas/$name.json; done"
    assert files == {name: schema_text(name) + "\n" for name in NAMES}, renew
    for text in files.values():
        Draft202012Validator.check_schema(json.loads(text))


def test_the_command():
    assert json.loads(meterd("schema", "live").stdout) == validator("live").schema
    with pytest.raises(InputError, match="did you mean 'record'"):
        schema_text("records")


def test_messages_from_a_real_daemon_and_broker(tmp_path, mosquitto):
    broker = mosquitto()
    heard = broker.subscribe("acme/gas/north/#")
    with serve_tcp(Station(Scenario(), SystemClock())) as server:
        keys = {"mqtt.url": broker.url, "buses.field.url": server.url}
        keys |= {
            "mqtt.topic_prefix": "acme/gas",
            "site.cycle_s": 0.2,
            "site.commit_interval_s": 0.2,
        }
        with daemon_process(write_config(tmp_path, keys | EVERY_TOPIC)):
            for topic in ("hydrate", "storage", "totals", "alarms/hydrate", "live"):
                heard.wait(f"main/{topic}")
            for topic in ("health", "events", "devices/pt1"):
                heard.wait(topic)
    heard.wait("status", lambda status: status["state"] == "offline")
    assert validated(heard.messages) >= set(TOPICS.values()) - {"record"}


def test_rarer_messages(bench):
    site = bench(EVERY_TOPIC | {"site.cycle_s": 10})
    site.run(120)
    site.stop()
    site.clock.advance(DAY_S)
    site.start()
    for unit in range(1, 5):
        site.station.set_online(unit, False)
    site.run(1000)
    assert site.live()["quality"] == "bad"
    assert site.broker.payloads("main/records/day")
    current = ("main/live", "main/hydrate", "devices/pt1", "health")
    messages = [*site.broker.received, *((t, site.broker.retained(t)) for t in current)]
    assert validated(messages) == set(TOPICS.values()) - {"status"}


def test_a_wrong_message_is_refused(bench):
    live, check = bench().live(), validator("live")
    assert check.is_valid(live | {"a_new_key": 1})
    for wrong in ({"quality": "fine"}, {"z": "0.99"}, {"time": "2026-01-01 00:00"}):
        assert not check.is_valid(live | wrong)
    del live["z"]
    assert not check.is_valid(live)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_configurations(path):
    validator("config").validate(tomllib.loads(path.read_text("utf-8")))


@pytest.mark.parametrize(
    ("keys", "right"),
    [
        (EVERY_TOPIC, True),
        ({"site.atmospheric_pressure": "98.5 kPa"}, True),
        ({"site.atmospheric_pressure": 98500}, False),
        ({"site.atmospheric_pressure": "98500"}, False),
        ({"buses.field.parity": "E", "devices.pt1.order": "cdab"}, True),
        ({"runs.main.density": None, "runs.main.analysis": LEAN}, True),
        ({"runs.main.density": None, "runs.main.analysis": [0.9, 0.1]}, False),
        ({"runs.main.plausible.pressure": ["1 bar", "90 bar"]}, True),
        ({"runs.main.plausible.pressure": [1e5, 9e6]}, False),
        ({"runs.main.hydrate": {"dew_point": "-8 °C", "dew_point_pressure": "line"}}, True),
        ({"runs.main.fallback.gas": {"mode": "fixed", "value": LEAN}}, True),
        ({"devices.pt1.driver": {"name": "generic-pressure"}}, False),
        ({"site.reference": None}, False),
        ({"site.cycle_s": 60}, False),
        ({"mqtt.prefix": "acme"}, False),
    ],
)
def test_the_schema_and_the_loader_agree(tmp_path, keys, right):
    path = write_config(tmp_path, keys)
    assert validator("config").is_valid(tomllib.loads(path.read_text())) == right
    if right:
        load_config(path)
    else:
        with pytest.raises(InputError):
            load_config(path)

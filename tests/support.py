"""Real parts for tests: configuration files, processes, brokers and subscribers."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

import tomli_w
from msgspec.structs import replace
from paho.mqtt.client import CallbackAPIVersion, Client

from meterd.listening import free_port
from meterd.metering.instant import iso_time
from meterd.metering.totals.amounts import Totals
from meterd.store import records

ROOT = Path(__file__).resolve().parents[1]
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
METERD = [sys.executable, "-m", "meterd"]

PRESSURE, TEMPERATURE, FLOWMETER, DENSITY = 1, 2, 3, 4  # unit ids
HOUR_S, DAY_S = 3600, 86400

LEAN = {
    "methane": 0.96,
    "ethane": 0.02,
    "propane": 0.005,
    "nitrogen": 0.008,
    "carbon_dioxide": 0.007,
}
RICH = {
    "methane": 0.88,
    "ethane": 0.07,
    "propane": 0.022,
    "isobutane": 0.003,
    "n_butane": 0.004,
    "nitrogen": 0.009,
    "carbon_dioxide": 0.012,
}


def write_config(folder, changes=None):
    """The minimal example with some keys changed, as in {"site.cycle_s": 10}. None removes one."""
    document = tomllib.loads((ROOT / "config/minimal.toml").read_text())
    # Nothing listens on these, so a test never meets a broker or device that it did not start.
    absent = {"mqtt.url": "mqtt://127.0.0.1:1", "buses.field.url": "tcp://127.0.0.1:1"}
    for dotted, value in (absent | (changes or {})).items():
        *tables, key = dotted.split(".")
        table = document
        for name in tables:
            table = table.setdefault(name, {})
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    path = folder / "meterd.toml"
    path.write_text(tomli_w.dumps(document))
    return path


def instruments(**by_driver):
    """The four generic devices for a scenario, as in instruments(density={"noise_pct": ...})."""
    kinds = ("pressure", "temperature", "ultrasonic", "density")
    return [
        {"unit": unit, "driver": f"generic-{kind}"} | by_driver.get(kind, {})
        for unit, kind in enumerate(kinds, 1)
    ]


def eventually(condition, timeout_s=20):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


def meterd(*arguments, **options):
    command = [*METERD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


def run_coarsely(site, seconds, cycle_s=600):
    """Meters in long cycles, which the site is told to take for no gaps."""
    usual = site.daemon.site
    site.daemon.site = replace(usual, max_age_s=cycle_s)
    while seconds > 0:
        site.clock.advance(min(cycle_s, seconds))
        site.cycle()
        seconds -= cycle_s
    site.daemon.site = usual


def take_sample(site, folder):
    """Takes a sample now, and gives the options that name its report."""
    shares = site.station.truth("main").composition.items()
    report = folder / "report.csv"
    report.write_text("Component;mol %\n" + "".join(f"{n};{100 * x:.4f}\n" for n, x in shares))
    return "--run", "main", "--analysis", report, "--sampled-at", iso_time(site.clock.now().wall_ms)


@contextmanager
def daemon_process(config, **environment):
    """`meterd run`. What it logs is in `.log`, a path."""
    log = config.with_suffix(".log")
    with log.open("a") as file:
        process = subprocess.Popen(
            [*METERD, "run", "--config", config], stderr=file, env=os.environ | environment
        )
    process.log = log
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """A broker on loopback that keeps its sessions when it is stopped and started."""

    def __init__(self, folder, *lines, anonymous=True):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._file = folder / f"mosquitto-{self.port}.conf"
        self._subscribers = []
        self._own = [
            "user root" * (os.geteuid() == 0),
            "persistence true",
            f"persistence_file {self._file.with_suffix('.db')}",
            "max_queued_messages 0",
            f"allow_anonymous {str(anonymous).lower()}",
            f"listener {self.port} 127.0.0.1",
        ]
        self.configure(*lines)

    def configure(self, *lines):
        """Takes effect at the next start."""
        self._file.write_text("\n".join([*self._own, *lines, ""]))

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._file], stderr=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def subscribe(self, topic="meterd/north/#", **options):
        self._subscribers.append(Subscriber(self.port, topic, **options))
        return self._subscribers[-1]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for subscriber in self._subscribers:
            subscriber.close()


class Subscriber:
    """Its session outlasts a restart of the broker. Topics are given without the filter's stem."""

    def __init__(self, port, topic, login=None):
        self.messages = []
        stem, subscribed = topic.removesuffix("#"), []
        client = Client(CallbackAPIVersion.VERSION2, f"test-{id(self)}", clean_session=False)
        client.on_message = lambda _c, _u, message: self.messages.append(
            (message.topic.removeprefix(stem), json.loads(message.payload))
        )
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.reconnect_delay_set(0.1, 0.1)
        if login:
            client.username_pw_set(*login)
        client.connect("127.0.0.1", port)
        client.subscribe(topic, qos=1)
        client.loop_start()
        self._client = client
        eventually(lambda: subscribed)

    def publish(self, topic):
        self._client.publish(topic, "{}", qos=1)

    def all(self, topic):
        return [payload for heard, payload in self.messages if heard == topic]

    def wait(self, topic, condition=lambda _: True, timeout_s=20):
        """The newest message on a topic, once it meets the condition."""
        eventually(lambda: any(map(condition, self.all(topic)[-1:])), timeout_s)
        return next(filter(condition, reversed(self.all(topic))))

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()


def assert_totaliser_agrees(site, run="main"):
    """Each span's records and its open period add up to the totals, to the last integer."""
    site.totals(run)
    totals = site.daemon.state.runs[run].totaliser.totals
    for span in "minute", "hour", "day":
        periods = [record.period for record in stored_periods(site, span, run)]
        assert sum((period.accumulation.totals for period in periods), Totals()) == totals
        assert sorted(period.number for period in periods) == list(range(1, len(periods) + 1))


def stored_periods(site, span, run="main"):
    """A run's records, and its open period."""
    return list(records.periods(site.daemon.database, run, site.daemon.state.runs[run], span))


def flags(site, span="minute"):
    return {
        flag for record in site.broker.payloads(f"main/records/{span}") for flag in record["flags"]
    }


def events(site, kind):
    return [event for event in site.broker.payloads("events") if event["kind"] == kind]


def alike_runs(count):
    """The keys for so many runs, `main` first, on the minimal example's devices."""
    wiring = tomllib.loads((ROOT / "config/minimal.toml").read_text())["runs"]["main"]
    return {"runs": {name: dict(wiring) for name in ("main", *(f"r{n}" for n in range(1, count)))}}

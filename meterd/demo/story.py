"""What the demo's station goes through, and the configuration that meters it."""

from meterd.simulator.scenario import Scenario

SITE, RUN, REFERENCE = "demo", "main", "15/15"
_ROUND_S = 120
_LONGEST_S = 86_400  # then the line stays as it is

_LEAN = {
    "methane": 0.952,
    "ethane": 0.025,
    "propane": 0.006,
    "isobutane": 0.001,
    "n_butane": 0.001,
    "nitrogen": 0.008,
    "carbon_dioxide": 0.007,
}
_RICH = {
    "methane": 0.888,
    "ethane": 0.065,
    "propane": 0.02,
    "isobutane": 0.003,
    "n_butane": 0.004,
    "isopentane": 0.001,
    "n_pentane": 0.001,
    "nitrogen": 0.007,
    "carbon_dioxide": 0.011,
}

OUTLINE = "Richer gas arrives after 10 s, and a cold spell after 25 s. It repeats every 2 minutes."

MBPOLL_OPTIONS = "-0 -r 24 -c 2 -t 4:float -B"  # the energy rate and its uncertainty

CONFIG = """
[site]
name = "{site}"
state_dir = "state"
reference = "{reference}"
commit_interval_s = 1

[mqtt]
url = "mqtt://127.0.0.1:{broker_port}"
protocol = "3.1.1"

[buses.field]
url = "{bus_url}"

[devices]
pt1 = {{ bus = "field", unit = 1, driver = "generic-pressure" }}
tt1 = {{ bus = "field", unit = 2, driver = "generic-temperature" }}
ft1 = {{ bus = "field", unit = 3, driver = "generic-ultrasonic" }}
dt1 = {{ bus = "field", unit = 4, driver = "generic-density" }}

[runs.{run}]
pressure = "pt1"
temperature = "tt1"
flow = "ft1"
sound_speed = "ft1"
density = "dt1"
"""
SERVERS_CONFIG = """
[http]
listen = {page_port}

[modbus_server]
listen = {modbus_port}
"""


def scenario(duration_s: float | None = None) -> Scenario:
    rounds = int(min(duration_s or _LONGEST_S, _LONGEST_S) // _ROUND_S) + 1

    def repeated(*points: tuple[float, object]) -> list[tuple[float, object]]:
        return [(n * _ROUND_S + at_s, value) for n in range(rounds) for at_s, value in points]

    run = {
        "flow_m3_h": repeated((0, 2000), (40, 2300), (80, 1900)),
        "pressure_pa": 4e6,
        "temperature_k": repeated((25, 295.15), (35, 283.15), (75, 283.15), (90, 295.15)),
        "gas": repeated((10, _LEAN), (20, _RICH), (90, _RICH), (100, _LEAN)),
    }
    return Scenario.model_validate({"noise_pct": 0.003, "runs": {RUN: run}})

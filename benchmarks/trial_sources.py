"""Each gas source meters a day on a driven clock, through real Modbus TCP and a real Mosquitto."""

from contextlib import closing

import numpy as np
import pytest

from meterd.clock import DrivenClock
from meterd.daemon.config.file import load_config
from meterd.daemon.daemon import Daemon
from meterd.field.modbus.bus import open_bus
from meterd.outputs.mqtt.client import MqttLink
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from tests.sources import DRY, EXACT, NO_DENSITY, WETTER, field_instruments, with_device
from tests.support import DAY_S, HOUR_S, LEAN, RICH, write_config

pytestmark = pytest.mark.timeout(0)
CYCLE_S = 5


def meter_a_day(folder, broker, config, scenario, first, second):
    """Errors in percent: of the day's energy, and the mean absolute of calorific value."""
    run = {
        "flow_m3_h": [(0, 900), (9 * HOUR_S, 2600), (DAY_S, 1100)],
        "pressure_pa": [(0, 5.2e6), (11 * HOUR_S, 4.1e6), (DAY_S, 5e6)],
        "temperature_k": [(0, 283), (14 * HOUR_S, 291), (DAY_S, 284)],
        "gas": [
            (6 * HOUR_S, first),
            (6.5 * HOUR_S, second),
            (15 * HOUR_S, second),
            (20 * HOUR_S, first),
        ],
    }
    clock, heard = DrivenClock(), broker.subscribe()
    station = Station(Scenario.model_validate(scenario | {"runs": {"main": run}}), clock)
    changing = []
    with serve_tcp(station) as server:
        wiring = {"mqtt.url": broker.url, "buses.field.url": server.url, "site.cycle_s": CYCLE_S}
        settings = load_config(
            write_config(folder, config | wiring | {"site.commit_interval_s": 600})
        )
        buses = {"field": open_bus(settings.buses["field"])}
        with closing(
            Daemon(settings, lambda _: buses, lambda c: MqttLink(c.mqtt, "north"), clock)
        ) as daemon:
            for second in range(0, DAY_S + 1, CYCLE_S):
                clock.advance(CYCLE_S * bool(second))
                daemon.cycle()
                daemon.delivery.work(0)
                if 6 * HOUR_S <= second < 7 * HOUR_S:
                    found = daemon.state.runs["main"].sample.gas.calorific_value_mj_m3
                    changing.append(abs(found / station.truth().calorific_value_mj_m3 - 1))
            daemon.stop()
    day = heard.wait("main/records/day")
    energy_pct = 100 * (day["forward"]["energy_mj"] / station.truth().forward.energy_mj - 1)
    disturbed_pct = 100 * day["forward_disturbed"]["energy_mj"] / day["forward"]["energy_mj"]
    print(
        f"energy {energy_pct:+.3f} %, disturbed {disturbed_pct:.1f} %, "
        f"calorific value in the hour of a change {100 * np.mean(changing):.3f} %"
    )
    return energy_pct, 100 * np.mean(changing)


@pytest.mark.parametrize(
    ("key", "driver", "alone", "gases", "within_pct"),
    [
        ("cell", "generic-conductivity-cell", True, (DRY, WETTER), 2),
        ("cell", "generic-conductivity-cell-hot", True, (DRY, WETTER), 0.2),
        ("carbon_dioxide", None, False, (LEAN, RICH), 0.5),
        ("chromatograph", None, True, (LEAN, RICH), 0.1),
    ],
)
def test_exact_instruments(tmp_path, mosquitto, key, driver, alone, gases, within_pct):
    config, scenario = with_device(key, driver=driver)
    config |= {"runs.main.instruments": EXACT} | (NO_DENSITY if alone else {})
    assert abs(meter_a_day(tmp_path, mosquitto(), config, scenario, *gases)[0]) < within_pct


@pytest.mark.parametrize("seed", range(5))
def test_field_instruments_beside_a_chromatograph(tmp_path, mosquitto, seed):
    config, scenario = with_device("chromatograph", usual=field_instruments(seed), noise_pct=0.005)
    energy_pct, _ = meter_a_day(
        tmp_path, mosquitto(), config, scenario | {"seed": seed}, LEAN, RICH
    )
    assert abs(energy_pct) < 0.1

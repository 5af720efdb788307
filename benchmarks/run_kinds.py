"""Each kind of run, as a site's configuration and as simulated devices, for the cost benchmarks."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from meterd.gas.composition import to_composition, to_fractions
from meterd.gas.gerg2008 import line_state
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.simulator.scenario import Scenario
from meterd.store import histories
from meterd.store.database import transaction
from meterd.store.folder import StateFolder
from tests.sources import WETTER
from tests.support import DAY_S, HOUR_S

RUNS_A_BUS = 50
PRESSURE_PA, TEMPERATURE_K = 4e6, 298.0
_LINE = {
    "pressure": "generic-pressure",
    "temperature": "generic-temperature",
    "flow": "generic-ultrasonic",
}
_INFERRED = _LINE | {"density": "generic-density"}


class Kind(NamedTuple):
    drivers: dict[str, str]  # by the run's key that names the device
    keys: dict = {}  # noqa: RUF012
    analyses: int = 0


KINDS = {
    "plain": Kind(_INFERRED),
    "analyses": Kind(_INFERRED, analyses=50),
    "chromatograph": Kind(_LINE | {"chromatograph": "generic-chromatograph"}),
    "calibrating": Kind(  # a chromatograph beside a density meter
        _INFERRED | {"chromatograph": "generic-chromatograph"}, {"chromatograph_delay_s": 240}
    ),
    "cell": Kind(_LINE | {"cell": "generic-conductivity-cell-hot"}, {"max_u95_pct": 5}),
    "fixed": Kind(_LINE, {"analysis": WETTER}),
    "regulator": Kind(_INFERRED, {"hydrate": {"points": {"outlet": {"pressure": "1.6 MPa"}}}}),
    "dry": Kind(_INFERRED, {"hydrate": {"water_content": "50 ppm"}}),
    "paths": Kind(_INFERRED | {"flow": "generic-ultrasonic-paths"}),
}


def _devices(kinds):
    """Lists run, key, unit id and driver for the runs of one bus."""
    each = ((run, *role) for run, kind in enumerate(kinds) for role in KINDS[kind].drivers.items())
    return [(run, key, unit, driver) for unit, (run, key, driver) in enumerate(each, 1)]


def scenario(kinds):
    """The devices of one bus. The pressure rises by 1 MPa an hour, and the flow wanders."""
    flows = [(600 * step, 10_000 + 1_000 * (-1) ** step) for step in range(200)]
    pressures = [(HOUR_S * step, PRESSURE_PA + 1e6 * (step % 2)) for step in range(48)]
    line = {"pressure_pa": pressures, "temperature_k": TEMPERATURE_K, "flow_m3_h": flows}
    return Scenario(
        noise_pct=0.01,
        runs={f"{run}": line | {"gas": WETTER} for run in range(len(kinds))},
        devices=[
            {"run": f"{run}", "unit": unit, "driver": driver}
            for run, _, unit, driver in _devices(kinds)
        ],
    )


def site_keys(kinds, urls):
    """The keys for a site that has the runs of `scenario(kinds)` on each of these buses."""
    devices, runs = {}, {}
    for bus in range(len(urls)):
        for run, key, unit, driver in _devices(kinds):
            name = f"run{bus * len(kinds) + run}"
            devices[f"{name}-{key}"] = {"bus": f"bus{bus}", "unit": unit, "driver": driver}
            runs.setdefault(name, dict(KINDS[kinds[run]].keys))[key] = f"{name}-{key}"
    for run in runs.values():
        if "cell" not in run:
            run["sound_speed"] = run["flow"]
    buses = {f"bus{bus}": {"url": url} for bus, url in enumerate(urls)}
    return {"buses.field.url": None, "buses": buses, "devices": devices, "runs": runs}


def store_analyses(state_dir, kinds, buses, now_s):
    """Gives each run of a kind that has them its weekly analyses, before the daemon starts."""
    rng, known = np.random.default_rng(0), {}
    for run, kind in enumerate(kinds * buses):
        for weeks in reversed(range(KINDS[kind].analyses)):
            record = _analysis(rng, round(1e3 * (now_s - (1 + 7 * weeks) * DAY_S)))
            known[f"run{run}"] = known.get(f"run{run}", History()).with_analysis(record)
    with closing(StateFolder(state_dir)) as folder, transaction(folder.database):
        histories.save(folder.database, known, {})


def _analysis(rng, sampled_ms):
    fractions = to_fractions(WETTER) * rng.normal(1, 0.03, len(to_fractions(WETTER)))
    fractions /= fractions.sum()
    line = line_state(fractions, TEMPERATURE_K, PRESSURE_PA)
    return AnalysisRecord(
        sampled_ms=sampled_ms,
        composition={name: float(x) for name, x in to_composition(fractions).items() if x},
        readings={
            "temperature_k": TEMPERATURE_K,
            "pressure_pa": PRESSURE_PA,
            "density_kg_m3": float(line.density_kg_m3),
            "sound_speed_m_s": float(line.sound_speed_m_s),
        },
    )

"""Seeded trials of one run each: a line, its four instruments, and perhaps a fault in one."""

import math
from itertools import cycle, islice, product
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from meterd.gas.units import ATMOSPHERE_PA
from meterd.inference.instruments import Instruments
from tests.gases import gas, truth
from tests.support import HOUR_S

# By input name, in the order of the columns of `truth`.
QUANTITIES = {
    "temperature": "temperature_k",
    "pressure": "pressure_pa",
    "density": "density_kg_m3",
    "sound_speed": "sound_speed_m_s",
}
KINDS = ("step", "ramp", "stuck")
GAS_CHANGES = ("none", "before", "during", "after")
HEALTHY = (
    "steady",
    "supply step",
    "supply blend",
    "pressure steps",
    "pressure swings",
    "lagging sensors",
    "temperature swings",
    "coarse thermometer",
    "weather",
)
SAMPLED_S, ANALYSED_S = 150, 300  # when a sample is taken, and when its report is given
QUIET_S = 420  # nothing happens before this
RAMP_S = 1200
_LAGS_S = {
    "temperature": (5, 30),
    "pressure": (0.1, 1),
    "density": (1, 8),
    "sound_speed": (0.5, 2),
}


class Trial(Struct, frozen=True):
    kind: str
    line: dict  # the keys of a scenario's run, each a series
    sensors: dict  # by input name: the keys of a scenario's device, without the quantity
    report: dict | None  # the laboratory's mole fractions, if the run is given an analysis
    suspect: str | None = None  # the input that goes wrong
    onset_s: float = math.inf
    size_pct: float = 0.0
    gas_change: str = "none"
    duration_s: float = 3300
    cycle_s: float = 10  # the longest allowed, to save time
    air_pa: tuple | None = None  # a series; with one, the pressure transmitter is gauge

    def with_line(self, **series):
        return replace(self, line=self.line | series)

    def with_sensor(self, name, **keys):
        return replace(self, sensors=self.sensors | {name: self.sensors[name] | keys})

    def first(self, key):
        return self.line[key][0][1]


def campaign(seed, count):
    """So many faulty trials, of which 96 cover every case once, and 3 healthy ones for each 8."""
    random = Random(seed)
    faults = list(product(QUANTITIES, KINDS, GAS_CHANGES, (False, True)))
    random.shuffle(faults)
    sound = product(HEALTHY, (False, True))
    return [
        *(faulty(random, *case) for case in islice(cycle(faults), count)),
        *(healthy(random, *case) for case in islice(cycle(sound), count * 3 // 8)),
    ]


def slow_campaign(seed, count, ramps_s):
    """For each length of ramp so many trials, of which 8 cover every case once."""
    random = Random(seed)
    cases = list(islice(cycle(product(QUANTITIES, (False, True))), count))
    return [slow_ramp(random, *case, ramp_s) for ramp_s in ramps_s for case in cases]


def steady(random, analysed, pressures_pa=(0.5e6, 6e6)):
    """A steady line, whose instruments are as wrong as the default settings say that they are."""
    line = {
        "gas": [(0, _pipeline_gas(random))],
        "pressure_pa": [(0, _log_uniform(random, *pressures_pa))],
        "temperature_k": [(0, random.uniform(280, 305))],
    }
    stated, sensors = Instruments(), {}
    for name, lags_s in _LAGS_S.items():
        sensors[name] = {"lag_s": random.uniform(*lags_s)}
        noise = _log_uniform(random, 0.04, 0.4)  # as a share of the uncertainty
        suffix = "" if name == "temperature" else "_pct"
        spread = getattr(stated, name + (suffix or "_k"))
        sensors[name]["offset" + suffix] = random.gauss(0, spread)
        sensors[name]["noise" + suffix] = noise * spread
    report = _scattered(random, line["gas"][0][1], 0.01)
    return Trial("steady", line, sensors, report if analysed else None)


def faulty(random, suspect, kind, gas_change, analysed):
    onset_s, size_pct = random.uniform(900, 1200), _signed(random, 0.2, 1.3)
    trial = replace(steady(random, analysed), kind=kind, gas_change=gas_change)
    trial = replace(trial, suspect=suspect, onset_s=onset_s, size_pct=size_pct)
    length_s = 0 if kind == "step" else RAMP_S
    if gas_change != "none":
        earliest_s, latest_s = {
            "before": (QUIET_S, onset_s - 360),
            "during": (onset_s - 30, onset_s + length_s),
            "after": (onset_s + RAMP_S + 60, onset_s + RAMP_S + 300),
        }[gas_change]
        start_s = random.uniform(earliest_s, latest_s)
        trial = _new_supply(random, trial, start_s, random.choice((0, 60, 300)))
    if kind == "stuck":
        return _moved_under_it(trial.with_sensor(suspect, stuck_from_s=onset_s))
    if random.random() < 0.5:
        trial = _wandering(random, trial, 600)
    return trial.with_sensor(suspect, drift_pct=[(onset_s, 0), (onset_s + length_s, size_pct)])


def slow_ramp(random, suspect, analysed, ramp_s):
    """A drift to 1 % on a line whose pressure, temperature and gas all wander."""
    onset_s, size_pct = HOUR_S, random.choice((-1.0, 1.0))
    trial = replace(steady(random, analysed), kind=f"1 % in {ramp_s / HOUR_S:2g} h")
    trial = replace(trial, suspect=suspect, onset_s=onset_s, size_pct=size_pct)
    trial = _wandering(random, replace(trial, duration_s=onset_s + ramp_s), 2 * HOUR_S)
    gases = _series(trial, "gas", 2 * HOUR_S, lambda first, _: _scattered(random, first, 0.03))
    drift_pct = [(onset_s, 0), (onset_s + ramp_s, size_pct)]
    return trial.with_line(gas=gases).with_sensor(suspect, drift_pct=drift_pct)


def healthy(random, kind, analysed):
    trial = replace(steady(random, analysed), kind=kind)
    start_s = random.uniform(900, 1500)
    match kind:
        case "supply step":
            return _new_supply(random, trial, start_s, 0)
        case "supply blend":
            return _new_supply(random, trial, start_s, random.uniform(600, 1800))
        case "pressure steps":
            return _pressure_steps(random, trial)
        case "pressure swings":
            swing_pa = random.uniform(0.01, 0.05) * trial.first("pressure_pa")
            return _swinging(trial, "pressure_pa", swing_pa, random.uniform(300, 1800))
        case "temperature swings":
            return _swinging(
                trial, "temperature_k", random.uniform(1, 4), random.uniform(1200, 3600)
            )
        case "lagging sensors":
            trial = trial.with_sensor("density", lag_s=random.uniform(10, 30))
            trial = trial.with_sensor("temperature", lag_s=random.uniform(30, 90))
            trial = _swinging(trial, "temperature_k", 1, 1800)
            return _new_supply(random, _pressure_steps(random, trial), start_s, 60)
        case "coarse thermometer":
            trial = trial.with_sensor("temperature", resolution=0.1, noise=0.002)
            first_k = trial.first("temperature_k")
            settling = [(QUIET_S, first_k), (start_s, first_k + random.uniform(0, 0.4))]
            return replace(trial.with_line(temperature_k=settling), duration_s=5400)
        case "weather":  # a day's storm hurried through, at the pressures where it matters most
            air_pa = (QUIET_S, ATMOSPHERE_PA + 500), (5000, ATMOSPHERE_PA - 1500)
            # With no analysis such a run is rightly too uncertain to be good.
            trial = replace(steady(random, True, (0.5e6, 1e6)), kind=kind, air_pa=air_pa)
            return replace(trial, duration_s=5400)
        case "steady":
            return trial
    raise ValueError(f"no healthy trial is called {kind}")


def _log_uniform(random, lowest, highest):
    return lowest * (highest / lowest) ** random.random()


def _signed(random, least, most):
    return random.choice((-1, 1)) * random.uniform(least, most)


def _pipeline_gas(random):
    """A blend of the common gases, with up to 30 % of an unusual one."""
    weights = {name: random.gammavariate(0.5, 1) for name in ("lean", "pipeline", "LNG")}
    unusual = random.choice(("low calorific", "rich", "biomethane"))
    weights[unusual] = sum(weights.values()) * random.uniform(0, 0.3 / 0.7)
    blend = {part: sum(w * gas(name)[part] for name, w in weights.items()) for part in gas()}
    return _scattered(random, blend, 0.15)


def _scattered(random, shares, spread):
    """Varies each component but methane by a relative standard deviation, and normalises."""
    varied = {n: x * random.lognormvariate(0, spread * (n != "methane")) for n, x in shares.items()}
    return {name: share / sum(varied.values()) for name, share in varied.items()}


def _new_supply(random, trial, start_s, length_s):
    gases = [(start_s, trial.first("gas")), (start_s + length_s, _pipeline_gas(random))]
    return trial.with_line(gas=gases)


def _series(trial, key, every_s, value):
    """Points that leave the first value after `QUIET_S`, as `value(first, seconds since)` says."""
    first, steps = trial.first(key), range(1, math.ceil(trial.duration_s / every_s) + 1)
    return [(QUIET_S, first), *((QUIET_S + n * every_s, value(first, n * every_s)) for n in steps)]


def _wandering(random, trial, every_s):
    return trial.with_line(
        pressure_pa=_series(trial, "pressure_pa", every_s, lambda p, _: p * random.gauss(1, 0.005)),
        temperature_k=_series(trial, "temperature_k", every_s, lambda t, _: random.gauss(t, 0.3)),
    )


def _swinging(trial, key, amplitude, period_s):
    def swing(first, after_s):
        return first + amplitude * math.sin(math.tau * after_s / period_s)

    return trial.with_line(**{key: _series(trial, key, period_s / 8, swing)})


def _pressure_steps(random, trial):
    points, pressure_pa = [], trial.first("pressure_pa")
    for earliest_s in 500, 1400, 2300:
        start_s = earliest_s + random.uniform(0, 600)
        points.append((start_s, pressure_pa))
        pressure_pa *= 1 + _signed(random, 0.01, 0.1)
        points.append((start_s + random.choice((0, 10, 60)), pressure_pa))
    return trial.with_line(pressure_pa=points)


def _moved_under_it(trial):
    """Moves the line so that the stuck instrument's true value changes by the trial's size."""
    by_pressure = trial.suspect in ("pressure", "density")
    state = {key: trial.first(key) for key in ("temperature_k", "pressure_pa")}
    key, column = (
        QUANTITIES["pressure" if by_pressure else "temperature"],
        [*QUANTITIES].index(trial.suspect),
    )
    nudged = state | {key: [state[key], state[key] * 1.01]}
    before, after = truth(trial.first("gas"), **nudged)[0][:, column]
    moved = state[key] * (1 + 0.01 * trial.size_pct / (100 * (after / before - 1)))
    return trial.with_line(**{key: [(trial.onset_s, state[key]), (trial.onset_s + RAMP_S, moved)]})

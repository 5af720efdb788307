"""Takes from two runs what can be compared, although they are at different states."""

import math
from typing import NamedTuple

import numpy as np

from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.equation import load_equation
from meterd.metering.comparison.state import DENSITY, HEAT, SOUND_SPEED, Level, Look, Pair
from meterd.metering.gas_quality.gas import Gas
from meterd.metering.gas_quality.tracking import OUTSIDE_MODEL, TOO_UNCERTAIN
from meterd.metering.paths.verdict import PATHS
from meterd.metering.plan import MeterRun
from meterd.metering.settings.comparison import ComparisonSettings
from meterd.metering.state import RunState
from meterd.metering.totals.amounts import COUNTS_PER_UNIT
from meterd.metering.watch.verdict import COMPARISON, INSTRUMENTS, SETUP

_COVERAGE = 3.0  # standard uncertainties, so that about one sound pair in 400 is beyond a limit
_FLOWMETER_U95_PCT = 0.7  # unless it is stated
# Times a U95. A flowmeter that is 2 % out must still show, and a wrong calorific value shows sooner
# in the readings that it rests on.
_OF_FLOW, _OF_HEAT = 1.25, 1.75
_LEAST = 2e-4  # so that instruments that are stated to be exact may still be noisy
# The gas is only roughly known, so carrying it errs by a share of the step in ln Z.
_CARRIED = {DENSITY: 0.03, SOUND_SPEED: 0.02}
_NEWTON_STEPS = 3


class Side(NamedTuple):
    """One of the two runs, after its last cycle."""

    run: MeterRun
    state: RunState

    @property
    def base_per_m3(self) -> float:
        conversion = self.state.sample.conversion
        return conversion.base_volume_m3_m3 if conversion else 0.0

    @property
    def rate_m3_s(self) -> float:
        return (self.state.sample.corrected_m3_s or 0.0) * self.base_per_m3

    @property
    def net_m3(self) -> float:
        totals = self.state.totaliser.totals
        return (totals.forward.base_volume_ul - totals.reverse.base_volume_ul) / COUNTS_PER_UNIT

    @property
    def is_measuring(self) -> bool:
        """Says whether nothing is substituted or estimated. Doubted readings are compared."""
        sample, meter = self.state.sample, self.state.flowmeter
        counter = meter.counters[self.rate_m3_s < 0]
        if sample.quality == "bad" or meter.gap or (counter and counter.state != "agreed"):
            return False
        problems = sample.problems.items()
        doubts = (COMPARISON, INSTRUMENTS, SETUP, PATHS)
        return all(
            name in doubts or why in (TOO_UNCERTAIN, OUTSIDE_MODEL) for name, why in problems
        )

    @property
    def knows_gas(self) -> bool:
        """If not, only its readings can be compared: a wrong one may be why it does not."""
        return self.state.sample.problems.get("gas") != OUTSIDE_MODEL

    @property
    def tick_m3(self) -> float:
        direction = self.rate_m3_s < 0
        counter, input = self.state.flowmeter.counters[direction], self.run.counters[direction]
        return (
            (counter.tick_m3 or input.resolution_m3) * self.base_per_m3
            if counter and input
            else 0.0
        )

    def reading(self, key: str) -> float:
        """Gives a value as it was read, even if the run is metered with another."""
        return self.state.sample.inputs.values.get(key, math.nan)

    def uncertainty(self, subject: str | None) -> float:
        """Gives the relative standard uncertainty of a reading's level, or of the conversion."""
        stated, z = self.run.uncertainties, self.state.sample.z or 1.0
        warmth = stated.warmth(self.reading("temperature_k"), z)
        if subject == SOUND_SPEED:
            return math.hypot(stated.sound_speed_pct / 100, warmth / 2, _LEAST)
        own = stated.density_pct / 100 if subject == DENSITY else 0.0
        return math.hypot(stated.pressure(self.reading("pressure_pa")) / z, warmth, own, _LEAST)


Sides = tuple[Side, Side]


def take_look(
    sides: Sides, rule: ComparisonSettings, mark: tuple[float, Pair], follows: bool, now_s: float
) -> Look:
    check, main = sides
    marked_s, before_m3 = mark
    way = math.copysign(1, check.rate_m3_s + main.rate_m3_s)
    flowmeters = (
        _OF_FLOW * (side.run.settings.flowmeter_u95_pct or _FLOWMETER_U95_PCT) / 100
        for side in sides
    )
    limit = math.hypot(*flowmeters, *(_COVERAGE * side.uncertainty(None) for side in sides))
    states = [math.log(one.reading("pressure_pa") / one.reading("temperature_k")) for one in sides]
    gases = [side.state.sample.gas for side in sides]
    # With no flow, a sampling instrument's gas goes stale.
    flowing = check.rate_m3_s and main.rate_m3_s
    return Look(
        elapsed_s=now_s,
        duration_s=now_s - marked_s,
        follows=follows,
        knows_gas=check.knows_gas and main.knows_gas,
        volumes_m3=(way * (check.net_m3 - before_m3[0]), way * (main.net_m3 - before_m3[1])),
        rates_m3_s=(way * check.rate_m3_s, way * main.rate_m3_s),
        flow_limit=rule.flow_pct / 100 if rule.flow_pct else limit,
        tick_m3=check.tick_m3 + main.tick_m3,
        base_per_m3=check.base_per_m3,
        states=(states[0], states[1]),
        gas=_levels(sides, rule, gases[0], gases[1]) if flowing and gases[0] and gases[1] else {},
    )


def _levels(sides: Sides, rule: ComparisonSettings, one: Gas, other: Gas) -> dict[str, Level]:
    heats = math.log(one.calorific_value_mj_m3), math.log(other.calorific_value_mj_m3)
    u95 = math.hypot(one.calorific_value_u95_pct, other.calorific_value_u95_pct) / 100
    limit_pct = rule.calorific_value_pct
    levels = {HEAT: Level(heats, limit_pct / 100 if limit_pct else max(u95 * _OF_HEAT, _LEAST))}
    if not all(side.knows_gas for side in sides):
        levels = {}
    carried, step = _carried(sides, one.towards(other, 0.5))
    for subject, limit_pct in (SOUND_SPEED, rule.sound_speed_pct), (DENSITY, rule.density_pct):
        first, second = carried[subject]
        if math.isfinite(first - second):
            stated = math.hypot(*(side.uncertainty(subject) for side in sides))
            limit = math.hypot(_COVERAGE * stated, _CARRIED[subject] * step)
            levels[subject] = Level((first, second), limit_pct / 100 if limit_pct else limit)
    return levels


@np.errstate(all="ignore")
def _carried(sides: Sides, gas: Gas) -> tuple[dict[str, list[float]], float]:
    """Takes all but molar mass out of density and sound speed. Also gives the step in ln Z."""
    keys = "temperature_k", "pressure_pa", "density_kg_m3", "sound_speed_m_s"
    kelvin, pascal, density, speed = np.array([[s.reading(key) for s in sides] for key in keys])
    ideal_mol_m3 = pascal / (GAS_CONSTANT_J_MOL_K * kelvin)
    log_z = np.log([side.state.sample.z or 1.0 for side in sides])
    for _ in range(_NEWTON_STEPS):
        found = load_equation()(np.array([gas.fractions] * 2), kelvin, ideal_mol_m3 / np.exp(log_z))
        log_z += (found.values[:, 0] - log_z) / (1 + found.by_density[:, 0])
    levels = {
        DENSITY: np.log(density / ideal_mol_m3) + log_z,
        SOUND_SPEED: np.log(speed / np.sqrt(kelvin)) - found.values[:, 1] / 2,
    }
    return {name: pair.tolist() for name, pair in levels.items()}, float(abs(log_z[0] - log_z[1]))

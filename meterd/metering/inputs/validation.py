"""Decides which readings can be believed, and what stands in for the rest."""

import math
from collections.abc import Mapping

from msgspec import Struct

from meterd.gas.units import ATMOSPHERE_PA, ZERO_CELSIUS_K
from meterd.metering.inputs.readings import FreshPolls
from meterd.metering.plan import Input, MeterRun
from meterd.metering.timeline import Tick

FROZEN = "frozen"
MAINTENANCE = "held for maintenance"
OUT_OF_RANGE = "out of range"

# A deep storm moves the air pressure by some 3 hPa an hour. In five minutes that is 25 Pa, which
# is within the uncertainty that a barometer is given anyway.
_BAROMETER_GRACE_S = 300.0
# Buried gas can stay within one step of a coarse thermometer for hours. So its time to count as
# frozen grows with the step, from that of a fine one to at most this many times as long.
_FINE_STEP_K, _MOST_PATIENCE = 0.005, 24.0
_USUAL_STEP_K, _COARSEST_STEP_K = 0.1, 1.01  # a larger change is a jump, and shows no resolution
_STEP_MEMORY_S = 86400.0  # so that a coarser replacement is learnt


class LastGood(Struct, frozen=True, array_like=True):
    value: float
    elapsed_s: float
    unchanged_s: float = 0.0
    held_s: float = 0.0  # for maintenance, before `elapsed_s`, from which a fallback's limit counts

    def age_s(self, now_s: float) -> float:
        return now_s - self.elapsed_s + self.held_s


class Inputs(Struct, frozen=True):
    values: dict[str, float] = {}  # in use: measured, or else substituted
    problems: dict[str, str] = {}  # by input name: why it is substituted or absent
    last_good: dict[str, LastGood] = {}
    raw: dict[str, float] = {}  # the sound readings, before any correction
    analysis: list[float] | None = None  # a chromatograph's
    implied: dict[str, float] = {}  # by the other readings, for that of a suspect instrument

    @property
    def believed(self) -> dict[str, float]:
        """The values that gas is metered with."""
        return self.values | self.implied if self.implied else self.values

    @property
    def measured_k(self) -> float | None:
        """The line's temperature, unless it is a substitute."""
        return None if "temperature" in self.problems else self.believed.get("temperature_k")

    @property
    def measured_pa(self) -> float | None:
        return None if "pressure" in self.problems else self.believed.get("pressure_pa")


def resolve(
    run: MeterRun, before: Inputs, maintenance: Mapping[str, float], polls: FreshPolls, tick: Tick
) -> Inputs:
    """Judges each of a run's readings, and substitutes those that cannot be believed."""
    raw: dict[str, float] = {}
    substitutes: dict[str, float] = {}
    problems: dict[str, str] = {}
    last_good = dict(before.last_good)
    # A line that is shut in may be perfectly steady, so only time with flow counts as unchanged.
    flow_m3_s = before.values.get("flow_m3_s", 0.0)
    watched_s = tick.interval_s if is_flowing(run, flow_m3_s) and not tick.gap else 0.0
    now_s, frozen_after_s = tick.elapsed_s, run.settings.frozen_after_s
    for input in run.inputs:
        reading, name = polls.read(input.device, input.quantity), input.name
        last = last_good.get(name)
        air_pa = _air_pa(last_good.get(input.barometer)) if input.barometer else 0.0
        if maintenance and last and now_s < maintenance.get(name, 0):
            last = last_good[name] = LastGood(last.value, now_s, held_s=last.age_s(now_s))
            problem = MAINTENANCE
        elif isinstance(reading, str):
            problem = reading
        elif not input.lowest <= reading + air_pa <= input.highest:
            problem = OUT_OF_RANGE
        else:
            # A gauge reading is also kept as it was sent, or the weather would hide a stuck one.
            sent = last_good.get(f"{name} (gauge)") if input.barometer else last
            unchanged_s = sent.unchanged_s + watched_s if sent and sent.value == reading else 0.0
            if input.barometer:
                last_good[f"{name} (gauge)"] = LastGood(reading, now_s, unchanged_s)
                reading += air_pa
            last = last_good[name] = LastGood(reading, now_s, unchanged_s)
            patience = 1.0
            if input.quantity == "temperature_k":
                as_step = f"{name} (step)"
                if step := _smallest_step(last_good.get(as_step), sent, reading, tick):
                    last_good[as_step] = step
                patience = _patience(step, reading) if unchanged_s else patience
            if unchanged_s <= patience * frozen_after_s or input.may_be_steady:
                raw[input.key] = reading
                continue
            # It stays the last good value, so a line that really is this steady loses no gas.
            problem = FROZEN
        if input.is_barometer and last and _is_bridged(last, problem, tick):
            raw[input.key] = last.value
            continue
        if not input.needed:
            continue
        problems[name] = problem
        if (substitute := _substitute(input, last, problem, tick)) is not None:
            substitutes[input.key] = substitute
    return Inputs(raw | substitutes if substitutes else raw, problems, last_good, raw)


def fixed_or_measured(
    setting: float | str | None,
    values: Mapping[str, float],
    key: str,
    otherwise: float | None = None,
) -> float | None:
    """Gives a setting's fixed value or, if it names a device, the reading under `key`."""
    return values.get(key) if isinstance(setting, str) else setting or otherwise


def is_flowing(run: MeterRun, flow_m3_s: float) -> bool:
    return abs(flow_m3_s) * 3600 > run.settings.low_flow_m3_h


def cut_off(run: MeterRun, flow_m3_s: float) -> float:
    return flow_m3_s if is_flowing(run, flow_m3_s) else 0.0


def _smallest_step(
    known: LastGood | None, before: LastGood | None, reading_k: float, tick: Tick
) -> LastGood | None:
    """Gives the smallest change that a thermometer has shown of late, and when it did."""
    if not before or not 0 < (change_k := abs(reading_k - before.value)) <= _COARSEST_STEP_K:
        return known
    if known and known.value < change_k and tick.elapsed_s - known.elapsed_s < _STEP_MEMORY_S:
        return known
    return LastGood(change_k, tick.elapsed_s)


def _patience(step: LastGood | None, reading_k: float) -> float:
    """Says how many times longer than other readings a temperature may stay the same."""
    if step:
        step_k = step.value
    else:  # it has never moved, so only its digits can tell
        is_round = abs(math.remainder(reading_k - ZERO_CELSIUS_K, _USUAL_STEP_K)) < 1e-4
        step_k = _USUAL_STEP_K if is_round else 0.0
    return min(max(step_k / _FINE_STEP_K, 1.0), _MOST_PATIENCE)


def _air_pa(barometer: LastGood | None) -> float:
    """Gives a barometer's last good reading, however old, or else the standard atmosphere.

    A pressure that rests on it still counts as measured, and so judges the hydrate alarm. Weather
    moves the air by 5 kPa at most, which at 1 MPa is 0.04 K of hydrate temperature, and less above.
    At altitude the standard atmosphere errs high, which is the safe side.
    """
    return barometer.value if barometer else ATMOSPHERE_PA


def _is_bridged(barometer: LastGood, problem: str, tick: Tick) -> bool:
    """Says whether a lost barometer's last reading is still as good as a new one."""
    return problem != MAINTENANCE and tick.elapsed_s - barometer.elapsed_s <= _BAROMETER_GRACE_S


def _substitute(input: Input, last: LastGood | None, problem: str, tick: Tick) -> float | None:
    if input.is_barometer:
        return _air_pa(last)
    fallback = input.fallback
    if last and (problem == MAINTENANCE or (problem == FROZEN and fallback is None)):
        return last.value
    if fallback is None:
        return None
    if (
        fallback.mode == "last_good"
        and last
        and tick.elapsed_s - last.elapsed_s <= fallback.limit_s
    ):
        return last.value
    return fallback.value

"""An ultrasonic meter's paths, and what their fouling does to its own readings."""

import math
from bisect import bisect_right
from functools import partial
from itertools import accumulate, pairwise
from statistics import fmean

from meterd.field.drivers.path_map import PathMap
from meterd.field.drivers.schema import COUNTERS, PathValue
from meterd.metering.inputs.readings import ReadingKey
from meterd.simulator.lag import Signal
from meterd.simulator.noise import standard_normal
from meterd.simulator.pipe import Pipe
from meterd.simulator.scenario import Fouling, Instrument, Scenario, value_at

_BULGE = 0.2  # of the profile. It gives four chords a profile factor of 1.11.
_GAIN_DB, _AT_PA = 40.0, 4e6


class SimulatedPaths:
    """The meter weighs its paths alike, and leaves a dead one out without an error."""

    def __init__(self, scenario: Scenario, meter: Instrument, paths: PathMap, pipe: Pipe) -> None:
        self._map, self._pipe = paths, pipe
        self._area_m2 = math.pi * meter.bore_m**2 / 4
        self._seed = f"{scenario.seed} {meter.unit}"
        self._noise = {"sound_speed": scenario.noise_pct / 100}
        self._noise["velocity"] = math.hypot(scenario.noise_pct, meter.turbulence_pct) / 100
        count = paths.layout.count
        bulges = [1 - _BULGE * ((2 * index + 1) / count - 1) ** 2 for index in range(count)]
        self._shares = {path: bulge / fmean(bulges) for path, bulge in enumerate(bulges, 1)}
        self._fouled = {fouling.path: fouling for fouling in meter.fouling}
        changes_s = {time_s for one in meter.fouling for time_s, _ in one.velocity_pct}
        deaths_s = {one.dead_from_s for one in meter.fouling if one.dead_from_s is not None}
        self._cuts_s = sorted({*pipe.starts_s, *changes_s, *deaths_s}) if meter.fouling else []
        self._miscounted_m3 = {
            counter: [
                *accumulate(
                    (self._miscount(counter, *s) for s in pairwise(self._cuts_s)), initial=0
                )
            ]
            for counter in COUNTERS
        }

    def signal(self, quantity: ReadingKey) -> Signal:
        """What the meter makes of its paths."""
        return partial(self._reading, quantity)

    def _reading(self, quantity: ReadingKey, elapsed_s: float) -> float:
        true = self._pipe.reading(quantity, elapsed_s)
        if quantity == "flow_m3_s":
            return true * (1 + self._flow_error(elapsed_s))
        if quantity == "sound_speed_m_s":
            live = self._live(elapsed_s)
            count = len(self._shares) - len(self._fouled) + len(live)
            return true * (
                1 + sum(value_at(f.sound_speed_pct, elapsed_s) / count for f in live) / 100
            )
        if quantity in COUNTERS:
            index = bisect_right(self._cuts_s, elapsed_s) - 1
            since = self._miscount(quantity, self._cuts_s[index], elapsed_s)
            return true + self._miscounted_m3[quantity][index] + since
        return true

    def sends(self, value: PathValue, elapsed_s: float) -> bytes:
        return self._map.codecs[value].encode(self._value(value, elapsed_s))

    def _value(self, value: PathValue, elapsed_s: float) -> float:
        kind, path, _ = value
        fouling, true = self._fouled.get(path), self._pipe.reading
        if kind == "gain":  # denser gas carries more of the signal
            clean_db = _GAIN_DB - 20 * math.log10(true("pressure_pa", elapsed_s) / _AT_PA)
            return clean_db + (value_at(fouling.gain_db, elapsed_s) if fouling else 0)
        if kind == "velocity":
            speed_m_s = self._shares[path] * true("flow_m3_s", elapsed_s) / self._area_m2
        else:
            speed_m_s = true("sound_speed_m_s", elapsed_s)
        if fouling:
            error_pct = fouling.velocity_pct if kind == "velocity" else fouling.sound_speed_pct
            speed_m_s *= (1 + value_at(error_pct, elapsed_s) / 100) * fouling.lives(elapsed_s)
        if noise := self._noise[kind]:
            speed_m_s *= 1 + noise * standard_normal(f"{self._seed} {kind} {path}", elapsed_s)
        return speed_m_s

    def _live(self, elapsed_s: float) -> list[Fouling]:
        return [fouling for fouling in self._fouled.values() if fouling.lives(elapsed_s)]

    def _flow_error(self, elapsed_s: float) -> float:
        live = self._live(elapsed_s)
        total_pct = sum(self._shares[f.path] * value_at(f.velocity_pct, elapsed_s) for f in live)
        return total_pct / len(self._shares) / 100

    def _miscount(self, counter: ReadingKey, start_s: float, end_s: float) -> float:
        """Integrates the error of flow by two-point Gauss, which is exact between two cuts."""
        middle_s, half_s = (start_s + end_s) / 2, (end_s - start_s) / 2
        sign = 1 if counter == "forward_volume_m3" else -1
        return half_s * sum(
            max(sign * self._pipe.reading("flow_m3_s", time_s), 0) * self._flow_error(time_s)
            for time_s in (middle_s - half_s / math.sqrt(3), middle_s + half_s / math.sqrt(3))
        )

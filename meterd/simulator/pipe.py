"""The true state of one run at any time, and the true quantities that have passed through it.

Time is cut into stretches in which every input is linear and the flow keeps its direction.
GERG-2008 is solved for each stretch at the outset and kept as a Chebyshev series. So a reading
takes microseconds, and no server thread calls CoolProp, which is not thread-safe.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np
from msgspec import Struct
from numpy.polynomial.chebyshev import chebfit, chebpts1, chebval
from numpy.polynomial.legendre import leggauss

from meterd.errors import InputError
from meterd.gas import iso6976
from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, to_composition, to_fractions
from meterd.gas.conductivity import HOT_K, thermal_conductivity_w_m_k
from meterd.gas.gerg2008 import line_state
from meterd.gas.hydrate.water import dew_point_k
from meterd.gas.reference import Reference
from meterd.metering.inputs.readings import ReadingKey
from meterd.simulator.lag import Signal
from meterd.simulator.scenario import CellState, Run, value_at

_TOLERANCE = 1e-8  # relative; below the resolution of a float32 register
_NODES, _WEIGHTS = leggauss(16)
_CERTIFICATE = (-109.934, -0.0035718, 0.000432733)  # K0, K1 and K2 of the density meter
_FORWARD, _REVERSE = 0, 1
_INPUTS = ("flow_m3_s", "pressure_pa", "temperature_k")
_IN_LINE = ("density_kg_m3", "sound_speed_m_s", "z")
_IN_CELL: tuple[ReadingKey, ...] = (
    "sound_speed_m_s",
    "thermal_conductivity_w_m_k",
    "hot_thermal_conductivity_w_m_k",
)


class TrueTotals(Struct, frozen=True):
    energy_mj: float
    base_volume_m3: float
    line_volume_m3: float
    mass_kg: float


class Truth(Struct, frozen=True):
    elapsed_s: float
    flow_m3_s: float
    pressure_pa: float
    temperature_k: float
    density_kg_m3: float
    sound_speed_m_s: float
    z: float
    composition: dict[str, float]
    calorific_value_mj_m3: float  # gross, for the real gas, at the reference
    energy_rate_mw: float
    forward: TrueTotals
    reverse: TrueTotals


class _Stretch:
    """A span of time in which flow, pressure, temperature and mole fractions are all linear."""

    def __init__(self, start_s: float, end_s: float, first: Floats, last: Floats) -> None:
        self.length_s = end_s - start_s
        self.direction = _REVERSE if first[0] + last[0] < 0 else _FORWARD
        self._first, self._slope = first, (last - first) / self.length_s
        self._series = _fit(_in_line, tuple(first[1:]), tuple(last[1:]))
        self._gases = first[3:], last[3:]
        self._flow_m3_s = self.line("flow_m3_s")

    def line(self, name: str) -> Signal:
        """One of `_INPUTS` or `_IN_LINE`, from the stretch's start."""
        if name in _IN_LINE:
            return self._signal(self._series[:, _IN_LINE.index(name)])
        first, slope = (float(x[_INPUTS.index(name)]) for x in (self._first, self._slope))
        return lambda after_s: first + slope * after_s

    def cell(self, name: ReadingKey, cell: CellState) -> Signal:
        """One of `_IN_CELL`, from the stretch's start."""
        states = ((cell.pressure_pa, cell.temperature_k, *x) for x in self._gases)
        return self._signal(_fit(_in_cell, *states)[:, _IN_CELL.index(name)])

    def _signal(self, series: Floats) -> Signal:
        """Sums a series by Clenshaw's recurrence, on floats: numpy is slow for a single value."""
        constant, *rising = series.tolist()
        falling, length_s = rising[::-1], self.length_s

        def signal(after_s: float) -> float:
            x = 2 * after_s / length_s - 1
            one = other = 0.0
            for coefficient in falling:
                one, other = coefficient + 2 * x * one - other, one
            return float(constant + x * one - other)

        return signal

    def fractions(self, after_s: float) -> Floats:
        return self._first[3:] + self._slope[3:] * after_s

    def volume_m3(self, after_s: float) -> float:
        return abs(self._flow_m3_s(after_s / 2)) * after_s

    def totals(self, after_s: float, reference: Reference) -> Floats:
        """The fields of `TrueTotals`, forward and reverse, by Gauss-Legendre quadrature."""
        times_s = (_NODES + 1) * after_s / 2
        inputs = self._first + np.outer(times_s, self._slope)
        gas = iso6976.properties(inputs[:, 3:], reference)
        line_m3 = np.abs(inputs[:, 0]) * _WEIGHTS * after_s / 2
        mass_kg = line_m3 * chebval(2 * times_s / self.length_s - 1, self._series[:, 0])
        base_m3 = mass_kg / gas.reference_density_kg_m3
        totals = np.zeros((2, 4))
        parts = base_m3 * gas.calorific_value_mj_m3, base_m3, line_m3, mass_kg
        totals[self.direction] = np.sum(parts, axis=1)
        return totals


class Pipe:
    def __init__(self, name: str, run: Run) -> None:
        series = [
            [(time_s, np.array([m3_h / 3600])) for time_s, m3_h in run.flow_m3_h],
            [(time_s, np.array([value])) for time_s, value in run.pressure_pa],
            [(time_s, np.array([value])) for time_s, value in run.temperature_k],
            [(time_s, to_fractions(gas)) for time_s, gas in run.gas],
        ]
        cuts = {time_s for points in series for time_s, _ in points}
        self.starts_s = sorted({0.0, *cuts, *_reversals(run.flow_m3_h)})
        self._stretches: list[_Stretch] = []
        for start_s, end_s in pairwise([*self.starts_s, math.inf]):
            first = np.concatenate([value_at(points, start_s, before=False) for points in series])
            last = np.concatenate([value_at(points, end_s, before=True) for points in series])
            try:
                self._stretches.append(_Stretch(start_s, end_s, first, last))
            except InputError as error:
                raise InputError(f"run {name}, from {start_s:g} s: {error}") from None
        self._counters_m3 = [[0.0, 0.0]]  # forward and reverse, at the start of each stretch
        for stretch in self._stretches[:-1]:
            self._counters_m3.append(self._counters_m3[-1].copy())
            self._counters_m3[-1][stretch.direction] += stretch.volume_m3(stretch.length_s)
        self._water = run.water
        self._totals: dict[Reference, list[Floats]] = {}
        self.signal = cache(self._signal)

    def reading(self, quantity: ReadingKey, elapsed_s: float) -> float:
        """What an exact instrument would read."""
        return self.signal(quantity)(elapsed_s)

    def fractions(self, elapsed_s: float) -> Floats:
        _, stretch, after_s = self._locate(elapsed_s)
        return stretch.fractions(after_s)

    def cell_signal(self, state: CellState, quantity: ReadingKey) -> Signal:
        """What an exact instrument reads in a sensor cell that holds the line's gas at `state`."""
        if quantity in _IN_CELL:
            return self._joined([stretch.cell(quantity, state) for stretch in self._stretches])
        if quantity == "meter_temperature_k":
            return lambda _: state.temperature_k
        if quantity == "meter_pressure_pa":
            return lambda _: state.pressure_pa
        return self.signal(quantity)

    def _signal(self, quantity: str) -> Signal:
        match quantity:
            case "period_s":
                return lambda at_s: _period_s(self.reading("density_kg_m3", at_s))
            case "water":
                return lambda _: self._water
            case "carbon_dioxide":
                return lambda at_s: float(self.fractions(at_s)[INDEX[quantity]])
            case "dew_point_k":
                return lambda t: float(dew_point_k(self._water, self.reading("pressure_pa", t)))
            case "forward_volume_m3":
                return partial(self._counter_m3, _FORWARD)
            case "reverse_volume_m3":
                return partial(self._counter_m3, _REVERSE)
        name = quantity.removeprefix("meter_")
        return self._joined([stretch.line(name) for stretch in self._stretches])

    def _joined(self, parts: Sequence[Signal]) -> Signal:
        """Makes one signal of the stretches' own."""
        starts_s = self.starts_s

        def signal(elapsed_s: float) -> float:
            index = bisect_right(starts_s, elapsed_s) - 1
            return parts[index](elapsed_s - starts_s[index])

        return signal

    def _counter_m3(self, direction: int, elapsed_s: float) -> float:
        index, stretch, after_s = self._locate(elapsed_s)
        before_m3 = self._counters_m3[index][direction]
        return before_m3 + stretch.volume_m3(after_s) * (stretch.direction == direction)

    def truth(self, elapsed_s: float, reference: Reference) -> Truth:
        if reference not in self._totals:
            whole = (s.totals(s.length_s, reference) for s in self._stretches[:-1])
            self._totals[reference] = list(accumulate(whole, initial=np.zeros((2, 4))))
        index, stretch, after_s = self._locate(elapsed_s)
        totals = self._totals[reference][index] + stretch.totals(after_s, reference)
        line = {name: self.signal(name)(elapsed_s) for name in (*_INPUTS, *_IN_LINE)}
        fractions = stretch.fractions(after_s)
        gas = iso6976.properties(fractions, reference)
        calorific_value = float(gas.calorific_value_mj_m3)
        base_m3_s = line["flow_m3_s"] * line["density_kg_m3"] / float(gas.reference_density_kg_m3)
        return Truth(
            elapsed_s=elapsed_s,
            **line,
            composition={name: float(x) for name, x in to_composition(fractions).items()},
            calorific_value_mj_m3=calorific_value,
            energy_rate_mw=base_m3_s * calorific_value,
            forward=TrueTotals(*totals[_FORWARD].tolist()),
            reverse=TrueTotals(*totals[_REVERSE].tolist()),
        )

    def _locate(self, elapsed_s: float) -> tuple[int, _Stretch, float]:
        index = bisect_right(self.starts_s, elapsed_s) - 1
        return index, self._stretches[index], elapsed_s - self.starts_s[index]


def _period_s(density_kg_m3: float) -> float:
    k0, k1, k2 = _CERTIFICATE
    return (math.sqrt(k1**2 + 4 * k2 * (density_kg_m3 - k0)) - k1) / (2 * k2) / 1e6


def _reversals(flow: Sequence[tuple[float, float]]) -> Iterator[float]:
    for (start_s, first), (end_s, last) in pairwise(flow):
        if first * last < 0:
            yield start_s + (end_s - start_s) * first / (first - last)


def _in_line(states: Floats) -> Floats:
    """Density, sound speed and Z. A state is a pressure, a temperature and the mole fractions."""
    state = line_state(states[:, 2:], temperature_k=states[:, 1], pressure_pa=states[:, 0])
    return np.column_stack([state.density_kg_m3, state.sound_speed_m_s, state.z])


def _in_cell(states: Floats) -> Floats:
    """The quantities of `_IN_CELL`."""
    own, hot = (thermal_conductivity_w_m_k(states[:, 2:], t) for t in (states[:, 1], HOT_K))
    return np.column_stack([_in_line(states)[:, 1], own, hot])


@lru_cache(maxsize=256)
def _fit(
    properties: Callable[[Floats], Floats], first: tuple[float, ...], last: tuple[float, ...]
) -> Floats:
    """Chebyshev coefficients of the properties along a line of states."""
    for count in (1,) if first == last else (5, 10, 20, 40, 80):
        nodes = chebpts1(count)
        values = properties(first + np.outer((nodes + 1) / 2, np.subtract(last, first)))
        if not np.isfinite(values).all():
            break
        series = np.asarray(chebfit(nodes, values, count - 1), dtype=np.float64)
        if count == 1 or (np.abs(series[-2:]) < _TOLERANCE * values.min(axis=0)).all():
            return series
    raise InputError("GERG-2008 finds no single gas phase; raise the temperature or lean the gas")

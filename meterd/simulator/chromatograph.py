"""A chromatograph that samples the true gas at intervals, and shows each result later."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from random import Random

from meterd.errors import InputError
from meterd.field.drivers.register import size_of
from meterd.field.drivers.register_map import AnalysisMap
from meterd.field.drivers.schema import MODE, RESULT_COUNTER, STREAM, parts_of
from meterd.gas.composition import COMPONENTS, HEXANES_PLUS, to_fractions
from meterd.simulator.pipe import Pipe
from meterd.simulator.scenario import Instrument

_UNUSED_CODE = 0


class Chromatograph:
    """A simulated chromatograph. A public attribute that is set shows at once, as no new result."""

    def __init__(self, instrument: Instrument, plan: AnalysisMap, pipe: Pipe, seed: int) -> None:
        self.stopped_s: float | None = None  # it shows what it showed then
        self.scale = 1.0  # of every share, and so of their sum
        self.stream = plan.stream
        self.calibrating = False
        self._falsified: tuple[float, ...] | None = None
        self._instrument, self._plan, self._pipe = instrument, plan, pipe
        self._seed = f"{seed} {instrument.unit}"
        self._names: dict[str, str | dict[str, float]] = {**plan.layout.fixed_shares()}
        self._codes: dict[str, int] = {}
        if slots := plan.layout.coded_shares():
            self._fill(slots)
        self._peaks = [_peak_of(component, self._names) for component in COMPONENTS]
        self._image = lru_cache(maxsize=1)(self._encode)

    def falsify(self, composition: Mapping[str, float] | None) -> None:
        """Makes it report these mole fractions in place of the true gas, until it is given None."""
        self._falsified = None if composition is None else tuple(to_fractions(composition).tolist())

    def sends(self, register: str, elapsed_s: float) -> bytes:
        stopped_s = self.stopped_s
        sample = self._sample(elapsed_s if stopped_s is None else min(elapsed_s, stopped_s))
        image = self._image(sample, self._falsified, self.scale, self.stream, self.calibrating)
        return image[register]

    def _fill(self, slots: Mapping[str, str]) -> None:
        """Deals the codes out to the slots in a seeded order, and of rival splits the first."""
        codes: dict[int, str | dict[str, float]] = {}
        for code, peak in self._plan.layout.codes.items():
            taken = {component for other in codes.values() for component in parts_of(other)}
            if isinstance(peak, str) or taken.isdisjoint(parts_of(peak)):
                codes[code] = peak
        if len(codes) > len(slots):
            raise InputError(
                f"unit {self._instrument.unit} has more codes than its {len(slots)} slots"
            )
        self._codes = dict.fromkeys(slots.values(), _UNUSED_CODE)
        shares = Random(self._seed).sample(list(slots), len(codes))
        for share, code in zip(shares, codes, strict=True):
            self._names[share], self._codes[slots[share]] = codes[code], code

    def _sample(self, elapsed_s: float) -> int:
        """The number of the sample on show. 0 is taken at the start; earlier ones see that gas."""
        return math.floor((elapsed_s - self._instrument.delay_s) / self._instrument.period_s)

    def _encode(
        self,
        sample: int,
        falsified: Sequence[float] | None,
        scale: float,
        stream: int | None,
        calibrating: bool,
    ) -> dict[str, bytes]:
        layout, watches = self._plan.layout, self._plan.watches
        shares = dict.fromkeys(layout.fixed_shares() | layout.coded_shares(), 0.0)
        for peak, fraction in zip(self._peaks, self._measure(sample, falsified), strict=True):
            if peak and fraction:
                shares[peak] += fraction * scale
        words = dict(self._codes)
        if layout.counter:
            count = 1 + sample - self._sample(0)
            words[RESULT_COUNTER] = count % 256 ** size_of(layout.counter.type)
        if stream is not None and layout.stream:
            words[STREAM] = stream
        if layout.mode:
            words[MODE] = layout.mode.calibration if calibrating else layout.mode.analysis
        return {name: watches[name].codec.encode(x) for name, x in (shares | words).items()}

    def _measure(self, sample: int, falsified: Sequence[float] | None) -> list[float]:
        taken_s = max(sample * self._instrument.period_s, 0)
        random, spread = Random(f"{self._seed} {sample}"), self._instrument.repeatability_pct / 100
        gas = falsified or self._pipe.fractions(taken_s).tolist()
        noisy = [max(x * random.gauss(1, spread), 0) for x in gas]
        total = sum(noisy)
        return [x / total for x in noisy]


def _peak_of(component: str, names: Mapping[str, str | Mapping[str, float]]) -> str | None:
    """The register that a component counts in: its own, or else a group's such as C6+."""
    splits = {register: parts_of(name) for register, name in names.items()}
    lighter = HEXANES_PLUS[: HEXANES_PLUS.index(component)] if component in HEXANES_PLUS else ()
    holding = [register for register, split in splits.items() if component in split]
    tails = [r for r, split in splits.items() if len(split) > 1 and split.keys() & lighter]
    return min(holding or tails, key=lambda register: len(splits[register]), default=None)

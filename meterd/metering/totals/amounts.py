"""What is counted over a stretch of time. Totals are integers, so that sums are exact."""

from msgspec import Struct
from msgspec.structs import replace

UJ_PER_J = 10**6
COUNTS_PER_UNIT = 10**9  # µL in a m³, and µg in a kg
# How far a reading may be from a steady segment's mean. Energy is not linear in the readings, and
# this keeps the error of working from their means to about 0.02 %.
STEADY = {
    "pressure_pa": 0.02,
    "temperature_k": 0.005,
    "sound_speed_m_s": 0.004,
    "cell.sound_speed_m_s": 0.004,
}

RESTORED = "restored"  # the flag of a period for which stored state was lost

Sums = tuple[float, float, float]
"""The sums of weight x value, of weight, and of weight x value², which give mean and spread."""
_NO_SUMS = (0.0, 0.0, 0.0)


class Counts(Struct, frozen=True, array_like=True):
    """An amount of gas, as a totaliser counts it."""

    energy_uj: int = 0
    base_volume_ul: int = 0
    line_volume_ul: int = 0
    mass_ug: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        if other is NOTHING:
            return self
        return Counts(
            self.energy_uj + other.energy_uj,
            self.base_volume_ul + other.base_volume_ul,
            self.line_volume_ul + other.line_volume_ul,
            self.mass_ug + other.mass_ug,
        )

    def __neg__(self) -> "Counts":
        return Counts(-self.energy_uj, -self.base_volume_ul, -self.line_volume_ul, -self.mass_ug)

    def __sub__(self, other: "Counts") -> "Counts":
        return self + -other

    def times(self, factor: float) -> "Counts":
        return Counts(
            round(self.energy_uj * factor),
            round(self.base_volume_ul * factor),
            round(self.line_volume_ul * factor),
            round(self.mass_ug * factor),
        )


NOTHING = Counts()


class Totals(Struct, frozen=True):
    """Gas by direction. A disturbed total is the part of the whole that was not good."""

    forward: Counts = NOTHING
    reverse: Counts = NOTHING
    forward_disturbed: Counts = NOTHING
    reverse_disturbed: Counts = NOTHING

    @property
    def net(self) -> Counts:
        return self.forward - self.reverse

    @property
    def disturbed(self) -> Counts:
        return self.forward_disturbed + self.reverse_disturbed

    def __add__(self, other: "Totals") -> "Totals":
        if other.reverse is other.forward_disturbed is other.reverse_disturbed is NOTHING:
            return replace(self, forward=self.forward + other.forward)
        return Totals(
            self.forward + other.forward,
            self.reverse + other.reverse,
            self.forward_disturbed + other.forward_disturbed,
            self.reverse_disturbed + other.reverse_disturbed,
        )

    def __neg__(self) -> "Totals":
        return self.times(-1)

    def __sub__(self, other: "Totals") -> "Totals":
        return self + -other

    def times(self, factor: float) -> "Totals":
        return Totals(
            self.forward.times(factor),
            self.reverse.times(factor),
            self.forward_disturbed.times(factor),
            self.reverse_disturbed.times(factor),
        )


class Segment(Struct, frozen=True):
    """The part of a period that was read in one way, with all that it takes to restate it."""

    instruments: dict[str, str]  # each input's fingerprint
    analysis: str  # the one in force, if any
    totals: Totals
    duration_s: float
    indicated_m3: float  # in both directions, before the error curve; it weights the sums
    sums: dict[str, float]  # of each sound reading as its device gave it, times the weight

    @property
    def readings(self) -> dict[str, float]:
        return {key: total / self.indicated_m3 for key, total in self.sums.items()}

    def joins(self, other: "Segment", if_steady: bool) -> bool:
        alike = (self.analysis, self.instruments) == (other.analysis, other.instruments)
        if not (alike and self.sums.keys() == other.sums.keys()):
            return False
        return not if_steady or all(
            abs(other.readings[key] / mean - 1) <= STEADY[key]
            for key, mean in self.readings.items()
            if key in STEADY
        )

    def __add__(self, other: "Segment") -> "Segment":
        return Segment(
            self.instruments,
            self.analysis,
            self.totals + other.totals,
            self.duration_s + other.duration_s,
            self.indicated_m3 + other.indicated_m3,
            {key: total + other.sums[key] for key, total in self.sums.items()},
        )

    def part(self, share: float, totals: Totals) -> "Segment":
        sums = {key: total * share for key, total in self.sums.items()}
        sizes = self.duration_s * share, self.indicated_m3 * share
        return Segment(self.instruments, self.analysis, totals, *sizes, sums)


class Accumulation(Struct, frozen=True):
    """All that was counted and averaged over a stretch of time."""

    totals: Totals = Totals()
    duration_s: float = 0.0
    flow_s: float = 0.0
    uncounted_s: float = 0.0  # time for which energy could not be counted
    sums: dict[str, Sums] = {}
    flags: frozenset[str] = frozenset()
    segments: tuple[Segment, ...] = ()

    def plus(self, other: "Accumulation", steady_segments: bool = False) -> "Accumulation":
        """Adds another. With `steady_segments`, those of unlike line conditions stay apart."""
        sums = self.sums.copy()
        for name, (total, weight, squares) in other.sums.items():
            a, b, c = sums.get(name, _NO_SUMS)
            sums[name] = (a + total, b + weight, c + squares)
        segments = list(self.segments)
        for new in other.segments:
            for index in range(len(segments) - 1, -1, -1):
                if segments[index].joins(new, steady_segments):
                    segments[index] += new
                    break
            else:
                segments.append(new)
        return Accumulation(
            self.totals + other.totals,
            self.duration_s + other.duration_s,
            self.flow_s + other.flow_s,
            self.uncounted_s + other.uncounted_s,
            sums,
            self.flags | other.flags if other.flags else self.flags,
            tuple(segments),
        )

    __add__ = plus

    @property
    def averages(self) -> dict[str, float]:
        return {name: total / weight for name, (total, weight, _) in self.sums.items() if weight}

    def split(self, share: float) -> tuple["Accumulation", "Accumulation"]:
        """Parts one cycle's gas in two, whose counts add up to the whole exactly."""
        if not 0 < share < 1:
            return (self, Accumulation()) if share else (Accumulation(flags=self.flags), self)
        head = self.totals.times(share)
        return self._part(share, head), self._part(1 - share, self.totals + head.times(-1))

    def _part(self, share: float, totals: Totals) -> "Accumulation":
        return Accumulation(
            totals,
            self.duration_s * share,
            self.flow_s * share,
            self.uncounted_s * share,
            {name: (a * share, b * share, c * share) for name, (a, b, c) in self.sums.items()},
            self.flags,
            tuple(segment.part(share, totals) for segment in self.segments),
        )

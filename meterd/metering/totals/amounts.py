"""What is counted over a stretch of time. Quantities are integers, so that sums are exact."""

from msgspec import Struct

UJ_PER_J = 10**6
COUNTS_PER_UNIT = 10**9  # µL in a m³, and µg in a kg

Sums = tuple[float, float, float]
"""Of weight x value, of weight, and of weight x value², from which come mean and spread."""


class Counts(Struct, frozen=True, array_like=True):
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

    def times(self, factor: float) -> "Counts":
        return Counts(
            round(self.energy_uj * factor),
            round(self.base_volume_ul * factor),
            round(self.line_volume_ul * factor),
            round(self.mass_ug * factor),
        )


NOTHING = Counts()


class Totals(Struct, frozen=True):
    """`forward` counts everything; `forward_disturbed` is the part of it that was not good."""

    forward: Counts = NOTHING
    reverse: Counts = NOTHING
    forward_disturbed: Counts = NOTHING
    reverse_disturbed: Counts = NOTHING

    @property
    def disturbed(self) -> Counts:
        return self.forward_disturbed + self.reverse_disturbed

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.forward + other.forward,
            self.reverse + other.reverse,
            self.forward_disturbed + other.forward_disturbed,
            self.reverse_disturbed + other.reverse_disturbed,
        )

    def times(self, factor: float) -> "Totals":
        return Totals(
            self.forward.times(factor),
            self.reverse.times(factor),
            self.forward_disturbed.times(factor),
            self.reverse_disturbed.times(factor),
        )


class Accumulation(Struct, frozen=True):
    totals: Totals = Totals()
    duration_s: float = 0.0
    flow_s: float = 0.0
    uncounted_s: float = 0.0  # time for which energy could not be counted
    sums: dict[str, Sums] = {}
    flags: frozenset[str] = frozenset()

    def __add__(self, other: "Accumulation") -> "Accumulation":
        sums = self.sums | other.sums
        for name, (total, weight, squares) in self.sums.items():
            if more := other.sums.get(name):
                sums[name] = (total + more[0], weight + more[1], squares + more[2])
        return Accumulation(
            self.totals + other.totals,
            self.duration_s + other.duration_s,
            self.flow_s + other.flow_s,
            self.uncounted_s + other.uncounted_s,
            sums,
            self.flags | other.flags,
        )

    @property
    def averages(self) -> dict[str, float]:
        return {name: total / weight for name, (total, weight, _) in self.sums.items() if weight}

    def split(self, share: float) -> tuple["Accumulation", "Accumulation"]:
        """Two parts whose quantities add up to the whole exactly."""
        if share >= 1:
            return self, Accumulation()
        head = self.totals.times(share)
        return self._part(head, share), self._part(self.totals + head.times(-1), 1 - share)

    def _part(self, totals: Totals, share: float) -> "Accumulation":
        return Accumulation(
            totals,
            self.duration_s * share,
            self.flow_s * share,
            self.uncounted_s * share,
            {name: (a * share, b * share, c * share) for name, (a, b, c) in self.sums.items()},
            self.flags,
        )

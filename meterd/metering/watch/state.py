"""What the watch on a run's instruments carries from one cycle to the next.

Readings are held as logarithms, in the order of `WATCHED`, so errors and changes are relative.
"""

from msgspec import Struct

from meterd.gas.arrays import Floats


class Suspect(Struct, frozen=True):
    input: str
    since_ms: int  # when the readings last agreed
    error: float
    error_at_anchor: float = 0.0
    largest: float = 0.0
    spread_at_anchor: float = 0.0  # the standard uncertainty of that error
    or_else: str = ""  # another input, whose fault would look much the same

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input, self.or_else) if self.or_else else (self.input,)


class Anchor(Struct, frozen=True):
    """The last readings that were believed."""

    readings: list[float]
    slack: list[float]  # how far each may have lagged
    elapsed_s: float


class Step(Struct, frozen=True):
    """A jump that one reading made alone. It is a fault, unless the others were only slower."""

    which: int
    size: float
    at_ms: int


class Watch(Struct, frozen=True):
    anchor: Anchor
    first_heat_j_kg: float  # of the gas when the watch began
    suspect: Suspect | None = None
    # The rest is not stored.
    movement: Floats | None = None  # the rows of a `Movement`
    looked_s: float = 0.0  # elapsed time
    agreed: tuple[int, list[float]] | None = None  # the last such time, and the readings then
    step: Step | None = None
    lagging: bool = False  # one reading is out of step with the others, and may yet catch up
    doubt_pct: float = 0.0  # the U95 that a change which is not yet explained adds to energy
    held_doubt_pct: float = 0.0  # the same if the gas is held meanwhile; zero if it may not be
    waited_s: float = 0.0  # for which the readings have spoken for another verdict
    restless_s: float = 0.0  # for which they have moved enough to excuse a lag
    gas_moved_s: float = 0.0  # for which the gas has differed from the anchor's

"""What a check meter remembers of itself and its run. Each pair has the check meter first."""

from msgspec import Struct

FLOW, SOUND_SPEED, DENSITY, HEAT = "flow", "sound_speed", "density", "calorific_value"

Pair = tuple[float, float]


class Level(Struct, frozen=True):
    """A property of the gas as each run has it: logarithms, from which the line's state is out."""

    pair: Pair
    limit: float  # of their difference, if all is well

    @property
    def deviation(self) -> float:
        return self.pair[0] - self.pair[1]


class Look(Struct, frozen=True):
    """The two runs at one moment, and what they counted since the look before."""

    elapsed_s: float
    duration_s: float
    follows: bool  # that look, with no time left out between them
    knows_gas: bool  # each of them, so that their base volumes are measured
    volumes_m3: Pair  # at base conditions, and positive in the direction of flow
    rates_m3_s: Pair  # likewise
    flow_limit: float
    tick_m3: float  # what the steps of the counters may hide
    base_per_m3: float  # at the check meter
    states: Pair  # logarithms of the pressure over the temperature
    gas: dict[str, Level]


class Dispute(Struct, frozen=True):
    since_ms: int  # when the two last agreed; zero if they never did
    blamed: str | None = None  # the run that the evidence names


class Agreement(Struct, frozen=True):
    at_ms: int
    pair: Pair  # the levels when they were closest
    usual: float  # the deviation, over about a day


class Anchored(Struct, frozen=True):
    """How the two differed when one's watch took its anchor."""

    elapsed_s: float
    deviations: dict[str, float]


class Comparison(Struct, frozen=True):
    run: str  # the one that is checked
    disputes: dict[str, Dispute] = {}  # by subject
    anchored: dict[str, Anchored] = {}  # by run
    agreed: dict[str, Agreement] = {}  # by subject
    peak_m3_s: float = 0.0  # the highest base flow that both have shown
    # The rest is not stored.
    looks: tuple[Look, ...] = ()
    mark: tuple[float, Pair] | None = None  # elapsed time and net base volumes, to count on from
    follows: bool = False  # the mark is that of the last look
    deviations: dict[str, float] = {}  # relative, over the window
    obstacle: str | None = "too little has been compared"  # why there is no verdict now

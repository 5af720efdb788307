"""The stored format: what the ledger and the records hold, and under which names.

These types are the format. A name that is written to disk never changes, and a name that is not
listed here is refused. Each type has the attributes of the working type that it stores, so `mirror`
turns one into the other. To rename a working attribute, rename it here too and pin the old name
with `field(name=...)`. Any other change needs a step in `migrations`.
"""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import force_setattr

VERSION = 2

T = TypeVar("T")


def mirror(value: object, kind: type[T]) -> T:
    """Converts a working value to its stored type, or a stored value to its working type."""
    return msgspec.convert(value, kind, from_attributes=True)


class _Pinned(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class StoredCounts(_Pinned, frozen=True, array_like=True):
    energy_uj: int
    base_volume_ul: int
    line_volume_ul: int
    mass_ug: int


_ZERO = StoredCounts(0, 0, 0, 0)


class StoredTotals(_Pinned, frozen=True):
    forward: StoredCounts = _ZERO
    reverse: StoredCounts = _ZERO
    forward_disturbed: StoredCounts = _ZERO
    reverse_disturbed: StoredCounts = _ZERO

    def __post_init__(self) -> None:
        """Has the usual zeros left out, which happens only to the default itself."""
        if self.reverse == self.forward_disturbed == self.reverse_disturbed == _ZERO:
            for name in "reverse", "forward_disturbed", "reverse_disturbed":
                force_setattr(self, name, _ZERO)


class StoredSegment(_Pinned, frozen=True):
    instruments: dict[str, str]
    analysis: str
    totals: StoredTotals
    duration_s: float
    indicated_m3: float
    sums: dict[str, float]


class StoredAccumulation(_Pinned, frozen=True):
    totals: StoredTotals = StoredTotals()
    duration_s: float = 0.0
    flow_s: float = 0.0
    uncounted_s: float = 0.0
    sums: dict[str, tuple[float, float, float]] = {}
    flags: frozenset[str] = frozenset()
    segments: tuple[StoredSegment, ...] = ()  # none in format 1


class StoredPeriod(_Pinned, frozen=True):
    span: Literal["minute", "hour", "day"]
    number: int
    start_ms: int
    end_ms: int
    opening: StoredTotals
    accumulation: StoredAccumulation = field(name="tally")


class StoredRecord(_Pinned, frozen=True):
    """A row of `records`."""

    run: str
    period: StoredPeriod
    reference: str
    configuration_hash: str
    models_hash: str


class StoredPiece(_Pinned, frozen=True, array_like=True):
    start_ms: int
    end_ms: int
    forward: StoredCounts
    reverse: StoredCounts


class StoredError(_Pinned, frozen=True):
    input: str
    start_ms: int
    end_ms: int
    size: float
    is_offset: bool = False
    grows: bool = False


class StoredStatedGas(_Pinned, frozen=True):
    start_ms: int
    end_ms: int
    forward: StoredCounts
    reverse: StoredCounts


class StoredAdjustment(_Pinned, frozen=True):
    """A row of `adjustments`, and the detail of its audit entry."""

    number: int
    run: str
    reference: str
    start_ms: int
    end_ms: int
    pieces: tuple[StoredPiece, ...]
    energy_u95_pct: float | None
    method: str
    reason: str
    by: str
    booked_ms: int
    month: str
    errors: tuple[StoredError, ...] = ()
    stated: StoredStatedGas | None = None
    analyses: tuple[int, ...] = ()
    reverses: int | None = None


class StoredClosing(_Pinned, frozen=True):
    closed_ms: int
    by: str
    time_zone: str
    day_start_hour: int
    open_days: dict[str, int]


class StoredTotaliser(_Pinned, frozen=True):
    day: StoredPeriod
    hour: StoredPeriod
    minute: StoredPeriod


class StoredConversion(_Pinned, frozen=True, array_like=True):
    energy_j_m3: float
    base_volume_m3_m3: float
    mass_kg_m3: float


class StoredRate(_Pinned, frozen=True, array_like=True):
    shown_m3_s: float | None
    steady_m3_s: float | None
    changed_s: float
    changed_readings: int
    withheld_m3: float
    change_m3_s: float
    turns: int
    unchanged_readings: int
    unchanged_s: float
    noise_m3_s: float


class StoredMark(_Pinned, frozen=True):
    value_m3: float
    flow_m3_s: float | None = None
    booked_m3: float = 0.0
    measured_m3: float = 0.0
    measured_s: float = 0.0
    estimated_m3: float = 0.0
    unmeasured_s: float = 0.0
    untimed: bool = False
    erred: bool = False


class StoredCounter(_Pinned, frozen=True):
    mark: StoredMark
    last_m3: float
    state: Literal["agreed", "awaited", "doubted", "overruled", "alone"] = "agreed"
    borne_m3: tuple[float, float] = (0.0, 0.0)
    tick_m3: float | None = None
    step_m3: float = 0.0
    differs: bool = False
    pace_m3_s: float = 0.0
    former: StoredMark | None = None
    misfit: Literal["stalled", "reset", "replaced", "unexplained"] | None = None
    misfit_s: float = 0.0


class StoredAllowance(_Pinned, frozen=True):
    flow_m3_s: float
    left_s: float


class StoredGap(_Pinned, frozen=True):
    flow_m3_s: float
    conversion: StoredConversion | None
    duration_s: float
    estimated_s: float
    volumes_m3: tuple[float, float]
    waited_s: float
    misfit: bool


class StoredFlowmeter(_Pinned, frozen=True):
    rate: StoredRate
    counters: tuple[StoredCounter | None, StoredCounter | None] = (None, None)
    debts_m3: tuple[float, float] = (0.0, 0.0)
    gap: StoredGap | None = None
    untimed: StoredAllowance | None = None


class StoredEpisode(_Pinned, frozen=True):
    began_ms: int
    worst: Literal["normal", "warning", "alarm", "unknown"]
    worst_ms: int
    cause: str
    figures: dict[str, float] = {}
    depth: float = 0.0


class StoredAlarm(_Pinned, frozen=True):
    state: Literal["normal", "warning", "alarm", "unknown"]
    priority: Literal["high", "medium", "low"]
    since_ms: int
    cause: str = ""
    judged: Literal["normal", "warning", "alarm", "unknown"] = "unknown"
    acknowledged: bool = True
    differs_s: float | None = None
    faults: dict[str, tuple[str, ...]] = {}  # none in format 1
    changing_s: dict[str, float] = {}
    figures: dict[str, float] = {}  # for the `{key}`s in `cause`
    episode: StoredEpisode | None = None


class StoredAlarmChange(_Pinned, frozen=True):
    """A row of `alarm_history`: the state after one change, or after several quick ones."""

    run: str | None
    name: str
    number: int  # among this alarm's
    at_ms: int  # of the first of them
    state: Literal["normal", "warning", "alarm", "unknown"]
    since_ms: int
    priority: Literal["high", "medium", "low"]
    cause: str
    acknowledged: bool
    began_ms: int  # when it left `normal`
    worst: Literal["normal", "warning", "alarm", "unknown"]  # since then
    worst_cause: str
    changes: int = 1
    figures: dict[str, float] = {}  # for the `{key}`s in `cause`
    worst_figures: dict[str, float] = {}


class StoredInstrument(_Pinned, frozen=True):
    """What a fingerprint in a run's segments stands for."""

    run: str
    input: str
    fingerprint: str
    device: str
    serial_number: str | None
    driver: str
    url: str
    unit: int
    quantity: str
    register: dict[str, Any]


class StoredSetup(_Pinned, frozen=True):
    """A row of `setups`: what the hashes in the records stand for, from a moment on."""

    at_ms: int
    configuration_hash: str
    configuration: dict[str, Any]
    instruments: tuple[StoredInstrument, ...]
    models: dict[str, dict[str, Any] | None]  # by digest, the card; physics has none


class StoredAnalysis(_Pinned, frozen=True):
    """A row of `analyses`."""

    sampled_ms: int
    composition: dict[str, float]
    readings: dict[str, float]
    u95_pct: float
    number: int = 0
    certificate: str = ""
    note: str = ""
    by: str = ""
    objections: tuple[str, ...] = ()
    stepped: bool = False


class StoredChange(_Pinned, frozen=True):
    time_s: float
    reading: str
    stepped: bool = False


class StoredHistory(_Pinned, frozen=True):
    """A run's history but for its analyses. The row `histories` of `facts` has one for each run."""

    changes: tuple[StoredChange, ...] = ()
    instruments: dict[str, str] = {}
    last_number: int = 0


class StoredResult(_Pinned, frozen=True):
    fractions: tuple[float, ...]
    number: int | None


class StoredChromatograph(_Pinned, frozen=True):
    last: StoredResult | None = None
    arrived_s: float = 0.0
    problem: str | None = "no result yet"
    result_problem: str | None = None
    deviation_pct: float | None = None
    disagreement: str | None = None


class StoredAnchor(_Pinned, frozen=True):
    readings: list[float]
    slack: list[float]
    elapsed_s: float


class StoredSuspect(_Pinned, frozen=True):
    input: str
    since_ms: int
    error: float
    error_at_anchor: float = 0.0
    largest: float = 0.0
    spread_at_anchor: float = 0.0
    or_else: str = ""


class StoredWatch(_Pinned, frozen=True):
    anchor: StoredAnchor
    first_heat_j_kg: float
    suspect: StoredSuspect | None = None


class StoredLastGood(_Pinned, frozen=True, array_like=True):
    value: float
    elapsed_s: float
    unchanged_s: float
    held_s: float = 0.0


class StoredInputs(_Pinned, frozen=True):
    last_good: dict[str, StoredLastGood]


class StoredSample(_Pinned, frozen=True):
    """As much of the last sample as it takes to hold an input and to estimate an outage."""

    inputs: StoredInputs
    flow_m3_s: float | None
    conversion: StoredConversion | None
    earlier_conversion: StoredConversion | None


class StoredShare(_Pinned, frozen=True):
    run: str
    start_ms: int
    end_ms: int
    accumulation: StoredAccumulation


class StoredStation(_Pinned, frozen=True):
    signs: dict[str, int]
    since_s: float
    begun: bool
    waits: bool
    pending: tuple[StoredShare, ...]
    published: StoredTotals
    changed: bool = False


class StoredDispute(_Pinned, frozen=True):
    since_ms: int
    blamed: str | None


class StoredAnchored(_Pinned, frozen=True):
    elapsed_s: float
    deviations: dict[str, float]


class StoredAgreement(_Pinned, frozen=True):
    at_ms: int
    pair: tuple[float, float]
    usual: float


class StoredComparison(_Pinned, frozen=True):
    run: str
    disputes: dict[str, StoredDispute]
    anchored: dict[str, StoredAnchored]
    agreed: dict[str, StoredAgreement]
    peak_m3_s: float


class StoredBaseline(_Pinned, frozen=True):
    velocity_m_s: float
    shares: tuple[float, ...]
    gains_db: tuple[float, ...]
    taken_ms: int
    by: str


class StoredPathFault(_Pinned, frozen=True):
    paths: tuple[int, ...]
    size: float = 0.0
    ratio: str = ""
    since_ms: int = 0


class StoredPaths(_Pinned, frozen=True):
    meter: str
    serial_number: str | None = None
    baselines: tuple[StoredBaseline, ...] = ()
    faults: dict[Literal["reading", "sound_speed", "velocity", "gain"], StoredPathFault] = {}
    bias: float = 0.0


class RunLedger(_Pinned, frozen=True, kw_only=True):
    """A row of `runs`. What seldom changes comes first, so that a commit rewrites few pages."""

    reference: str
    alarms: dict[str, StoredAlarm]
    maintenance: dict[str, float]
    chromatograph: StoredChromatograph | None
    watch: StoredWatch | None = None
    checks: str | None = None
    totaliser: StoredTotaliser = field(name="books")
    flowmeter: StoredFlowmeter
    sampled_s: float | None
    sample: StoredSample
    comparison: StoredComparison | None = None
    station: StoredStation | None = None
    paths: StoredPaths | None = None


class StoredInstant(_Pinned, frozen=True):
    wall_ms: int
    boot_s: float
    boot_id: str
    synchronised: bool


class StoredTick(_Pinned, frozen=True):
    instant: StoredInstant
    timestamp_ms: int = field(name="label_ms")
    elapsed_s: float = field(name="meter_s")
    interval_s: float = field(name="elapsed_s")
    gap: bool
    flags: frozenset[str]
    unproven_ms: int = 0
    stepped_s: float = 0.0
    vouched: bool = False
    untimed: bool = False
    reboot_s: float = 0.0


class SiteLedger(_Pinned, frozen=True):
    """What belongs to no one run. Each field is a row of `facts`."""

    tick: StoredTick | None = None
    alarms: dict[str, StoredAlarm] = {}
    adjusted: int = 0
    closings: dict[str, StoredClosing] = {}


class StoredHorizon(_Pinned, frozen=True):
    """The row `horizon` of `facts`."""

    until_ms: int
    restart: StoredInstant | None = None

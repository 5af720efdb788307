"""A site as the cycle needs it: its settings, resolved once."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from meterd.inference.estimate import GasSource
from meterd.inference.hydrate import HydrateModel
from meterd.inference.solubility import SolubilityModel
from meterd.metering.inputs.readings import ReadingKey
from meterd.metering.settings.run import ReadingFallback, RunSettings
from meterd.metering.totals.calendar import Calendar
from meterd.metering.totals.periods import Period, PeriodRecord

HASH_DIGITS = 16


class Input(Struct, frozen=True):
    """One reading of a run."""

    name: str
    quantity: ReadingKey
    device: str
    lowest: float
    highest: float
    fallback: ReadingFallback | None = None
    needed: bool = True  # for counting gas; if not, its loss disturbs nothing
    key: str = ""  # among the run's values, if that is not its quantity
    may_be_steady: bool = False  # so it is never taken for frozen


class CounterInput(Struct, frozen=True):
    quantity: ReadingKey
    device: str
    modulus_m3: float | None
    identity: str  # changes when the counter is read from somewhere else


class ChromatographInput(Struct, frozen=True):
    device: str
    source: GasSource


class MeterRun(Struct, frozen=True):
    name: str
    settings: RunSettings
    inputs: tuple[Input, ...]
    source: GasSource
    # Keys of the run's values, temperature and pressure first. A source that has no more than
    # those takes an analysis after them.
    gas_columns: tuple[str, ...]
    instruments_id: str  # changes when those columns are read from somewhere else, or otherwise
    hydrate_model: HydrateModel
    unread: Mapping[str, float] = {}  # what stands in a column that is declared or optional
    analysis: Sequence[float] | None = None  # a fixed one
    chromatograph: ChromatographInput | None = None
    checks_sound_speed: bool = False
    fallback_source: GasSource | None = None
    forward_counter: CounterInput | None = None
    reverse_counter: CounterInput | None = None
    solubility_model: SolubilityModel | None = None

    @property
    def infers_gas(self) -> bool:
        return len(self.gas_columns) > 2

    @property
    def measured_columns(self) -> list[str]:
        return [column for column in self.gas_columns if column not in self.unread]

    def row(
        self, values: Mapping[str, float], analysis: Sequence[float] | None = None
    ) -> list[float] | None:
        """For the source; None if something is missing."""
        try:
            row = [values[c] if c in values else self.unread[c] for c in self.gas_columns]
        except KeyError:
            return None
        if self.infers_gas:
            return row
        return [*row, *known] if (known := self.analysis or analysis) else None


class Site(Struct, frozen=True):
    runs: Mapping[str, MeterRun]
    reference: str
    configuration_hash: str
    calendar: Calendar
    max_age_s: float  # a reading older than this is stale, and a longer cycle is a gap

    def record(self, run: str, period: Period) -> PeriodRecord:
        models_hash = self.runs[run].source.digest[:HASH_DIGITS] if run in self.runs else ""
        return PeriodRecord(run, period, self.reference, self.configuration_hash, models_hash)

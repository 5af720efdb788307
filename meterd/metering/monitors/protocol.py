"""What every monitor is given, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

from meterd.metering.alarms import AlarmCondition
from meterd.metering.flow.state import Flowmeter
from meterd.metering.gas_quality.chromatograph import ChromatographState
from meterd.metering.gas_quality.dew_lines import AnalysedDewLine
from meterd.metering.gas_quality.history import AnalysisRecord
from meterd.metering.gas_quality.tracking import LastGoodGas
from meterd.metering.paths.state import Paths
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.state import RunState
from meterd.metering.timeline import Tick
from meterd.metering.watch.state import Watch


class Findings(Struct, frozen=True):
    """What a monitor makes of one run."""

    conditions: dict[str, AlarmCondition] = {}  # by alarm; one that is left out ends
    figures: dict[str, float] = {}  # by the catalogue's keys; one that is left out is unknown
    state: Any = None  # comes back in `previous.monitors`, until a start or a new configuration


class Observation(Struct, frozen=True):
    """One run in this cycle."""

    run: MeterRun
    previous: RunState
    sample: Sample
    last_good_gas: LastGoodGas | None
    chromatograph: ChromatographState | None
    calibration: AnalysisRecord | None  # the newest of the analyses that its gas rests on
    watch: Watch | None
    flowmeter: Flowmeter
    dew_line: AnalysedDewLine | None
    paths: Paths | None
    # By the monitors that have run so far. Their states come by the monitor's name.
    found: Findings = field(default_factory=lambda: Findings(state={}))


class Monitor(NamedTuple):
    """A check on runs. It is given all that it watches at once, so that a model runs once."""

    name: str
    update: Callable[[Sequence[Observation], Tick], Iterable[Findings]]
    watches: Callable[[Observation], object] = lambda _: True


def run_monitors(monitors: Iterable[Monitor], observed: Sequence[Observation], tick: Tick) -> None:
    """Gathers every monitor's findings in each run's `found`."""
    for name, update, watches in monitors:
        if watched := list(filter(watches, observed)):
            for seen, found in zip(watched, update(watched, tick), strict=True):
                own = seen.found
                own.conditions.update(found.conditions)
                own.figures.update(found.figures)
                own.state[name] = found.state

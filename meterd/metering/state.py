"""Everything that the cycle carries from one step to the next."""

from typing import Any

from msgspec import Struct

from meterd.metering.alarms import Alarm
from meterd.metering.gas_quality.calibration import CalibrationRecord, newest
from meterd.metering.gas_quality.chromatograph import ChromatographState
from meterd.metering.gas_quality.tracking import LastGoodGas
from meterd.metering.sample import Sample
from meterd.metering.timeline import Tick
from meterd.metering.totals.counter import Counter
from meterd.metering.totals.periods import Totaliser


class RunState(Struct, frozen=True):
    reference: str
    totaliser: Totaliser
    sampled_s: float | None = None  # elapsed time of `sample`; None if the run is not metered
    sample: Sample = Sample()
    last_good_gas: LastGoodGas | None = None
    counters: dict[str, Counter] = {}
    chromatograph: ChromatographState | None = None
    monitors: dict[str, Any] = {}  # each monitor's own state, which is not stored
    alarms: dict[str, Alarm] = {}
    maintenance: dict[str, float] = {}  # inputs that are held, and until what elapsed time


class SiteState(Struct, frozen=True):
    tick: Tick | None = None
    runs: dict[str, RunState] = {}
    alarms: dict[str, Alarm] = {}  # those that belong to no run
    calibrations: dict[str, list[CalibrationRecord]] = {}  # by run, oldest first

    def laboratory_calibration(self, run: str) -> CalibrationRecord | None:
        history = self.calibrations.get(run)
        return history[-1] if history else None

    def calibration(self, run: str) -> CalibrationRecord | None:
        """Gives the one in use: the laboratory's or the chromatograph's, whichever is newer."""
        results = self.runs[run].chromatograph if run in self.runs else None
        return newest(self.laboratory_calibration(run), results.calibrated if results else None)

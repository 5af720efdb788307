"""Works out a calibration from a site's stored readings. The daemon need not be running."""

from msgspec import Struct

from meterd.daemon.config.file import Config
from meterd.daemon.config.planner import Planner
from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.inference.estimate import GasEstimate
from meterd.metering.gas_quality.calibration import (
    WINDOW_MS,
    CalibrationRecord,
    estimate_samples,
    readings_when_sampled,
)
from meterd.metering.totals.calendar import MINUTE_MS
from meterd.store import database, ledger, records


class Proposal(Struct, frozen=True):
    calibrated: CalibrationRecord
    before: GasEstimate  # at the sampling time, by the calibration that is in use now
    after: GasEstimate
    laboratory_mj_m3: float


def propose(config: Config, name: str, analysis: Floats, sampled_ms: int) -> Proposal:
    """Works out the calibration that an analysis gives, and what it would change."""
    require_known("run", name, config.runs)
    run = Planner(config).run(name)
    if not run.gas_inputs:
        raise InputError(f"run {name} takes its gas from an analysis, so it has no calibration")
    start_ms, end_ms = sampled_ms - WINDOW_MS - MINUTE_MS + 1, sampled_ms + WINDOW_MS + 1
    with database.reading(config.site.state_dir) as stored:
        state, minutes = ledger.load(stored), []
        if name in state.runs:
            found = records.periods(stored, name, state.runs[name], "minute", start_ms, end_ms)
            minutes = [record.period for record in found]
    readings = readings_when_sampled(run, minutes, sampled_ms)
    new = CalibrationRecord(
        run.source.calibration(analysis, readings), sampled_ms, run.instruments_id
    )
    return Proposal(
        new,
        estimate_samples(run.source, [readings], [state.calibration(name)], sampled_ms),
        estimate_samples(run.source, [readings], [new], sampled_ms),
        float(properties(analysis, parse_reference(config.site.reference)).calorific_value_mj_m3),
    )

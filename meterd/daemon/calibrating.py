"""Works out a calibration from a site's stored readings. The daemon need not be running."""

from msgspec import Struct

from meterd.daemon.config.file import Config
from meterd.daemon.config.planner import Planner
from meterd.errors import InputError, require_known
from meterd.gas.arrays import Floats
from meterd.gas.iso6976 import properties
from meterd.gas.reference import parse_reference
from meterd.inference.estimate import GasEstimate
from meterd.inference.model_source import ModelSource
from meterd.metering.commands import Calibrate
from meterd.metering.gas_quality.calibration import (
    estimate_samples,
    readings_when_sampled,
    window_ms,
)
from meterd.metering.gas_quality.history import AnalysisRecord
from meterd.store import database, ledger, records


class Proposal(Struct, frozen=True):
    request: Calibrate
    before: GasEstimate  # at the sampling time, by what is known without it
    after: GasEstimate
    laboratory_mj_m3: float


def propose(config: Config, name: str, analysis: Floats, sampled_ms: int) -> Proposal:
    """Works out the calibration that an analysis gives, and what it would change."""
    require_known("run", name, config.runs)
    run = Planner(config).run(name)
    if not isinstance(source := run.source, ModelSource):
        raise InputError(f"run {name} takes its gas from an analysis, so it has no calibration")
    start_ms, end_ms = window_ms(sampled_ms)
    with database.reading(config.site.state_dir) as stored:
        state, minutes = ledger.load(stored), []
        if name in state.runs:
            found = records.periods(stored, name, state.runs[name], "minute", start_ms, end_ms)
            minutes = [record.period for record in found]
    readings = readings_when_sampled(run, minutes, sampled_ms)
    corrections_pct = source.calibration(analysis, readings).corrections_pct
    new = AnalysisRecord.of(source.analysis(analysis, readings, sampled_ms / 1e3))
    history = state.history(name)
    return Proposal(
        Calibrate(name, new, run.instruments, corrections_pct),
        estimate_samples(source, [readings], [history.site(source)], sampled_ms),
        estimate_samples(source, [readings], [history.with_analysis(new).site(source)], sampled_ms),
        float(properties(analysis, parse_reference(config.site.reference)).calorific_value_mj_m3),
    )

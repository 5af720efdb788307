"""Whether a laboratory's analysis may join a history, and on what terms."""

from msgspec.structs import replace

from meterd.errors import InputError
from meterd.inference.model_source import ModelSource
from meterd.metering.gas_quality.calibration import window_ms
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.metering.instant import iso_time
from meterd.metering.plan import MeterRun


def learning_source(run: MeterRun) -> ModelSource:
    if not isinstance(run.source, ModelSource):
        raise InputError(f"run {run.name} takes its gas from an analysis, so it has no calibration")
    return run.source


def require_one_set_of_instruments(history: History, sampled_ms: int) -> None:
    if change := history.changed_between(*window_ms(sampled_ms)):
        raise InputError(
            f"the instrument for {change.reading} changed at "
            f"{iso_time(round(1e3 * change.time_s))}, so the readings around "
            f"{iso_time(sampled_ms)} are partly from before that and partly from after"
        )


def twins(history: History, new: AnalysisRecord, accept: bool) -> list[AnalysisRecord]:
    """Lists the analyses of the same sample. Raises if they differ from it, unless accepted."""
    found = []
    for old in history.laboratory:
        same_minute = window_ms(old.sampled_ms) == window_ms(new.sampled_ms)
        if same_minute or (new.certificate and old.certificate == new.certificate):
            found.append(old)
            if not (accept or repeats(old, new)):
                shared = "was sampled in the same minute" if same_minute else "has that certificate"
                raise InputError(
                    f"analysis {old.number} {shared}, and a sample counts only once. "
                    "With --accept, this one takes its place"
                )
    return found


def repeats(old: AnalysisRecord, new: AnalysisRecord) -> bool:
    """Says whether the operator has given just the same again."""
    given = ("sampled_ms", "composition", "u95_pct", "certificate", "note")
    return all(getattr(old, name) == getattr(new, name) for name in given)


def believed(source: ModelSource, others: History, record: AnalysisRecord) -> AnalysisRecord:
    """Marks an accepted analysis that the others would outvote, so that it counts all the same."""
    if not record.objections:
        return record
    analyses, changes = others.evidence(source)
    doubted = source.learn([*analyses, record.analysis], changes).doubted
    return replace(record, stepped=record.analysis in doubted)


def withdrawn(source: ModelSource, history: History, gone: list[AnalysisRecord]) -> History:
    """Takes analyses out. One that was believed against them may now agree with the rest."""
    left = history.without(gone)
    usable = left.usable(source)
    judged = (
        believed(source, left.without([one]), one) if one.stepped and one in usable else one
        for one in left.laboratory
    )
    return replace(left, laboratory=tuple(judged))

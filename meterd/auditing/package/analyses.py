"""Every analysis that a run has had: those in its history, and those that only the log recalls."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from meterd.auditing.package.contents import KnownAnalysis, Mention
from meterd.inference.analyses import LABORATORY_U95_PCT
from meterd.metering.gas_quality.history import History
from meterd.metering.instant import iso_time, to_wall_ms
from meterd.store.audit import AuditEntry
from meterd.store.format import StoredAnalysis, mirror

GIVEN, WITHDRAWN = "calibration", "calibration_undone"


def known_analyses(
    histories: Mapping[str, History], entries: Iterable[AuditEntry]
) -> Iterator[KnownAnalysis]:
    standing: dict[tuple[str, str], AuditEntry] = {}
    for entry in entries:
        if entry.run is None or entry.run not in histories or "sampled_at" not in entry.detail:
            continue
        key = entry.run, entry.detail["sampled_at"]
        if entry.kind == GIVEN:
            standing[key] = entry
        elif given := standing.pop(key, None):
            number = entry.detail.get("number", 0)  # which one from format 1 got when upgraded
            yield KnownAnalysis(entry.run, as_logged(given, number), *map(_mention, (given, entry)))
    for run, history in histories.items():
        for record in history.records:
            given = standing.get((run, iso_time(record.sampled_ms))) if record.number else None
            yield KnownAnalysis(
                run, mirror(record, StoredAnalysis), _mention(given) if given else None
            )


def as_logged(entry: AuditEntry, number: int = 0) -> StoredAnalysis:
    """Gives as much of an analysis as its entry has. Format 1 logged only time and composition."""
    detail = entry.detail
    return StoredAnalysis(
        sampled_ms=to_wall_ms(datetime.fromisoformat(detail["sampled_at"])),
        composition=detail["analysis"],
        readings={},
        u95_pct=detail.get("u95_pct", LABORATORY_U95_PCT),
        number=detail.get("number", number),
        certificate=detail.get("certificate", ""),
        note=detail.get("note", ""),
        by=detail.get("by", ""),
        objections=tuple(detail.get("accepted_over", ())),
    )


def _mention(entry: AuditEntry) -> Mention:
    return Mention(entry.number, entry.time, entry.detail.get("by", ""))

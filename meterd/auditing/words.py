"""Audit entries and alarm changes, in words."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from meterd.metering.catalogue import ENERGY
from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.instant import iso_time
from meterd.outputs.display import IN_TOPICS
from meterd.store.audit import AuditEntry
from meterd.store.format import StoredAdjustment, StoredAlarmChange, mirror
from meterd.store.keyvalue import to_json

_SENTENCES = {
    "start": "meterd {version} started",
    "stop": "meterd stopped",
    "configuration": "{key} changed from {old} to {new}",
    "reload_refused": "A new configuration was refused: {reason}",
    "clock_step": "The clock jumped by {step_s} s",
    "gap_unknown": "An unknown time has passed since {since}",
    "gap_timed": "The outage turned out to have lasted {duration_s} s",
    "calibration": "An analysis sampled at {sampled_at} was given",
    "calibration_undone": "The analysis sampled at {sampled_at} was withdrawn",
    "instrument_changed": "Another instrument is in use from {at}",
    "baseline": "A baseline of the meter's paths was taken, for {band}",
    "baseline_withdrawn": "The baselines of the meter's paths were dropped: {reason}",
    "acknowledgement": "The alarm {alarm} was acknowledged",
    "maintenance": "The input {input} was held for up to {duration_s} s",
    "maintenance_ended": "The input {input} was released",
    "maintenance_expired": "The hold on the input {input} ran out",
    "minute_records_dropped": "Minute records were dropped, as the disk was short",
    "restored": "The daemon started on a restored database",
    "database_rebuilt": "The database was rebuilt: {cause}",
    "outbox_damaged": "Waiting messages were damaged",
    "witness_failed": "The witness could not be written: {cause}",
    "month_closed": "The month {month} was closed",
    "export": "A package for {start} to {end} was written, with digest {digest}",
    "damaged": "This entry does not follow from the one before; run `meterd verify`",
}
_COUNTERS = "catch_up rollover stalled reset replaced unexplained overruled alone"
KINDS = (*_SENTENCES, "adjustment", "alarm", *(f"counter_{way}" for way in _COUNTERS.split()))
_IN_JSON_ONLY = ("by", "analysis", "corrections_pct")


def entry_in_words(entry: AuditEntry) -> str:
    """Words an entry. What its sentence leaves out follows, so a new kind or key is not lost."""
    kind, detail = entry.kind, entry.detail
    if kind == "configuration" and detail.get("key") is None:
        return "The first configuration came into force"
    with suppress(KeyError, ValueError):
        if kind == "adjustment":
            return _adjustment(mirror(mirror(detail, StoredAdjustment), Adjustment))
        sentence = _SENTENCES[kind]
        said = {key: value_in_words(v) for key, v in detail.items() if f"{{{key}}}" in sentence}
        return sentence.format_map(said) + _rest({k: detail[k] for k in detail if k not in said})
    return kind.replace("_", " ").capitalize() + _rest(detail)


def alarm_in_words(change: StoredAlarmChange) -> str:
    cause = IN_TOPICS.cause_for_people(change.cause, change.figures)
    parts = [f"{change.name} is {change.state}" + (cause and f": {cause}")]
    if change.state != "normal" and change.acknowledged:
        parts.append("acknowledged")
    if change.worst != change.state:
        parts.append(f"since {iso_time(change.began_ms)} it had reached {change.worst}")
    if change.changes > 1:
        parts.append(f"this sums up {change.changes:,} changes")
    return "; ".join(parts)


def value_in_words(value: object) -> str:
    return "nothing" if value is None else value if isinstance(value, str) else to_json(value)


def _adjustment(one: Adjustment) -> str:
    net_mj = ENERGY.of(one.forward - one.reverse)
    return (
        f"Adjustment {one.number} adds {net_mj:+,.1f} MJ to {iso_time(one.start_ms)} to "
        f"{iso_time(one.end_ms)} ({one.method}): {one.reason}"
    )


def _rest(detail: Mapping[str, Any]) -> str:
    told = [
        f"{key}: {value_in_words(value)}"
        for key, value in detail.items()
        if key not in _IN_JSON_ONLY and value not in (None, "", [])
    ]
    return f" ({'; '.join(told)})" if told else ""

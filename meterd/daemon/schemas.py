"""JSON Schemas of the messages and of the configuration, by name."""

import json
from typing import Any

import msgspec

from meterd.daemon.config.schema import config_schema
from meterd.errors import InputError, unknown
from meterd.outputs import payloads

_PAYLOADS: dict[str, type[msgspec.Struct]] = {
    "status": payloads.Status,
    "live": payloads.Live,
    "hydrate": payloads.Hydrates,
    "totals": payloads.RunTotals,
    "storage": payloads.Storage,
    "record": payloads.RunRecord,
    "alarm": payloads.AlarmState,
    "device": payloads.DeviceReport,
    "health": payloads.Health,
    "event": payloads.AuditEvent,
}
NAMES = ("config", *_PAYLOADS)


def schema_text(name: str) -> str:
    if name not in NAMES:
        raise InputError(unknown("schema", name, NAMES))
    body = config_schema() if name == "config" else _payload_schema(_PAYLOADS[name])
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | body
    return json.dumps(schema, indent=2, ensure_ascii=False)


def _payload_schema(payload: type[msgspec.Struct]) -> dict[str, Any]:
    """Unknown keys are allowed, so that a new key breaks no subscriber."""
    parts = msgspec.json.schema(payload)["$defs"]
    for part in parts.values():
        part["required"] = list(part["properties"])  # an unknown value is null, never absent
    whole: dict[str, Any] = parts.pop(payload.__name__)
    return whole | ({"$defs": parts} if parts else {})

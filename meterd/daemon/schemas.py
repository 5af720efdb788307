"""JSON Schemas of the messages and of the configuration, by name."""

import json
from typing import Any

import msgspec
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from meterd.daemon.config.file import Config
from meterd.errors import require_known
from meterd.outputs.payloads import adjustments, alarms, hydrates, live, site, totals

_PAYLOADS: dict[str, type[msgspec.Struct]] = {
    "status": site.Status,
    "live": live.FullLive,
    "hydrate": hydrates.Hydrates,
    "totals": totals.RunTotals,
    "storage": totals.Storage,
    "record": totals.RunRecord,
    "adjustment": adjustments.RunAdjustment,
    "alarm": alarms.AlarmState,
    "device": site.DeviceReport,
    "health": site.Health,
    "event": alarms.AuditEvent,
}
NAMES = ("config", *_PAYLOADS)


def schema_text(name: str) -> str:
    require_known("schema", name, NAMES)
    body = _config_schema() if name == "config" else _payload_schema(_PAYLOADS[name])
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | body
    return json.dumps(schema, indent=2, ensure_ascii=False)


class _AsWritten(GenerateJsonSchema):
    """Describes what users write in TOML, rather than what it is parsed into."""

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Any:
        parsed = super().function_before_schema(schema)
        if "enum" in parsed:  # other spellings are taken too, such as "E" for "even"
            parsed["examples"] = parsed.pop("enum")
        return parsed

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        """Leaves out null, which TOML lacks."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Leaves out a default that is absent, empty or a table."""
        default = schema.get("default")
        if default != () and isinstance(default, str | int | float | tuple):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    return schema | {"description": "meterd's configuration. `meterd check` checks more than this."}


def _payload_schema(payload: type[msgspec.Struct]) -> dict[str, Any]:
    """A message's schema. It allows unknown keys, so that a new key breaks no subscriber."""
    parts = msgspec.json.schema(payload)["$defs"]
    for part in parts.values():
        part["required"] = list(part["properties"])  # an unknown value is null, never absent
    whole: dict[str, Any] = parts.pop(payload.__name__)
    return whole | ({"$defs": parts} if parts else {})

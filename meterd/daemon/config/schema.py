"""The configuration's JSON Schema: what users write in TOML, not what it is parsed into."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from meterd.daemon.config.file import Config
from meterd.daemon.config.meanings import MEANINGS


class _AsWritten(GenerateJsonSchema):
    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Any:
        parsed = super().function_before_schema(schema)
        if "enum" in parsed:  # other spellings are taken too, such as "E" for "even"
            parsed["examples"] = parsed.pop("enum")
        return parsed

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Leaves out a default that is absent, empty or a table."""
        default = schema.get("default")
        if default != () and isinstance(default, str | int | float | tuple):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    tables = schema["$defs"]
    for name, meanings in MEANINGS.items():
        for key, meaning in meanings.items():
            tables[name]["properties"][key].setdefault("description", meaning)
    return schema | {"description": "meterd's configuration. `meterd check` checks more than this."}

"""The configuration's JSON Schema: what users write in TOML, not what it is parsed into."""

from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from meterd.daemon.config.file import Config
from meterd.daemon.config.meanings import MEANINGS
from meterd.settings import measures


def _validator(annotated: Any) -> Any:
    return get_args(annotated)[1].func


def _measure(example: str) -> JsonSchemaValue:
    return {"type": "string", "pattern": r"^\s*[-+]?\d+(\.\d*)?\s*[^\d.,\s]", "examples": [example]}


def _measure_or_device(example: str) -> JsonSchemaValue:
    return {"type": "string", "examples": [example, "a name from [devices]"]}


_WRITTEN = {
    _validator(measures.Pressure): _measure("100 kPa"),
    _validator(measures.Temperature): _measure("15 °C"),
    _validator(measures.Flow): _measure("500 m³/h"),
    _validator(measures.Density): _measure("35 kg/m³"),
    _validator(measures.Speed): _measure("400 m/s"),
    _validator(measures.PressureOrDevice): _measure_or_device("4 bar"),
    _validator(measures.TemperatureOrDevice): _measure_or_device("2 °C"),
    _validator(measures.FractionOrDevice): _measure_or_device("50 ppm"),
    _validator(measures.Analysis): {
        "type": ["string", "object"],
        "additionalProperties": {"type": "number"},
        "examples": ["report.csv", {"CH4": 95, "C2H6": 4, "N2": 1}],
    },
}


class _AsWritten(GenerateJsonSchema):
    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> Any:
        """The one that is not a measure takes a driver's name."""
        return dict(_WRITTEN.get(schema["function"]["function"], {"type": "string"}))

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Any:
        if written := _WRITTEN.get(schema["function"]["function"]):
            return dict(written)
        parsed = super().function_before_schema(schema)
        if "enum" in parsed:  # other spellings are taken too, such as "E" for "even"
            parsed["examples"] = parsed.pop("enum")
        parsed.pop("pattern", None)  # so is a word in place of a measure, such as "line"
        return parsed

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Only a plain default is written as it is held; the rest are tables, or in SI."""
        if isinstance(schema.get("default"), str | int | float):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    tables = schema["$defs"]
    for table in tables.values():
        for key in table.get("properties", {}).values():
            for limit in ("ge", "le"):  # of a measure, in SI
                key.pop(limit, None)
    for name, meanings in MEANINGS.items():
        for key, meaning in meanings.items():
            tables[name]["properties"][key].setdefault("description", meaning)
    return schema | {"description": "meterd's configuration. `meterd check` checks more than this."}

"""The base of every settings model, and the one reader of TOML files."""

import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails

from meterd.errors import InputError, unknown

MAX_FILE_BYTES = 8_000_000  # a thousand runs take 0.4 MB


@dataclass(frozen=True)
class Origin:
    """The file being validated, given to validators as `info.context`.

    Checking a reference against the raw document, rather than against the finished model, lets
    it be reported together with every other problem.
    """

    folder: Path
    document: Mapping[str, Any]

    def table(self, *keys: str) -> Mapping[str, Any]:
        """The table under these keys; empty if it is absent or not a table."""
        found: Any = self.document
        for key in keys:
            found = found.get(key)
            if not isinstance(found, dict):
                return {}
        return cast("Mapping[str, Any]", found)


class Settings(BaseModel):
    """An immutable table of settings, which refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_keys(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(data)
        except ValidationError as error:
            problems = [cls._explained(problem) for problem in error.errors()]
            raise ValidationError.from_exception_data(cls.__name__, problems) from None

    @classmethod
    def _explained(cls, problem: ErrorDetails) -> InitErrorDetails:
        key, message = problem["loc"], problem["msg"].removeprefix("Value error, ")
        field = cls.model_fields.get(str(key[0])) if len(key) == 1 else None
        if problem["type"] == "extra_forbidden":
            message = unknown("key", str(key[-1]), cls.model_fields)
        elif problem["type"] == "missing":
            message = "required"
            if field and (meaning := field.description):
                message += f": {meaning[0].lower()}{meaning[1:].removesuffix('.')}"
        elif problem["type"] in ("model_type", "dict_type"):
            message = "should be a table"
        error = ValueError(message)
        return InitErrorDetails(type="value_error", loc=key, input=None, ctx={"error": error})


def setting(description: str, default: Any = ..., **limits: Any) -> Any:
    """Declares a key, which is required unless it has a default.

    The description goes into the JSON Schema, the configuration reference, and the message for a
    missing key. Attribute docstrings would do, but reading them adds 0.1 s to every start.
    """
    return Field(default, description=description, **limits)


def origin_of(info: ValidationInfo) -> Origin:
    """The file being validated, or else an empty one in the working folder."""
    return info.context if isinstance(info.context, Origin) else Origin(Path(), {})


RelativePath = Annotated[Path, AfterValidator(lambda path, info: origin_of(info).folder / path)]
"""A path that is relative to the file that names it."""


def _exists(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


ExistingFile = Annotated[RelativePath, AfterValidator(_exists)]


def _fit_for_a_topic(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}(?<! )", name):
        raise ValueError(
            "a name goes into MQTT topics: use up to 64 letters, digits, spaces, _ . and -, "
            "and start with a letter or digit"
        )
    return name


Name = Annotated[str, AfterValidator(_fit_for_a_topic)]


def checked_by(check: Callable[[Any], object]) -> AfterValidator:
    """Validates a value by a function that raises if it is wrong, and keeps it as written."""

    def keep(value: object) -> object:
        check(value)
        return value

    return AfterValidator(keep)


def name_in(table: str, kind: str) -> AfterValidator:
    """Validates that a value names an entry of a top-level table of the same file."""

    def check(name: str, info: ValidationInfo) -> str:
        if isinstance(info.context, Origin) and name not in (known := info.context.table(table)):
            raise ValueError(unknown(kind, name, known))
        return name

    return AfterValidator(check)


SettingsT = TypeVar("SettingsT", bound=Settings)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None


def validate(model: type[SettingsT], document: Mapping[str, Any], path: Path) -> SettingsT:
    """Builds settings from a document, or raises one `InputError` that lists every problem."""
    try:
        return model.model_validate(document, context=Origin(path.absolute().parent, document))
    except ValidationError as error:
        lines = [
            f"  {'.'.join(str(part) for part in problem['loc'] if part != '[key]') or 'file'}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        ]
        count = "1 problem" if len(lines) == 1 else f"{len(lines)} problems"
        raise InputError("\n".join([f"{path}: {count}", *lines])) from None


def load(model: type[SettingsT], path: Path) -> SettingsT:
    return validate(model, read_toml(path), path)

"""Finds and loads drivers: TOML files that say where a model of device keeps its values."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from meterd.errors import InputError, unknown
from meterd.field.drivers.schema import DriverFile
from meterd.resources import shipped
from meterd.settings.base import load, origin_of

_SHIPPED = shipped("drivers")


@dataclass(frozen=True)
class Driver:
    """A loaded driver file, which all devices of a model share."""

    name: str
    file: DriverFile = field(repr=False, hash=False)


def find_driver(name: str, own_folder: Path | None = None) -> Driver:
    """Loads a driver by name, from the site's own folder or else from the shipped ones."""
    if own_folder and not own_folder.is_dir():
        raise InputError(f"the driver folder {own_folder} does not exist")
    folders = [own_folder, _SHIPPED] if own_folder else [_SHIPPED]
    for folder in folders if "/" not in name else ():
        try:
            status = (path := folder / f"{name}.toml").stat()
        except FileNotFoundError:
            continue
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}") from None
        return _load(path, (status.st_mtime_ns, status.st_size))
    known = {path.stem for folder in folders for path in folder.glob("*.toml")}
    raise InputError(unknown("driver", name, known))


@lru_cache(maxsize=256)
def _load(path: Path, _version: tuple[int, int]) -> Driver:
    return Driver(path.stem, load(DriverFile, path))


def driver_from(*table: str) -> PlainValidator:
    """Validates a driver's name into the driver, heeding `driver_dir` in the given table."""

    def resolve(name: Any, info: ValidationInfo) -> Driver:
        if isinstance(name, Driver):
            return name
        if not isinstance(name, str):
            raise ValueError('should be the name of a driver, such as "generic-pressure"')
        origin = origin_of(info)
        folder = origin.table(*table).get("driver_dir")
        return find_driver(name, origin.folder / folder if isinstance(folder, str) else None)

    return PlainValidator(resolve, json_schema_input_type=str)


AS_NAME = PlainSerializer(lambda driver: driver.name, return_type=str)

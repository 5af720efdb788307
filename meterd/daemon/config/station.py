"""A station's table in the configuration."""

from collections import Counter
from typing import Annotated, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from meterd.metering.stations.state import Signs
from meterd.settings.base import Name, Settings, name_in, origin_of, setting

_RUN_TOPICS = ("alarms", "records", "restored")  # those that have topics under them


def _free(name: str, info: ValidationInfo) -> str:
    if name in _RUN_TOPICS:
        raise ValueError(f"its topics would pass for the {name} of a run called stations")
    if name in origin_of(info).table("runs"):
        raise ValueError("a run has this name too, and commands could not tell them apart")
    return name


def _no_check_meter(name: str, info: ValidationInfo) -> str:
    if checked := origin_of(info).table("runs", name).get("checks"):
        raise ValueError(f"{name} is a check meter: its gas is that of {checked}")
    return name


StationName = Annotated[Name, AfterValidator(_free)]
_Member = Annotated[str, name_in("runs", "run"), AfterValidator(_no_check_meter)]


class StationConfig(Settings):
    """A sum of runs, with its own totals and records."""

    add: list[_Member] = setting('The runs that are added, such as ["main", "standby"].')
    subtract: list[_Member] = setting("The runs that are subtracted.", [])

    @model_validator(mode="after")
    def _each_run_once(self) -> Self:
        if not self.add:
            raise ValueError("add names no run")
        for name, count in Counter(self.add + self.subtract).items():
            if count > 1:
                raise ValueError(f"run {name!r} is named {count} times; a station counts it once")
        return self

    @property
    def signs(self) -> Signs:
        return dict.fromkeys(self.add, 1) | dict.fromkeys(self.subtract, -1)

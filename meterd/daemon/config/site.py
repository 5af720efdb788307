"""The `[site]` table, which is all that a command needs to find and read the stored state."""

from datetime import UTC
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, ConfigDict, Field

from meterd.errors import unknown
from meterd.gas.reference import parse_reference
from meterd.metering.totals.calendar import Calendar
from meterd.settings.base import Name, RelativePath, Settings, load
from meterd.settings.measures import Atmosphere


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(unknown("time zone", name, available_timezones())) from None


class SiteConfig(Settings):
    name: Name = Field(description='the site\'s name in topics, such as "north"')
    state_dir: RelativePath = Field(description='a folder for totals and records, such as "state"')
    reference: Annotated[str, AfterValidator(lambda text: parse_reference(text).name)] = Field(
        description='combustion/volume temperatures in °C, such as "15/15", "25/0" or "60F/60F"'
    )
    cycle_s: float = Field(default=1.0, ge=0.05, le=10)
    commit_interval_s: float = Field(default=10.0, gt=0, le=600)
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    gas_day_start_hour: int = Field(default=0, ge=0, le=23)
    atmospheric_pressure: Atmosphere | None = None
    display_units: Literal["metric", "us"] = "metric"
    driver_dir: RelativePath | None = None

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.time_zone) if self.time_zone else None

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.zone or UTC, self.gas_day_start_hour)


class _SiteOnly(Settings):
    model_config = ConfigDict(extra="ignore")

    site: SiteConfig = Field(description="a table with name, state_dir and reference")


def load_site(path: Path) -> SiteConfig:
    """Loads no driver or model, and works whatever is wrong with the other tables."""
    return load(_SiteOnly, path).site

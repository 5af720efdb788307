"""The `[site]` table, which is all that a command needs to find and read the stored state."""

from collections.abc import Iterable
from datetime import UTC
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, ConfigDict

from meterd.errors import unknown
from meterd.gas.reference import parse_reference
from meterd.metering.totals.calendar import Calendar
from meterd.outputs.display import DisplayUnits, choose_unit
from meterd.settings.base import Name, RelativePath, Settings, checked_by, load, setting
from meterd.settings.measures import AtmosphereOrDevice


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(unknown("time zone", name, available_timezones())) from None


class SiteConfig(Settings):
    name: Name = setting('The site\'s name in topics, such as "north".')
    state_dir: RelativePath = setting("The folder for totals, records, audit log and outbox.")
    reference: Annotated[str, AfterValidator(lambda text: parse_reference(text).name)] = setting(
        'Combustion/volume temperatures in °C, such as "15/15". Each is 0, 15, 20 or 60F; '
        "combustion may also be 25. The base pressure is 101.325 kPa, or 90 to 110 kPa as in "
        '"60F/60F at 14.73 psia".'
    )
    cycle_s: float = setting("The polling period.", 1.0, ge=0.05, le=10)
    commit_interval_s: float = setting(
        "How often totals are written and published.", 10.0, gt=0, le=600
    )
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = setting(
        'The zone of the gas day and of typed times, such as "Europe/Berlin"; otherwise UTC. '
        '"Etc/GMT+7" and the like ignore daylight saving.',
        None,
    )
    gas_day_start_hour: int = setting("The gas day's first local hour.", 0, ge=0, le=23)
    atmospheric_pressure: AtmosphereOrDevice | None = setting(
        "The air pressure, 50 to 110 kPa, or a barometer from [devices]. A gauge device requires "
        "one or the other, and a gauge value requires a pressure.",
        None,
    )
    display_units: Literal["metric", "us"] = setting(
        "The units of the page, `status` and `report`, not of topics.", "metric"
    )
    units: tuple[Annotated[str, checked_by(choose_unit)], ...] = setting(
        'Units that replace some of those, such as ["Dth", "MMcf/d"].', ()
    )
    driver_dir: RelativePath | None = setting("A folder of your own drivers.", None)

    @property
    def zone(self) -> ZoneInfo | None:
        return ZoneInfo(self.time_zone) if self.time_zone else None

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.zone or UTC, self.gas_day_start_hour)

    def shown_in(self, system: str | None = None, others: Iterable[str] = ()) -> DisplayUnits:
        """Gives the units to show. A system that is asked for sets all of the site's aside."""
        own = () if system else self.units
        return DisplayUnits.named(system or self.display_units, [*own, *others])


class _SiteOnly(Settings):
    model_config = ConfigDict(extra="ignore")

    site: SiteConfig = setting("The site's name, state_dir and reference conditions.")


def load_site(path: Path) -> SiteConfig:
    """Reads `[site]` alone, so it loads no driver or model and works if other tables are wrong."""
    return load(_SiteOnly, path).site

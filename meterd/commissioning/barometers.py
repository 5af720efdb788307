"""Reads barometers ahead of a probe, which then sees absolute pressures and a known atmosphere."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from meterd.commissioning.trial import Polls
from meterd.daemon.config.file import Config
from meterd.daemon.config.site import SiteConfig
from meterd.field.device_settings import DeviceSettings
from meterd.metering.plan import MeterRun
from meterd.settings.measures import AIR_LIMITS_PA

_Table = TypeVar("_Table", SiteConfig, DeviceSettings)


def named(config: Config, runs: Iterable[MeterRun]) -> list[str]:
    """Lists the barometers of these runs, and the site's, by which a mistake is tried."""
    names = {input.device for run in runs for input in run.inputs if input.is_barometer}
    site = config.site.atmospheric_pressure
    return sorted(names | {site} if isinstance(site, str) else names)


def faults(polls: Polls) -> dict[str, str]:
    """Says why each barometer that cannot be believed is wrong."""
    found, (lowest, highest) = {}, AIR_LIMITS_PA
    for name, poll in polls.items():
        if (pascal := poll.values.get("pressure_pa")) is None:
            found[name] = poll.problems.get("pressure_pa", "not read")
        elif not lowest <= pascal <= highest:
            found[name] = f"out of range, which is {lowest / 1e3:g} to {highest / 1e3:g} kPa"
    return found


def fixed_at(config: Config, air_pa: Mapping[str, float], runs: Iterable[MeterRun]) -> Config:
    """Puts each barometer's reading in place of its name. The runs keep their uncertainties."""

    def fixed(table: _Table) -> _Table:
        air = table.atmospheric_pressure
        if not isinstance(air, str) or air not in air_pa:
            return table
        return table.model_copy(update={"atmospheric_pressure": air_pa[air]})

    kept = {r.name: r.settings.model_copy(update={"instruments": r.uncertainties}) for r in runs}
    devices = {name: fixed(device) for name, device in config.devices.items()}
    return config.model_copy(update={"site": fixed(config.site), "devices": devices, "runs": kept})

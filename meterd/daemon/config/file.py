"""The configuration file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from meterd.daemon.config.run import RunConfig
from meterd.daemon.config.site import SiteConfig
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.settings import BusSettings
from meterd.outputs.mqtt.settings import MqttSettings
from meterd.settings.base import Name, Settings, load
from meterd.store.settings import Retention
from meterd.web.settings import HttpSettings

MAX_RUNS = 5_000
_SITE_TOPICS = ("status", "events", "health", "alarms", "devices")


def _not_a_site_topic(name: str) -> str:
    if name in _SITE_TOPICS:
        raise ValueError(f"the site's own topics take these names: {', '.join(_SITE_TOPICS)}")
    return name


class Config(Settings):
    site: SiteConfig = Field(description="a table with name, state_dir and reference")
    mqtt: MqttSettings = Field(description="a table with the broker's url")
    http: HttpSettings | None = None
    retention: Retention = Retention()
    buses: dict[Name, BusSettings] = Field(description="a table such as [buses.field], with a url")
    devices: dict[Name, DeviceSettings] = Field(description="each with a bus, unit and driver")
    runs: dict[Annotated[Name, AfterValidator(_not_a_site_topic)], RunConfig] = Field(
        min_length=1, max_length=MAX_RUNS, description="a table such as [runs.main]"
    )


def load_config(path: Path) -> Config:
    return load(Config, path)

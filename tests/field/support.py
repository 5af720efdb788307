"""The part of a configuration file that describes the field."""

from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.settings import BusSettings
from meterd.settings.base import Settings


class Configuration(Settings):
    site: dict[str, str]
    buses: dict[str, BusSettings]
    devices: dict[str, DeviceSettings]

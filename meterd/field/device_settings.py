"""The `[devices]` table of the configuration."""

from typing import Annotated

from pydantic import ValidationInfo, field_validator

from meterd.field.drivers.overrides import Setup
from meterd.metering.inputs.readings import ReadingKey
from meterd.settings.base import Origin, name_in, setting


class DeviceSettings(Setup):
    bus: Annotated[str, name_in("buses", "bus")] = setting("A name from [buses].")
    unit: int = setting("The Modbus unit id.", ge=0, le=255)
    timeout_s: float | None = setting("A replacement for the bus's timeout.", None, gt=0, le=10)

    @field_validator("unit")
    @classmethod
    def _refuse_broadcast(cls, unit: int, info: ValidationInfo) -> int:
        if unit == 0 and isinstance(info.context, Origin):
            url = info.context.table("buses", info.data.get("bus", "")).get("url")
            if str(url).lower().startswith("rtu"):
                raise ValueError("0 is RTU's broadcast address, which no device answers")
        return unit

    @property
    def quantities(self) -> frozenset[ReadingKey]:
        return frozenset(self.channels)

    def counter_modulus_m3(self, quantity: ReadingKey) -> float | None:
        """The volume at which an integer counter wraps; None for anything else."""
        channel = self.channels.get(quantity)
        return channel.codec.modulus if channel else None
